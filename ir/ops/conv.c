/* Convolution and its two gradients, on channels-last data. */
#include <inttypes.h>
#include <math.h>

#include "ir/ops/window.h"

static double conv_flops(const Node *node)
{
    Window w = window_of(node);
    int64_t per_output = window_taps(&w) * (w.in_channels / w.groups);
    return 2.0 * (double)type_count(window_result(&w)) * (double)per_output;
}

/* A packed filter's columns are padded to whole vectors, and past 64 to whole panels. In bf16 its
 * rows are padded too. */
static int64_t conv_packed_floats(const Node *node)
{
    Window w = window_of(node);
    int64_t in = w.in_channels / w.groups, out = w.out_channels / w.groups;
    int64_t columns = node->type.dims[1] / w.groups, rows = in * out / MAX(columns, 1);
    bool narrow = node->inputs[1]->type.element == BF16;
    if (in == 1 && out == 1)
        return narrow ? window_taps(&w) * round_up(w.groups, 64) : 0;
    if (narrow)
        return window_taps(&w) * w.groups * round_up(in, 64) * round_up(out, 64);
    return window_taps(&w) * w.groups * rows * round_up(columns, columns > 64 ? 64 : 16);
}

static void conv_describe(const Node *node, FILE *out)
{
    Window w = window_of(node);
    window_describe(node, out);
    fprintf(out, "    .filters = %" PRId64 ", .groups = %" PRId64 ",%s\n", w.out_channels, w.groups,
            node->adds ? " .add = true," : "");
    if (node->op->library->packed_floats)
        describe_packing(node, out);
}

static const Library input_grad_library = {.function = "rt_conv_input_grad",
                                           .descriptor = "RtConv",
                                           .inputs = {LAYOUT_CHANNELS_LAST, LAYOUT_FILTER},
                                           .result = LAYOUT_CHANNELS_LAST,
                                           .narrows = true,
                                           .describe = conv_describe,
                                           .flops = conv_flops,
                                           .packed_floats = conv_packed_floats};
static const Library filter_grad_library = {.function = "rt_conv_filter_grad",
                                            .descriptor = "RtConv",
                                            .inputs = {LAYOUT_CHANNELS_LAST, LAYOUT_CHANNELS_LAST},
                                            .result = LAYOUT_FILTER,
                                            .can_add = true,
                                            .narrows = true,
                                            .describe = conv_describe,
                                            .flops = conv_flops};
static const Op op_filter_grad = {
    .name = "ConvFilterGrad", .kind = OP_CALL, .library = &filter_grad_library};

static const Op op_conv;

/* It is also the transposed convolution. */
static Node *input_grad_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *x = y->inputs[0], *filter = y->inputs[1];
    if (input == 0)
        return ir_node(b, &op_conv, x->type, 2, (Node *[]){dy, filter}, y->args);
    return ir_node(b, &op_filter_grad, filter->type, 2, (Node *[]){dy, x}, y->args);
}

static const Op op_input_grad = {.name = "ConvInputGrad",
                                 .kind = OP_CALL,
                                 .grad = input_grad_grad,
                                 .rows = window_rows,
                                 .library = &input_grad_library};

static Node *conv_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *x = y->inputs[0], *filter = y->inputs[1];
    if (input == 0)
        return ir_node(b, &op_input_grad, x->type, 2, (Node *[]){dy, filter}, y->args);
    return ir_node(b, &op_filter_grad, filter->type, 2, (Node *[]){x, dy}, y->args);
}

static bool is_pointwise(const Window *w)
{
    for (int axis = 0; axis < w->rank; axis++)
        if (w->kernel[axis] != 1 || w->stride[axis] != 1 || w->before[axis] || w->after[axis])
            return false;
    return w->groups == 1;
}

