/* Finds each phase's taps by trying them all. */
#include "rtlib/cpu/calls/phase.h"

#include "rtlib/support.h"

static int64_t phases_along(const RtWindow *window, int axis)
{
    return rt_least(window->stride[axis], window->in[axis]);
}

int64_t rt_phases(const RtWindow *window)
{
    int64_t count = 1;
    for (int axis = 0; axis < window->rank; axis++)
        count *= phases_along(window, axis);
    return count;
}

RtPhase rt_phase(const RtConv *conv, int64_t index)
{
    const RtWindow *whole = &conv->window;
    RtPhase phase = {.window = {whole->rank, whole->rows, .channels = conv->filters}};
    RtWindow *w = &phase.window;
    for (int axis = whole->rank - 1; axis >= 0; index /= phases_along(whole, axis--)) {
        int64_t stride = whole->stride[axis],
                first = phase.first[axis] = index % phases_along(whole, axis);
        w->in[axis] = whole->out[axis];
        w->out[axis] = rt_divide_up(whole->in[axis] - first, stride);
        w->stride[axis] = w->dilation[axis] = 1;
        for (int64_t tap = whole->kernel[axis] - 1; tap >= 0; tap--) {
            int64_t behind = tap * whole->dilation[axis] - whole->before[axis] - first;
            if (behind % stride)
                continue;
            if (++w->kernel[axis] == 1) {
                phase.first_tap[axis] = tap;
                w->before[axis] = behind / stride;
            } else if (w->kernel[axis] == 2) {
                phase.tap_step[axis] = tap - phase.first_tap[axis];
                w->dilation[axis] = w->before[axis] - behind / stride;
            }
        }
    }
    return phase;
}
