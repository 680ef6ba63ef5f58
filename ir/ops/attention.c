/* Scaled dot-product attention, as a fused call where the target has one that fits, and otherwise
 * as two products around a softmax. */

#include <math.h>

#include "ir/ops/attention.h"
#include "ir/target.h"

enum { MASK = VALUE + 1, PAST_KEY, PAST_VALUE };

/* Gives [rows, heads, positions, width], from that or from [rows, positions, heads * width]. */
static Node *by_heads(Builder *b, Call *call, int input, const char *attribute)
{
    Node *x = call->inputs[input];
    const int64_t *dims = x->type.dims;
    int64_t heads = call_int(b, call, attribute, x->type.rank == 4 ? dims[1] : 0);
    if (x->type.rank != call->inputs[QUERY]->type.rank || x->type.rank < 3 || x->type.rank > 4)
        ir_fail(b, "inputs 0 to 2 must all have rank 3, or all rank 4");
    if (x->type.rank == 4 ? heads != dims[1] : heads < 1 || dims[2] % heads)
        ir_fail(b, "attribute '%s' must give the number of heads of input %d", attribute, input);
    if (x->type.rank == 4)
        return x;
    x = ir_reshape(b, x, (Type){F32, 4, {dims[0], dims[1], heads, dims[2] / heads}});
    return ir_transpose(b, x, swap_heads_and_positions);
}

/* x times y, where each head of y serves a group of consecutive heads of x. */
static Node *grouped_product(Builder *b, Node *x, Node *y)
{
    const int64_t *dims = x->type.dims;
    int64_t groups = y->type.dims[1];
    if (groups == dims[1])
        return ir_matmul(b, x, y);
    Node *grouped =
        ir_reshape(b, x, (Type){F32, 5, {dims[0], groups, dims[1] / groups, dims[2], dims[3]}});
    Node *product = ir_matmul(b, grouped, ir_unsqueeze(b, y, AXIS(2)));
    return ir_reshape(b, product, (Type){F32, 4, {dims[0], dims[1], dims[2], y->type.dims[3]}});
}

static Node *apply_masks(Builder *b, const Attention *a, Node *scores)
{
    if (a->mask) {
        Node *mask = ir_expand(b, a->mask, scores->type);
        scores = mask->type.element == BOOL ? ir_where(b, mask, scores, ir_scalar(b, -INFINITY))
                                            : ir_add(b, scores, ir_cast(b, mask, F32));
    }
    if (a->causal) {
        Node *visible = ir_triangle(b, scores->type, ir_number(b, I32, (double)a->past));
        scores = ir_where(b, visible, scores, ir_scalar(b, -INFINITY));
    }
    return scores;
}

/* ---- The operator ---- */

Node *ir_attend(Builder *b, const Call *call, Attention a)
{
    const Settings *settings = &call->model->settings;
    Node *fused = targets[settings->target].attend(b, settings, &a);
    if (fused)
        return fused;
    Node *scores = ir_scale(b, grouped_product(b, a.q, ir_move_axis(b, a.k, 3, 2)), a.scale);
    if (a.cap != 0)
        scores = ir_scale(b, ir_unary(b, &op_tanh, ir_scale(b, scores, 1 / a.cap)), a.cap);
    Node *weights = ir_softmax(b, apply_masks(b, &a, scores), 3, a.mask != NULL);
    if (a.kept)
        weights = ir_mask(b, a.kept, ir_mul(b, weights, a.boost));
    return grouped_product(b, weights, a.v);
}

static Node *after_past(Builder *b, Node *past, Node *x)
{
    return past ? ir_concat(b, 2, 2, (Node *[]){past, x}) : x;
}

static void attention_build(Builder *b, Call *call)
{
    call_only(b, call, "qk_matmul_output_mode", 0);
    call_only(b, call, "softmax_precision", elements[F32].onnx);
    Node *q = by_heads(b, call, QUERY, "q_num_heads");
    Node *k = call->outputs[1] =
        after_past(b, call->inputs[PAST_KEY], by_heads(b, call, KEY, "kv_num_heads"));
    Node *v = call->outputs[2] =
        after_past(b, call->inputs[PAST_VALUE], by_heads(b, call, VALUE, "kv_num_heads"));
    if (!same_shape(type_reduced(k->type, AXIS(3)), type_reduced(v->type, AXIS(3))) ||
        k->type.dims[0] != q->type.dims[0] || k->type.dims[3] != q->type.dims[3] ||
        q->type.dims[1] % MAX(k->type.dims[1], 1))
        ir_fail(b, "keys must have the rows and width of the queries and the positions of the "
                   "values, and their heads must divide the queries' heads");

    Attention a = {q, k, v, call->inputs[MASK], .causal = call_flag(b, call, "is_causal", false)};
    a.past = call->inputs[PAST_KEY] ? call->inputs[PAST_KEY]->type.dims[2] : 0;
    a.scale = call_real(b, call, "scale", 1 / sqrt((double)q->type.dims[3]));
    a.cap = call_real(b, call, "softcap", 0);
    Node *y = ir_attend(b, call, a);
    if (call->inputs[QUERY]->type.rank == 3) {
        const int64_t *dims = y->type.dims;
        y = ir_reshape(b, ir_transpose(b, y, swap_heads_and_positions),
                       (Type){F32, 3, {dims[0], dims[2], dims[1] * dims[3]}});
    }
    call->outputs[0] = y;
}

const Op *const attention_ops[] = {
    &(const Op){.name = "Attention",
                .signature = "FFF?AFF",
                .remark = "No output of scores, and no nonpad_kv_seqlen.",
                .build = attention_build},
    NULL};
