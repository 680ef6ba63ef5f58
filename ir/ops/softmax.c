/* Softmax and its logarithm. Both stay whole until they are differentiated; ints[0] is the axis. */
#include <float.h>

#include "ir/ops/ops.h"

static Axes softmax_axes(const Node *node)
{
    return AXIS(node->args.ints[0]);
}

static Rows softmax_rows(const Node *node, int input, Rows rows, int64_t count)
{
    return rows.axis == node->args.ints[0] ? (Rows){.axis = ROWS_MIXED} : rows;
}

/* If ints[1] is set, a row of nothing but -inf gives zeros rather than NaN. */
static Node *softmax_expand(Builder *b, Node *node)
{
    Node *x = node->inputs[0];
    bool allow_empty = node->args.ints[1];
    Node *peak = ir_max(b, x, softmax_axes(node));
    if (allow_empty)
        peak = ir_with(b, &op_max, peak, -FLT_MAX);
    Node *weights = ir_unary(b, &op_exp, ir_sub(b, x, peak));
    Node *total = ir_sum(b, weights, softmax_axes(node));
    if (allow_empty)
        total = ir_with(b, &op_max, total, FLT_MIN);
    return ir_mul(b, weights, ir_unary(b, &op_reciprocal, total));
}

static Node *softmax_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *expected = ir_sum(b, ir_mul(b, dy, y), softmax_axes(y));
    return ir_mul(b, y, ir_sub(b, dy, expected));
}

/* Before opset 13, these operators took all axes from `axis` on as one. */
static void along_axis(Builder *b, Call *call, Node *(*function)(Builder *, Node *, int))
{
    Node *x = call->inputs[0];
    Type type = x->type;
    int axis = call_axis(b, call, type.rank, call->node->opset < 13 ? 1 : -1);
    if (call->node->opset < 13) {
        Type flat = {F32, axis + 1, {0}};
        for (int i = 0; i <= axis; i++)
            flat.dims[i] = type_span(type, i, i < axis ? i + 1 : type.rank);
        x = ir_reshape(b, x, flat);
    }
    call->outputs[0] = ir_reshape(b, function(b, x, axis), type);
}

static Node *softmax(Builder *b, Node *x, int axis)
{
    return ir_softmax(b, x, axis, false);
}

static void softmax_build(Builder *b, Call *call)
{
    along_axis(b, call, softmax);
}

const Op op_softmax = {.name = "Softmax",
                       .signature = "F",
                       .build = softmax_build,
                       .expand = softmax_expand,
                       .grad = softmax_grad,
                       .rows = softmax_rows};

Node *ir_softmax(Builder *b, Node *x, int axis, bool allow_empty)
{
    return ir_node(b, &op_softmax, x->type, 1, &x, INTS(axis, allow_empty));
}

static Node *log_softmax_expand(Builder *b, Node *node)
{
    Node *x = node->inputs[0];
    Node *shifted = ir_sub(b, x, ir_max(b, x, softmax_axes(node)));
    Node *total = ir_sum(b, ir_unary(b, &op_exp, shifted), softmax_axes(node));
    return ir_sub(b, shifted, ir_unary(b, &op_log, total));
}

static Node *log_softmax_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *total = ir_sum(b, dy, softmax_axes(y));
    return ir_sub(b, dy, ir_mul(b, ir_unary(b, &op_exp, y), total));
}

static void log_softmax_build(Builder *b, Call *call)
{
    along_axis(b, call, ir_log_softmax);
}

static const Op op_log_softmax = {.name = "LogSoftmax",
                                  .signature = "F",
                                  .build = log_softmax_build,
                                  .expand = log_softmax_expand,
                                  .grad = log_softmax_grad,
                                  .rows = softmax_rows};

Node *ir_log_softmax(Builder *b, Node *x, int axis)
{
    return ir_node(b, &op_log_softmax, x->type, 1, &x, INTS(axis));
}

static Node *hardmax(Builder *b, Node *x, int axis)
{
    Node *position = ir_arg_max(b, x, axis, false);
    return ir_cast(b, ir_binary(b, &op_equal, ir_iota(b, x->type, axis), position), F32);
}

static void hardmax_build(Builder *b, Call *call)
{
    along_axis(b, call, hardmax);
}

const Op *const softmax_ops[] = {
    &op_softmax, &op_log_softmax,
    &(const Op){.name = "Hardmax", .signature = "F", .build = hardmax_build}, NULL};
