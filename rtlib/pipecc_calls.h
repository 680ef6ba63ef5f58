/* How emitted code describes its library calls, on any target. Operands never overlap the result.
 * A descriptor's `state` is the runtime's own: it starts as NULL and lasts as long as the process.
 * Initialisers name fields in the order given here, as C++ requires. */
#ifndef PIPECC_CALLS_H
#define PIPECC_CALLS_H

#include "pipecc_rt.h"

#define RT_MAX_SPATIAL 3
#define RT_CACHE_HEADER 64 /* bytes at the start of a cache that say what it holds */

#define RT_FLAT_ROWS 4 /* a float32 product of no more rows reads its weights unpacked */

typedef enum { RT_PACK_NEVER, RT_PACK_ONCE, RT_PACK_EACH_STEP, RT_PACK_EACH_CALL } RtPackTime;

/* A call's `cache` keeps its second input in a faster order. It starts as zeros, is aligned to
 * RT_ALIGNMENT, and is left unused if it is too small. With RT_PACK_NEVER it is NULL. */
typedef struct {
    RtPackTime time; /* when the copy is made anew */
    int64_t bytes;   /* with the header */
} RtPacking;

/* What a call's operands and result hold. Sums are always kept in float32. */
typedef enum {
    RT_NUMBERS_F32,
    RT_NUMBERS_TF32,        /* float32, which a product may round to TF32 */
    RT_NUMBERS_BF16,        /* operands and result */
    RT_NUMBERS_BF16_TO_F32, /* the result is float32 */
} RtNumbers;

/* c = a b, for each index of the leading axes. */
typedef struct {
    int rank;
    int64_t dims[RT_MAX_RANK]; /* of c */
    int64_t inner;
    bool add;  /* to what c holds */
    bool relu; /* after the bias of rt_linear */
    /* Strides, in elements. In each operand, one of the last two axes is contiguous. */
    int64_t a[RT_MAX_RANK], b[RT_MAX_RANK], c[RT_MAX_RANK];
    RtPacking packing;
    RtNumbers numbers;
    void *state;
} RtMatMul;

/* Slides over dense data of shape [rows, in..., channels]. The last window of an axis may reach
 * past the padding. */
typedef struct {
    int rank;
    int64_t rows, channels;
    int64_t in[RT_MAX_SPATIAL], out[RT_MAX_SPATIAL], kernel[RT_MAX_SPATIAL];
    int64_t stride[RT_MAX_SPATIAL], dilation[RT_MAX_SPATIAL];
    int64_t before[RT_MAX_SPATIAL], after[RT_MAX_SPATIAL];
} RtWindow;

/* The filter is dense: [kernel..., channels / groups, filters] on a CPU, and
 * [filters, kernel..., channels / groups] on a GPU. */
typedef struct {
    RtWindow window;
    int64_t filters, groups;
    bool add; /* to what the filter's gradient holds */
    RtPacking packing;
    RtNumbers numbers;
    void *state;
} RtConv;

/* A NaN is the greatest value. Among equal numbers, the first gets the gradient. */
typedef struct {
    RtWindow window;
    bool count_padding; /* in an average's divisor */
    RtNumbers numbers;
} RtPool;

/* Picks [outer, count] entries from a table of [outer, entries], at positions that are in range. */
typedef struct {
    int64_t outer, entries, entry_bytes, count;
    bool add; /* to what the table's gradient holds */
} RtGather;

/* Turns indices into positions below `limit`, or ends the run with a message that names `place`. */
typedef struct {
    const char *place;
    int64_t count, limit;
    bool wrap; /* a negative index counts from the end */
    bool has_ignored;
    int64_t ignored; /* becomes -1 */
} RtIndexCheck;

typedef struct {
    int64_t count;
} RtReplicaMean;

static inline void rt_mean_of_replicas(const RtFrame *frame, const RtReplicaMean *replicas,
                                       const float *values, float *mean)
{
    rt_replica_mean(frame, replicas->count, values, mean);
}

/* softmax(scale q k' + mask) v in float32, which never holds all of the scores. Each head of k and
 * v serves heads / key_heads consecutive heads of q. A row whose scores are all -inf gives zeros.
 * The forward's result is dense [rows, queries, heads, value_width]. The backward's is dq, dk and
 * dv in turn, each dense [rows, positions, heads, width]. */
typedef struct {
    int64_t rows, heads, key_heads, queries, keys, width, value_width;
    float scale;
    bool causal; /* query i sees the keys up to i + past */
    int64_t past;
    bool masked; /* otherwise the mask is not read */
    float boost; /* dropout's factor for the weights that are `kept`, or 0 if there is none */
    /* Strides of [rows, heads, positions]. The last axis is contiguous. */
    int64_t q[3], k[3], v[3], mask[3], kept[3], dy[3];
} RtAttend;

/* softmax(scale q k') v in bf16, with no mask but the causal one. Each head of k and v serves
 * heads / key_heads consecutive heads of q.
 * The forward's result is the output, dense [rows, positions, heads, width], followed by the
 * float32 statistics that the backward needs, dense [rows, heads, positions]. The backward's result
 * is dense [rows, positions, heads + 2 key_heads, width]: dq, dk and dv. */
typedef struct {
    int64_t rows, heads, key_heads, positions, width;
    float scale;
    bool causal;
    /* Strides of [rows, heads, positions], in elements: multiples of 8. The width is contiguous. */
    int64_t q[3], k[3], v[3], dy[3];
    void *state;
} RtAttention;

#endif
