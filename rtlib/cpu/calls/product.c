/* Keeps one block of b in the second-level cache while all rows of a pass by. Weights are rarely in
 * the cache when their turn comes, so the next block is fetched during the arithmetic. */
#include "rtlib/cpu/calls/product.h"

#include "rtlib/cpu/calls/transpose.h"

enum { DEEPEST_BLOCK = 256, BLOCK_FLOATS = 4096 * LANES };
/* Whole tiles and whole vectors, and no multiple of 64, so that a copy spreads over a cache's sets.
 */
enum { BAND_ROWS = 48 };
enum { FETCH_AHEAD = 1024 }; /* floats, which covers the latency of memory */

typedef struct {
    const RtProduct *whole;
    int64_t panel;        /* the columns of one */
    int64_t width, depth; /* of a block, in whole panels; the last ones may be smaller */
    int64_t blocks;       /* across */
    RtPacked packed;
} Job;

static Job plan(const RtProduct *p, RtPacked packed)
{
    int64_t panel = rt_least(PANEL, whole_vectors(rt_most(p->columns, 1)));
    int64_t inner = rt_most(p->inner, 1), panels = rt_divide_up(rt_most(p->columns, 1), panel);
    int64_t depth = rt_divide_up(inner, rt_divide_up(inner, DEEPEST_BLOCK));
    int64_t across = rt_divide_up(panels, rt_divide_up(panels, BLOCK_FLOATS / depth / panel));
    return (Job){p, panel, across * panel, depth, rt_divide_up(panels, across), packed};
}

static int64_t padded_columns(const Job *job, int64_t columns)
{
    return rt_divide_up(columns, job->panel) * job->panel;
}

int64_t rt_packed_floats(const RtProduct *product)
{
    Job job = plan(product, (RtPacked){0});
    return product->inner * padded_columns(&job, product->columns);
}

/* The part of the product that one block of b makes. */
static RtProduct block_at(const Job *job, int64_t column, int64_t k)
{
    RtProduct block = *job->whole;
    block.columns = rt_least(job->width, block.columns - column);
    block.inner = rt_least(job->depth, block.inner - k);
    block.add |= k > 0;
    block.a += skip(&block.a_inner, k);
    block.b += skip(&block.b_inner, k) + column * block.b_column;
    block.c += column;
    return block;
}

static float *packed_block(const Job *job, const RtProduct *block, int64_t column, int64_t k)
{
    return job->packed.floats + column * job->whole->inner +
           k * padded_columns(job, block->columns);
}

/* How many of an axis's elements from `first` on are neighbours in memory. */
static int64_t run_along(RtAxis axis, int64_t first, int64_t extent)
{
    int64_t end = !axis.list && axis.stride == 1 ? extent : first + 1;
    while (axis.list && end < extent && axis.list[end] == axis.list[end - 1] + 1)
        end++;
    return end - first;
}

static void pack_rows(const RtProduct *block, int64_t panel, float *to)
{
    int64_t columns = block->columns, inner = block->inner;
    int64_t lead = rt_divide_up(FETCH_AHEAD, rt_most(columns, 1));
    for (int64_t k = 0; k < inner; k++) {
        const float *from = block->b + offset_of(block->b_inner, k);
        const float *later = block->b + offset_of(block->b_inner, rt_least(k + lead, inner - 1));
        for (int64_t first = 0; first < columns; first += panel)
            for (int64_t i = first; i < rt_least(first + panel, columns); i += LANES) {
                __builtin_prefetch(later + i);
                store(to + first * inner + k * panel + i - first, load_some(from + i, columns - i));
            }
    }
}

static void pack_block(const RtProduct *block, int64_t panel, float *to)
{
    if (block->b_column == 1) {
        pack_rows(block, panel, to);
        return;
    }
    for (int64_t first = 0; first < block->columns; first += panel)
        for (int64_t k = 0, run; k < block->inner; k += run) {
            run = run_along(block->b_inner, k, block->inner);
            rt_transpose(rt_least(panel, block->columns - first), run,
                         block->b + offset_of(block->b_inner, k) + first * block->b_column,
                         block->b_column, to + first * block->inner + k * panel, panel);
        }
}

static void pack_blocks(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    int64_t down = rt_divide_up(job->whole->inner, job->depth);
    for (int64_t i = first; i < end; i++) {
        int64_t column = i / down * job->width, k = i % down * job->depth;
        RtProduct block = block_at(job, column, k);
        pack_block(&block, job->panel, packed_block(job, &block, column, k));
    }
}

static RtProduct rows_of(RtProduct block, int64_t first, int64_t end)
{
    block.rows = end - first;
    block.a += skip(&block.a_row, first);
    block.c += skip(&block.c_row, first);
    return block;
}

