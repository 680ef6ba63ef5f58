/* 3 by 3 convolution with a quarter of the multiplications, as one matrix product at each point.
 * At the points a filter is four times as large, so a large one is not kept there: transforming a
 * part while it is in the processor's cache costs less than fetching it from memory would. */
#include "rtlib/cpu/calls/block.h"
#include "rtlib/cpu/calls/conv.h"
#include "rtlib/cpu/calls/phase.h"
#include "rtlib/cpu/calls/transpose.h"
#include "rtlib/cpu/calls/winograd_tiles.h"

enum { TAPS = TILE_TAPS * TILE_TAPS };
/* At the points, a part of the filter and its results fit the second-level cache together. */
enum { BATCH_TILES = 32, PART_DEPTH = 32, PART_WIDTH = 64 };
enum { LARGEST_KEPT = 1 << 20 }; /* floats at the points */

/* Work goes by batches of tiles, and by parts of `depth` channels and `width` filters. */
typedef struct {
    RtWindow window;
    int64_t filters;
    int64_t tiles, batch, depth, width;
    int64_t parts_down, parts_across;
    int64_t first, count; /* the tiles of the batch at hand */
    const float *x, *w, *dy;
    float *y, *dw;
    float *x_points, *dy_points; /* [part, point, tile, channel] */
    float *kept;                 /* the filter or its gradient: [part, point, channel, filter] */
} Job;

static int64_t tiles_along(const RtWindow *window, int axis)
{
    return rt_divide_up(window->out[axis], TILE_OUT);
}

static int64_t tiles_of(const RtWindow *window)
{
    return window->rows * tiles_along(window, 0) * tiles_along(window, 1);
}

bool rt_winograd_suits(const RtConv *conv)
{
    const RtWindow *window = &conv->window;
    /* With few channels or filters, the transforms cost more than the products save. */
    if (window->rank != 2 || conv->groups != 1 || rt_least(window->channels, conv->filters) < 12)
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (window->kernel[axis] != TILE_TAPS || window->stride[axis] != 1 ||
            window->dilation[axis] != 1)
            return false;
    /* Tiles may be mostly outside, and the filter's transform costs as much as a few of them. */
    return (tiles_of(window) + 4) * POINTS <
           window->rows * rt_window_volume(window, window->out) * TAPS;
}

/* One cache line more than a matrix, so that the points fall into different sets of a cache. */
static int64_t spacing(int64_t rows, int64_t columns)
{
    return rows * columns + RT_LINE;
}

static int64_t at_points(int64_t rows, int64_t columns)
{
    return POINTS * spacing(rows, columns);
}

static float *floats_in(RtRoom *room, int64_t count)
{
    return rt_room(room, count * (int64_t)sizeof(float));
}

static int64_t even_share(int64_t count, int64_t most)
{
    return whole_vectors(rt_divide_up(count, rt_divide_up(count, most)));
}

static Job plan(const RtWindow *window, int64_t filters)
{
    static RtRoom room;
    Job job = {.window = *window, .filters = filters, .tiles = tiles_of(window)};
    job.batch = rt_divide_up(job.tiles, rt_divide_up(job.tiles, BATCH_TILES));
    job.depth = even_share(window->channels, window->channels < 2 * PART_DEPTH ? 64 : PART_DEPTH);
    job.width = even_share(filters, PART_WIDTH);
    job.parts_down = rt_divide_up(window->channels, job.depth);
    job.parts_across = rt_divide_up(filters, job.width);
    int64_t floats = job.parts_down * job.parts_across * at_points(job.depth, job.width);
    if (job.tiles > job.batch && floats <= LARGEST_KEPT)
        job.kept = floats_in(&room, floats);
    return job;
}

/* ---- Tiles ---- */

static unsigned inside_bits(int64_t first, int64_t extent)
{
    unsigned bits = 0;
    for (int i = 0; i < TILE_IN; i++)
        bits |= (unsigned)(first + i >= 0 && first + i < extent) << i;
    return bits;
}

/* The inputs or the outputs of one of the batch's tiles, as `size` says. */
RT_INLINE Square pixels_of(const Job *job, int64_t index, const float *images, int size)
{
    const RtWindow *window = &job->window;
    bool input = size == TILE_IN;
    const int64_t *extents = input ? window->in : window->out;
    int64_t channels = input ? window->channels : job->filters, tile = job->first + index;
    int64_t across = tiles_along(window, 1), down = tiles_along(window, 0);
    int64_t top = tile / across % down * TILE_OUT - input * window->before[0];
    int64_t left = tile % across * TILE_OUT - input * window->before[1];
    return (Square){.memory = (float *)images,
                    .first =
                        ((tile / across / down * extents[0] + top) * extents[1] + left) * channels,
                    .line_stride = extents[1] * channels,
                    .column_stride = channels,
                    .size = size,
                    .count = channels,
                    .lines = inside_bits(top, extents[0]),
                    .columns = inside_bits(left, extents[1])};
}

