/* Attaches a standard loss, and an input for its labels, to an output of the graph. */
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/lowering.h"

enum { CROSS_ENTROPY, SQUARED_ERROR, BINARY_CROSS_ENTROPY };
enum { USUAL_IGNORED = -100 };

/* The losses take scores, which is also more exact than taking the probabilities made of them. */
static const char *before_squashing(const OnnxGraph *graph, const char *output, const char *op)
{
    EACH (node, graph->nodes)
        if (node->outputs.count == 1 && node->inputs.count == 1 &&
            strcmp(node->outputs.items[0], output) == 0 && strcmp(node->op, op) == 0)
            return node->inputs.items[0];
    return output;
}

/* Where the output's first axis holds several entries for each row, the data has an axis for them.
 */
static Value *add_labels(Lowering *l, const char *name, Type shape)
{
    Model *model = l->reader->model;
    int64_t rows = model->settings.microbatch;
    ModelInput input = {name, shape, .batched = shape.rank > 0 && shape.dims[0] % rows == 0};
    if (onnx_fresh(l, name) != name)
        onnx_fail(l,
                  "the graph already has something named %s" NOTE
                  "--label gives the labels another name",
                  quoted(name));
    bool flattened = input.batched && shape.dims[0] > rows;
    if (flattened && shape.rank == MAX_RANK)
        onnx_fail(l, "the labels would have more than %d axes", MAX_RANK);
    if (flattened) {
        memmove(input.type.dims + 1, input.type.dims, (size_t)input.type.rank++ * sizeof rows);
        input.type.dims[0] = rows;
        input.type.dims[1] /= rows;
    }
    Value *labels =
        onnx_value(l, name, ir_node(&l->b, &op_input, input.type, 0, NULL, INTS(model->n_inputs)));
    PUSH(permanent, model->inputs, model->n_inputs, input);
    add_note(model,
             format("the loss reads %s, %s for a microbatch", quoted(name), type_text(input.type)));
    shape.dims[0] = -1;
    return flattened ? onnx_add(l, NULL, "Reshape",
                                VALUES(labels, onnx_wholes(l, shape.rank, shape.dims)), 0, NULL)
                     : labels;
}

/* Sequences have their classes last, and images have them on axis 1. */
static Value *cross_entropy(Lowering *l, const char *name, Value *scores, const char *label,
                            json_t *settings)
{
    const char *place = l->current.place;
    Type type = scores->node->type;
    if (type.rank < 2)
        onnx_fail(l, "the output is %s, but cross-entropy needs rows and classes", type_text(type));
    int axis = ir_axis(
        &l->b,
        optional_whole(place, settings, "class_axis", -MAX_RANK, MAX_RANK, type.rank == 3 ? -1 : 1),
        type.rank);
    if (axis != 1 && axis != type.rank - 1)
        onnx_fail(l, "the classes must be on axis 1 or on the last");
    Type shape = type_with(
        ir_squeeze(&l->b, ir_slice(&l->b, scores->node, axis, 0, 1, 1), AXIS(axis))->type, I64);
    Value *labels = add_labels(l, label, shape);
    if (axis != 1) {
        scores =
            onnx_add(l, NULL, "Reshape",
                     VALUES(scores, onnx_wholes(l, 2, (int64_t[]){-1, type.dims[axis]})), 0, NULL);
        labels = onnx_add(l, NULL, "Reshape", VALUES(labels, onnx_wholes(l, 1, (int64_t[]){-1})), 0,
                          NULL);
    }
    Attribute attributes[2];
    attributes[0] =
        onnx_number_attribute("ignore_index", I64,
                              (double)optional_whole(place, settings, "ignore_index", INT32_MIN,
                                                     INT32_MAX, USUAL_IGNORED));
    attributes[1] = onnx_number_attribute(
        "label_smoothing", F32, optional_real(place, settings, "label_smoothing", 0, 1, 0));
    return onnx_add(l, name, "SoftmaxCrossEntropyLoss", VALUES(scores, labels), 2, attributes);
}

static Value *mean_error(Lowering *l, const char *name, Value *output, const char *label,
                         bool squared)
{
    Value *target = add_labels(l, label, output->node->type), *errors;
    if (squared) {
        errors = onnx_add(l, NULL, "Sub", VALUES(output, target), 0, NULL);
        errors = onnx_add(l, NULL, "Mul", VALUES(errors, errors), 0, NULL);
    } else {
        Value *soft = onnx_add(l, NULL, "Softplus", VALUES(output), 0, NULL);
        Value *agreed = onnx_add(l, NULL, "Mul", VALUES(output, target), 0, NULL);
        errors = onnx_add(l, NULL, "Sub", VALUES(soft, agreed), 0, NULL);
    }
    Attribute scalar = onnx_number_attribute("keepdims", I64, 0);
    return onnx_add(l, name, "ReduceMean", VALUES(errors), 1, &scalar);
}

const char *onnx_add_loss(Lowering *l, const Frame *frame, json_t *settings)
{
    static const char *const squashers[] = {
        [CROSS_ENTROPY] = "Softmax", [SQUARED_ERROR] = "", [BINARY_CROSS_ENTROPY] = "Sigmoid"};
    const char *place = format("%s: loss", l->reader->model->path), *name = onnx_fresh(l, "loss");
    l->current = (ModelNode){.name = name, .op = "", .place = place};
    int kind = read_choice(place, "type", json_object_get(settings, "type"), LOSS_NAMES);
    check_keys(place, settings,
               kind == CROSS_ENTROPY ? WORDS("type", "output", "label", "class_axis",
                                             "ignore_index", "label_smoothing")
                                     : WORDS("type", "output", "label"));
    const json_t *chosen = json_object_get(settings, "output"),
                 *named = json_object_get(settings, "label");
    const char *output =
        chosen ? read_name(place, "output", chosen) : l->onnx->graph->outputs.items[0].name;
    const char *label = named ? read_name(place, "label", named) : "label";
    Value *value = onnx_lookup(l, frame, before_squashing(l->onnx->graph, output, squashers[kind]));
    if (onnx_tensor_of(l, value)->type.element != F32)
        onnx_fail(l, "the output %s is %s, but must hold floats", quoted(output),
                  type_text(value->node->type));
    value = kind == CROSS_ENTROPY ? cross_entropy(l, name, value, label, settings)
                                  : mean_error(l, name, value, label, kind == SQUARED_ERROR);
    return value->name;
}
