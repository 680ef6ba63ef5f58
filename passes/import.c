/* Turns the model's nodes into a graph for each task, and one for after_step. Values are
 * immutable, so an in-place node makes a new one, which its input's names stand for from then on.
 * Each reading of an input or a tensor is a node of its own, placed with its reader. */
#include <math.h>
#include <string.h>

#include "ir/table.h"
#include "passes/list.h"

enum { MOST_LISTED = 100 };
#define MOST_WEIGHT_BYTES 0x1p46
#define MOST_STEP_BYTES 0x1p52

/* What one or more names stand for: `value`, or else the declaration. */
typedef struct {
    Node *value;
    const ModelInput *input;
    Tensor *tensor;
    const ModelConstant *constant;
} Binding;

typedef struct {
    Node *loss;
    Classes classes;
} Classifier;

typedef struct {
    Program *program;
    Builder b;
    bool training;
    Table names;
    int n_nodes;
    const ModelNode *nodes;
    int n_classifiers;
    Classifier *classifiers;
} Importer;

static Binding *declare(Importer *importer, const char *name, Binding *binding)
{
    if (table_get(&importer->names, name))
        fail(importer->b.origin->place, "%s is defined twice", quoted(name));
    table_set(&importer->names, name, binding);
    return binding;
}

static void declare_new(Importer *importer, const char *name, Binding binding)
{
    declare(importer, name, arena_copy(importer->names.arena, &binding, 1, sizeof binding));
}

[[noreturn]] static void fail_undefined(const Importer *importer, const char *name,
                                        const char *role)
{
    const char *place = importer->b.origin->place;
    for (const ModelNode *node = importer->nodes; node < importer->nodes + importer->n_nodes;
         node++)
        for (int i = 0; i < node->n_outputs; i++)
            if (strcmp(node->outputs[i], name) == 0)
                fail(place,
                     "%s %s is not made until node %s" NOTE
                     "nodes are listed in running order, and cannot form a cycle",
                     role, quoted(name), quoted(node->name));
    Suggestion suggestion = {.word = name};
    suggestion_consider_keys(&suggestion, &importer->names);
    fail(place, "%s %s is not defined%s%s", role, quoted(name), suggestion_text(&suggestion),
         importer->b.phase == PHASE_AFTER_STEP ? NOTE
             "after_step reads only parameters, buffers, constants and its own values"
                                               : "");
}

static Node *read_name(Importer *importer, const char *name, const char *role)
{
    const Binding *binding = table_get(&importer->names, name);
    Builder *b = &importer->b;
    if (!binding)
        fail_undefined(importer, name, role);
    if (binding->value)
        return binding->value;
    if (binding->tensor)
        return ir_read(b, &op_tensor, binding->tensor);
    Node *node = binding->constant
                     ? ir_constant(b, binding->constant->type, binding->constant->values)
                     : ir_node(b, &op_input, binding->input->type, 0, NULL,
                               INTS(binding->input - importer->program->model->inputs));
    node->name = name;
    return node;
}

static void overwrite(Importer *importer, const ModelNode *node, Node *before, Node *after)
{
    const char *name = node->n_inputs ? node->inputs[0].name : NULL;
    if (!name || !*name || !node->n_outputs || !after)
        fail(node->place, "an in-place node needs a named first input and an output");
    Binding *binding = table_get(&importer->names, name);
    if (binding->tensor && binding->tensor->role == TENSOR_PARAMETER)
        fail(node->place, "it cannot work in place on the parameter %s", quoted(name));
    if (binding->tensor && importer->b.phase != PHASE_AFTER_STEP)
        fail(node->place, "only a node in \"after_step\" can work in place on the buffer %s",
             quoted(name));
    if (!same_type(before->type, after->type))
        fail(node->place, "it cannot work in place: %s is %s, but the result is %s", quoted(name),
             type_text(before->type), type_text(after->type));
    binding->value = after;
    if (*node->outputs[0] && strcmp(node->outputs[0], name) != 0)
        declare(importer, node->outputs[0], binding);
    Graph *graph = importer->b.graph;
    PUSH(permanent, graph->overwrites, graph->n_overwrites,
         (Overwrite){.node = node, .before = before, .after = after});
}

/* Names them all in one message. */
static void refuse_unknown_operators(const Importer *importer)
{
    const Model *model = importer->program->model;
    Table seen = {.arena = importer->names.arena};
    const ModelNode *first = NULL;
    const char *others = "";
    for (int i = 0; i < importer->n_nodes && seen.count < MOST_LISTED; i++) {
        const ModelNode *node = &importer->nodes[i];
        if (model_operator(model, node->op) || table_get(&seen, node->op))
            continue;
        table_set(&seen, node->op, &seen);
        if (first)
            others = format("%s" NOTE "nor is %s, in node %s%s", others, quoted(node->op),
                            quoted(node->name), op_suggestion(model, node->op));
        first = first ? first : node;
    }
    if (!first)
        return;
    fail(first->place,
         "the operator %s is not supported%s%s" NOTE "'pipecc operators' lists those that are",
         quoted(first->op), op_suggestion(model, first->op), others);
}