RT_INLINE Square from_channel(Square pixels, int64_t channel)
{
    pixels.first += channel;
    pixels.count -= channel;
    return pixels;
}

RT_INLINE void pixels_to_points(const Job *job, int64_t index, Square pixels, int64_t part_size,
                                float *points)
{
    points += index * part_size;
    for (int64_t first = 0; first < pixels.count; first += part_size) {
        for (int64_t c = 0; c < rt_least(part_size, pixels.count - first); c += LANES)
            transform(from_channel(pixels, first + c),
                      evenly_spaced(points + c, TILE_IN, spacing(job->batch, part_size), LANES),
                      false);
        points += at_points(job->batch, part_size);
    }
}

static void transform_tiles(const void *context, int64_t first, int64_t end)
{
    const Job job = *(const Job *)context;
    for (int64_t i = first; i < end; i++) {
        pixels_to_points(&job, i, pixels_of(&job, i, job.x, TILE_IN), job.depth, job.x_points);
        if (job.dy)
            pixels_to_points(&job, i, pixels_of(&job, i, job.dy, TILE_OUT), job.width,
                             job.dy_points);
    }
}

static void start_batch(Job *job, int64_t batch)
{
    static thread_local RtRoom room;
    int64_t x_floats = job->parts_down * at_points(job->batch, job->depth);
    int64_t dy_floats = job->dy ? job->parts_across * at_points(job->batch, job->width) : 0;
    job->x_points = floats_in(&room, x_floats + dy_floats);
    job->dy_points = job->x_points + x_floats;
    job->first = batch * job->batch;
    job->count = rt_least(job->batch, job->tiles - job->first);
    rt_share_out(transform_tiles, job, job->count, x_floats);
}

/* ---- Parts of the filter ---- */

typedef struct {
    int64_t offset; /* in the filter */
    int64_t channels, filters;
    float *points;
} Part;

static Part part_at(const Job *job, int64_t down, int64_t across)
{
    static thread_local RtRoom room;
    int64_t floats = at_points(job->depth, job->width);
    return (Part){down * job->depth * job->filters + across * job->width,
                  rt_least(job->depth, job->window.channels - down * job->depth),
                  rt_least(job->width, job->filters - across * job->width),
                  job->kept ? job->kept + (across * job->parts_down + down) * floats
                            : floats_in(&room, floats)};
}

/* Takes a part of the filter to its points, or adds them to a part of the gradient. */
RT_INLINE void transform_part(const Job *job, Part part, const float *filter, bool back)
{
    int64_t filters = job->filters, tap_stride = job->window.channels * filters;
    int64_t width = job->width, apart = spacing(job->depth, width);
    for (int64_t c = 0; c < part.channels; c++)
        for (int64_t f = 0; f < part.filters; f += LANES) {
            Square taps = evenly_spaced(filter + part.offset + c * filters + f, TILE_TAPS,
                                        tap_stride, part.filters - f);
            Square points = evenly_spaced(part.points + c * width + f, TILE_IN, apart, LANES);
            transform(back ? points : taps, back ? taps : points, back);
        }
}

static void filter_to_points(const Job *job, Part part)
{
    transform_part(job, part, job->w, false);
}

/* Multiplies at every point. Meanwhile it fetches the taps that start at `next`, if any. */
static void multiply_points(const Job *job, RtProduct product, const int64_t spacings[3],
                            const float *next)
{
    int64_t lines = job->depth * TAPS / POINTS, tap_stride = job->window.channels * job->filters;
    for (int point = 0; point < POINTS; point++) {
        int64_t tap = point / (POINTS / TAPS), first = point % (POINTS / TAPS) * lines;
        for (int64_t line = first; next && line < first + lines; line++)
            for (int64_t f = 0; f < job->width; f += RT_LINE)
                rt_fetch(next + tap * tap_stride + line * job->filters + f);
        const float *upcoming = job->dy ? product.c + spacings[2] : product.b + spacings[1];
        rt_multiply_block(&product, PANEL,
                          (RtUpcoming){upcoming, job->kept ? job->depth * job->width : 0});
        product.a += spacings[0];
        product.b += spacings[1];
        product.c += spacings[2];
    }
}

/* ---- The convolution ---- */

static void keep_parts(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    for (int64_t i = first; i < end; i++)
        filter_to_points(job, part_at(job, i / job->parts_across, i % job->parts_across));
}

