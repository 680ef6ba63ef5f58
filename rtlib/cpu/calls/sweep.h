/* Walks a window's output pixels in spans, so that no inner loop has to think about padding.
 * Pixels are counted through all rows, in the order of memory. */
#ifndef RTLIB_CPU_CALLS_SWEEP_H
#define RTLIB_CPU_CALLS_SWEEP_H

#include "rtlib/window.h"

typedef struct {
    int64_t index; /* in the kernel */
    int64_t pixel; /* of the input, for the span's first output */
} RtTap;

/* A span: neighbouring outputs for which the same taps, in ascending order, fall on the input. */
typedef struct {
    int64_t first, count;
    int64_t step; /* in input pixels, from one output to the next */
    int64_t n_taps;
    RtTap *taps; /* a thread has one list, so it runs one sweep at a time */
    int64_t end;
    RtWindow window; /* with all RT_MAX_SPATIAL axes */
} RtSweep;

/* Stands before output `first`, until rt_sweep_next moves it to a span. */
RtSweep rt_sweep(const RtWindow *window, int64_t first, int64_t end);
bool rt_sweep_next(RtSweep *sweep);
/* How many taps of the span's windows fall on the input or its padding. */
int64_t rt_sweep_padded_taps(const RtSweep *sweep);

#endif
