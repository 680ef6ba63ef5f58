/* Writes a model back as a model file, with a line for each tensor and each node. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "codegen/emit.h"

/* Enough to give back any float32, and what people write. */
#define COMPACT (JSON_REAL_PRECISION(9))

static json_t *real_json(double real)
{
    return isfinite(real) ? json_real(real)
                          : json_string(isnan(real) ? "nan"
                                        : real > 0  ? "inf"
                                                    : "-inf");
}

static json_t *whole_json(Element element, int64_t whole)
{
    return element == BOOL ? json_boolean(whole) : json_integer(whole);
}

static json_t *literal_json(const Literal *literal, int axis, int64_t *next)
{
    if (literal->text)
        return json_string(literal->text);
    if (axis == literal->type.rank) {
        int64_t at = (*next)++;
        return literal->wholes ? whole_json(literal->type.element, literal->wholes[at])
                               : real_json(literal->reals[at]);
    }
    json_t *list = json_array();
    for (int64_t i = 0; i < literal->type.dims[axis]; i++)
        json_array_append_new(list, literal_json(literal, axis + 1, next));
    return list;
}

static json_t *names_json(int count, const char *const *names)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

static void set_if(json_t *object, const char *key, bool wanted, json_t *value)
{
    if (wanted)
        json_object_set(object, key, value);
    json_decref(value);
}

static json_t *node_json(const ModelNode *node, int opset)
{
    json_t *inputs = json_array(), *attributes = json_object();
    for (int i = 0; i < node->n_inputs; i++) {
        const ModelOperand *input = &node->inputs[i];
        json_array_append_new(inputs, input->name
                                          ? json_string(input->name)
                                          : literal_json(&input->literal, 0, &(int64_t){0}));
    }
    /* As an attribute, "inf" would be text, so a number stands in that is infinite as a float. */
    for (int i = 0; i < node->n_attributes; i++) {
        const Literal *value = &node->attributes[i].value;
        bool open = value->reals && value->type.rank == 0 && !isfinite(value->reals[0]);
        json_object_set_new(attributes, node->attributes[i].name,
                            open && !isnan(value->reals[0])
                                ? json_real(copysign(1e300, value->reals[0]))
                                : literal_json(value, 0, &(int64_t){0}));
    }
    json_t *entry = json_pack("{s:s, s:o, s:o}", "op", node->op, "inputs", inputs, "outputs",
                              names_json(node->n_outputs, node->outputs));
    set_if(entry, "attrs", node->n_attributes, attributes);
    set_if(entry, "name", strcmp(node->name, node->outputs[0]) != 0, json_string(node->name));
    set_if(entry, "inplace", node->inplace, json_true());
    set_if(entry, "opset", node->opset != opset, json_integer(node->opset));
    return entry;
}

static json_t *nodes_json(int count, const ModelNode *nodes, int opset)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, node_json(&nodes[i], opset));
    return list;
}

static json_t *inputs_json(const Model *model)
{
    json_t *inputs = json_object();
    for (const ModelInput *input = model->inputs;
         model->n_inputs && input < model->inputs + model->n_inputs; input++) {
        const char *type = type_text(input->type), *sizes = strchr(type, '[') + 1;
        if (input->batched)
            type = format("%.*sbatch%s", (int)(sizes - type), type, sizes + strcspn(sizes, ",]"));
        json_object_set_new(inputs, input->name, json_string(type));
    }
    return inputs;
}

static json_t *tensors_json(const Model *model, TensorRole role)
{
    json_t *tensors = json_object();
    for (int i = 0; i < model->n_tensors; i++) {
        const Tensor *tensor = model->tensors[i];
        Init init = tensor->init;
        json_t *entry = json_pack("{s:s}", "type", type_text(tensor->type));
        set_if(
            entry, "init", tensor->init_stated && init.kind != INIT_STORED,
            init.kind == INIT_CONSTANT
                ? json_real(init.value)
                : json_pack("{s:f}", init.kind == INIT_NORMAL ? "normal" : "uniform", init.value));
        set_if(entry, "frozen", tensor->frozen, json_true());
        set_if(entry, "aliases", tensor->n_aliases, names_json(tensor->n_aliases, tensor->aliases));
        if (tensor->role == role)
            json_object_set(tensors, tensor->name,
                            json_object_size(entry) > 1 ? entry : json_object_get(entry, "type"));
        json_decref(entry);
    }
    return tensors;
}

