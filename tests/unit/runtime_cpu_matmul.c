/* Matrix products of every layout, against plain loops. */
#include "tests/unit/runtime_cpu.h"

enum { CASES = 300 };

/* Returns the floats that the operand spans. */
static int64_t draw_strides(const RtMatMul *product, int64_t rows, int64_t columns, bool may_repeat,
                            int64_t *strides)
{
    int rank = product->rank, order[RT_MAX_RANK] = {0};
    int64_t dims[RT_MAX_RANK];
    memcpy(dims, product->dims, sizeof dims);
    dims[rank - 2] = rows;
    dims[rank - 1] = columns;
    for (int i = 0; i < rank; i++)
        order[i] = rank - 1 - i;
    for (int i = 0; i < 2 && i + 1 < rank; i++)
        if (draw(0, 1)) {
            int inner = order[i];
            order[i] = order[i + 1];
            order[i + 1] = inner;
        }
    int64_t stride = 1, span = 1;
    for (int i = 0; i < rank; i++) {
        int axis = order[i];
        bool repeats = may_repeat && axis < rank - 2 && !draw(0, 3);
        strides[axis] = dims[axis] == 1 ? draw(0, 9) : repeats ? 0 : stride;
        span += (dims[axis] - 1) * strides[axis];
        stride = stride * dims[axis] + (draw(0, 2) || (i == 0 && dims[axis] == 1) ? 0 : draw(1, 5));
    }
    return span;
}

/* Leaves NaNs in `result` where the call should not read it. */
static void multiply(const RtMatMul *p, const float *a, const float *b, float *result, double *c)
{
    int last = p->rank - 1;
    for (int64_t i = 0; i < volume(p->rank, p->dims); i++) {
        int64_t in_a = 0, in_b = 0, in_c = 0;
        for (int64_t axis = last, rest = i; axis >= 0; rest /= p->dims[axis--]) {
            int64_t index = rest % p->dims[axis];
            in_a += axis == last ? 0 : index * p->a[axis];
            in_b += axis == last - 1 ? 0 : index * p->b[axis];
            in_c += index * p->c[axis];
        }
        double sum = p->add ? c[in_c] : 0;
        for (int64_t k = 0; k < p->inner; k++)
            sum += (double)a[in_a + k * p->a[last]] * b[in_b + k * p->b[last - 1]];
        c[in_c] = sum;
        result[in_c] = p->add ? result[in_c] : NAN;
    }
}

static int64_t draw_extent(int64_t most)
{
    return draw(0, 5) ? draw(2, most) : 1;
}

static void test_product(RtMatMul *p)
{
    p->rank = draw(0, 1) ? 2 : (int)draw(3, 4);
    for (int axis = 0; axis < p->rank - 2; axis++)
        p->dims[axis] = draw(1, 3);
    int64_t extents[] = {draw_extent(70), draw_extent(70), draw_extent(70)};
    for (int i = 0; p->rank == 2 && i < 1 + !draw(0, 9); i++) {
        int64_t *extent = &extents[draw(0, 2)];
        *extent = rt_least(*extent * draw(1, 20), i ? 400 : 1400);
    }
    int64_t rows = p->dims[p->rank - 2] = extents[0], columns = p->dims[p->rank - 1] = extents[1];
    p->inner = extents[2];
    p->add = draw(0, 1);
    p->packing = draw_packing(p->inner * (columns + 63));
    int64_t a_span = draw_strides(p, rows, p->inner, true, p->a);
    int64_t b_span = draw_strides(p, p->inner, columns, true, p->b);
    int64_t c_span = draw_strides(p, rows, columns, false, p->c);
    float *a = new_floats(a_span), *b = new_floats(b_span), *c = new_floats(c_span);
    void *cache = new_cache(p->packing);
    for (int call = 0; call < 3; call++) {
        RtFrame frame = start_call(call, p->packing, b, b_span);
        fill(c, c_span);
        double *wanted = start_sums(c, c_span, true); /* the gaps must keep their values */
        multiply(p, a, b, c, wanted);
        rt_matmul(&frame, p, a, b, cache, c);
        CHECK(matches(c, wanted, c_span, p->inner));
    }
    free(cache);
    free_floats(a);
    free_floats(b);
    free_floats(c);
}

int main(void)
{
    for (int i = 0; i < CASES; i++) {
        omp_set_num_threads(1 + i % 2);
        test_product(&(RtMatMul){0});
    }
    return 0;
}
