/* Join lays tensors into windows along one axis of a new one. It is what Concat, Pad and the
 * gradient of a Slice are made of. Its ints are the axis, the step, and each part's start. */
#include <inttypes.h>
#include <string.h>

#include "ir/ops/ops.h"

enum { JOIN_AXIS, JOIN_STEP, JOIN_STARTS };
enum { MOST_MERGED_PARTS = 256, MOST_VIEWS = 8 };

static int64_t part_size(const Node *join, int part)
{
    return join->inputs[part]->type.dims[join->args.ints[JOIN_AXIS]];
}

bool join_is_covered(const Node *join)
{
    int64_t covered = 0;
    for (int part = 0; part < join->n_inputs; part++)
        covered += type_count(join->inputs[part]->type);
    return covered == type_count(join->type);
}

Access join_window(const Node *join, int part, Access access)
{
    int64_t *stride = &access.strides.of[join->args.ints[JOIN_AXIS]];
    access.offset += join->args.ints[JOIN_STARTS + part] * *stride;
    *stride *= join->args.ints[JOIN_STEP];
    return access;
}

static Node *join_grad(Builder *b, Node *y, Node *dy, int input)
{
    const int64_t *ints = y->args.ints;
    return ir_slice(b, dy, (int)ints[JOIN_AXIS], ints[JOIN_STARTS + input], ints[JOIN_STEP],
                    part_size(y, input));
}

static Rows join_rows(const Node *node, int input, Rows rows, int64_t count)
{
    const int64_t *ints = node->args.ints;
    int64_t period = rows.inner * count;
    bool whole =
        ints[JOIN_STARTS + input] % period == 0 && node->type.dims[rows.axis] % period == 0;
    return rows.axis != ints[JOIN_AXIS] || whole ? rows : (Rows){.axis = ROWS_MIXED};
}

/* Where a value's elements would be if what it is a view of were row-major. */
static bool find_in_source(const Node *value, Access *access, int most_views)
{
    if (value->op->kind == OP_VIEW)
        return most_views > 0 && find_in_source(value->inputs[0], access, most_views - 1) &&
               value->op->view(value, access);
    *access = (Access){.strides = strides_row_major(value->type)};
    return true;
}

/* Slices that are put back where they were, as the gradients of fused attention's operands are. */
static Node *join_simplify(Builder *b, const Node *join)
{
    Node *whole = node_source(join->inputs[0]);
    if (type_count(whole->type) != type_count(join->type) || !join_is_covered(join))
        return NULL;
    for (int part = 0; part < join->n_inputs; part++) {
        Node *input = join->inputs[part];
        Access found,
            wanted = join_window(join, part, (Access){.strides = strides_row_major(join->type)});
        if (node_source(input) != whole || !find_in_source(input, &found, MOST_VIEWS) ||
            found.offset != wanted.offset ||
            !same_strides(input->type, found.strides, wanted.strides))
            return NULL;
    }
    return same_routine(whole, join) ? ir_reshape(b, whole, join->type) : NULL;
}

const Op op_join = {.name = "Join",
                    .kind = OP_JOIN,
                    .grad = join_grad,
                    .simplify = join_simplify,
                    .rows = join_rows};

Node *ir_join(Builder *b, Type type, int axis, int64_t step, int n_parts, Node *const *parts,
              const int64_t *starts)
{
    if (n_parts == 1 && step == 1 && same_shape(type, parts[0]->type))
        return parts[0];
    int64_t *ints = NEW(permanent, int64_t, JOIN_STARTS + n_parts);
    ints[JOIN_AXIS] = axis;
    ints[JOIN_STEP] = step;
    memcpy(ints + JOIN_STARTS, starts, (size_t)n_parts * sizeof *starts);
    return ir_node(b, &op_join, type, n_parts, parts,
                   (Args){.n_ints = JOIN_STARTS + n_parts, .ints = ints});
}

Node *ir_merge_joins(Builder *b, const Node *x, const Node *y)
{
    if (x->op != &op_join || y->op != &op_join || x->n_inputs + y->n_inputs > MOST_MERGED_PARTS)
        return NULL;
    const int64_t *x_ints = x->args.ints, *y_ints = y->args.ints;
    if (x_ints[JOIN_AXIS] != y_ints[JOIN_AXIS] || x_ints[JOIN_STEP] != 1 || y_ints[JOIN_STEP] != 1)
        return NULL;
    Node **parts = NEW(&b->graph->arena, Node *, x->n_inputs + y->n_inputs);
    int64_t *starts = NEW(&b->graph->arena, int64_t, x->n_inputs + y->n_inputs);
    for (int i = 0; i < x->n_inputs; i++) {
        parts[i] = x->inputs[i];
        starts[i] = x_ints[JOIN_STARTS + i];
    }
    for (int j = 0; j < y->n_inputs; j++) {
        int64_t start = y_ints[JOIN_STARTS + j];
        for (int i = 0; i < x->n_inputs; i++)
            if (start < starts[i] + part_size(x, i) && starts[i] < start + part_size(y, j))
                return NULL;
        parts[x->n_inputs + j] = y->inputs[j];
        starts[x->n_inputs + j] = start;
    }
    return ir_join(b, x->type, (int)x_ints[JOIN_AXIS], 1, x->n_inputs + y->n_inputs, parts, starts);
}

