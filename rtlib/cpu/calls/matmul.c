/* rt_matmul: turns each pair of matrices into a product whose result has contiguous rows. */
#include "rtlib/cpu/calls/product.h"

typedef struct {
    const RtMatMul *whole;
    bool swapped; /* a column-major result is computed as its transpose */
    const float *a, *b;
    float *c;
} Job;

static RtProduct pair_of(const Job *job, int64_t index)
{
    const RtMatMul *whole = job->whole;
    const float *operands[] = {job->a, job->b};
    float *c = job->c;
    int leading = whole->rank - 2;
    for (int axis = leading - 1; axis >= 0; index /= whole->dims[axis--]) {
        operands[0] += index % whole->dims[axis] * whole->a[axis];
        operands[1] += index % whole->dims[axis] * whole->b[axis];
        c += index % whole->dims[axis] * whole->c[axis];
    }
    int down = leading + job->swapped, across = leading + !job->swapped;
    const int64_t *left = job->swapped ? whole->b : whole->a;
    const int64_t *right = job->swapped ? whole->a : whole->b;
    RtProduct pair = {.rows = whole->dims[down],
                      .columns = whole->dims[across],
                      .inner = whole->inner,
                      .add = whole->add,
                      .a = operands[job->swapped],
                      .b = operands[!job->swapped],
                      .c = c,
                      .a_row.stride = left[down],
                      .a_inner.stride = left[across],
                      .b_inner.stride = right[down],
                      .b_column = right[across],
                      .c_row.stride = whole->c[down]};
    /* An axis of one element may come with any stride. */
    if (pair.columns == 1)
        pair.b_column = pair.b_inner.stride == 1 ? 0 : 1;
    if (pair.inner == 1 && pair.b_column != 1)
        pair.a_inner.stride = pair.b_inner.stride = 1;
    return pair;
}

static void multiply_pairs(const void *context, int64_t first, int64_t end)
{
    for (int64_t index = first; index < end; index++) {
        RtProduct pair = pair_of(context, index);
        if (rt_is_flat(&pair))
            rt_multiply_flat(&pair);
        else
            rt_multiply(&pair, (RtPacked){0});
    }
}

void rt_matmul(const RtFrame *frame, const RtMatMul *product, const float *a, const float *b,
               void *cache, float *c)
{
    int leading = product->rank - 2;
    int64_t rows = product->dims[leading], columns = product->dims[leading + 1], pairs = 1;
    for (int axis = 0; axis < leading; axis++)
        pairs *= product->dims[axis];
    if (pairs * rows * columns == 0)
        return;
    bool swapped = columns == 1 ? product->c[leading] == 1 : product->c[leading + 1] != 1;
    Job job = {product, swapped, a, b, c};
    RtProduct first = pair_of(&job, 0);
    if (pairs > 1 || swapped ||
        !rt_cache_holds(product->packing, rt_packed_floats(&first) * (int64_t)sizeof *b)) {
        rt_share_out_tasks(multiply_pairs, &job, pairs,
                           pairs * rows * columns * product->inner / LANES);
        return;
    }
    bool stale = rt_cache_renew(frame, product->packing, cache);
    rt_multiply(&first, (RtPacked){rt_cache_contents(cache), stale});
}
