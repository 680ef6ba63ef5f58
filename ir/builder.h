/* Adds nodes to a graph, checking shapes and folding constants as it goes.
 * C leaves the order of sibling arguments open, so give each call a statement of its own. */
#ifndef IR_BUILDER_H
#define IR_BUILDER_H

#include "ir/op.h"

struct Builder {
    Graph *graph;
    const ModelNode *origin;
    int piece;
    Phase phase;
    const Call *call; /* while a model node is imported, for the notes of a diagnostic */
};

[[noreturn]] void ir_fail(const Builder *b, const char *pattern, ...)
    __attribute__((format(printf, 2, 3)));

Node *ir_node(Builder *b, const Op *op, Type type, int n_inputs, Node *const *inputs, Args args);
Args ir_ints(int count, const int64_t *ints);
#define INTS(...) ir_ints(LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* The node's values if its inputs are constants and it is worth computing now, else NULL. */
const Scalar *ir_fold(const Node *node);
uint64_t ir_digest(const Node *node);
/* The values of a node that depends on constants alone, folded or not. NULL for any other, and
 * where they are too many or too deep to work out. */
const Scalar *ir_values(const Node *node);
Scalar ir_apply(const Op *map, Element result, int count, const Element *types,
                const Scalar *values);

/* Leaves and stores */
Node *ir_constant(Builder *b, Type type, const Scalar *values);
Node *ir_number(Builder *b, Element element, double value);
Node *ir_scalar(Builder *b, double value);
Node *ir_full(Builder *b, Type type, double value);
/* Each element's own row-major position. */
Node *ir_index(Builder *b, Type type);
/* Positions along one axis of `type`, with size 1 on the others. */
Node *ir_iota(Builder *b, Type type, int axis);
Node *ir_list(Builder *b, Element element, int64_t count, const double *values);
Node *ir_frame(Builder *b, const Op *scalar, Element element);
Node *ir_read(Builder *b, const Op *leaf, Tensor *tensor);
Node *ir_store(Builder *b, const Op *store, Tensor *tensor, Node *value);
bool is_constant(const Node *node);
bool is_number(const Node *node, double value);
/* Whether it shows a constant that has this value everywhere. */
bool is_filled(Node *node, double value);

/* Maps. Unused inputs are NULL. */
Node *ir_map(Builder *b, const Op *op, Node *x, Node *y, Node *z);
Node *ir_unary(Builder *b, const Op *op, Node *x);
Node *ir_binary(Builder *b, const Op *op, Node *x, Node *y);
/* op(x, number), the number taking the type of x. */
Node *ir_with(Builder *b, const Op *op, Node *x, double number);
Node *ir_add(Builder *b, Node *x, Node *y);
Node *ir_sub(Builder *b, Node *x, Node *y);
Node *ir_mul(Builder *b, Node *x, Node *y);
Node *ir_div(Builder *b, Node *x, Node *y);
Node *ir_scale(Builder *b, Node *x, double factor);
Node *ir_power(Builder *b, Node *base, Node *exponent);
/* number - x */
Node *ir_from(Builder *b, double number, Node *x);
Node *ir_where(Builder *b, Node *condition, Node *x, Node *y);
/* Where, And and Or, which give an operand back if that is the answer, whatever its shape. */
Node *ir_select(Builder *b, Node *condition, Node *x, Node *y);
Node *ir_both(Builder *b, Node *x, Node *y);
Node *ir_either(Builder *b, Node *x, Node *y);
/* Whether the column is at most `offset` past the row, over the last two axes of the shape. */
Node *ir_triangle(Builder *b, Type shape, Node *offset);
/* x where the condition holds, and zero elsewhere. */
Node *ir_mask(Builder *b, Node *condition, Node *x);
Node *ir_cast(Builder *b, Node *x, Element element);
Node *ir_stop_gradient(Builder *b, Node *x);
Type ir_broadcast_type(Builder *b, Type x, Type y);

/* Reductions keep their axes. */
Node *ir_reduce(Builder *b, const Op *op, Node *x, Axes axes);
Node *ir_sum(Builder *b, Node *x, Axes axes);
Node *ir_mean(Builder *b, Node *x, Axes axes);
Node *ir_total(Builder *b, Node *x); /* the sum of everything, as a scalar */
Node *ir_max(Builder *b, Node *x, Axes axes);
Node *ir_arg_max(Builder *b, Node *x, int axis, bool last);
/* Sums a gradient back to the shape that was broadcast. */
Node *ir_unbroadcast(Builder *b, Node *x, Type type);

/* Movement */
Node *ir_reshape(Builder *b, Node *x, Type shape);
Node *ir_raise_rank(Builder *b, Node *x, int rank);
Node *ir_squeeze(Builder *b, Node *x, Axes axes);
Node *ir_unsqueeze(Builder *b, Node *x, Axes axes);
Node *ir_transpose(Builder *b, Node *x, const int64_t *permutation);
Node *ir_move_axis(Builder *b, Node *x, int from, int to);
Node *ir_expand(Builder *b, Node *x, Type shape);
Node *ir_slice(Builder *b, Node *x, int axis, int64_t start, int64_t step, int64_t count);
/* Part i starts at starts[i] along the axis, with `step` between its elements. The rest is zero. */
Node *ir_join(Builder *b, Type type, int axis, int64_t step, int n_parts, Node *const *parts,
              const int64_t *starts);
/* Parts with no elements are left out. */
Node *ir_concat(Builder *b, int axis, int count, Node *const *inputs);
/* x at `start` along an axis of `size`, with zeros around it. */
Node *ir_embed(Builder *b, Node *x, int axis, int64_t start, int64_t step, int64_t size);
/* The sum of two joins whose parts do not overlap, as one join; otherwise NULL. */
Node *ir_merge_joins(Builder *b, const Node *x, const Node *y);
/* Whether the parts leave no gap, and where one part is within the join's access. */
bool join_is_covered(const Node *join);
Access join_window(const Node *join, int part, Access access);

/* Larger pieces */
Node *ir_matmul(Builder *b, Node *x, Node *y);
/* Whether it is a product of two matrices that is much larger than they are. */
bool is_thin_product(const Node *node);
/* Products of matrices, added up as one longer product. */
Node *ir_sum_of_products(Builder *b, int count, Node *const *products);
Node *ir_softmax(Builder *b, Node *x, int axis, bool allow_empty);
Node *ir_log_softmax(Builder *b, Node *x, int axis);
Node *ir_gather(Builder *b, Node *x, Node *positions, int axis);
/* Indices as i32 in [0, limit); the run stops at any other. Negative ones count from the end if
 * `wrap` is set, and `*ignored` becomes -1. */
Node *ir_check_indices(Builder *b, Node *indices, int64_t limit, bool wrap, const int64_t *ignored);

#endif
