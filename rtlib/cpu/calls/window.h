/* The geometry of sliding windows. Pixels are counted through all rows, in the order of memory. */
#ifndef RTLIB_CPU_CALLS_WINDOW_H
#define RTLIB_CPU_CALLS_WINDOW_H

#include "rtlib/cpu/calls/vector.h"

/* The product of one of the window's lists. */
static inline int64_t rt_volume(const RtWindow *window, const int64_t *extents)
{
    int64_t volume = 1;
    for (int axis = 0; axis < window->rank; axis++)
        volume *= extents[axis];
    return volume;
}

/* Turns `count` offsets into `count` times `extent`, each followed by those a stride further on.
 * Returns how many there are now. */
int64_t rt_add_axis(int64_t *offsets, int64_t count, int64_t extent, int64_t stride);

/* A convolution's gradient at the inputs whose positions leave the same remainders by its strides
 * is a convolution of its own, with stride 1, over the outputs' gradient. */
typedef struct {
    RtWindow window;               /* its padding may be negative, and its kernel empty */
    int64_t first[RT_MAX_SPATIAL]; /* position of the inputs, and so the remainders */
    /* Its taps among the convolution's, which run backwards. */
    int64_t first_tap[RT_MAX_SPATIAL], tap_step[RT_MAX_SPATIAL];
} RtPhase;

int64_t rt_phases(const RtWindow *window);
RtPhase rt_phase(const RtConv *conv, int64_t index);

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
