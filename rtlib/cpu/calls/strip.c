/* A strip's input is copied once, with its padding, so that no inner loop has to think about edges.
 * The rows of a microbatch count as one tall image, which is cut along its first axis. */
#include "rtlib/cpu/calls/strip.h"

#include <string.h>

#include "rtlib/cpu/work.h"

/* The copy should stay in the second-level cache, but each strip reads the whole filter. */
enum { STRIP_FLOATS = 1 << 16, LEAST_STRIP_PIXELS = 192 };

int64_t rt_add_axis(int64_t *offsets, int64_t count, int64_t extent, int64_t stride)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        int64_t first = offsets[i];
        for (int64_t j = 0; j < extent; j++)
            offsets[i * extent + j] = first + j * stride;
    }
    return count * extent;
}

typedef struct {
    const RtWindow *window;
    const float *x;
    int64_t sizes[RT_MAX_SPATIAL];                              /* with the padding */
    int64_t strides[RT_MAX_SPATIAL], x_strides[RT_MAX_SPATIAL]; /* in the copy, and in x */
    int64_t first_slice; /* of the copy, within the tall image */
    float *copy;
} Padding;

static int64_t reach(const RtWindow *w, int axis, int64_t outputs)
{
    return (outputs - 1) * w->stride[axis] + rt_most(w->kernel[axis] - 1, 0) * w->dilation[axis] +
           1;
}

/* Returns whether any window lies partly outside. If none does, x serves as it is. */
static bool measure(Padding *padding)
{
    const RtWindow *w = padding->window;
    bool needed = false;
    for (int axis = 0; axis < w->rank; axis++)
        needed |= w->before[axis] != 0 || reach(w, axis, w->out[axis]) > w->in[axis];
    int64_t stride = w->channels, x_stride = w->channels;
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        padding->sizes[axis] = needed ? reach(w, axis, w->out[axis]) : w->in[axis];
        padding->strides[axis] = stride;
        padding->x_strides[axis] = x_stride;
        stride *= padding->sizes[axis];
        x_stride *= w->in[axis];
    }
    return needed;
}

/* Fills positions `first` up to `end` of an axis. */
static void pad(const Padding *padding, int axis, int64_t first, int64_t end, const float *from,
                float *to)
{
    const RtWindow *w = padding->window;
    int64_t stride = padding->strides[axis], before = w->before[axis];
    int64_t low = rt_least(rt_most(first, before), end);
    int64_t high = rt_most(rt_least(end, before + w->in[axis]), low);
    memset(to, 0, (low - first) * stride * sizeof *to);
    memset(to + (high - first) * stride, 0, (end - high) * stride * sizeof *to);
    if (axis == w->rank - 1 && low < high)
        memcpy(to + (low - first) * stride, from + (low - before) * stride,
               (high - low) * stride * sizeof *to);
    for (int64_t i = low; axis < w->rank - 1 && i < high; i++)
        pad(padding, axis + 1, 0, padding->sizes[axis + 1],
            from + (i - before) * padding->x_strides[axis], to + (i - first) * stride);
}

static void pad_slices(const void *context, int64_t first, int64_t end)
{
    const Padding *padding = context;
    int64_t height = padding->sizes[0], image = padding->window->in[0] * padding->x_strides[0];
    for (int64_t count; first < end; first += count) {
        int64_t slice = padding->first_slice + first;
        count = rt_least(end - first, height - slice % height);
        pad(padding, 0, slice % height, slice % height + count, padding->x + slice / height * image,
            padding->copy + first * padding->strides[0]);
    }
}

static int64_t slice_of(const Padding *padding, int64_t line)
{
    const RtWindow *w = padding->window;
    return line / w->out[0] * padding->sizes[0] + line % w->out[0] * w->stride[0];
}

bool rt_strip_next(RtStrip *strip, const RtWindow *w, const float *x)
{
    static RtRoom copy, list;
    int64_t lines = w->rows * w->out[0], first = strip->first_line += strip->lines;
    if (first >= lines || rt_window_volume(w, w->out) == 0)
        return false;
    Padding padding = {w, .x = x};
    bool padded = measure(&padding);
    int64_t per_line = rt_window_volume(w, w->out) / w->out[0];
    int64_t most = rt_most(STRIP_FLOATS / rt_most(padding.strides[0] * w->stride[0], 1),
                           rt_divide_up(LEAST_STRIP_PIXELS, per_line));
    strip->lines = rt_divide_up(lines - first, rt_divide_up(lines - first, most));

    padding.first_slice = slice_of(&padding, first);
    strip->x = x + padding.first_slice * padding.strides[0];
    if (padded) {
        int64_t slices =
            slice_of(&padding, first + strip->lines - 1) + reach(w, 0, 1) - padding.first_slice;
        strip->x = padding.copy = rt_room(&copy, slices * padding.strides[0] * sizeof *x);
        rt_share_out(pad_slices, &padding, slices, slices * padding.strides[0]);
    }
    int64_t *starts = rt_room(&list, strip->lines * per_line * sizeof *starts);
    for (strip->pixels = 0; strip->pixels < strip->lines; strip->pixels++)
        starts[strip->pixels] =
            (slice_of(&padding, first + strip->pixels) - padding.first_slice) * padding.strides[0];
    for (int axis = 0; axis < w->rank; axis++) {
        strip->tap_strides[axis] = w->dilation[axis] * padding.strides[axis];
        if (axis > 0)
            strip->pixels = rt_add_axis(starts, strip->pixels, w->out[axis],
                                        w->stride[axis] * padding.strides[axis]);
    }
    strip->starts = starts;
    return true;
}
