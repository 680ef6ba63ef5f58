/* Walks a convolution's outputs in strips, each of which is one matrix product. Pixels are counted
 * through all rows, in the order of memory. */
#ifndef RTLIB_CPU_CALLS_STRIP_H
#define RTLIB_CPU_CALLS_STRIP_H

#include "rtlib/window.h"

/* Turns `count` offsets into `count` times `extent`, each followed by those a stride further on.
 * Returns how many there are now. */
int64_t rt_add_axis(int64_t *offsets, int64_t count, int64_t extent, int64_t stride);

/* Some of a window's outputs, with all the input that they see, padding included. The floats under
 * a window are at x[starts[pixel] + the sum of the tap's positions times `tap_strides`]. */
typedef struct {
    const float *x;
    int64_t tap_strides[RT_MAX_SPATIAL];
    int64_t first_line, lines; /* a line is a row and a position on the first axis */
    int64_t pixels;
    const int64_t *starts;
} RtStrip;

/* Moves a strip, which starts as zeros, to the next outputs. All strips share one work space. */
bool rt_strip_next(RtStrip *strip, const RtWindow *window, const float *x);

#endif
