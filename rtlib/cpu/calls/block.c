/* A tile's sums stay in registers. Tiles go along the rows of the result, which the processor's own
 * prefetching follows. */
#include "rtlib/cpu/calls/block.h"

/* Narrow tiles need more rows to hide the latency of an addition. */
enum { TALL_ROWS = 8 };

typedef struct {
    const RtProduct *product;
    int64_t b_panel;
    const float *fetched; /* moves on with every turn of a tile's loop, as a burst would stall it */
    int64_t fetch_step;
} Job;

/* The arguments from `rows` on are constants, so that the loops unroll. */
RT_INLINE void tile(Job *job, int64_t row, int64_t column, int rows, int vectors, bool listed)
{
    const RtProduct *p = job->product;
    const float *a[TALL_ROWS], *b = p->b + column / PANEL * job->b_panel, *fetched = job->fetched;
    Vector sums[TALL_ROWS][TILE_VECTORS];
    RT_UNROLLED
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + offset_of(p->a_row, row + i);
        const float *c = p->c + offset_of(p->c_row, row + i) + column;
        RT_UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = (Vector){0};
            __builtin_prefetch(c + j * LANES);
        }
    }
    for (int64_t k = 0; k < p->inner; k++, b += p->b_inner.stride, fetched += job->fetch_step) {
        int64_t at = listed ? p->a_inner.list[k] : k * p->a_inner.stride;
        rt_fetch(fetched);
        RT_UNROLLED
        for (int i = 0; i < rows; i++) {
            RT_UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] += a[i][at] * load(b + j * LANES);
        }
    }
    job->fetched = fetched;
    int64_t columns = p->columns - column;
    bool add = p->add;
    RT_UNROLLED
    for (int i = 0; i < rows; i++)
        store_sums(p->c + offset_of(p->c_row, row + i) + column, sums[i], vectors, columns, add);
}

RT_INLINE void row_of_tiles(Job *job, int64_t row, int rows, bool listed)
{
    for (int64_t column = 0; column < job->product->columns; column += PANEL) {
        int64_t floats = job->product->columns - column;
        if (floats <= LANES)
            tile(job, row, column, rows, 1, listed);
        else if (TILE_VECTORS > 2 && floats <= 2 * LANES)
            tile(job, row, column, rows, 2, listed);
        else if (TILE_VECTORS > 3 && floats <= 3 * LANES)
            tile(job, row, column, rows, 3, listed);
        else if (rows <= TILE_ROWS)
            tile(job, row, column, rows, TILE_VECTORS, listed);
    }
}

RT_INLINE void all_tiles(Job *job, bool listed)
{
    int64_t row = 0, rows = job->product->rows;
    if (job->product->columns <= PANEL - LANES)
        for (; row + TALL_ROWS <= rows; row += TALL_ROWS)
            row_of_tiles(job, row, TALL_ROWS, listed);
    /* Eight rows are faster as two tiles of four. */
    for (; row + TILE_ROWS <= rows && rows - row != 8; row += TILE_ROWS)
        row_of_tiles(job, row, TILE_ROWS, listed);
    for (; row + 4 <= rows; row += 4)
        row_of_tiles(job, row, 4, listed);
    for (; row + 2 <= rows; row += 2)
        row_of_tiles(job, row, 2, listed);
    if (row < rows)
        row_of_tiles(job, row, 1, listed);
}

void rt_multiply_block(const RtProduct *product, int64_t b_panel, RtUpcoming upcoming)
{
    Job job = {product, b_panel, product->b, 0};
    if (upcoming.floats > 0 && product->inner > 0) {
        int64_t tiles =
            rt_divide_up(product->rows, TILE_ROWS) * rt_divide_up(product->columns, PANEL);
        job.fetched = upcoming.address;
        job.fetch_step = rt_least(rt_divide_up(upcoming.floats, tiles * product->inner), RT_LINE);
    }
    if (product->a_inner.list)
        all_tiles(&job, true);
    else
        all_tiles(&job, false);
}
