/* Comparisons, boolean operators, selection and conversion. */
#include <inttypes.h>
#include <math.h>

#include "ir/ops/ops.h"

#define PREDICATE(op, title, inputs, real, whole)                                                  \
    FORMULA(op, real, whole);                                                                      \
    const Op op = {.name = (title),                                                                \
                   .kind = OP_MAP,                                                                 \
                   .signature = (inputs),                                                          \
                   .formula = &op##_formula,                                                       \
                   .boolean = true}

// clang-format off
PREDICATE(op_equal, "Equal", "TT", a == b, a == b);
PREDICATE(op_greater, "Greater", "NN", a > b, a > b);
PREDICATE(op_greater_or_equal, "GreaterOrEqual", "NN", a >= b, a >= b);
PREDICATE(op_less, "Less", "NN", a < b, a < b);
PREDICATE(op_less_or_equal, "LessOrEqual", "NN", a <= b, a <= b);
PREDICATE(op_and, "And", "BB", 0, a & b);
PREDICATE(op_or, "Or", "BB", 0, a | b);
PREDICATE(op_xor, "Xor", "BB", 0, a != b);
PREDICATE(op_not, "Not", "B", 0, !a);
PREDICATE(op_is_nan, "IsNaN", "F", isnan(a) != 0, 0);
// clang-format on

static Node *where_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *zero = ir_scalar(b, 0);
    return ir_where(b, y->inputs[0], input == 1 ? dy : zero, input == 1 ? zero : dy);
}

FORMULA(where, a ? b : c, a ? b : c);
const Op op_where = {.name = "Where",
                     .kind = OP_MAP,
                     .signature = "BTT",
                     .formula = &where_formula,
                     .grad = where_grad};

Node *ir_both(Builder *b, Node *x, Node *y)
{
    if (is_number(x, 1) || is_number(y, 0))
        return y;
    return is_number(y, 1) || is_number(x, 0) ? x : ir_binary(b, &op_and, x, y);
}

Node *ir_either(Builder *b, Node *x, Node *y)
{
    if (is_number(x, 0) || is_number(y, 1))
        return y;
    return is_number(y, 0) || is_number(x, 1) ? x : ir_binary(b, &op_or, x, y);
}

Node *ir_select(Builder *b, Node *condition, Node *x, Node *y)
{
    if (x == y || (x->digest && x->digest == y->digest))
        return x;
    if (x->type.element == BOOL && is_number(y, 0))
        return ir_both(b, condition, x);
    if (x->type.element == BOOL && is_number(x, 1))
        return ir_either(b, condition, y);
    return ir_where(b, condition, x, y);
}

/* Assigning the result converts it to the node's type. */
FORMULA(copy, a, a);
const Op op_copy = {.name = "Copy", .kind = OP_MAP, .formula = &copy_formula};

Node *ir_cast(Builder *b, Node *x, Element element)
{
    if (x->type.element == element)
        return x;
    if (element == BOOL)
        return ir_unary(b, &op_not, ir_with(b, &op_equal, x, 0));
    return ir_node(b, &op_cast, type_with(x->type, element), 1, &x, (Args){0});
}

Element call_element(Builder *b, Call *call, const char *name, Element otherwise)
{
    int64_t number = call_int(b, call, name, elements[otherwise].onnx);
    for (Element element = 0; element < BF16; element++)
        if (elements[element].onnx == number)
            return element;
    ir_fail(b, "attribute '%s' must be 1 (f32), 6 (i32), 7 (i64) or 9 (bool)", name);
}

/* These concern only 8-bit floats, which there are none of. */
static void ignore_rounding(Call *call)
{
    call_has(call, "saturate");
    call_has(call, "round_mode");
}

static void cast_build(Builder *b, Call *call)
{
    ignore_rounding(call);
    call->outputs[0] = ir_cast(b, call->inputs[0], call_element(b, call, "to", BF16));
}

const Op op_cast = {.name = "Cast",
                    .kind = OP_MAP,
                    .signature = "A",
                    .build = cast_build,
                    .formula = &copy_formula};

static void cast_like_build(Builder *b, Call *call)
{
    ignore_rounding(call);
    call->outputs[0] = ir_cast(b, call->inputs[0], call->inputs[1]->type.element);
}

static const Op op_cast_like = {.name = "CastLike", .signature = "AA", .build = cast_like_build};

static void is_inf_build(Builder *b, Call *call)
{
    Node *found = ir_full(b, type_with(call->inputs[0]->type, BOOL), 0);
    if (call_flag(b, call, "detect_positive", true))
        found = ir_with(b, &op_equal, call->inputs[0], INFINITY);
    if (call_flag(b, call, "detect_negative", true))
        found = ir_binary(b, &op_or, found, ir_with(b, &op_equal, call->inputs[0], -INFINITY));
    call->outputs[0] = found;
}

static const Op op_is_inf = {.name = "IsInf", .signature = "F", .build = is_inf_build};

#define BITWISE(op, title, inputs, whole)                                                          \
    FORMULA(op, 0, whole);                                                                         \
    const Op op = {.name = (title), .kind = OP_MAP, .signature = (inputs), .formula = &op##_formula}

// clang-format off
BITWISE(op_bitwise_and, "BitwiseAnd", "II", a & b);
BITWISE(op_bitwise_or, "BitwiseOr", "II", a | b);
BITWISE(op_bitwise_xor, "BitwiseXor", "II", a ^ b);
BITWISE(op_bitwise_not, "BitwiseNot", "I", ~a);
// clang-format on

const Op *const logic_ops[] = {&op_equal,
                               &op_greater,
                               &op_greater_or_equal,
                               &op_less,
                               &op_less_or_equal,
                               &op_and,
                               &op_or,
                               &op_xor,
                               &op_not,
                               &op_is_nan,
                               &op_is_inf,
                               &op_where,
                               &op_cast,
                               &op_cast_like,
                               &op_bitwise_and,
                               &op_bitwise_or,
                               &op_bitwise_xor,
                               &op_bitwise_not,
                               NULL};
