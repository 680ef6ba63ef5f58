/* Adds nodes to the model. A node whose results are constants is left out, and its readers get a
 * literal or a declared constant instead. */
#include <math.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/lowering.h"

enum { LONGEST_LITERAL = 8, MOST_WORK = 2 * MAX_NODES };

const char *onnx_fresh(Lowering *l, const char *name)
{
    const char *fresh = name;
    int *uses = table_get(&l->taken, name);
    while (table_get(&l->taken, fresh))
        fresh = format("%s.%d", name, ++*uses);
    table_set(&l->taken, fresh, NEW(&l->graph.arena, int, 1));
    return fresh;
}

void onnx_spend(Lowering *l, int64_t amount)
{
    if ((l->work += amount) > MOST_WORK)
        onnx_fail(l, "with its loops and functions written out, the graph has more than %d nodes",
                  MOST_WORK);
}

Value *onnx_value(Lowering *l, const char *name, Node *node)
{
    Value *value = NEW(&l->graph.arena, Value, 1);
    *value = (Value){.name = name, .node = node, .declared = node && !is_constant(node)};
    return value;
}

Value *onnx_whole(Lowering *l, int64_t number)
{
    return onnx_value(l, NULL, ir_number(&l->b, I64, (double)number));
}

Value *onnx_wholes(Lowering *l, int count, const int64_t *numbers)
{
    Scalar *values = NEW(permanent, Scalar, count);
    for (int i = 0; i < count; i++)
        values[i].whole = numbers[i];
    return onnx_value(l, NULL, ir_constant(&l->b, (Type){I64, 1, {count}}, values));
}

Attribute onnx_number_attribute(const char *name, Element element, double number)
{
    Scalar value = scalar_from_real(element, number);
    return (Attribute){name, literal_of((Type){.element = element}, &value)};
}

Node *onnx_tensor_of(Lowering *l, const Value *value)
{
    if (!value || !value->node)
        onnx_fail(l, "it needs a tensor, but an input is %s", value ? "a sequence" : "missing");
    return value->node;
}

int64_t onnx_known(Lowering *l, const Value *value, const char *what)
{
    const Node *node = onnx_tensor_of(l, value);
    const Scalar *known =
        type_count(node->type) == 1 && node->type.element != F32 ? ir_values(node) : NULL;
    if (!known)
        onnx_fail(l,
                  "%s must be one integer or boolean that is known at compile time" NOTE
                  "the graph cannot depend on the data",
                  what);
    l->reader->model->settings.fixed_microbatch |= value->varies;
    return known->whole;
}

/* A literal has no i32. Integers with no named value beside them would be taken for floats, so
 * a first input keeps its name, and so do the choices of a Where. */
static bool suits_literal(const Node *node, const char *op, int input)
{
    Type type = node->type;
    if (type.rank > 1 || type_count(type) < 1 || type_count(type) > LONGEST_LITERAL ||
        type.element == I32)
        return false;
    for (int64_t i = 0; type.element == F32 && i < type_count(type); i++)
        if (!isfinite(node->args.values[i].real))
            return false;
    return type.element != I64 || (input > 0 && strcmp(op, "Where") != 0);
}

static ModelOperand operand_for(Lowering *l, Value *value, const char *op, int input)
{
    Model *model = l->reader->model;
    if (!value)
        return (ModelOperand){.name = ""};
    if (value->initializer)
        value->initializer->readers++;
    if (!value->declared && suits_literal(value->node, op, input))
        return (ModelOperand){.literal = literal_of(value->node->type, value->node->args.values)};
    if (!value->declared) {
        value->name =
            value->name ? value->name : onnx_fresh(l, format("%s.constant", l->current.name));
        PUSH(permanent, model->constants, model->n_constants,
             (ModelConstant){value->name, value->node->type, value->node->args.values});
        value->declared = true;
    }
    return (ModelOperand){.name = value->name};
}

static bool only_moves(const char *op)
{
    return find_word(op, WORDS("Identity", "Reshape", "Transpose", "Slice", "Squeeze", "Unsqueeze",
                               "Expand", "Gather", "Flatten")) >= 0;
}

void onnx_apply(Lowering *l, ModelNode pattern, Value *const *inputs, Value **outputs)
{
    Arena *arena = &l->graph.arena;
    ModelNode *node = arena_copy(arena, &pattern, 1, sizeof pattern);
    node->place = l->current.place;
    node->inputs = NEW(permanent, ModelOperand, node->n_inputs);
    Node **named = NEW(arena, Node *, node->n_inputs + 1);
    bool varies = false,
         narrow = node->n_inputs && inputs[0] && inputs[0]->narrow && only_moves(node->op);
    for (int i = 0; i < node->n_inputs; i++) {
        node->inputs[i].name = inputs[i] && inputs[i]->name ? inputs[i]->name : "";
        named[i] = inputs[i] ? onnx_tensor_of(l, inputs[i]) : NULL;
        varies |= inputs[i] && inputs[i]->varies && (i == 0 || strcmp(node->op, "CastLike") != 0);
        if (inputs[i] && inputs[i]->narrow && !only_moves(node->op) &&
            find_word(node->op, WORDS("Cast", "Shape")) < 0)
            onnx_fail(l, "integers of 8 or 16 bits can only be moved and cast");
    }
    /* In training, nothing random folds. Statistics need not be tracked here. */
    Call call = {l->reader->model, node, .op = model_operator(l->reader->model, node->op)};
    call.training = !call.op->pools_rows;
    l->b.origin = node;
    call_build(&l->b, &call, named);

    bool folds = !varies;
    for (int i = 0; i < node->n_outputs; i++)
        folds &= !*node->outputs[i] || is_constant(call.outputs[i]);
    for (int i = 0; i < node->n_outputs; i++) {
        outputs[i] = onnx_value(l, node->outputs[i], call.outputs[i]);
        outputs[i]->declared = !folds;
        outputs[i]->varies = varies;
        outputs[i]->narrow = narrow;
    }
    for (int i = 0; !folds && i < node->n_inputs; i++)
        node->inputs[i] = operand_for(l, inputs[i], node->op, i);
    if (!folds)
        add_node(l->reader, *node);
    l->b.origin = &l->current;
}

Value *onnx_add(Lowering *l, const char *name, const char *op, Value *const *inputs,
                int n_attributes, const Attribute *attributes)
{
    name = name ? name : onnx_fresh(l, format("%s.%s", l->current.name, op));
    ModelNode node = {
        .name = name,
        .op = op,
        .opset = DEFAULT_OPSET,
        .n_outputs = 1,
        .outputs = arena_copy(permanent, &name, 1, sizeof name),
        .n_attributes = n_attributes,
        .attributes = arena_copy(permanent, attributes, (size_t)n_attributes, sizeof *attributes)};
    while (inputs[node.n_inputs])
        node.n_inputs++;
    Value *output = NULL;
    onnx_spend(l, 1);
    onnx_apply(l, node, inputs, &output);
    return output;
}
