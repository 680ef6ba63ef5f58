/* Products of very few rows. Their time goes into reading b, so it is read in the order of memory.
 */
#include "rtlib/cpu/calls/product.h"

enum { STREAMS = 4 };   /* runs of b that are read side by side */
enum { STRETCH = 512 }; /* columns that a thread takes at least */

bool rt_is_flat(const RtProduct *product)
{
    return product->rows <= RT_FLAT_ROWS && product->inner > 0 &&
           (product->b_column == 1 || product->a_inner.stride == 1);
}

/* Adds multiples of some rows of b to each row of c. */
RT_INLINE void add_rows(const RtProduct *p, int64_t k, int64_t first, int64_t end, int rows,
                        int streams)
{
    float factors[RT_FLAT_ROWS][STREAMS], *c = p->c;
    const float *b = p->b + k * p->b_inner.stride;
    int64_t b_row = p->b_inner.stride, c_row = p->c_row.stride;
    bool add = p->add || k > 0;
    for (int i = 0; i < rows; i++)
        for (int s = 0; s < streams; s++)
            factors[i][s] = p->a[i * p->a_row.stride + (k + s) * p->a_inner.stride];
    for (int64_t j = first; j < end; j += LANES) {
        Vector terms[STREAMS];
        RT_UNROLLED
        for (int s = 0; s < streams; s++) {
            rt_fetch(b + (s + streams) * b_row + j);
            terms[s] = load_some(b + s * b_row + j, end - j);
        }
        RT_UNROLLED
        for (int i = 0; i < rows; i++) {
            Vector sum = factors[i][0] * terms[0];
            RT_UNROLLED
            for (int s = 1; s < streams; s++)
                sum += factors[i][s] * terms[s];
            if (add)
                sum += load_some(c + i * c_row + j, end - j);
            store_some(c + i * c_row + j, sum, end - j);
        }
    }
}

/* Multiplies each row of a with some columns of b. */
RT_INLINE void dot_columns(const RtProduct *p, int64_t column, int rows, int streams)
{
    Vector sums[RT_FLAT_ROWS][STREAMS] = {{{0}}};
    const float *b = p->b + column * p->b_column;
    for (int64_t k = 0; k < p->inner; k += LANES) {
        RT_UNROLLED
        for (int s = 0; s < streams; s++)
            rt_fetch(b + (s + streams) * p->b_column + k);
        RT_UNROLLED
        for (int i = 0; i < rows; i++) {
            Vector factors = load_some(p->a + i * p->a_row.stride + k, p->inner - k);
            RT_UNROLLED
            for (int s = 0; s < streams; s++)
                sums[i][s] += factors * load_some(b + s * p->b_column + k, p->inner - k);
        }
    }
    RT_UNROLLED
    for (int i = 0; i < rows; i++) {
        float *c = p->c + i * p->c_row.stride + column;
        RT_UNROLLED
        for (int s = 0; s < streams; s++)
            c[s] = sum_of_lanes(sums[i][s]) + (p->add ? c[s] : 0);
    }
}

RT_INLINE void multiply_columns(const RtProduct *p, int64_t first, int64_t end, int rows)
{
    if (p->b_column == 1) {
        int64_t k = 0;
        for (; k + STREAMS <= p->inner; k += STREAMS)
            add_rows(p, k, first, end, rows, STREAMS);
        for (; k < p->inner; k++)
            add_rows(p, k, first, end, rows, 1);
        return;
    }
    for (; first + STREAMS <= end; first += STREAMS)
        dot_columns(p, first, rows, STREAMS);
    for (; first < end; first++)
        dot_columns(p, first, rows, 1);
}

static void multiply_stretches(const void *context, int64_t first, int64_t end)
{
    const RtProduct *p = context;
    RT_UNROLLED
    for (int rows = 1; rows <= RT_FLAT_ROWS; rows++)
        if (rows == p->rows)
            multiply_columns(p, first * STRETCH, rt_least(end * STRETCH, p->columns), rows);
}

void rt_multiply_flat(const RtProduct *product)
{
    rt_share_out(multiply_stretches, product, rt_divide_up(product->columns, STRETCH),
                 product->inner * product->columns);
}
