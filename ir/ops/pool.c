/* Pooling, on channels-last data. */
#include "ir/ops/window.h"

/* In the cost model's terms, each tap is a load and a comparison. */
static double pool_flops(const Node *node)
{
    Window w = window_of(node);
    return 8.0 * (double)type_count(window_result(&w)) * (double)window_taps(&w);
}

static void pool_describe(const Node *node, FILE *out)
{
    window_describe(node, out);
    if (window_of(node).count_padding)
        fputs("    .count_padding = true,\n", out);
}

#define POOL_LIBRARY(name)                                                                         \
    &(const Library){.function = (name),                                                           \
                     .descriptor = "RtPool",                                                       \
                     .inputs = {LAYOUT_CHANNELS_LAST, LAYOUT_CHANNELS_LAST},                       \
                     .result = LAYOUT_CHANNELS_LAST,                                               \
                     .narrows = true,                                                              \
                     .describe = pool_describe,                                                    \
                     .flops = pool_flops}

static Window pool_window(Builder *b, Call *call)
{
    Window w =
        window_read(b, call, call->inputs[0]->type, NULL, call_flag(b, call, "ceil_mode", false));
    for (int axis = 0; axis < w.rank; axis++)
        if (MAX(w.before[axis], w.after[axis]) > (w.kernel[axis] - 1) * w.dilation[axis])
            ir_fail(b, "attribute 'pads' must be smaller than the window");
    return w;
}

/* Exporters write adaptive pooling that has nothing to do as a window of one element. */
static Node *pooled(Builder *b, const Call *call, const Window *w)
{
    if (window_taps(w) == 1 && same_shape(window_result(w), call->inputs[0]->type))
        return call->inputs[0];
    return ir_node(b, call->op, window_result(w), 1, call->inputs, window_args(w));
}

static const Op op_max_pool_grad = {
    .name = "MaxPoolGrad", .kind = OP_CALL, .library = POOL_LIBRARY("rt_max_pool_grad")};

static Node *max_pool_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *x = y->inputs[0];
    return ir_node(b, &op_max_pool_grad, x->type, 2, (Node *[]){x, dy}, y->args);
}

/* `storage_order` concerns only the output of indices, which is refused. */
static void max_pool_build(Builder *b, Call *call)
{
    call_flag(b, call, "storage_order", false);
    Window w = pool_window(b, call);
    call->outputs[0] = pooled(b, call, &w);
}

static const Op op_max_pool = {.name = "MaxPool",
                               .kind = OP_CALL,
                               .signature = "F",
                               .remark = "No output of indices.",
                               .build = max_pool_build,
                               .grad = max_pool_grad,
                               .rows = window_rows,
                               .library = POOL_LIBRARY("rt_max_pool")};

static const Op op_average_pool_grad = {
    .name = "AveragePoolGrad", .kind = OP_CALL, .library = POOL_LIBRARY("rt_average_pool_grad")};

static Node *average_pool_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_node(b, &op_average_pool_grad, y->inputs[0]->type, 1, &dy, y->args);
}

static void average_pool_build(Builder *b, Call *call)
{
    Window w = pool_window(b, call);
    w.count_padding = call_flag(b, call, "count_include_pad", false);
    call->outputs[0] = pooled(b, call, &w);
}

static const Op op_average_pool = {.name = "AveragePool",
                                   .kind = OP_CALL,
                                   .signature = "F",
                                   .build = average_pool_build,
                                   .grad = average_pool_grad,
                                   .rows = window_rows,
                                   .library = POOL_LIBRARY("rt_average_pool")};

static Axes spatial_axes(Builder *b, const Node *x)
{
    if (x->type.rank < 3)
        ir_fail(b, "input 0 must have rows, channels and at least one spatial axis");
    return ALL_AXES(x->type.rank) & ~ALL_AXES(2);
}

static void global_average_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_mean(b, call->inputs[0], spatial_axes(b, call->inputs[0]));
}

static void global_max_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_max(b, call->inputs[0], spatial_axes(b, call->inputs[0]));
}

/* The p-norm, given the mean of |x|^p over `count` elements. */
static Node *root_of_sum(Builder *b, Node *mean, int64_t count, double p)
{
    return ir_with(b, &op_pow, ir_scale(b, mean, (double)count), 1 / p);
}

static Node *absolute_power(Builder *b, Call *call, double *p)
{
    *p = call_has(call, "p") ? (double)call_count(b, call, "p") : 2;
    return ir_with(b, &op_pow, ir_unary(b, &op_abs, call->inputs[0]), *p);
}

static void lp_pool_build(Builder *b, Call *call)
{
    double p;
    Node *powers = absolute_power(b, call, &p);
    Window w = pool_window(b, call);
    w.count_padding = true;
    for (int axis = 0; axis < w.rank; axis++) /* so that every window has the same divisor */
        w.after[axis] = MAX(w.after[axis], (w.out[axis] - 1) * w.stride[axis] +
                                               (w.kernel[axis] - 1) * w.dilation[axis] + 1 -
                                               w.in[axis] - w.before[axis]);
    Node *mean = ir_node(b, &op_average_pool, window_result(&w), 1, &powers, window_args(&w));
    call->outputs[0] = root_of_sum(b, mean, window_taps(&w), p);
}

static void global_lp_build(Builder *b, Call *call)
{
    double p;
    Node *powers = absolute_power(b, call, &p);
    call->outputs[0] = root_of_sum(b, ir_sum(b, powers, spatial_axes(b, powers)), 1, p);
}

const Op *const pool_ops[] = {
    &op_max_pool,
    &op_average_pool,
    &(const Op){.name = "GlobalAveragePool", .signature = "F", .build = global_average_build},
    &(const Op){.name = "GlobalMaxPool", .signature = "F", .build = global_max_build},
    &(const Op){.name = "LpPool", .signature = "F", .build = lp_pool_build},
    &(const Op){.name = "GlobalLpPool", .signature = "F", .build = global_lp_build},
    NULL};
