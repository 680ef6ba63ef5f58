/* The products of a depthwise convolution: each channel has its own, so each takes one lane. */
#include "rtlib/cpu/calls/product.h"

enum { ROWS = 3, VECTORS = 4 }; /* of a tile */

RT_INLINE void tile(const RtProduct *p, int64_t row, int64_t column, int rows, int vectors)
{
    Vector sums[ROWS][VECTORS] = {{{0}}};
    const float *a[ROWS];
    int64_t columns = p->columns - column;
    RT_UNROLLED
    for (int i = 0; i < rows; i++)
        a[i] = p->a + offset_of(p->a_row, row + i) + column;
    for (int64_t k = 0; k < p->inner; k++) {
        const float *b = p->b + offset_of(p->b_inner, k) + column;
        int64_t at = offset_of(p->a_inner, k);
        RT_UNROLLED
        for (int j = 0; j < vectors; j++) {
            int64_t count = floats_from(j, vectors, columns);
            Vector factors = load_some(b + j * LANES, count);
            RT_UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][j] += factors * load_some(a[i] + at + j * LANES, count);
        }
    }
    bool add = p->add;
    RT_UNROLLED
    for (int i = 0; i < rows; i++)
        store_sums(p->c + offset_of(p->c_row, row + i) + column, sums[i], vectors, columns, add);
}

RT_INLINE void row_of_tiles(const RtProduct *p, int64_t row, int rows)
{
    for (int64_t column = 0; column < p->columns; column += VECTORS * LANES) {
        RT_UNROLLED
        for (int vectors = 1; vectors <= VECTORS; vectors++)
            if (vectors == rt_least(rt_divide_up(p->columns - column, LANES), VECTORS))
                tile(p, row, column, rows, vectors);
    }
}

static void multiply_rows(const void *context, int64_t first, int64_t end)
{
    const RtProduct *p = context;
    for (; first + ROWS <= end; first += ROWS)
        row_of_tiles(p, first, ROWS);
    for (; first < end; first++)
        row_of_tiles(p, first, 1);
}

void rt_multiply_by_column(const RtProduct *product)
{
    rt_share_out(multiply_rows, product, product->rows,
                 product->rows * product->columns * product->inner / 4);
}