static json_t *constants_json(const Model *model)
{
    json_t *constants = json_object();
    for (int i = 0; i < model->n_constants; i++) {
        const ModelConstant *constant = &model->constants[i];
        Element element = constant->type.element;
        json_t *values = json_array();
        for (const Scalar *value = constant->values;
             value < constant->values + type_count(constant->type); value++)
            json_array_append_new(values, element == F32 ? real_json(value->real)
                                                         : whole_json(element, value->whole));
        json_object_set_new(
            constants, constant->name,
            json_pack("{s:s, s:o}", "type", type_text(constant->type), "values", values));
    }
    return constants;
}

/* By their full paths, since the new file may be anywhere. */
static json_t *sources_json(const Model *model)
{
    json_t *sources = json_array();
    for (int i = 0; i < model->n_sources; i++) {
        char path[PATH_MAX];
        if (!realpath(model->sources[i], path) || json_array_append_new(sources, json_string(path)))
            fail(model->sources[i], "its full path cannot be written in a model file");
    }
    return sources;
}

static json_t *groups_json(const Settings *settings)
{
    json_t *groups = json_array();
    for (int i = 0; i < settings->n_parameter_groups; i++) {
        const ParameterGroup *group = &settings->parameter_groups[i];
        const Tuning *tuning = &group->tuning;
        json_t *entry = json_pack("{s:o}", "match", names_json(group->n_patterns, group->patterns));
        set_if(entry, "lr_scale", tuning->scales_rate, json_real(tuning->rate_scale));
        set_if(entry, "weight_decay", tuning->sets_decay, json_real(tuning->decay));
        json_array_append_new(groups, entry);
    }
    return groups;
}

static json_t *train_json(const Settings *settings)
{
    const Optimizer *o = &settings->optimizer;
    json_t *optimizer =
        o->kind == OPTIMIZER_SGD
            ? json_pack("{s:s, s:f, s:f}", "type", "sgd", "lr", o->lr, "momentum", o->momentum)
            : json_pack("{s:s, s:f, s:[ff], s:f}", "type",
                        o->kind == OPTIMIZER_ADAM ? "adam" : "adamw", "lr", o->lr, "betas",
                        o->betas[0], o->betas[1], "eps", o->eps);
    json_object_set_new(optimizer, "weight_decay", json_real(o->weight_decay));
    set_if(optimizer, "dampening", o->dampening != 0, json_real(o->dampening));
    set_if(optimizer, "nesterov", o->nesterov, json_true());
    set_if(optimizer, "amsgrad", o->amsgrad, json_true());
    set_if(optimizer, "maximize", o->maximize, json_true());
    json_t *train = json_pack("{s:I}", "batch", (json_int_t)settings->batch);
    set_if(train, "microbatch",
           settings->fixed_microbatch || settings->microbatch != settings->batch,
           json_integer(settings->microbatch));
    set_if(train, "fixed_microbatch", settings->fixed_microbatch, json_true());
    set_if(train, "clip_norm", settings->clip_norm > 0, json_real(settings->clip_norm));
    json_object_set_new(train, "optimizer", optimizer);
    set_if(train, "groups", settings->n_parameter_groups, groups_json(settings));
    return train;
}