static void import_node(Importer *importer, const ModelNode *node)
{
    Arena *arena = importer->names.arena;
    importer->b.origin = node;
    Call call = {.model = importer->program->model,
                 .node = node,
                 .op = model_operator(importer->program->model, node->op),
                 .training = importer->training};
    Node **named = NEW(arena, Node *, node->n_inputs + 1);
    for (int i = 0; i < node->n_inputs; i++)
        if (node->inputs[i].name && *node->inputs[i].name)
            named[i] = read_name(importer, node->inputs[i].name, "input");
    call_build(&importer->b, &call, named);

    for (int i = 0; (importer->training || !call.model->loss) && i < node->n_outputs; i++)
        call.outputs[i] =
            tap_if_dumped(&importer->b, call.model, node->outputs[i], call.outputs[i]);
    if (node->inplace)
        overwrite(importer, node, named[0], call.outputs[0]);
    for (int i = 0; i < node->n_outputs; i++) {
        if (!*node->outputs[i])
            continue;
        if (!call.outputs[i]->name)
            call.outputs[i]->name = node->outputs[i];
        if (i > 0 || !node->inplace)
            declare_new(importer, node->outputs[i], (Binding){.value = call.outputs[i]});
    }
    if (call.classes.scores)
        PUSH(arena, importer->classifiers, importer->n_classifiers,
             (Classifier){call.outputs[0], call.classes});
}

static Importer import_nodes(Program *program, Graph *graph, Phase phase, bool training)
{
    const Model *model = program->model;
    bool after_step = phase == PHASE_AFTER_STEP;
    Importer importer = {.program = program,
                         .b = {.graph = graph, .origin = &program->whole, .phase = phase},
                         .training = training,
                         .names.arena = &graph->arena,
                         .n_nodes = after_step ? model->n_after_step : model->n_nodes,
                         .nodes = after_step ? model->after_step : model->nodes};
    for (int i = 0; !after_step && i < model->n_inputs; i++)
        declare_new(&importer, model->inputs[i].name, (Binding){.input = &model->inputs[i]});
    for (int i = 0; i < model->n_tensors; i++)
        declare_new(&importer, model->tensors[i]->name, (Binding){.tensor = model->tensors[i]});
    for (int i = 0; i < model->n_tensors; i++)
        for (int j = 0; j < model->tensors[i]->n_aliases; j++)
            declare(&importer, model->tensors[i]->aliases[j],
                    table_get(&importer.names, model->tensors[i]->name));
    for (int i = 0; i < model->n_constants; i++)
        declare_new(&importer, model->constants[i].name,
                    (Binding){.constant = &model->constants[i]});
    refuse_unknown_operators(&importer);
    for (int i = 0; i < importer.n_nodes; i++)
        import_node(&importer, &importer.nodes[i]);
    importer.b.origin = &program->whole;
    return importer;
}

/* Returns the nodes that the loss depends on. */
static bool *import_loss(Importer *importer, Task *task)
{
    static const char *const names[RT_TOTALS] = {"loss", "correct", "labels"};
    const Model *model = importer->program->model;
    Node *loss = read_name(importer, model->loss, "the loss");
    if (loss->type.element != F32 || type_count(loss->type) != 1)
        fail(model->path, "the loss %s is %s, but must be one f32; a ReduceMean would make it so",
             quoted(model->loss), type_text(loss->type));
    importer->b.origin = loss->origin;
    task->graph.loss = ir_reshape(&importer->b, loss, (Type){0});
    for (int i = 0; i < RT_TOTALS; i++)
        task->totals[i] = new_total(names[i], (Type){.element = F32});
    bool *needed = PER_NODE(&task->graph, bool);
    needed[task->graph.loss->id] = true;
    graph_mark_ancestors(&task->graph, needed);
    return needed;
}

static void import_training(Program *program, Task *task)
{
    Importer importer = import_nodes(program, &task->graph, PHASE_FORWARD, true);
    const bool *needed = import_loss(&importer, task);
    EACH_NODE (node, &task->graph) {
        Tensor *tensor = node->args.tensor;
        if (node->op == &op_tensor && needed[node->id] && tensor->first_reader < 0)
            tensor->first_reader = node->origin->position;
        if (node->op == &op_track)
            tensor->tracked = true;
    }
}

static void add_to_total(Builder *b, Tensor *total, Node *value)
{
    Node *sum = ir_total(b, ir_cast(b, value, F32));
    ir_store(b, &op_accumulate, total, ir_mul(b, sum, ir_frame(b, &op_weight, F32)));
}

