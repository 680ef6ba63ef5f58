/* Prints plan.c, which describes to the runtime what all stages agree on. */
#include <inttypes.h>

#include "codegen/emit.h"

static const char *c_type(Type type)
{
    return format("{%s, %d, {%s}}", elements[type.element].runtime, type.rank,
                  c_numbers(type.rank, type.dims));
}

static const char *c_bool(bool value)
{
    return value ? "true" : "false";
}

/* C has no empty arrays. Returns whether items and a close must follow. */
static bool open_array(Text *text, const char *field, const char *type, int count)
{
    if (count) {
        line(text, ".n_%s = %d,", field, count);
        line(text, ".%s = (const %s[]){", field, type);
    }
    return count > 0;
}

static const char *int_array(int count, const int *values)
{
    int64_t *wide = NEW(permanent, int64_t, count);
    for (int i = 0; i < count; i++)
        wide[i] = values[i];
    return format("(const int[]){%s}", c_numbers(count, wide));
}

static void print_interface(const Program *program, Text *text)
{
    const Model *model = program->model;
    if (open_array(text, "inputs", "RtInput", model->n_inputs)) {
        for (const ModelInput *input = model->inputs; input < model->inputs + model->n_inputs;
             input++)
            line(text, "{%s, %s, %s},", c_string(input->name), c_type(input->type),
                 c_bool(input->batched));
        line(text, "},");
    }
    if (open_array(text, "outputs", "RtOutput", model->n_outputs)) {
        Type *types = NEW(permanent, Type, model->n_outputs);
        EACH_NODE (node, &program->tasks[RT_PREDICT].graph)
            if (node->op == &op_output)
                types[node->args.ints[0]] = node->type;
        for (int i = 0; i < model->n_outputs; i++)
            line(text, "{%s, %s, %d},", c_string(model->outputs[i]), c_type(types[i]),
                 program->row_axes[i]);
        line(text, "},");
    }
}

static void print_state(const Program *program, Text *text)
{
    static const char *const inits[] = {[INIT_CONSTANT] = "RT_INIT_CONSTANT",
                                        [INIT_NORMAL] = "RT_INIT_NORMAL",
                                        [INIT_UNIFORM] = "RT_INIT_UNIFORM",
                                        [INIT_STORED] = "RT_INIT_STORED"};
    const Model *model = program->model;
    if (open_array(text, "tensors", "RtTensor", model->n_tensors)) {
        line(text, "/* name, type, group, offset, strides, starting values, whether stated */");
        for (int i = 0; i < model->n_tensors; i++) {
            const Tensor *t = model->tensors[i];
            Strides strides = tensor_strides(t);
            line(text, "{%s, %s, %d, %" PRId64 ", {%s},", c_string(t->name), c_type(t->type),
                 t->group->index, t->offset, c_numbers(t->type.rank, strides.of));
            line(text, " %s, %s, %s},", inits[t->init.kind],
                 c_scalar(F32, scalar_from_real(F32, t->init.value)), c_bool(t->init_stated));
        }
        line(text, "},");
    }
    int n_aliases = 0;
    for (int i = 0; i < model->n_tensors; i++)
        n_aliases += model->tensors[i]->n_aliases;
    if (open_array(text, "aliases", "RtAlias", n_aliases)) {
        for (int i = 0; i < model->n_tensors; i++)
            for (int j = 0; j < model->tensors[i]->n_aliases; j++)
                line(text, "{%s, %d},", c_string(model->tensors[i]->aliases[j]), i);
        line(text, "},");
    }
    if (open_array(text, "groups", "RtGroup", program->n_groups)) {
        for (int i = 0; i < program->n_groups; i++) {
            const Group *group = program->groups[i];
            line(text, "{\"%s\", %d, %s, .size = %" PRId64 ",", group->name, group->n_stages,
                 int_array(group->n_stages, group->stages), group->size);
            line(text, " .versions = %d, .sum_versions = %d, .sharded = %s, .moments = %d%s},",
                 group_versions(group), group->sum_versions, c_bool(group->kind == GROUP_TRAINED),
                 group->moments, group->narrowed ? ", .narrowed = true" : "");
        }
        line(text, "},");
    }
}

