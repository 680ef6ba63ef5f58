/* The CPU's fused attention: in float32, with any mask that takes no gradient, and with dropout.
 * Both calls have the scale in `real`, and their results have the heads after the positions. */
#include <inttypes.h>
#include <math.h>

#include "ir/ops/attention.h"

enum { MASK = VALUE + 1, KEPT, GRADIENT };
enum { CAUSAL, PAST, MASKED, BOOST_BITS }; /* in `ints` */
enum { MOST_VISITS = 4096, DEEPEST_VISIT = 256 };

typedef union {
    double real;
    int64_t bits;
} Boost;

static void attend_describe(const Node *node, FILE *out)
{
    const int64_t *q = node->inputs[QUERY]->type.dims, *v = node->inputs[VALUE]->type.dims;
    const int64_t *ints = node->args.ints;
    fprintf(out,
            "    .rows = %" PRId64 ", .heads = %" PRId64 ", .key_heads = %" PRId64
            ", .queries = %" PRId64 ", .keys = %" PRId64 ",\n    .width = %" PRId64
            ", .value_width = %" PRId64 ", .scale = %.9eF,\n",
            q[0], q[1], v[1], q[2], v[2], q[3], v[3], node->args.real);
    if (ints[CAUSAL])
        fprintf(out, "    .causal = true, .past = %" PRId64 ",\n", ints[PAST]);
    if (ints[MASKED])
        fputs("    .masked = true,\n", out);
    if (ints[BOOST_BITS])
        fprintf(out, "    .boost = %.9eF,\n", (Boost){.bits = ints[BOOST_BITS]}.real);
    static const char *const names[] = {"q", "k", "v", "mask", "kept", "dy"};
    for (int i = 0; i < node->n_inputs; i++) {
        const Node *input = node->inputs[i];
        Strides strides = strides_broadcast(input->type, input->access.strides);
        if (type_count(input->type) > 1)
            fprintf(out, "    .%s = {%s},\n", names[i], list_text(3, strides.of, ", "));
    }
}

/* The backward has five products, where the forward has two. */
static double attend_flops(const Node *node)
{
    Type q = node->inputs[QUERY]->type, v = node->inputs[VALUE]->type;
    double scores = (double)type_span(q, 0, 3) * (double)v.dims[2];
    double pair = 2 * scores * (double)(q.dims[3] + v.dims[3]) / (node->args.ints[CAUSAL] ? 2 : 1);
    return node->n_inputs > GRADIENT ? 2.5 * pair : pair;
}

#define ATTEND_LIBRARY(name)                                                                       \
    &(const Library){                                                                              \
        .function = (name),                                                                        \
        .descriptor = "RtAttend",                                                                  \
        .inputs = {LAYOUT_RUNS, LAYOUT_RUNS, LAYOUT_RUNS, LAYOUT_RUNS, LAYOUT_RUNS, LAYOUT_RUNS},  \
        .describe = attend_describe,                                                               \
        .flops = attend_flops}

static const Op op_attend_grad = {
    .name = "AttendGrad", .kind = OP_CALL, .library = ATTEND_LIBRARY("rt_attend_grad")};

static Type by_positions(Type type)
{
    return (Type){F32, 4, {type.dims[0], type.dims[2], type.dims[1], type.dims[3]}};
}

/* One call gives the gradients of all three inputs, so the later ones take the first one's. */
static Node *gradients_of(Builder *b, Node *y, Node *dy)
{
    for (int id = b->graph->n_nodes - 1; id > MAX(dy->id, b->graph->n_nodes - 32); id--) {
        Node *node = b->graph->nodes[id];
        if (node->op == &op_attend_grad && node->args.ints == y->args.ints)
            return node;
    }
    Node *inputs[GRADIENT + 1];
    Type all = {F32, 1, {0}};
    for (int i = 0; i < GRADIENT; i++) {
        inputs[i] = y->inputs[i];
        all.dims[0] += i <= VALUE ? type_count(inputs[i]->type) : 0;
    }
    inputs[GRADIENT] = ir_transpose(b, dy, swap_heads_and_positions);
    return ir_node(b, &op_attend_grad, all, GRADIENT + 1, inputs, y->args);
}

