/* Convolution as matrix products that find their operands through lists of offsets: one of pixels,
 * and one of the floats under a window. So no matrix of patches is ever made. */
#include "rtlib/cpu/calls/conv.h"
#include "rtlib/cpu/calls/phase.h"
#include "rtlib/cpu/calls/product.h"
#include "rtlib/cpu/calls/strip.h"

/* The first group's product, and how far on the operands of the next one are. */
typedef struct {
    RtProduct product;
    int64_t groups;
    int64_t a_step, b_step, c_step;
    RtPacked packed; /* each group's b in turn */
} Groups;

static bool is_depthwise(const RtConv *conv)
{
    return conv->groups == conv->window.channels && conv->groups == conv->filters;
}

static RtProduct product_of(const Groups *groups, int64_t group)
{
    RtProduct product = groups->product;
    product.a += group * groups->a_step;
    product.b += group * groups->b_step;
    product.c += group * groups->c_step;
    return product;
}

static void multiply_groups(const void *context, int64_t first, int64_t end)
{
    const Groups *groups = context;
    int64_t floats = rt_packed_floats(&groups->product);
    for (int64_t group = first; group < end; group++) {
        RtProduct product = product_of(groups, group);
        RtPacked own = groups->packed;
        own.floats = own.floats ? own.floats + group * floats : NULL;
        rt_multiply(&product, own);
    }
}

static void multiply(const RtConv *conv, Groups *groups)
{
    RtProduct all = groups->product;
    all.columns *= groups->groups;
    if (is_depthwise(conv))
        rt_multiply_by_column(&all);
    else
        rt_share_out_tasks(multiply_groups, groups, groups->groups,
                           all.rows * all.columns * all.inner / LANES);
    groups->packed.stale = false;
}

/* `depth` is the rows of b for one tap, in all groups together. */
static RtPacked open_cache(const RtFrame *frame, const RtConv *conv, int64_t depth, int64_t columns,
                           void *cache)
{
    int64_t inner = rt_window_volume(&conv->window, conv->window.kernel) * depth;
    int64_t floats = rt_packed_floats(&(RtProduct){.inner = inner, .columns = columns});
    if (is_depthwise(conv) || !rt_cache_holds(conv->packing, floats * (int64_t)sizeof(float)))
        return (RtPacked){0};
    return (RtPacked){rt_cache_contents(cache), rt_cache_renew(frame, conv->packing, cache)};
}

/* Lists one group's floats under a window: by tap, and then by channel. */
static const int64_t *list_window(RtRoom *room, const RtWindow *window, int64_t first,
                                  const int64_t *tap_strides, int64_t channels)
{
    int64_t most = rt_window_volume(window, window->kernel) * channels, count = most > 0;
    int64_t *offsets = rt_room(room, (most + 1) * (int64_t)sizeof *offsets);
    offsets[0] = first;
    for (int axis = 0; axis < window->rank; axis++)
        count = rt_add_axis(offsets, count, window->kernel[axis], tap_strides[axis]);
    rt_add_axis(offsets, count, channels, 1);
    return offsets;
}

/* Moves the strip on, and lists what lies under its windows if it is the first. */
static bool next_strip(RtStrip *strip, const RtWindow *window, const float *x, int64_t channels,
                       RtAxis *under)
{
    static RtRoom room;
    if (!rt_strip_next(strip, window, x))
        return false;
    if (strip->first_line == 0)
        under->list = list_window(&room, window, 0, strip->tap_strides, channels);
    return true;
}

static int64_t first_pixel(const RtStrip *strip)
{
    return strip->first_line * (strip->pixels / strip->lines);
}

/* For products whose b and c both have a column for each filter. */
static Groups groups_of_filters(const RtConv *conv)
{
    int64_t filters = conv->filters / conv->groups;
    return (Groups){{.columns = filters,
                     .b_inner.stride = conv->filters,
                     .b_column = 1,
                     .c_row.stride = conv->filters},
                    conv->groups,
                    .a_step = conv->window.channels / conv->groups,
                    .b_step = filters,
                    .c_step = filters};
}

