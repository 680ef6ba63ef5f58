/* The transforms of Winograd's F(4x4, 3x3), which finds a tile of 4 by 4 outputs from 36 products
 * at "points" instead of 144. A transform applies a rule for one axis to the columns of a square,
 * and then to its lines. The rules evaluate and interpolate polynomials at 0, +-NEAR, +-FAR and
 * infinity. */
#ifndef RTLIB_CPU_CALLS_WINOGRAD_TILES_H
#define RTLIB_CPU_CALLS_WINOGRAD_TILES_H

#include "rtlib/cpu/calls/vector.h"

enum { TILE_TAPS = 3, TILE_OUT = 4, TILE_IN = 6, POINTS = TILE_IN * TILE_IN };

/* These round several times less than the usual 1 and 2. */
#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

RT_INLINE void spread_inputs(const Vector *d, Vector *out)
{
    const float zero_scale = 1 / (NEAR2 * FAR2), near_scale = 1 / (2 * NEAR2 * (NEAR2 - FAR2));
    const float far_scale = 1 / (2 * FAR2 * (FAR2 - NEAR2));
    Vector near_even = near_scale * (d[4] - FAR2 * d[2]), near_odd = d[3] - FAR2 * d[1];
    Vector far_even = far_scale * (d[4] - NEAR2 * d[2]), far_odd = d[3] - NEAR2 * d[1];
    out[0] = d[0] + zero_scale * (d[4] - (NEAR2 + FAR2) * d[2]);
    out[1] = near_even + near_scale * NEAR * near_odd;
    out[2] = near_even - near_scale * NEAR * near_odd;
    out[3] = far_even + far_scale * FAR * far_odd;
    out[4] = far_even - far_scale * FAR * far_odd;
    out[5] = NEAR2 * FAR2 * d[1] + (d[5] - (NEAR2 + FAR2) * d[3]);
}

/* The values at the points of the polynomial with `count` coefficients, 3 or 4. */
RT_INLINE void evaluate(const Vector *c, Vector *out, int count)
{
    Vector last = c[count - 1];
    Vector near_even = c[0] + NEAR2 * c[2], near_odd = count == 4 ? c[1] + NEAR2 * last : c[1];
    Vector far_even = c[0] + FAR2 * c[2], far_odd = count == 4 ? c[1] + FAR2 * last : c[1];
    out[0] = c[0];
    out[1] = near_even + NEAR * near_odd;
    out[2] = near_even - NEAR * near_odd;
    out[3] = far_even + FAR * far_odd;
    out[4] = far_even - FAR * far_odd;
    out[5] = last;
}

/* The transpose of evaluate. */
RT_INLINE void collect(const Vector *in, Vector *out, int count)
{
    Vector near_even = in[1] + in[2], near_odd = in[1] - in[2];
    Vector far_even = in[3] + in[4], far_odd = in[3] - in[4];
    out[0] = in[0] + near_even + far_even;
    out[1] = NEAR * near_odd + FAR * far_odd;
    out[2] = NEAR2 * near_even + FAR2 * far_even;
    if (count == 4)
        out[3] = NEAR2 * NEAR * near_odd + FAR2 * FAR * far_odd;
    out[count - 1] += in[5];
}

/* With constant sizes, all but the arithmetic folds away. */
RT_INLINE void apply(const Vector *in, int n_in, Vector *out, int n_out)
{
    if (n_in == n_out)
        spread_inputs(in, out);
    else if (n_in < n_out)
        evaluate(in, out, n_in);
    else
        collect(in, out, n_out);
}

/* One vector of channels in each cell. Cells outside read as zeros, and are not written. */
typedef struct {
    float *memory;
    int64_t first, line_stride, column_stride;
    int size;
    int64_t count;           /* of lanes that exist */
    unsigned lines, columns; /* a bit for each that is inside */
} Square;

enum { ALL_INSIDE = (1 << TILE_IN) - 1 };

RT_INLINE Square evenly_spaced(const float *memory, int size, int64_t spacing, int64_t count)
{
    return (Square){(float *)memory, 0,          size * spacing, spacing, size,
                    count,           ALL_INSIDE, ALL_INSIDE};
}

RT_INLINE float *cell(Square square, int y, int x)
{
    return square.memory + (square.first + y * square.line_stride + x * square.column_stride);
}

RT_INLINE bool is_inside(Square square, int y, int x)
{
    return square.lines >> y & 1 && square.columns >> x & 1;
}

RT_INLINE void transform(Square from, Square to, bool add)
{
    Vector halfway[TILE_IN][TILE_IN], in[TILE_IN], out[TILE_IN];
    RT_UNROLLED
    for (int x = 0; x < from.size; x++) {
        RT_UNROLLED
        for (int y = 0; y < from.size; y++)
            in[y] = is_inside(from, y, x) ? load_some(cell(from, y, x), from.count) : (Vector){0};
        apply(in, from.size, out, to.size);
        RT_UNROLLED
        for (int y = 0; y < to.size; y++)
            halfway[y][x] = out[y];
    }
    RT_UNROLLED
    for (int y = 0; y < to.size; y++) {
        apply(halfway[y], from.size, out, to.size);
        RT_UNROLLED
        for (int x = 0; x < to.size; x++) {
            if (add)
                out[x] += load_some(cell(to, y, x), to.count);
            if (is_inside(to, y, x))
                store_some(cell(to, y, x), out[x], to.count);
        }
    }
}

#endif
