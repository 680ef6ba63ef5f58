/* What a convolution in bf16 shares with its filter's gradient. */
#ifndef RTLIB_BF16_CONV_H
#define RTLIB_BF16_CONV_H

#include "rtlib/pipecc_bf16.h"

/* In elements. */
typedef struct {
    int64_t x, w, y;
} RtConvSizes;

RtConvSizes rt_conv_sizes(const RtConv *conv);
/* The descriptor of the same convolution for the float32 calls, with no cache. */
RtConv rt_conv_in_float32(const RtConv *conv);

#endif
