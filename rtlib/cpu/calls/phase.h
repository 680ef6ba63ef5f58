/* A convolution's gradient at the inputs whose positions leave the same remainders by its strides
 * is a convolution of its own, with stride 1, over the outputs' gradient: a phase. */
#ifndef RTLIB_CPU_CALLS_PHASE_H
#define RTLIB_CPU_CALLS_PHASE_H

#include "rtlib/window.h"

typedef struct {
    RtWindow window;               /* its padding may be negative, and its kernel empty */
    int64_t first[RT_MAX_SPATIAL]; /* position of the inputs, and so the remainders */
    /* Its taps among the convolution's, which run backwards. */
    int64_t first_tap[RT_MAX_SPATIAL], tap_step[RT_MAX_SPATIAL];
} RtPhase;

int64_t rt_phases(const RtWindow *window);
RtPhase rt_phase(const RtConv *conv, int64_t index);

#endif