/* A column-major a would fall into a few sets of the cache, so a band at a time is copied. */
static bool wants_bands(const RtProduct *block)
{
    return block->columns > PANEL && block->inner > 1 &&
           offset_of(block->a_inner, 1) - offset_of(block->a_inner, 0) >= 2 * BAND_ROWS &&
           run_along(block->a_row, 0, rt_least(block->rows, BAND_ROWS)) +
                   run_along(block->a_row, block->rows / 2, block->rows) >
               RT_LINE;
}

static void multiply_by_bands(const RtProduct *block, int64_t b_panel, RtUpcoming upcoming)
{
    alignas(RT_ALIGNMENT) float copy[DEEPEST_BLOCK][BAND_ROWS];
    int64_t share = upcoming.floats / rt_divide_up(block->rows, BAND_ROWS);
    for (int64_t row = 0; row < block->rows; row += BAND_ROWS, upcoming.address += share) {
        RtProduct band = rows_of(*block, row, rt_least(row + BAND_ROWS, block->rows));
        for (int64_t i = 0, run; i < band.rows; i += run) {
            run = run_along(band.a_row, i, band.rows);
            for (int64_t k = 0; k < band.inner; k++) {
                const float *from = band.a + offset_of(band.a_row, i) + offset_of(band.a_inner, k);
                for (int64_t j = 0; j < run; j += RT_LINE)
                    rt_fetch(from + BAND_ROWS + j);
                copy_floats(copy[k] + i, from, run);
            }
        }
        band.a = copy[0];
        band.a_row = (RtAxis){.stride = 1};
        band.a_inner = (RtAxis){.stride = BAND_ROWS};
        rt_multiply_block(&band, b_panel, (RtUpcoming){upcoming.address, share});
    }
}

/* Short rows of whole vectors are as good as panels. */
static bool is_narrow(const RtProduct *block)
{
    return block->b_column == 1 && !block->b_inner.list && block->columns % LANES == 0 &&
           block->b_inner.stride <= 8 * RT_LINE;
}

static void multiply_block(const Job *job, RtProduct block, float *packed)
{
    static thread_local RtRoom room;
    int64_t b_panel = PANEL;
    if (packed || !is_narrow(&block)) {
        float *panels = packed ? packed : rt_room(&room, BLOCK_FLOATS * sizeof(float));
        if (!packed || job->packed.stale)
            pack_block(&block, job->panel, panels);
        block.b = panels;
        block.b_inner = (RtAxis){.stride = job->panel};
        b_panel = block.inner * job->panel;
    }
    /* The next block of b, or the sums that a short product adds to, which are seldom cached. */
    int64_t floats = block.inner * padded_columns(job, block.columns);
    RtUpcoming upcoming = {block.b + floats, packed || b_panel == PANEL ? floats : 0};
    if (!packed && job->whole->inner == block.inner && block.c_row.stride == block.columns)
        upcoming = (RtUpcoming){block.c + TILE_ROWS * block.columns, block.rows * block.columns};
    if (wants_bands(&block))
        multiply_by_bands(&block, b_panel, upcoming);
    else
        rt_multiply_block(&block, b_panel, upcoming);
}

static void multiply_rows(const Job *job, int64_t column, int64_t first_row, int64_t end_row)
{
    for (int64_t k = 0; k < rt_most(job->whole->inner, 1); k += job->depth) {
        RtProduct block = rows_of(block_at(job, column, k), first_row, end_row);
        multiply_block(job, block,
                       job->packed.floats ? packed_block(job, &block, column, k) : NULL);
    }
}

/* An item is a row of tiles in one column of blocks. */
static void multiply_items(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    int64_t rows = job->whole->rows, down = rt_divide_up(rows, TILE_ROWS);
    for (int64_t block = first / rt_most(down, 1); block * down < end && first < end; block++)
        multiply_rows(job, block * job->width, rt_most(first - block * down, 0) * TILE_ROWS,
                      rt_least((end - block * down) * TILE_ROWS, rows));
}

void rt_multiply(const RtProduct *product, RtPacked packed)
{
    Job job = plan(product, packed);
    /* A block is best packed just before its use, but not by two threads at once. */
    if (packed.floats && packed.stale && rt_threads_at_hand() > 1) {
        rt_share_out(pack_blocks, &job, job.blocks * rt_divide_up(product->inner, job.depth),
                     product->inner * product->columns);
        job.packed.stale = false;
    }
    rt_share_out(multiply_items, &job, job.blocks * rt_divide_up(product->rows, TILE_ROWS),
                 product->rows * product->columns * (1 + product->inner / LANES));
}
