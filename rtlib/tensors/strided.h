/* Copies between a tensor's row-major order and the order that the compiler chose for it. */
#ifndef RTLIB_TENSORS_STRIDED_H
#define RTLIB_TENSORS_STRIDED_H

#include "rtlib/tensors/array.h"

/* Gives the row-major elements from `first` on. Several threads may call it at once. */
typedef void RtSource(const void *context, int64_t first, int64_t count, float *values);

/* Takes them, in order and a few megabytes at a time. */
typedef void RtSink(void *context, int64_t first, int64_t count, const float *values);

/* `group` is the start of a version of the tensor's group. */
void rt_strided_store(const RtTensor *tensor, float *group, RtSource *source, const void *context);
void rt_strided_store_array(const RtTensor *tensor, float *group, const RtArray *array);
void rt_strided_load(const RtTensor *tensor, const float *group, RtSink *sink, void *context);

#endif