static void convolve_parts(const void *context, int64_t first, int64_t end)
{
    static thread_local RtRoom room;
    const Job *job = context;
    int64_t depth = job->depth, width = job->width, batch = job->batch;
    int64_t spacings[] = {spacing(batch, depth), spacing(depth, width), spacing(batch, width)};
    float *y_points = floats_in(&room, at_points(batch, width));
    for (int64_t across = first; across < end; across++) {
        int64_t filters = part_at(job, 0, across).filters;
        for (int64_t down = 0; down < job->parts_down; down++) {
            Part part = part_at(job, down, across);
            if (!job->kept)
                filter_to_points(job, part);
            RtProduct product = {.rows = job->count,
                                 .columns = whole_vectors(filters),
                                 .inner = part.channels,
                                 .add = down > 0,
                                 .a = job->x_points + down * at_points(batch, depth),
                                 .b = part.points,
                                 .c = y_points,
                                 .a_row.stride = depth,
                                 .a_inner.stride = 1,
                                 .b_inner.stride = width,
                                 .c_row.stride = width};
            int64_t next = down + 1 < job->parts_down ? part.offset + depth * job->filters
                                                      : (across + 1) * width;
            multiply_points(job, product, spacings, job->kept ? NULL : job->w + next);
        }
        for (int64_t i = 0; i < job->count; i++) {
            Square outputs = pixels_of(job, i, job->y, TILE_OUT);
            for (int64_t f = 0; f < filters; f += LANES)
                transform(evenly_spaced(y_points + i * width + f, TILE_IN, spacings[2], LANES),
                          from_channel(outputs, across * width + f), false);
        }
    }
}

static int64_t cost_of(const Job *job, int64_t tiles)
{
    return tiles * POINTS * job->window.channels * job->filters / LANES;
}

static void convolve_batches(const void *context, int64_t first, int64_t end)
{
    Job job = *(const Job *)context;
    for (int64_t batch = first; batch < end; batch++) {
        start_batch(&job, batch);
        rt_share_out(convolve_parts, &job, job.parts_across, cost_of(&job, job.count));
    }
}

static void convolve(const RtWindow *window, int64_t filters, const float *x, const float *w,
                     float *y)
{
    Job job = plan(window, filters);
    job.x = x;
    job.w = w;
    job.y = y;
    if (job.kept)
        rt_share_out(keep_parts, &job, job.parts_down * job.parts_across, cost_of(&job, LANES));
    rt_share_out_tasks(convolve_batches, &job, rt_divide_up(job.tiles, job.batch),
                       cost_of(&job, job.tiles));
}

static void forward(const RtFrame *frame, const RtConv *conv, const float *x, const float *w,
                    void *cache, float *y)
{
    convolve(&conv->window, conv->filters, x, w, y);
}

/* ---- Its gradients ---- */

/* Reverses the taps, and swaps channels with filters. */
static void mirror_taps(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    int64_t channels = job->window.channels, filters = job->filters;
    for (int64_t tap = first; tap < end; tap++)
        rt_transpose(channels, filters, job->w + tap * channels * filters, filters,
                     job->dw + (TAPS - 1 - tap) * channels * filters, channels);
}

static void input_grad(const RtFrame *frame, const RtConv *conv, const float *dy, const float *w,
                       void *cache, float *dx)
{
    int64_t floats = TAPS * conv->window.channels * conv->filters;
    if (!rt_cache_holds(conv->packing, floats * (int64_t)sizeof *w)) {
        rt_conv_direct.input_grad(frame, conv, dy, w, cache, dx);
        return;
    }
    float *mirrored = rt_cache_contents(cache);
    if (rt_cache_renew(frame, conv->packing, cache))
        rt_share_out(mirror_taps, &(Job){conv->window, conv->filters, .w = w, .dw = mirrored}, TAPS,
                     floats);
    RtPhase only = rt_phase(conv, 0);
    convolve(&only.window, conv->window.channels, dy, mirrored, dx);
}

static void add_filter_grad_parts(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    int64_t depth = job->depth, width = job->width, batch = job->batch;
    int64_t spacings[] = {spacing(batch, depth), spacing(batch, width), spacing(depth, width)};
    bool finishes = !job->kept || job->first + job->count == job->tiles;
    for (int64_t i = first; i < end; i++) {
        int64_t down = i / job->parts_across, across = i % job->parts_across;
        Part part = part_at(job, down, across);
        RtProduct product = {.rows = part.channels,
                             .columns = whole_vectors(part.filters),
                             .inner = job->count,
                             .add = job->kept && job->first > 0,
                             .a = job->x_points + down * at_points(batch, depth),
                             .b = job->dy_points + across * at_points(batch, width),
                             .c = part.points,
                             .a_row.stride = 1,
                             .a_inner.stride = depth,
                             .b_inner.stride = width,
                             .c_row.stride = width};
        multiply_points(job, product, spacings, finishes ? job->dw + part.offset : NULL);
        if (finishes)
            transform_part(job, part, job->dw, true);
    }
}

static void add_filter_grad(const RtFrame *frame, const RtConv *conv, const float *x,
                            const float *dy, float *dw)
{
    Job job = plan(&conv->window, conv->filters);
    job.x = x;
    job.dy = dy;
    job.dw = dw;
    for (int64_t batch = 0; batch * job.batch < job.tiles; batch++) {
        start_batch(&job, batch);
        rt_share_out(add_filter_grad_parts, &job, job.parts_down * job.parts_across,
                     cost_of(&job, job.count));
    }
}

const RtConvMethod rt_conv_winograd = {forward, input_grad, add_filter_grad};
