/* The model's operators that only rearrange a tensor, in terms of the primitive views. */
#include <inttypes.h>

#include "ir/ops/ops.h"

Type listed_shape(Builder *b, List list, int64_t least)
{
    if (list.count > MAX_RANK)
        ir_fail(b, "the shape has %d axes; the most is %d", list.count, MAX_RANK);
    Type shape = {.rank = list.count};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = list.values[axis];
        if (shape.dims[axis] < least)
            ir_fail(b, "the shape %s has a size below %" PRId64, shape_text(shape), least);
    }
    if (type_too_large(shape))
        ir_fail(b, "the shape %s has more than 2^40 elements", shape_text(shape));
    return shape;
}

static void reshape_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    Type shape = listed_shape(b, call_known(b, call, 1), -1);
    bool copy_zeros = !call_flag(b, call, "allowzero", false);
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 0 && copy_zeros)
            shape.dims[axis] = x->type.dims[axis];
        if (shape.dims[axis] == -1 && inferred >= 0)
            ir_fail(b, "the shape %s has more than one -1", shape_text(shape));
        if (shape.dims[axis] == -1)
            inferred = axis;
    }
    int64_t rest = type_too_large(shape) ? 0 : -type_count(shape);
    if (inferred >= 0 && rest > 0 && type_count(x->type) % rest == 0)
        shape.dims[inferred] = type_count(x->type) / rest;
    call->outputs[0] = ir_reshape(b, x, shape);
}

static void flatten_build(Builder *b, Call *call)
{
    Type type = call->inputs[0]->type;
    int64_t given = call_int(b, call, "axis", 1);
    int axis = given == type.rank ? type.rank : ir_axis(b, given, type.rank);
    Type shape = {.rank = 2, .dims = {type_span(type, 0, axis), type_span(type, axis, type.rank)}};
    call->outputs[0] = ir_reshape(b, call->inputs[0], shape);
}

static void squeeze_build(Builder *b, Call *call)
{
    Type type = call->inputs[0]->type;
    List listed = call_moved(b, call, "axes", 1, 13);
    Axes axes = ir_axes(b, listed, type.rank);
    for (int axis = 0; axis < type.rank; axis++) {
        if (axes & AXIS(axis) && type.dims[axis] != 1)
            ir_fail(b, "axis %d has size %" PRId64 ", not 1", axis, type.dims[axis]);
        if (listed.count < 0 && type.dims[axis] == 1)
            axes |= AXIS(axis);
    }
    call->outputs[0] = ir_squeeze(b, call->inputs[0], axes);
}

static void unsqueeze_build(Builder *b, Call *call)
{
    List listed = call_moved(b, call, "axes", 1, 13);
    if (listed.count < 0)
        ir_fail(b, "the axes are missing");
    int rank = call->inputs[0]->type.rank + listed.count;
    if (rank > MAX_RANK)
        ir_fail(b, "the result would have %d axes; the most is %d", rank, MAX_RANK);
    call->outputs[0] = ir_unsqueeze(b, call->inputs[0], ir_axes(b, listed, rank));
}

static void transpose_build(Builder *b, Call *call)
{
    int rank = call->inputs[0]->type.rank;
    List listed = call_list(b, call, "perm");
    if (listed.count >= 0 && listed.count != rank)
        ir_fail(b, "attribute 'perm' lists %d axes, but the input has %d", listed.count, rank);
    int64_t permutation[MAX_RANK] = {0};
    Axes seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        int from = listed.count < 0 ? rank - 1 - axis : ir_axis(b, listed.values[axis], rank);
        if (seen & AXIS(from))
            ir_fail(b, "attribute 'perm' lists axis %d twice", from);
        seen |= AXIS(from);
        permutation[axis] = from;
    }
    call->outputs[0] = ir_transpose(b, call->inputs[0], permutation);
}

static void expand_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    Type shape = listed_shape(b, call_known(b, call, 1), 0);
    call->outputs[0] = ir_expand(b, x, ir_broadcast_type(b, x->type, shape));
}

