/* Matrix products. The primitive takes two inputs of equal rank and equal leading axes. */
#include <inttypes.h>
#include <math.h>

#include "ir/ops/ops.h"
#include "rtlib/pipecc_calls.h"

static Node *product(Builder *b, Node *x, Node *y)
{
    Type type = x->type;
    type.dims[type.rank - 1] = y->type.dims[type.rank - 1];
    return ir_node(b, &op_matmul, type, 2, (Node *[]){x, y}, (Args){0});
}

static Node *flip(Builder *b, Node *x)
{
    return ir_move_axis(b, x, x->type.rank - 1, x->type.rank - 2);
}

static Node *matmul_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *other = flip(b, y->inputs[1 - input]);
    return input == 0 ? product(b, dy, other) : product(b, other, dy);
}

static Rows matmul_rows(const Node *node, int input, Rows rows, int64_t count)
{
    return rows.axis == node->type.rank - 1 - input ? (Rows){.axis = ROWS_MIXED} : rows;
}

static double matmul_flops(const Node *node)
{
    return 2.0 * (double)type_count(node->type) *
           (double)node->inputs[0]->type.dims[node->type.rank - 1];
}

/* Libraries pad a packed matrix to whole blocks, which are at most 64 by 64. */
static int64_t matmul_packed_floats(const Node *node)
{
    const Node *weights = node->inputs[1];
    if (node->type.rank != 2 || (node->type.dims[1] > 1 && node->access.strides.of[1] != 1) ||
        (weights->type.element == F32 && node->type.dims[0] <= RT_FLAT_ROWS))
        return 0;
    return round_up(weights->type.dims[0], 64) * round_up(weights->type.dims[1], 64);
}

static void matmul_describe(const Node *node, FILE *out)
{
    int rank = node->type.rank;
    fprintf(out, "    .rank = %d, .dims = {%s}, .inner = %" PRId64 ",%s\n", rank,
            list_text(rank, node->type.dims, ", "), node->inputs[0]->type.dims[rank - 1],
            node->adds          ? " .add = true,"
            : node->args.n_ints ? " .relu = true,"
                                : "");
    fprintf(out, "    .a = {%s}, .b = {%s}, .c = {%s},\n",
            list_text(rank, node->inputs[0]->access.strides.of, ", "),
            list_text(rank, node->inputs[1]->access.strides.of, ", "),
            list_text(rank, node->access.strides.of, ", "));
    describe_packing(node, out);
}

/* A batch of matrices times one matrix is one tall product. */
static Node *multiply_matrices(Builder *b, Node *x, Node *y)
{
    Type left = x->type, right = y->type;
    int64_t inner = left.dims[left.rank - 1];
    if (inner != right.dims[right.rank - 2])
        ir_fail(b, "inner dimensions differ: %" PRId64 " and %" PRId64, inner,
                right.dims[right.rank - 2]);
    if (right.rank == 2) {
        Node *tall = ir_reshape(b, x, (Type){F32, 2, {type_span(left, 0, left.rank - 1), inner}});
        left.dims[left.rank - 1] = right.dims[1];
        return ir_reshape(b, product(b, tall, y), left);
    }
    Type batch = ir_broadcast_type(b, type_reduced(left, ~ALL_AXES(left.rank - 2)),
                                   type_reduced(right, ~ALL_AXES(right.rank - 2)));
    Node *operands[] = {x, y};
    for (int i = 0; i < 2; i++) {
        Type own = operands[i]->type;
        batch.dims[batch.rank - 2] = own.dims[own.rank - 2];
        batch.dims[batch.rank - 1] = own.dims[own.rank - 1];
        operands[i] = ir_expand(b, operands[i], batch);
    }
    return product(b, operands[0], operands[1]);
}

Node *ir_matmul(Builder *b, Node *x, Node *y)
{
    if (x->type.rank == 0 || y->type.rank == 0)
        ir_fail(b, "a scalar has no matrix product");
    bool row = x->type.rank == 1, column = y->type.rank == 1;
    x = ir_unsqueeze(b, x, row ? AXIS(0) : 0);
    y = ir_unsqueeze(b, y, column ? AXIS(1) : 0);
    Node *result = multiply_matrices(b, x, y);
    int rank = result->type.rank;
    return ir_squeeze(b, result, (row ? AXIS(rank - 2) : 0) | (column ? AXIS(rank - 1) : 0));
}

