#include "frontend/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/lowering.h"

/* ---- Inputs ---- */

static Table initializer_names(const OnnxGraph *graph)
{
    Table names = {.arena = permanent};
    EACH (tensor, graph->initializers)
        table_set(&names, tensor->name, tensor);
    return names;
}

static const OnnxTensorType *tensor_type_of(const char *place, const OnnxValue *value)
{
    if (!value->type || !value->type->tensor)
        fail(place, "it is not a tensor; sequences, maps and optionals are not supported here");
    return value->type->tensor;
}

/* An open first axis that nothing binds is the batch. `bound` gets the names that were used. */
static ModelInput read_input(const char *path, const OnnxValue *value, const json_t *dims,
                             Table *bound)
{
    const char *place = format("%s: input %s", path, quoted(value->name));
    const OnnxTensorType *tensor = tensor_type_of(place, value);
    bool narrow;
    ModelInput input = {value->name,
                        .type.element = onnx_element(NULL, place, tensor->data_type, &narrow)};
    if (!tensor->shape || tensor->shape->dims.count > MAX_RANK)
        fail(place,
             "it has no shape, or more than %d axes" NOTE
             "a model file can declare it under 'inputs'",
             MAX_RANK);
    EACH (dim, tensor->shape->dims) {
        int axis = input.type.rank++;
        const char *name = *dim->name ? dim->name : format("%s.%d", value->name, axis);
        const json_t *size = json_object_get(dims, name);
        bool open = !dim->value.count || dim->value.items[0] < 0;
        if (open)
            table_set(bound, name, bound);
        if (open && !size && axis > 0)
            fail(place, "axis %d has no fixed size" NOTE "give it one with --dim %s=SIZE", axis,
                 shell_word(name));
        input.batched |= open && !size;
        input.type.dims[axis] = !open  ? dim->value.items[0]
                                : size ? read_whole(path, name, size, 1, MAX_ELEMENTS)
                                       : 1;
    }
    if (type_too_large(input.type) || type_count(input.type) == 0)
        fail(place, "%s has no elements, or more than 2^40", type_text(input.type));
    return input;
}

/* With no open batch axis, the rows are the first axis of the first input that has several. */
static void fix_microbatch(Model *model, const char *path, int first)
{
    int64_t rows = 0;
    for (const ModelInput *input = model->inputs + first; input < model->inputs + model->n_inputs;
         input++) {
        if (input->batched)
            return;
        if (input->type.rank > 0 && rows <= 1)
            rows = input->type.dims[0];
    }
    if (!rows)
        return;
    Settings *settings = &model->settings;
    if (settings->microbatch && settings->microbatch != rows)
        fail(path,
             "the export fixes the microbatch at %" PRId64 " rows, so it cannot be %" PRId64 NOTE
             "export it with that many rows, or with a dynamic first axis",
             rows, settings->microbatch);
    settings->microbatch = rows;
    settings->fixed_microbatch = true;
    for (ModelInput *input = model->inputs + first; input < model->inputs + model->n_inputs;
         input++)
        input->batched = input->type.rank > 0 && input->type.dims[0] == rows;
}

void onnx_add_inputs(Model *model, const char *path, const OnnxModel *onnx, json_t *root)
{
    if (!onnx->graph || !onnx->graph->outputs.count)
        fail(path, "this is not an ONNX model, or it is cut short: it has no graph with outputs");
    json_t *dims = optional_object(model->path, root, "dims"), *size;
    Table skipped = initializer_names(onnx->graph), bound = {.arena = permanent};
    int first = model->n_inputs;
    for (int i = 0; i < first; i++)
        table_set(&skipped, model->inputs[i].name, model);
    EACH (value, onnx->graph->inputs)
        if (!table_get(&skipped, value->name))
            PUSH(permanent, model->inputs, model->n_inputs, read_input(path, value, dims, &bound));
    const char *name;
    json_object_foreach (dims, name, size) {
        if (table_get(&bound, name) || is_doc(name, size))
            continue;
        Suggestion suggestion = {.word = name};
        suggestion_consider_keys(&suggestion, &bound);
        fail(path, "no input has an open axis named %s%s", quoted(name),
             suggestion_text(&suggestion));
    }
    if (model->n_inputs > first)
        fix_microbatch(model, path, first);
}

