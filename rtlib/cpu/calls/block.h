/* Products of blocks that are already in the processor's cache. A call copies nothing, starts no
 * thread and has almost no fixed cost. */
#ifndef RTLIB_CPU_CALLS_BLOCK_H
#define RTLIB_CPU_CALLS_BLOCK_H

#include "rtlib/cpu/calls/vector.h"

/* The sums of a tile fill three quarters of the registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = REGISTERS / 8, PANEL = TILE_VECTORS * LANES };

/* Where the elements of an axis are, in floats: at the listed offsets, or else a stride apart. */
typedef struct {
    int64_t stride;
    const int64_t *list;
} RtAxis;

RT_INLINE int64_t offset_of(RtAxis axis, int64_t index)
{
    return axis.list ? axis.list[index] : index * axis.stride;
}

/* Moves an axis on by `count` elements, and returns how far its matrix moves. */
RT_INLINE int64_t skip(RtAxis *axis, int64_t count)
{
    if (!axis->list)
        return count * axis->stride;
    axis->list += count;
    return 0;
}

/* c = a b, where the rows of c are contiguous. */
typedef struct {
    int64_t rows, columns, inner;
    bool add; /* to what c holds */
    const float *a, *b;
    float *c;
    RtAxis a_row, a_inner, b_inner, c_row;
    int64_t b_column; /* it or the stride of b_inner is 1, or else b_inner is listed */
} RtProduct;

/* Ends a tile's row: `vectors` is a constant, and `columns` counts to the end of the result's. */
RT_INLINE void store_sums(float *c, const Vector *sums, int vectors, int64_t columns, bool add)
{
    RT_UNROLLED
    for (int j = 0; j < vectors; j++) {
        int64_t count = floats_from(j, vectors, columns);
        store_some(c + j * LANES, add ? sums[j] + load_some(c + j * LANES, count) : sums[j], count);
    }
}

/* Memory to fetch during the arithmetic, as far as time allows. */
typedef struct {
    const float *address;
    int64_t floats;
} RtUpcoming;

/* Here b is in panels of PANEL columns, `b_panel` floats apart, whatever b_column says. Its rows
 * are a stride apart, and can be read in whole vectors. */
void rt_multiply_block(const RtProduct *product, int64_t b_panel, RtUpcoming upcoming);

#endif