bool is_thin_product(const Node *node)
{
    return node->op == &op_matmul && node->type.rank == 2 &&
           2 * node->inputs[0]->type.dims[1] <= MIN(node->type.dims[0], node->type.dims[1]);
}

Node *ir_sum_of_products(Builder *b, int count, Node *const *products)
{
    if (count == 1)
        return products[0];
    Node **parts = NEW(&b->graph->arena, Node *, count), *joined[2];
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < count; i++)
            parts[i] = products[i]->inputs[side];
        joined[side] = ir_concat(b, 1 - side, count, parts);
    }
    return product(b, joined[0], joined[1]);
}

double linear_init_bound(const Node *value)
{
    const Node *source = node_source((Node *)value);
    return source->op == &op_matmul
               ? 1 / sqrt((double)source->inputs[0]->type.dims[source->type.rank - 1])
               : 0;
}

static void matmul_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_matmul(b, call->inputs[0], call->inputs[1]);
    for (int i = 0; i < 2; i++)
        suggest_init(call->inputs[i], INIT_UNIFORM, linear_init_bound(call->outputs[0]));
}

static Node *product_absorb(Builder *b, const Node *call, const Op *map, Node *operand,
                            Strides spread);

/* A product plus a bias for each column. If it has ints, it is then rectified. */
static const Library linear_library = {.function = "rt_linear",
                                       .descriptor = "RtMatMul",
                                       .inputs = {LAYOUT_MATRIX, LAYOUT_MATRIX, LAYOUT_ROW_MAJOR},
                                       .result = LAYOUT_RUNS,
                                       .narrows = true,
                                       .describe = matmul_describe,
                                       .flops = matmul_flops,
                                       .absorb = product_absorb};
static const Op op_linear = {.name = "Linear", .kind = OP_CALL, .library = &linear_library};

static Node *product_absorb(Builder *b, const Node *call, const Op *map, Node *operand,
                            Strides spread)
{
    if (call->op == &op_linear && map == &op_relu)
        return ir_node(b, &op_linear, call->type, 3, call->inputs, INTS(true));
    Type bias = {F32, 1, {call->type.dims[1]}};
    if (call->op != &op_matmul || map != &op_add || call->type.rank != 2 ||
        type_count(operand->type) != bias.dims[0] ||
        !same_strides(call->type, spread, (Strides){{0, 1}}))
        return NULL;
    Node *inputs[] = {call->inputs[0], call->inputs[1], ir_reshape(b, operand, bias)};
    return ir_node(b, &op_linear, call->type, 3, inputs, (Args){0});
}

static const Library matmul_library = {.narrows = true,
                                       .absorb = product_absorb,
                                       .function = "rt_matmul",
                                       .descriptor = "RtMatMul",
                                       .inputs = {LAYOUT_MATRIX, LAYOUT_MATRIX},
                                       .result = LAYOUT_MATRIX,
                                       .can_add = true,
                                       .describe = matmul_describe,
                                       .flops = matmul_flops,
                                       .packed_floats = matmul_packed_floats,
                                       .packs_only_for_reuse = true};
const Op op_matmul = {.name = "MatMul",
                      .kind = OP_CALL,
                      .signature = "FF",
                      .build = matmul_build,
                      .grad = matmul_grad,
                      .rows = matmul_rows,
                      .library = &matmul_library};

static void gemm_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0], *w = call->inputs[1], *bias = call->inputs[2];
    if (x->type.rank != 2 || w->type.rank != 2)
        ir_fail(b, "inputs 0 and 1 must be matrices; MatMul takes other ranks");
    x = call_flag(b, call, "transA", false) ? flip(b, x) : x;
    w = call_flag(b, call, "transB", false) ? flip(b, w) : w;
    Node *y = ir_matmul(b, x, w);
    for (int i = 0; i < 3; i++)
        suggest_init(call->inputs[i], INIT_UNIFORM, linear_init_bound(y));
    y = ir_scale(b, y, call_real(b, call, "alpha", 1));
    double beta = call_real(b, call, "beta", 1);
    if (bias && !same_shape(ir_broadcast_type(b, y->type, bias->type), y->type))
        ir_fail(b, "input 2 does not broadcast to the product's %s", shape_text(y->type));
    call->outputs[0] = bias ? ir_add(b, y, ir_scale(b, bias, beta)) : y;
}

const Op *const matmul_ops[] = {
    &op_matmul, &(const Op){.name = "Gemm", .signature = "FF?F", .build = gemm_build}, NULL};
