/* Values that are known when compiling: numbers, lists, and positions. */
#include "ir/ops/ops.h"

const Op op_constant = {.name = "Constant", .kind = OP_LEAF, .home = IN_CONSTANT};
const Op op_index = {.name = "Index", .kind = OP_LEAF, .home = IN_INDEX};

Node *ir_constant(Builder *b, Type type, const Scalar *values)
{
    return ir_node(b, &op_constant, type, 0, NULL, (Args){.values = values});
}

Node *ir_number(Builder *b, Element element, double value)
{
    Scalar *scalar = NEW(permanent, Scalar, 1);
    *scalar = scalar_from_real(element, value);
    return ir_constant(b, (Type){.element = element}, scalar);
}

Node *ir_scalar(Builder *b, double value)
{
    return ir_number(b, F32, value);
}

Node *ir_full(Builder *b, Type type, double value)
{
    return ir_expand(b, ir_number(b, type.element, value), type);
}

Node *ir_index(Builder *b, Type type)
{
    type.element = type_count(type) <= INT32_MAX ? I32 : I64;
    return ir_node(b, &op_index, type, 0, NULL, (Args){0});
}

Node *ir_iota(Builder *b, Type type, int axis)
{
    return ir_index(b, type_reduced(type, ~AXIS(axis)));
}

Node *ir_list(Builder *b, Element element, int64_t count, const double *values)
{
    Scalar *scalars = NEW(permanent, Scalar, count);
    for (int64_t i = 0; i < count; i++)
        scalars[i] = scalar_from_real(element, values[i]);
    return ir_constant(b, (Type){element, 1, {count}}, scalars);
}

bool is_constant(const Node *node)
{
    return node->op == &op_constant;
}

bool is_filled(Node *node, double value)
{
    node = node_source(node);
    for (int64_t i = 0; is_constant(node) && i < type_count(node->type); i++) {
        Scalar scalar = node->args.values[i];
        if ((node->type.element == F32 ? scalar.real : (double)scalar.whole) != value)
            return false;
    }
    return is_constant(node);
}

bool is_number(const Node *node, double value)
{
    return is_constant(node) && type_count(node->type) == 1 && is_filled((Node *)node, value);
}
