/* The most that one process's threads can do while the others are as busy. */
#ifndef RTLIB_MEASURE_CEILING_H
#define RTLIB_MEASURE_CEILING_H

#include "rtlib/pipecc_rt.h"

typedef struct {
    double flops, bandwidth; /* a second; zeros if they are not known */
} RtCeiling;

/* Every process calls it together, and gets their mean. It takes a few tenths of a second. */
RtCeiling rt_ceiling_measure(const RtProcess *process);

#endif
