/* cuDNN's fused attention: in bf16, with no mask but the causal one. */
#include <inttypes.h>

#include "ir/ops/attention.h"

enum { WIDEST_HEAD = 128, WIDTH_UNIT = 8 };
enum { FORWARD_RESULT = 3, GRADIENT };

/* Both calls have the scale in `real`, and whether they are causal in ints[0]. */
static void fused_describe(const Node *node, FILE *out)
{
    const int64_t *dims = node->inputs[QUERY]->type.dims;
    fprintf(out,
            "    .rows = %" PRId64 ", .heads = %" PRId64 ", .key_heads = %" PRId64
            ", .positions = %" PRId64 ", .width = %" PRId64
            ",\n    .scale = %.9eF, .causal = %s,\n",
            dims[0], dims[1], node->inputs[KEY]->type.dims[1], dims[2], dims[3], node->args.real,
            node->args.ints[0] ? "true" : "false");
    static const char *const names[] = {"q", "k", "v", NULL, "dy"};
    for (int i = 0; i < node->n_inputs; i++) {
        const Node *input = node->inputs[i];
        Strides strides = input->access.strides;
        for (int axis = 0; axis < 2; axis++) /* any aligned stride will do for an axis of one */
            strides.of[axis] =
                input->type.dims[axis] == 1 ? dims[2] * strides.of[2] : strides.of[axis];
        if (names[i])
            fprintf(out, "    .%s = {%s},\n", names[i], list_text(3, strides.of, ", "));
    }
}

/* The backward has five products, and is asked for three times until its copies are merged. */
static double fused_flops(const Node *node)
{
    Type q = node->inputs[QUERY]->type;
    double product = 2 * (double)type_count(q) * (double)q.dims[2] / (node->args.ints[0] ? 2 : 1);
    return product * (node->n_inputs > GRADIENT ? 5.0 / 3 : 2);
}

static const Library fused_grad_library = {
    .function = "rt_attention_grad",
    .descriptor = "RtAttention",
    .inputs = {LAYOUT_HEADS, LAYOUT_HEADS, LAYOUT_HEADS, LAYOUT_ROW_MAJOR, LAYOUT_HEADS},
    .narrows = true,
    .only_bf16 = true,
    .describe = fused_describe,
    .flops = fused_flops};
static const Op op_fused_grad = {
    .name = "FusedAttentionGrad", .kind = OP_CALL, .library = &fused_grad_library};

/* The result is flat, so the rows are followed through Attended instead. */
static Rows fused_rows(const Node *node, int input, Rows rows, int64_t count)
{
    return (Rows){.axis = ROWS_NONE};
}

static const Library fused_library = {.function = "rt_attention",
                                      .descriptor = "RtAttention",
                                      .inputs = {LAYOUT_HEADS, LAYOUT_HEADS, LAYOUT_HEADS},
                                      .narrows = true,
                                      .only_bf16 = true,
                                      .describe = fused_describe,
                                      .flops = fused_flops};
static const Op op_fused = {
    .name = "FusedAttention", .kind = OP_CALL, .rows = fused_rows, .library = &fused_library};

static Type by_positions(Type q, int64_t heads)
{
    return (Type){F32, 4, {q.dims[0], q.dims[2], heads, q.dims[3]}};
}

/* Attended(q, k, v, the call's result) is the output within that result. */
static Node *attended_expand(Builder *b, Node *node)
{
    Node *output = ir_slice(b, node->inputs[FORWARD_RESULT], 0, 0, 1, type_count(node->type));
    output = ir_reshape(b, output, by_positions(node->type, node->type.dims[1]));
    return ir_transpose(b, output, swap_heads_and_positions);
}

static Node *attended_grad(Builder *b, Node *y, Node *dy, int input)
{
    int64_t heads = y->type.dims[1], key_heads = y->inputs[KEY]->type.dims[1];
    Node *inputs[] = {y->inputs[QUERY], y->inputs[KEY], y->inputs[VALUE], y->inputs[FORWARD_RESULT],
                      dy};
    Node *all = ir_node(b, &op_fused_grad, by_positions(y->type, heads + 2 * key_heads), 5, inputs,
                        y->args);
    Node *own = input == QUERY
                    ? ir_slice(b, all, 2, 0, 1, heads)
                    : ir_slice(b, all, 2, heads + (input - KEY) * key_heads, 1, key_heads);
    return ir_transpose(b, own, swap_heads_and_positions);
}

static Rows attended_rows(const Node *node, int input, Rows rows, int64_t count)
{
    return rows.axis < 2 ? rows : (Rows){.axis = ROWS_MIXED};
}

static const Op op_attended = {
    .name = "Attended", .expand = attended_expand, .grad = attended_grad, .rows = attended_rows};

static bool can_fuse(const Settings *settings, const Attention *a)
{
    Type q = a->q->type, k = a->k->type;
    return settings->precision == PRECISION_BF16 && !a->mask && !a->kept && !a->past &&
           a->cap == 0 && same_shape(k, a->v->type) && q.dims[2] == k.dims[2] && q.dims[2] > 1 &&
           q.dims[3] <= WIDEST_HEAD && q.dims[3] % WIDTH_UNIT == 0;
}

Node *attend_on_cuda(Builder *b, const Settings *settings, const Attention *a)
{
    if (!can_fuse(settings, a))
        return NULL;
    Node *inputs[] = {a->q, a->k, a->v, NULL};
    Type q = a->q->type;
    Args args = INTS(a->causal);
    args.real = a->scale;
    int64_t statistics = type_span(q, 0, 3) * (elements[F32].bytes / elements[BF16].bytes);
    inputs[FORWARD_RESULT] =
        ir_node(b, &op_fused, (Type){F32, 1, {type_count(q) + statistics}}, 3, inputs, args);
    return ir_node(b, &op_attended, q, 4, inputs, args);
}
