/* Turns arrays of floats into bf16 and back, on all threads. */
#ifndef RTLIB_BF16_CONVERT_H
#define RTLIB_BF16_CONVERT_H

#include "rtlib/pipecc_bf16.h"

void rt_narrow(RtBf16 *to, const float *from, int64_t count);
void rt_widen(float *to, const RtBf16 *from, int64_t count);

#endif