/* With the channels last, this is a plain matrix product. */
static Node *pointwise(Builder *b, Node *x, Node *filter)
{
    int last = x->type.rank - 1;
    Node *matrix = ir_move_axis(b, ir_squeeze(b, filter, ALL_AXES(last + 1) & ~ALL_AXES(2)), 0, 1);
    Node *pixels = ir_move_axis(b, x, 1, last);
    return ir_move_axis(b, ir_matmul(b, pixels, matrix), last, 1);
}

static Node *add_bias(Builder *b, const Call *call, Node *y)
{
    Node *filter = call->inputs[1], *bias = call->inputs[2];
    if (bias &&
        is_filled(bias, 0)) /* PyTorch writes zeros for no bias, in 3-D of the wrong shape */
        bias = NULL;
    if (bias && !same_shape(bias->type, (Type){F32, 1, {y->type.dims[1]}}))
        ir_fail(b, "input 2 must hold one bias for each of the %" PRId64 " filters",
                y->type.dims[1]);
    double bound = 1 / sqrt((double)type_span(filter->type, 1, filter->type.rank));
    suggest_init(filter, INIT_UNIFORM, bound);
    suggest_init(bias, INIT_UNIFORM, bound);
    return bias ? ir_add(b, y, ir_reshape(b, bias, type_reduced(y->type, ~AXIS(1)))) : y;
}

static void conv_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0], *filter = call->inputs[1];
    Window w = window_read(b, call, x->type, &filter->type, false);
    w.groups = call_int(b, call, "group", 1);
    if (w.groups < 1 || w.in_channels % w.groups || w.out_channels % w.groups)
        ir_fail(b,
                "attribute 'group' is %" PRId64 ", which must divide the %" PRId64
                " channels and the %" PRId64 " filters",
                w.groups, w.in_channels, w.out_channels);
    if (filter->type.dims[1] != w.in_channels / w.groups)
        ir_fail(b, "each group has %" PRId64 " channels, but the filters take %" PRId64,
                w.in_channels / w.groups, filter->type.dims[1]);
    Node *y = is_pointwise(&w)
                  ? pointwise(b, x, filter)
                  : ir_node(b, call->op, window_result(&w), 2, call->inputs, window_args(&w));
    call->outputs[0] = add_bias(b, call, y);
}

static void transposed_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0], *filter = call->inputs[1];
    int64_t sizes[MAX_SPATIAL];
    Window w = window_read_transposed(b, call, x->type, filter->type, sizes);
    w.groups = call_int(b, call, "group", 1);
    if (w.groups < 1 || w.out_channels % w.groups || w.out_channels != x->type.dims[1] ||
        !w.out_channels)
        ir_fail(b, "axis 0 of the filters must be the input's channels, and attribute 'group' must "
                   "divide them");
    Type type = x->type;
    type.dims[1] = w.in_channels = filter->type.dims[1] * w.groups;
    for (int axis = 0; axis < w.rank; axis++)
        type.dims[axis + 2] = w.in[axis];
    Node *y = ir_node(b, &op_input_grad, type, 2, call->inputs, window_args(&w));
    for (int axis = 0; axis < w.rank; axis++)
        y = ir_embed(b, y, axis + 2, 0, 1, sizes[axis]);
    call->outputs[0] = add_bias(b, call, y);
}

static const Library conv_library = {.function = "rt_conv",
                                     .descriptor = "RtConv",
                                     .inputs = {LAYOUT_CHANNELS_LAST, LAYOUT_FILTER},
                                     .result = LAYOUT_CHANNELS_LAST,
                                     .narrows = true,
                                     .describe = conv_describe,
                                     .flops = conv_flops,
                                     .packed_floats = conv_packed_floats};
static const Op op_conv = {.name = "Conv",
                           .kind = OP_CALL,
                           .signature = "FF?F",
                           .build = conv_build,
                           .grad = conv_grad,
                           .rows = window_rows,
                           .library = &conv_library};

const Op *const conv_ops[] = {
    &op_conv, &(const Op){.name = "ConvTranspose", .signature = "FF?F", .build = transposed_build},
    NULL};
