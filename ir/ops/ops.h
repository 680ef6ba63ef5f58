/* The operators that other operators and the passes build with, and each family's list. */
#ifndef IR_OPS_OPS_H
#define IR_OPS_OPS_H

#include "ir/call.h"

extern const Op op_add, op_sub, op_mul, op_div, op_neg, op_abs, op_sqrt, op_exp, op_log, op_pow,
    op_reciprocal, op_min, op_max, op_sign, op_erf, op_floor, op_ceil, op_round, op_mod, op_fmod,
    op_one_minus_power;
extern const Op op_sin, op_cos, op_tan, op_asin, op_acos, op_atan, op_sinh, op_cosh, op_asinh,
    op_acosh, op_atanh;
extern const Op op_relu, op_sigmoid, op_tanh, op_softplus, op_gelu, op_gelu_tanh, op_silu;
extern const Op op_equal, op_greater, op_greater_or_equal, op_less, op_less_or_equal, op_and, op_or,
    op_not, op_is_nan, op_where, op_copy, op_cast, op_bitwise_and, op_bitwise_or, op_bitwise_xor,
    op_bitwise_not;
extern const Op op_reduce_sum, op_reduce_max, op_reduce_min;
extern const Op op_identity, op_stop_gradient, op_reshape, op_transpose, op_expand, op_slice,
    op_join;
extern const Op op_matmul, op_softmax, op_normalize, op_uniform;

/* Leaves. All but the first two use `tensor` or `field`; a moment's number is ints[0]. */
extern const Op op_constant, op_index, op_tensor, op_narrow_tensor, op_sums, op_moment, op_receive;
/* Stores: to a tensor's next version, its sums, one of its moments, or a field of a message. */
extern const Op op_assign, op_accumulate, op_set_sums, op_set_moment, op_send;
/* The store and the leaf of a value, named by `field`, that is worked out once for a whole task. */
extern const Op op_prepare, op_prepared;
/* The store that puts one part of a join in its window. */
extern const Op op_place;
/* Scalars of the runtime's frame. */
extern const Op op_seed, op_step, op_microbatch, op_weight, op_total_weight, op_rate, op_decay;
/* The model's input or output number ints[0]. */
extern const Op op_input, op_output;
/* The mean of a scalar over the step's microbatches; the count pass lowers it. */
extern const Op op_step_mean;
/* Blends a batch statistic of ints[0] values into `tensor`, keeping the share `real` of the old.
 * A variance has the mean as its second input. The statistics pass lowers it. */
extern const Op op_track;

/* The mean of a value over the stage's replicas, which wait for each other. */
extern const Op op_replica_mean;

/* What a normalization averages over. */
typedef struct {
    Axes axes;
    int64_t groups; /* if not 0, the channels of each of so many groups too */
    bool across_replicas, centres;
    double epsilon;
    bool in_one_sweep; /* the variance comes from the mean square */
} Normalization;

Node *ir_normalize(Builder *b, Node *x, Normalization how);
Normalization normalization_of(const Node *node);

/* All of [rows, heads, positions, width]. Each head of the keys may serve several of the queries.
 */
typedef struct {
    Node *q, *k, *v;
    Node *mask; /* true where a key is visible, or a float to add; may be NULL */
    bool causal;
    int64_t past; /* keys that come before the first query */
    double scale, cap;
    Node *kept, *boost; /* dropout's, or NULL */
} Attention;

Node *ir_attend(Builder *b, const Call *call, Attention a);

/* Turns each pair of the two halves: the result's halves follow each other along the last axis. */
Node *ir_rotate(Builder *b, Node *const halves[2], Node *const cosines[2], Node *const sines[2]);

/* If a model's node completes a layer that was written out in pieces, that layer; else the node. */
Node *ir_recognise(Builder *b, const Call *call, Node *node);

/* Each ends in NULL. */
typedef const Op *const Family[];
extern Family arithmetic_ops, trigonometry_ops, activation_ops, logic_ops, reduce_ops, rank_ops,
    shape_ops, rearrange_ops, generate_ops, join_ops, gather_ops, scatter_ops, matmul_ops,
    einsum_ops, conv_ops, pool_ops, resize_ops, norm_ops, softmax_ops, attention_ops, rotary_ops,
    recurrent_ops, loss_ops, random_ops;

/* A shape that an input lists, with no size below `least`. */
Type listed_shape(Builder *b, List list, int64_t least);
/* The element that an attribute names by its ONNX number. */
Element call_element(Builder *b, Call *call, const char *name, Element otherwise);

Scalar reduction_start(const Reduction *reduction, Element element);

/* PyTorch's bound on the starting weights of the linear layer that gave this value, or 0. */
double linear_init_bound(const Node *value);

/* Prints the `packing` initialiser of a call whose input 1 may be weights. */
void describe_packing(const Node *node, FILE *out);
/* Whether a value's memory changes at most once a step. */
bool is_weights(const Node *node);

/* Defines NAME_formula from an expression for floats and one for integers. */
#define FORMULA(name, real, whole)                                                                 \
    static float name##_real(float a, float b, float c)                                            \
    {                                                                                              \
        (void)a, (void)b, (void)c;                                                                 \
        return (float)(real);                                                                      \
    }                                                                                              \
    static int64_t name##_whole(int64_t a, int64_t b, int64_t c)                                   \
    {                                                                                              \
        (void)a, (void)b, (void)c;                                                                 \
        return whole;                                                                              \
    }                                                                                              \
    static const Formula name##_formula = {#real, #whole, name##_real, name##_whole}

/* Of a map that calls the C library: a function that pipecc_kernel.h has a vector form of, or not.
 */
enum { LIBRARY_COST = 40, SCALAR_COST = 200 };

/* Defines op_NAME, a map of one float. Its gradient comes from NAME_slope(b, x, y). */
#define UNARY_MAP(op, title, expression, additions)                                                \
    static Node *op##_grad(Builder *b, Node *y, Node *dy, int input)                               \
    {                                                                                              \
        return ir_mul(b, dy, op##_slope(b, y->inputs[0], y));                                      \
    }                                                                                              \
    FORMULA(op, expression, 0);                                                                    \
    const Op op_##op = {.name = (title),                                                           \
                        .kind = OP_MAP,                                                            \
                        .signature = "F",                                                          \
                        .formula = &op##_formula,                                                  \
                        .grad = op##_grad,                                                         \
                        .cost = (additions)}

#endif