static json_t *pipeline_json(const Settings *settings)
{
    json_t *pipeline = json_object(), *replicas = json_array();
    for (int i = 0; i < settings->n_replicas; i++)
        json_array_append_new(replicas, json_integer(settings->replicas[i]));
    set_if(pipeline, "stages", settings->n_stages, json_integer(settings->n_stages));
    set_if(pipeline, "cuts", settings->n_cuts, names_json(settings->n_cuts, settings->cuts));
    set_if(pipeline, "replicas", settings->n_replicas, replicas);
    set_if(pipeline, "schedule", strcmp(settings->schedule, "auto") != 0,
           json_string(settings->schedule));
    set_if(pipeline, "recompute", settings->recompute != RECOMPUTE_AUTO,
           json_string(recompute_names[settings->recompute]));
    set_if(pipeline, "memory", settings->memory, json_integer(settings->memory));
    set_if(pipeline, "sync_batchnorm", settings->sync_batchnorm, json_true());
    set_if(pipeline, "deferred_batchnorm", settings->deferred_batchnorm, json_true());
    return pipeline;
}

/* Lists and objects with nothing in them are left out, and the others get a line for each item. */
static void print_section(Text *text, const char *key, json_t *value)
{
    size_t count = json_array_size(value) + json_object_size(value);
    bool is_list = json_is_array(value);
    if (value && !is_list && !json_is_object(value))
        fprintf(text->out, ",\n  \"%s\": %s", key, json_text(json_incref(value), COMPACT));
    void *entry = json_object_iter(value);
    for (size_t i = 0; i < count; i++, entry = json_object_iter_next(value, entry)) {
        fprintf(text->out, "%s\n    ",
                i ? "," : format(",\n  \"%s\": %c", key, is_list ? '[' : '{'));
        if (!is_list)
            fprintf(text->out, "%s: ", json_text(json_string(json_object_iter_key(entry)), 0));
        fputs(json_text(
                  json_incref(is_list ? json_array_get(value, i) : json_object_iter_value(entry)),
                  COMPACT),
              text->out);
    }
    if (count)
        fprintf(text->out, "\n  %c", is_list ? ']' : '}');
    json_decref(value);
}

void emit_model_file(const Model *model, const char *path)
{
    const char *dot = strrchr(basename(path), '.');
    const char *weights =
        format("%.*s.safetensors", (int)(dot ? (size_t)(dot - path) : strlen(path)), path);
    bool stores = has_stored_weights(model);
    int opset = model->n_nodes ? model->nodes[0].opset : model->opset;
    if (strcmp(weights, path) == 0 || !*basename(path))
        fail(path, "give the model file a name that ends in .json");
    Text text;
    text_open(&text);
    fputs("{\n  \"doc\": \"" SIGNATURE ".\"", text.out);
    print_section(&text, "name", json_string(model->name));
    print_section(&text, "opset", json_integer(opset));
    print_section(&text, "weights", stores ? json_string(basename(weights)) : NULL);
    print_section(&text, "sources", sources_json(model));
    print_section(&text, "damage", json_string(model->damage));
    print_section(&text, "inputs", inputs_json(model));
    print_section(&text, "parameters", tensors_json(model, TENSOR_PARAMETER));
    print_section(&text, "buffers", tensors_json(model, TENSOR_BUFFER));
    print_section(&text, "constants", constants_json(model));
    print_section(&text, "nodes", nodes_json(model->n_nodes, model->nodes, opset));
    print_section(&text, "loss", json_string(model->loss));
    print_section(&text, "outputs", names_json(model->n_outputs, model->outputs));
    print_section(&text, "after_step", nodes_json(model->n_after_step, model->after_step, opset));
    print_section(&text, "train", train_json(&model->settings));
    print_section(&text, "pipeline", pipeline_json(&model->settings));
    fputs("\n}\n", text.out);
    File files[] = {{.path = path, .text = text_close(&text)}, {.path = weights, .weights = model}};
    replace_files(1 + stores, files);
    printf("%s: %d nodes written to %s%s%s\n", printable(model->name), model->n_nodes, path,
           stores ? ", and weights to " : "", stores ? weights : "");
}
