/* Finds the spans of a window's outputs. */
#include "rtlib/cpu/calls/sweep.h"

#include "rtlib/cpu/work.h"

enum { LAST = RT_MAX_SPATIAL - 1 };

RtSweep rt_sweep(const RtWindow *window, int64_t first, int64_t end)
{
    static thread_local RtRoom taps;
    return (RtSweep){.first = first,
                     .step = window->stride[window->rank - 1],
                     .taps =
                         rt_room(&taps, rt_window_volume(window, window->kernel) * sizeof(RtTap)),
                     .end = end,
                     .window = rt_window_of_rank(window, RT_MAX_SPATIAL)};
}

/* Where an output's window starts on each axis. Returns its row. */
static int64_t locate(const RtWindow *window, int64_t pixel, int64_t *starts)
{
    for (int axis = LAST; axis >= 0; axis--) {
        starts[axis] = pixel % window->out[axis] * window->stride[axis] - window->before[axis];
        pixel /= window->out[axis];
    }
    return pixel;
}

/* How many of an axis's taps lie less than `distance` past the first. */
static int64_t taps_within(const RtWindow *window, int axis, int64_t distance)
{
    int64_t kernel = window->kernel[axis], dilation = window->dilation[axis];
    if (distance <= 0)
        return 0;
    return distance > (kernel - 1) * dilation ? kernel : rt_divide_up(distance, dilation);
}

bool rt_sweep_next(RtSweep *sweep)
{
    const RtWindow *w = &sweep->window;
    sweep->first += sweep->count;
    if (sweep->first >= sweep->end)
        return false;
    int64_t starts[RT_MAX_SPATIAL], low[RT_MAX_SPATIAL], high[RT_MAX_SPATIAL];
    int64_t row = locate(w, sweep->first, starts);
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
        low[axis] = taps_within(w, axis, -starts[axis]);
        high[axis] = taps_within(w, axis, w->in[axis] - starts[axis]);
    }

    RtTap *tap = sweep->taps;
    for (int64_t z = low[0]; z < high[0]; z++)
        for (int64_t y = low[1]; y < high[1]; y++) {
            int64_t plane = row * w->in[0] + starts[0] + z * w->dilation[0];
            int64_t line = plane * w->in[1] + starts[1] + y * w->dilation[1];
            int64_t index = (z * w->kernel[1] + y) * w->kernel[2];
            int64_t pixel = line * w->in[2] + starts[2];
            for (int64_t x = low[2]; x < high[2]; x++)
                *tap++ = (RtTap){index + x, pixel + x * w->dilation[2]};
        }
    sweep->n_taps = tap - sweep->taps;

    sweep->count = 1;
    if (low[LAST] == 0 && high[LAST] == w->kernel[LAST]) {
        int64_t slack = w->in[LAST] - 1 - starts[LAST] - (w->kernel[LAST] - 1) * w->dilation[LAST];
        int64_t rest_of_line = w->out[LAST] - sweep->first % w->out[LAST];
        sweep->count =
            rt_least(rt_least(slack / sweep->step + 1, rest_of_line), sweep->end - sweep->first);
    }
    return true;
}

int64_t rt_sweep_padded_taps(const RtSweep *sweep)
{
    const RtWindow *w = &sweep->window;
    int64_t starts[RT_MAX_SPATIAL], count = 1;
    locate(w, sweep->first, starts);
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++)
        count *= taps_within(w, axis, w->in[axis] + w->after[axis] - starts[axis]);
    return count;
}
