/* The ways to compute a convolution. Each has the three calls of the public header, except that
 * the filter's gradient is always added. */
#ifndef RTLIB_CPU_CALLS_CONV_H
#define RTLIB_CPU_CALLS_CONV_H

#include "rtlib/window.h"

typedef struct {
    void (*forward)(const RtFrame *frame, const RtConv *conv, const float *x, const float *w,
                    void *cache, float *y);
    void (*input_grad)(const RtFrame *frame, const RtConv *conv, const float *dy, const float *w,
                       void *cache, float *dx);
    void (*add_filter_grad)(const RtFrame *frame, const RtConv *conv, const float *x,
                            const float *dy, float *dw);
} RtConvMethod;

/* For any convolution. */
extern const RtConvMethod rt_conv_direct;
/* For those that rt_winograd_suits. */
extern const RtConvMethod rt_conv_winograd;

bool rt_winograd_suits(const RtConv *conv);

#endif
