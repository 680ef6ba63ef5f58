/* Chooses how to compute a convolution. */
#include "rtlib/cpu/calls/conv.h"

#include <string.h>

#include "rtlib/pipecc_cpu.h"

static const RtConvMethod *method(const RtConv *conv)
{
    return rt_winograd_suits(conv) ? &rt_conv_winograd : &rt_conv_direct;
}

void rt_conv(const RtFrame *frame, const RtConv *conv, const float *x, const float *w, void *cache,
             float *y)
{
    method(conv)->forward(frame, conv, x, w, cache, y);
}

void rt_conv_input_grad(const RtFrame *frame, const RtConv *conv, const float *dy, const float *w,
                        void *cache, float *dx)
{
    method(conv)->input_grad(frame, conv, dy, w, cache, dx);
}

void rt_conv_filter_grad(const RtFrame *frame, const RtConv *conv, const float *x, const float *dy,
                         float *dw)
{
    const RtWindow *window = &conv->window;
    int64_t depth = rt_window_volume(window, window->kernel) * (window->channels / conv->groups);
    if (!conv->add)
        memset(dw, 0, depth * conv->filters * sizeof *dw);
    method(conv)->add_filter_grad(frame, conv, x, dy, dw);
}