/* Counts a negative position from the end, then holds it within bounds. */
static int64_t clamp_position(int64_t position, int64_t size, int64_t lowest, int64_t highest)
{
    return MIN(MAX(position < 0 ? position + size : position, lowest), highest);
}

static Node *slice_range(Builder *b, Node *x, int axis, int64_t start, int64_t end, int64_t step)
{
    int64_t size = x->type.dims[axis];
    step = MIN(MAX(step, -size - 1), size + 1);
    if (step == 0)
        ir_fail(b, "a step is 0");
    start = clamp_position(start, size, 0, step > 0 ? size : size - 1);
    end = clamp_position(end, size, step > 0 ? 0 : -1, step > 0 ? size : size - 1);
    int64_t count = step > 0 ? divide_up(end - start, step) : divide_up(start - end, -step);
    return ir_slice(b, x, axis, start, step, MAX(count, 0));
}

static void slice_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    List starts = call_known(b, call, 1), ends = call_known(b, call, 2);
    List axes = call_known(b, call, 3), steps = call_known(b, call, 4);
    if (ends.count != starts.count || (axes.count >= 0 && axes.count != starts.count) ||
        (steps.count >= 0 && steps.count != starts.count))
        ir_fail(b, "starts, ends, axes and steps must be equally long");
    ir_axes(b, axes, x->type.rank);
    for (int i = 0; i < starts.count; i++) {
        int axis = ir_axis(b, axes.count < 0 ? i : axes.values[i], x->type.rank);
        x = slice_range(b, x, axis, starts.values[i], ends.values[i],
                        steps.count < 0 ? 1 : steps.values[i]);
    }
    call->outputs[0] = x;
}

static void split_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    int axis = call_axis(b, call, x->type.rank, 0), count = call->node->n_outputs;
    List sizes = call_moved(b, call, "split", 1, 13);
    if (call_int(b, call, "num_outputs", count) != count ||
        (sizes.count >= 0 && sizes.count != count))
        ir_fail(b, "'num_outputs' or the list of sizes must match the %d outputs", count);
    int64_t whole = x->type.dims[axis], start = 0;
    for (int i = 0; i < count; i++) {
        int64_t size =
            sizes.count < 0 ? MIN(divide_up(whole, count), whole - start) : sizes.values[i];
        if (size < 0 || size > whole - start || (i == count - 1 && size != whole - start))
            ir_fail(b, "the sizes do not add up to %" PRId64, whole);
        call->outputs[i] = ir_slice(b, x, axis, start, 1, size);
        start += size;
    }
}

static void shape_build(Builder *b, Call *call)
{
    Type type = call->inputs[0]->type;
    int64_t start = clamp_position(call_int(b, call, "start", 0), type.rank, 0, type.rank);
    int64_t end = clamp_position(call_int(b, call, "end", type.rank), type.rank, start, type.rank);
    Scalar *values = NEW(permanent, Scalar, end - start);
    for (int64_t axis = start; axis < end; axis++)
        values[axis - start].whole = type.dims[axis];
    call->outputs[0] = ir_constant(b, (Type){I64, 1, {end - start}}, values);
}

static void size_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_number(b, I64, (double)type_count(call->inputs[0]->type));
}

const Op *const shape_ops[] = {
    &op_identity,
    &op_stop_gradient,
    &(const Op){.name = "Reshape", .signature = "AI", .build = reshape_build},
    &(const Op){.name = "Flatten", .signature = "A", .build = flatten_build},
    &(const Op){.name = "Squeeze", .signature = "A?I", .build = squeeze_build},
    &(const Op){.name = "Unsqueeze", .signature = "A?I", .build = unsqueeze_build},
    &(const Op){.name = "Transpose", .signature = "A", .build = transpose_build},
    &(const Op){.name = "Expand", .signature = "AI", .build = expand_build},
    &(const Op){.name = "Slice", .signature = "AII?II", .build = slice_build},
    &(const Op){.name = "Split", .signature = "A?I", .build = split_build},
    &(const Op){.name = "Shape", .signature = "A", .build = shape_build},
    &(const Op){.name = "Size", .signature = "A", .build = size_build},
    NULL};