static void forward(const RtFrame *frame, const RtConv *conv, const float *x, const float *w,
                    void *cache, float *y)
{
    const RtWindow *window = &conv->window;
    int64_t channels = window->channels / conv->groups;
    Groups groups = groups_of_filters(conv);
    RtProduct *product = &groups.product;
    groups.packed = open_cache(frame, conv, window->channels, product->columns, cache);
    product->inner = rt_window_volume(window, window->kernel) * channels;
    product->b = w;
    for (RtStrip strip = {0}; next_strip(&strip, window, x, channels, &product->a_inner);) {
        product->rows = strip.pixels;
        product->a = strip.x;
        product->a_row.list = strip.starts;
        product->c = y + first_pixel(&strip) * conv->filters;
        multiply(conv, &groups);
    }
}

/* Where a phase's taps are in the filter, each followed by one group's filters. */
static const int64_t *list_filter(const RtConv *conv, const RtPhase *phase)
{
    static RtRoom room;
    int64_t first = 0, strides[RT_MAX_SPATIAL] = {0};
    int64_t stride = conv->window.channels / conv->groups * conv->filters;
    for (int axis = conv->window.rank - 1; axis >= 0; stride *= conv->window.kernel[axis--]) {
        first += phase->first_tap[axis] * stride;
        strides[axis] = phase->tap_step[axis] * stride;
    }
    return list_window(&room, &phase->window, first, strides, conv->filters / conv->groups);
}

/* Where a strip of a phase's outputs is among the convolution's inputs. */
static const int64_t *list_inputs(const RtWindow *whole, const RtPhase *phase, const RtStrip *strip)
{
    static RtRoom room;
    const int64_t *extents = phase->window.out;
    int64_t *offsets = rt_room(&room, strip->pixels * (int64_t)sizeof *offsets);
    int64_t count = strip->lines, first = 0, strides[RT_MAX_SPATIAL] = {0}, image = whole->channels;
    for (int axis = whole->rank - 1; axis >= 0; image *= whole->in[axis--]) {
        first += phase->first[axis] * image;
        strides[axis] = whole->stride[axis] * image;
    }
    for (int64_t i = 0, line = strip->first_line; i < count; i++, line++)
        offsets[i] = first + line / extents[0] * image + line % extents[0] * strides[0];
    for (int axis = 1; axis < whole->rank; axis++)
        count = rt_add_axis(offsets, count, extents[axis], strides[axis]);
    return offsets;
}

static void input_grad(const RtFrame *frame, const RtConv *conv, const float *dy, const float *w,
                       void *cache, float *dx)
{
    const RtWindow *whole = &conv->window;
    int64_t channels = whole->channels / conv->groups, filters = conv->filters / conv->groups;
    RtPacked unused = open_cache(frame, conv, conv->filters, channels, cache);
    for (int64_t index = 0; index < rt_phases(whole); index++) {
        RtPhase phase = rt_phase(conv, index);
        Groups groups = {{.columns = channels,
                          .inner = rt_window_volume(whole, phase.window.kernel) * filters,
                          .a = dy,
                          .b = w,
                          .c = dx,
                          .b_inner.list = list_filter(conv, &phase),
                          .b_column = conv->filters},
                         conv->groups,
                         .a_step = filters,
                         .b_step = filters,
                         .c_step = channels};
        groups.packed = unused;
        if (unused.floats)
            unused.floats += conv->groups * rt_packed_floats(&groups.product);
        RtProduct *product = &groups.product;
        for (RtStrip strip = {0};
             next_strip(&strip, &phase.window, dy, filters, &product->a_inner);) {
            product->rows = strip.pixels;
            product->a = strip.x;
            product->a_row.list = strip.starts;
            product->c_row.list = list_inputs(whole, &phase, &strip);
            multiply(conv, &groups);
        }
    }
}

static void add_filter_grad(const RtFrame *frame, const RtConv *conv, const float *x,
                            const float *dy, float *dw)
{
    const RtWindow *window = &conv->window;
    int64_t channels = window->channels / conv->groups;
    Groups groups = groups_of_filters(conv);
    RtProduct *product = &groups.product;
    product->rows = rt_window_volume(window, window->kernel) * channels;
    product->add = true;
    product->c = dw;
    for (RtStrip strip = {0}; next_strip(&strip, window, x, channels, &product->a_row);) {
        product->inner = strip.pixels;
        product->a = strip.x;
        product->a_inner.list = strip.starts;
        product->b = dy + first_pixel(&strip) * conv->filters;
        multiply(conv, &groups);
    }
}

const RtConvMethod rt_conv_direct = {forward, input_grad, add_filter_grad};