static void print_task_plan(const Program *program, const Task *task, Text *text)
{
    int n_inputs = 0, *inputs = NEW(permanent, int, program->model->n_inputs);
    EACH_NODE (node, &task->graph)
        if (node->op == &op_input)
            inputs[node->args.ints[0]] = true;
    for (int i = 0; i < program->model->n_inputs; i++)
        if (inputs[i])
            inputs[n_inputs++] = i;
    line(text, ".tasks[%d /* %s */] = {", task->kind, task_names[task->kind]);
    line(text, ".available = true, .microbatches = %d, .totals = %d,", task->microbatches,
         task->totals[0] ? task->totals[0]->group->index : RT_NONE);
    line(text, ".n_inputs = %d, .inputs = %s,", n_inputs, int_array(n_inputs, inputs));
    if (open_array(text, "channels", "RtChannel", task->n_channels)) {
        for (const Channel *channel = task->channels; channel < task->channels + task->n_channels;
             channel++)
            line(text, "{%d, %d, .bytes = %" PRId64 ", .slots = %d},",
                 stage_of(program, channel->from), stage_of(program, channel->to),
                 channel_bytes(channel), channel->slots);
        line(text, "},");
    }
    line(text, "},");
}

/* The moments have the names that PyTorch gives them. */
static void print_optimizer(const Program *program, Text *text)
{
    const Settings *settings = &program->model->settings;
    const Optimizer *optimizer = &settings->optimizer;
    int n_moments = 0;
    for (int i = 0; i < program->n_groups; i++)
        n_moments = MAX(n_moments, program->groups[i]->moments);
    line(text, ".optimizer = {");
    line(text, ".rate = %.17g, .decay = %.17g,", optimizer->lr, optimizer->weight_decay);
    line(text, ".n_moments = %d, .moments = {%s},", n_moments,
         optimizer->kind == OPTIMIZER_SGD ? "\"momentum_buffer\""
                                          : "\"exp_avg\", \"exp_avg_sq\", \"max_exp_avg_sq\"");
    line(text, ".norm_reporters = %d,", settings->clip_norm > 0 ? 1 : program->norm->members);
    line(text, "},");
}

/* Checkpoints hold this number, so it must not change with the compiler. It leaves out what may
 * depend on the microbatch's size: literals and attributes. */
static uint64_t graph_hash(const Model *model)
{
    uint64_t hash = 0;
    for (int i = 0; i < model->n_nodes; i++)
        for (const char *letter = model->nodes[i].op; *letter; letter++)
            hash = hash * 131 + (unsigned char)*letter;
    return hash;
}

const char *print_plan_source(const Program *program, uint64_t fingerprint)
{
    const Model *model = program->model;
    int *replicas = NEW(permanent, int, program->n_stages);
    for (int i = 0; i < program->n_stages; i++)
        replicas[i] = program->stages[i].replicas;
    Text text;
    text_open(&text);
    line(&text, "/* " SIGNATURE ". What the stages of %s agree on. */", in_comment(model->name));
    line(&text, "#include <math.h>\n\n#include \"pipecc_rt.h\"\n");
    line(&text, "const RtPlan plan = {");
    line(&text, ".version = %d,", RT_DESCRIPTOR_VERSION);
    line(&text, ".model = %s,", c_string(model->name));
    line(&text, ".fingerprint = 0x%016" PRIx64 ",", fingerprint);
    line(&text, ".graph = 0x%016" PRIx64 ",", graph_hash(model));
    line(&text, ".microbatch = %" PRId64 ",", model->settings.microbatch);
    line(&text, ".n_stages = %d,", program->n_stages);
    line(&text, ".replicas = %s,", int_array(program->n_stages, replicas));
    print_interface(program, &text);
    print_state(program, &text);
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
        if (task->available)
            print_task_plan(program, task, &text);
    if (program->norm)
        print_optimizer(program, &text);
    line(&text, ".step_seconds = %.6g, .idle_share = %.4f,", program->timeline.step_seconds,
         program->timeline.idle_share);
    line(&text, "};");
    return text_close(&text);
}
