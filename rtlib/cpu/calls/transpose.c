/* Transposes by squares whose lines are vectors. */
#include "rtlib/cpu/calls/transpose.h"

enum { SQUARE = LANES * LANES };

/* Rotates the bits of each element's index by one. Compilers turn this into vector shuffles. */
RT_INLINE void interleave_halves(const float *from, float *to)
{
    for (int i = 0; i < SQUARE / 2; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = from[SQUARE / 2 + i];
    }
}

RT_INLINE void transpose_square(int64_t lines, int64_t length, const float *from,
                                int64_t from_stride, float *to, int64_t to_stride)
{
    alignas(RT_ALIGNMENT) float squares[2][SQUARE];
    RT_UNROLLED
    for (int i = 0; i < LANES; i++) {
        rt_fetch(from + (i + LANES) * from_stride); /* for the next lines of squares */
        store(squares[0] + i * LANES,
              i < lines ? load_some(from + i * from_stride, length) : (Vector){0});
    }
    int turns = __builtin_ctz(LANES);
    RT_UNROLLED
    for (int turn = 0; turn < turns; turn++)
        interleave_halves(squares[turn % 2], squares[1 - turn % 2]);
    RT_UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < length)
            store_some(to + i * to_stride, load(squares[turns % 2] + i * LANES), lines);
}

void rt_transpose(int64_t lines, int64_t length, const float *from, int64_t from_stride, float *to,
                  int64_t to_stride)
{
    for (int64_t line = 0; line < lines; line += LANES)
        for (int64_t i = 0; i < length; i += LANES) {
            const float *square = from + line * from_stride + i;
            float *turned = to + i * to_stride + line;
            if (line + LANES <= lines && i + LANES <= length)
                transpose_square(LANES, LANES, square, from_stride, turned, to_stride);
            else
                transpose_square(lines - line, length - i, square, from_stride, turned, to_stride);
        }
}