/* Accuracy is that of the first cross-entropy that the loss depends on. */
static void import_evaluation(Program *program, Task *task)
{
    Importer importer = import_nodes(program, &task->graph, PHASE_FORWARD, false);
    const bool *needed = import_loss(&importer, task);
    Builder *b = &importer.b;
    add_to_total(b, task->totals[RT_TOTAL_LOSS], task->graph.loss);
    task->graph.loss = NULL;
    for (int i = 0; i < importer.n_classifiers; i++) {
        if (!needed[importer.classifiers[i].loss->id])
            continue;
        Classes classes = importer.classifiers[i].classes;
        b->origin = importer.classifiers[i].loss->origin;
        Node *guess = ir_cast(b, ir_arg_max(b, classes.scores, 1, false), I32);
        add_to_total(b, task->totals[RT_TOTAL_CORRECT],
                     ir_binary(b, &op_equal, guess, classes.labels));
        add_to_total(b, task->totals[RT_TOTAL_LABELS],
                     ir_with(b, &op_greater_or_equal, classes.labels, 0));
        break;
    }
}

static void import_prediction(Program *program, Task *task)
{
    Importer importer = import_nodes(program, &task->graph, PHASE_FORWARD, false);
    for (int i = 0; i < program->model->n_outputs; i++) {
        importer.b.origin = &program->whole;
        Node *value = read_name(&importer, program->model->outputs[i], "the output");
        importer.b.origin = value->origin;
        ir_node(&importer.b, &op_output, value->type, 1, &value, INTS(i));
    }
}

static void import_after_step(Program *program)
{
    const Model *model = program->model;
    Importer importer = import_nodes(program, &program->after_step, PHASE_AFTER_STEP, false);
    for (int i = 0; i < model->n_tensors; i++) {
        Tensor *tensor = model->tensors[i];
        Node *value = ((Binding *)table_get(&importer.names, tensor->name))->value;
        if (!value || !model->loss)
            continue;
        importer.b.origin = value->origin;
        if (tensor->tracked)
            ir_fail(&importer.b, "%s is a running statistic, which after_step cannot also write",
                    quoted(tensor->name));
        tensor->assigned = true;
        /* A view could show what another assignment has changed by then. */
        if (node_source(value)->op == &op_tensor)
            value = ir_unary(&importer.b, &op_copy, value);
        ir_store(&importer.b, &op_assign, tensor, value);
    }
    EACH_NODE (node, &program->after_step)
        if (node->op == &op_step_mean)
            fail(node->origin->place, "after_step has no microbatches to take a mean over");
    graph_prune(&program->after_step);
}

/* Later passes add sizes up, and multiply them by slots and versions, with no check of their own.
 */
static void check_total_size(const Program *program)
{
    const Model *model = program->model;
    double weights = 0;
    for (int i = 0; i < model->n_tensors; i++)
        weights += (double)type_bytes(model->tensors[i]->type);
    if (weights > MOST_WEIGHT_BYTES)
        fail(model->path, "its parameters and buffers take more than 64 TiB");
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++) {
        double values = 0;
        EACH_NODE (node, &task->graph)
            values += node->op == &op_tensor ? 0 : (double)type_bytes(node->type);
        if (values * program->microbatches > MOST_STEP_BYTES)
            fail(model->path, "the values that one step computes take more than 4 PiB");
    }
}

/* Where no layer suggests starting values, a parameter gets those of a linear layer. */
static void default_init(Tensor *tensor)
{
    Type type = tensor->type;
    double fan_in = type.rank ? (double)type.dims[type.rank - 1] : 1;
    if (tensor->init.kind == INIT_UNSET)
        tensor->init = tensor->role == TENSOR_BUFFER
                           ? (Init){.kind = INIT_CONSTANT}
                           : (Init){INIT_UNIFORM, .value = 1 / sqrt(fan_in)};
}

void import_model(Program *program)
{
    static void (*const importers[RT_TASKS])(Program *, Task *) = {
        import_training, import_evaluation, import_prediction};
    const Model *model = program->model;

    program->whole = (ModelNode){
        .name = "step", .op = "", .place = model->path, .position = MAX(model->n_nodes - 1, 0)};
    program->microbatches = (int)(model->settings.batch / model->settings.microbatch);
    for (int i = 0; i < model->n_tensors; i++) {
        Tensor *t = model->tensors[i]; /* an earlier attempt may have filled it in */
        *t = (Tensor){t->name,   t->type,   t->role,      t->init,    t->init_stated,
                      t->frozen, t->tuning, t->n_aliases, t->aliases, .first_reader = -1};
    }
    for (RtTask kind = 0; kind < RT_TASKS; kind++) {
        Task *task = &program->tasks[kind];
        task->kind = kind;
        task->available = kind == RT_PREDICT ? model->n_outputs > 0 : model->loss != NULL;
        if (task->available) {
            importers[kind](program, task);
            graph_prune(&task->graph);
        }
    }
    import_after_step(program);
    check_total_size(program);
    for (int i = 0; i < model->n_tensors; i++)
        default_init(model->tensors[i]);
    trace_rows(program);
}
