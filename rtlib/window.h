/* Arithmetic on windows, for the pools and convolutions of every target. */
#ifndef RTLIB_WINDOW_H
#define RTLIB_WINDOW_H

#include "rtlib/pipecc_calls.h"

/* The product of one of the window's lists. */
static inline int64_t rt_window_volume(const RtWindow *window, const int64_t *extents)
{
    int64_t count = 1;
    for (int axis = 0; axis < window->rank; axis++)
        count *= extents[axis];
    return count;
}

/* The same window with leading axes of one pixel, up to `rank`. Unused axes hold zeros. */
static inline RtWindow rt_window_of_rank(const RtWindow *window, int rank)
{
    RtWindow raised = *window;
    raised.rank = rank;
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
        int old = axis - (rank - window->rank), unit = axis < rank;
        bool kept = old >= 0 && axis < rank;
        raised.in[axis] = kept ? window->in[old] : unit;
        raised.out[axis] = kept ? window->out[old] : unit;
        raised.kernel[axis] = kept ? window->kernel[old] : unit;
        raised.stride[axis] = kept ? window->stride[old] : unit;
        raised.dilation[axis] = kept ? window->dilation[old] : unit;
        raised.before[axis] = kept ? window->before[old] : 0;
        raised.after[axis] = kept ? window->after[old] : 0;
    }
    return raised;
}

#endif
