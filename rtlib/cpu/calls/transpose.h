/* Transposed copies of matrices. */
#ifndef RTLIB_CPU_CALLS_TRANSPOSE_H
#define RTLIB_CPU_CALLS_TRANSPOSE_H

#include "rtlib/cpu/calls/vector.h"

/* Line i of `to` becomes column i of `from`, which has `lines` lines of `length` floats. */
void rt_transpose(int64_t lines, int64_t length, const float *from, int64_t from_stride, float *to,
                  int64_t to_stride);

#endif