static Node *attend_grad(Builder *b, Node *y, Node *dy, int input)
{
    REQUIRE(input <= VALUE);
    int64_t start = 0;
    for (int i = 0; i < input; i++)
        start += type_count(y->inputs[i]->type);
    Type own = y->inputs[input]->type;
    Node *gradient = ir_slice(b, gradients_of(b, y, dy), 0, start, 1, type_count(own));
    return ir_transpose(b, ir_reshape(b, gradient, by_positions(own)), swap_heads_and_positions);
}

static Rows attend_rows(const Node *node, int input, Rows rows, int64_t count)
{
    if (rows.axis > (input == KEY || input == VALUE ? 1 : 2))
        return (Rows){.axis = ROWS_MIXED};
    int axis = (int)swap_heads_and_positions[rows.axis];
    return (Rows){axis,
                  rows.inner * node->type.dims[axis] / node->inputs[input]->type.dims[rows.axis]};
}

static const Op op_attend = {.name = "Attend",
                             .kind = OP_CALL,
                             .grad = attend_grad,
                             .rows = attend_rows,
                             .library = ATTEND_LIBRARY("rt_attend")};

/* It answers yes where finding out would take too long. */
static bool may_take_gradient(const Node *node, int depth, int *visits)
{
    if (node->type.element != F32 || node->digest)
        return false;
    if (node->op == &op_tensor)
        return node->args.tensor->role == TENSOR_PARAMETER;
    if (depth > DEEPEST_VISIT || ++*visits > MOST_VISITS)
        return true;
    for (int i = 0; node->op->grad && i < node->n_inputs; i++)
        if (may_take_gradient(node->inputs[i], depth + 1, visits))
            return true;
    return false;
}

/* Gives an operand over the scores every key. An absent one is a single element, never read. */
static Node *over_keys(Builder *b, Node *operand, Element element, Type scores)
{
    if (!operand)
        return ir_raise_rank(b, ir_number(b, element, 0), 4);
    ir_expand(b, operand, scores); /* which checks its shape */
    operand = ir_raise_rank(b, operand, 4);
    Type shape = operand->type;
    shape.dims[3] = scores.dims[3];
    return ir_expand(b, operand, shape);
}

Node *attend_on_cpu(Builder *b, const Settings *settings, const Attention *a)
{
    Type scores = a->q->type, result = a->q->type;
    scores.dims[3] = a->k->type.dims[2];
    result.dims[3] = a->v->type.dims[3];
    Boost boost = {a->kept && is_constant(a->boost) ? a->boost->args.values[0].real : 0};
    bool fits = same_shape(type_reduced(a->k->type, AXIS(3)), type_reduced(a->v->type, AXIS(3))) &&
                a->k->type.dims[0] == scores.dims[0] && type_count(a->k->type) &&
                type_count(result) && scores.dims[1] % a->k->type.dims[1] == 0;
    if (!fits || a->cap != 0 || !isfinite((float)a->scale) || (a->kept && !isnormal(boost.real)) ||
        (a->mask && may_take_gradient(a->mask, 0, &(int){0})))
        return NULL;
    Node *mask = a->mask;
    if (mask && mask->type.element == BOOL) {
        Node *visible = ir_scalar(b, 0);
        mask = ir_where(b, mask, visible, ir_scalar(b, -INFINITY));
    }
    Node *inputs[GRADIENT] = {a->q, a->k, a->v};
    inputs[MASK] = over_keys(b, mask ? ir_cast(b, mask, F32) : NULL, F32, scores);
    inputs[KEPT] = over_keys(b, a->kept, BOOL, scores);
    Args args = INTS(a->causal, a->past, mask != NULL, boost.bits);
    args.real = a->scale;
    Node *y = ir_node(b, &op_attend, by_positions(result), GRADIENT, inputs, args);
    return ir_transpose(b, y, swap_heads_and_positions);
}
