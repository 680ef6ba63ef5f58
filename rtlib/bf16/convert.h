/* Turns arrays of floats into bf16 and back, on all threads. */
#ifndef RTLIB_BF16_CONVERT_H
#define RTLIB_BF16_CONVERT_H

#include "rtlib/pipecc_bf16.h"

void rt_narrow(RtBf16 *to, const float *from, int64_t count);
void rt_widen(float *to, const RtBf16 *from, int64_t count);

/* Work space for a call's operands and result in float32. Each lasts until it is next asked for. */
typedef enum { RT_WIDE_FIRST, RT_WIDE_SECOND, RT_WIDE_RESULT, RT_WIDE_ROOMS } RtWideRoom;

float *rt_wide_room(RtWideRoom which, int64_t count);

#endif