static void define_inputs(Lowering *l, Frame *frame)
{
    const Model *model = l->reader->model;
    Table inputs = {.arena = &l->graph.arena};
    for (int i = 0; i < model->n_inputs; i++)
        table_set(&inputs, onnx_fresh(l, model->inputs[i].name), &model->inputs[i]);
    EACH (declared, l->onnx->graph->inputs) {
        const ModelInput *input = table_get(&inputs, declared->name);
        if (!input)
            continue;
        Value *value = onnx_value(
            l, input->name,
            ir_node(&l->b, &op_input, input->type, 0, NULL, INTS(input - model->inputs)));
        value->varies = input->batched && !model->settings.fixed_microbatch;
        if (declared->type && declared->type->tensor)
            onnx_element(l, l->path, declared->type->tensor->data_type, &value->narrow);
        onnx_define(l, frame, input->name, value);
    }
}

/* ---- The graph ---- */

/* Each output needs a node of its own name, even if it is a constant or another's twin. */
static void add_outputs(Lowering *l, const Frame *frame, bool predicted)
{
    Model *model = l->reader->model;
    Table seen = {.arena = &l->graph.arena};
    EACH (output, l->onnx->graph->outputs) {
        if (table_get(&seen, output->name))
            continue;
        table_set(&seen, output->name, l);
        l->current = (ModelNode){.name = output->name,
                                 .op = "",
                                 .place = format("%s: output %s", l->path, quoted(output->name))};
        Value *value = onnx_lookup(l, frame, output->name), *result;
        bool narrow = false;
        if (output->type)
            onnx_element(l, l->current.place, tensor_type_of(l->current.place, output)->data_type,
                         &narrow);
        if (!value || !value->node || narrow)
            onnx_fail(l, "sequences, and integers of 8 or 16 bits, are not supported here");
        bool has_name = value->name && strcmp(value->name, output->name) == 0;
        if (!has_name || !value->declared) {
            Value kept = *value;
            kept.varies = true; /* so that the node does not fold */
            ModelNode node = {
                output->name,
                "Identity",
                .opset = DEFAULT_OPSET,
                .n_inputs = 1,
                .n_outputs = 1,
                .outputs = arena_copy(permanent, &output->name, 1, sizeof output->name)};
            kept.name = kept.declared ? kept.name : NULL;
            onnx_apply(l, node, VALUES(&kept), &result);
            *value = has_name ? *result : *value;
        }
        if (predicted && (!model->loss || strcmp(model->loss, output->name) != 0))
            PUSH(permanent, model->outputs, model->n_outputs, output->name);
    }
}

void onnx_add_graph(Reader *reader, const char *path, const OnnxModel *onnx, json_t *root)
{
    Model *model = reader->model;
    Lowering l = {reader, path, onnx, .current = {.name = "input", .op = "", .place = path}};
    Arena *arena = l.taken.arena = l.read.arena = l.functions.arena = l.files.arena =
        &l.graph.arena;
    l.b = (Builder){.graph = &l.graph, .origin = &l.current};
    l.training_mode = optional_switch(model->path, root, "training_mode");
    onnx_survey(&l);
    Frame frame = {.opset = onnx_opset(&l, onnx->opsets, 0), .values.arena = arena};
    define_inputs(&l, &frame);
    EACH (tensor, onnx->graph->initializers)
        onnx_fresh(&l, tensor->name);
    EACH (node, onnx->graph->nodes)
        EACH (output, node->outputs)
            onnx_fresh(&l, *output);

    onnx_lower_nodes(&l, &frame, onnx_add_initializers(&l, &frame, root));
    add_outputs(&l, &frame, !json_object_get(root, "outputs"));
    json_t *loss = json_object_get(root, "loss");
    if (json_is_object(loss))
        model->loss = onnx_add_loss(&l, &frame, loss);
    model->damage = pytorch_damage(&l);
    onnx_declare_initializers(&l);
    if (l.widens)
        add_note(model, "its floats of other widths are all taken as float32");
    if (model->loss && !model->damage)
        pytorch_remark(&l);
    arena_free(arena);
}