Node *ir_embed(Builder *b, Node *x, int axis, int64_t start, int64_t step, int64_t size)
{
    Type type = x->type;
    type.dims[axis] = size;
    return ir_join(b, type, axis, step, 1, &x, &start);
}

Node *ir_concat(Builder *b, int axis, int count, Node *const *inputs)
{
    Node **parts = NEW(&b->graph->arena, Node *, count);
    int64_t *starts = NEW(&b->graph->arena, int64_t, count);
    Type type = inputs[0]->type;
    type.dims[axis] = 0;
    int n_parts = 0;
    for (int i = 0; i < count; i++) {
        if (!same_shape(type_reduced(type, AXIS(axis)), type_reduced(inputs[i]->type, AXIS(axis))))
            ir_fail(b, "input %d differs from input 0 on an axis other than %d", i, axis);
        parts[n_parts] = inputs[i];
        starts[n_parts] = type.dims[axis];
        type.dims[axis] += inputs[i]->type.dims[axis];
        n_parts += inputs[i]->type.dims[axis] > 0;
    }
    return n_parts ? ir_join(b, type, axis, 1, n_parts, parts, starts) : inputs[0];
}

static void concat_build(Builder *b, Call *call)
{
    if (!call_has(call, "axis"))
        ir_fail(b, "attribute 'axis' is required");
    int axis = call_axis(b, call, call->inputs[0]->type.rank, 0);
    call->outputs[0] = ir_concat(b, axis, call->node->n_inputs, call->inputs);
}

enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };

/* What goes before x along an axis if `side` is 0, and after it otherwise. */
static Node *border_of(Builder *b, Node *x, int axis, int side, int64_t width, int mode,
                       Node *value)
{
    int64_t size = x->type.dims[axis];
    Type border = x->type;
    border.dims[axis] = width;
    if (mode >= PAD_REFLECT && width > size - (mode == PAD_REFLECT))
        ir_fail(b, "a pad of %" PRId64 " is more than axis %d can supply in this 'mode'", width,
                axis);
    if (mode == PAD_REFLECT)
        return ir_slice(b, x, axis, side ? size - 2 : width, -1, width);
    if (mode == PAD_WRAP)
        return ir_slice(b, x, axis, side ? 0 : size - width, 1, width);
    return ir_expand(b, mode == PAD_EDGE ? ir_slice(b, x, axis, side ? size - 1 : 0, 1, 1) : value,
                     border);
}

/* A negative amount crops. */
static Node *pad_axis(Builder *b, Node *x, int axis, const int64_t amounts[2], int mode,
                      Node *value)
{
    int64_t kept = x->type.dims[axis] + MIN(amounts[0], 0) + MIN(amounts[1], 0);
    if (kept <= 0)
        ir_fail(b, "the pads leave nothing of axis %d", axis);
    x = ir_slice(b, x, axis, -MIN(amounts[0], 0), 1, kept);
    Node *parts[3];
    int count = 0;
    for (int side = 0; side < 2; side++) {
        if (side == 1)
            parts[count++] = x;
        if (amounts[side] > 0)
            parts[count++] = border_of(b, x, axis, side, amounts[side], mode, value);
    }
    return ir_concat(b, axis, count, parts);
}

static void pad_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0], *value = call->inputs[2];
    int mode =
        call_choice(b, call, "mode", (const char *[]){"constant", "edge", "reflect", "wrap", NULL});
    value = value ? ir_reshape(b, value, (Type){0}) : ir_number(b, x->type.element, 0);
    List pads = call_known(b, call, 1), axes = call_known(b, call, 3);
    int count = axes.count < 0 ? x->type.rank : axes.count;
    if (pads.count != 2 * count)
        ir_fail(b, "%d pads were given, but %d axes need %d", pads.count, count, 2 * count);
    for (int i = 0; i < pads.count; i++)
        if (pads.values[i] < -MAX_ELEMENTS || pads.values[i] > MAX_ELEMENTS)
            ir_fail(b, "a pad of %" PRId64 " is too large", pads.values[i]);
    ir_axes(b, axes, x->type.rank);
    for (int i = 0; i < count; i++) {
        int axis = axes.count < 0 ? i : ir_axis(b, axes.values[i], x->type.rank);
        x = pad_axis(b, x, axis, (int64_t[]){pads.values[i], pads.values[count + i]}, mode, value);
    }
    call->outputs[0] = x;
}

const Op *const join_ops[] = {
    &(const Op){.name = "Concat", .signature = "T*", .build = concat_build},
    &(const Op){.name = "Pad",
                .signature = "TI?TI",
                .remark = "Reflects or wraps at most once.",
                .build = pad_build},
    NULL};
