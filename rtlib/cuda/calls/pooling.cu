/* Pooling and its gradients. A thread owns some channels of one pixel of the result, so a gradient
 * looks for the windows that cover its pixel, and adds their terms in a fixed order. */
#include <math.h>

#include "rtlib/cuda/calls/kernel.cuh"
#include "rtlib/window.h"

/* A window of three axes, in 32 bits, which a device divides much faster. */
struct Sliding {
    int packs; /* in a pixel */
    int in[RT_MAX_SPATIAL], out[RT_MAX_SPATIAL], kernel[RT_MAX_SPATIAL];
    int stride[RT_MAX_SPATIAL], dilation[RT_MAX_SPATIAL];
    int before[RT_MAX_SPATIAL], after[RT_MAX_SPATIAL];
    bool count_padding;
};

struct Spot {
    int64_t row;
    int place[RT_MAX_SPATIAL], pack;
};

/* From `first` to `end` - 1 along each axis. */
struct Box {
    int first[RT_MAX_SPATIAL], end[RT_MAX_SPATIAL];
};

static __device__ inline Spot locate(const Sliding &sliding, const int *extents, int64_t item)
{
    Spot spot;
    spot.pack = (int)peel(&item, sliding.packs);
    for (int axis = RT_MAX_SPATIAL - 1; axis >= 0; axis--)
        spot.place[axis] = (int)peel(&item, extents[axis]);
    spot.row = item;
    return spot;
}

static __device__ inline int64_t item_at(const Sliding &sliding, const int *extents,
                                         const Spot &spot)
{
    int64_t pixel = spot.row;
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++)
        pixel = pixel * extents[axis] + spot.place[axis];
    return pixel * sliding.packs + spot.pack;
}

static __device__ inline int start_of(const Sliding &sliding, int axis, int output)
{
    return output * sliding.stride[axis] - sliding.before[axis];
}

/* How many of 0, step, 2 step and so on are below `limit`, up to `most`. */
static __device__ inline int steps_below(int limit, int step, int most)
{
    int steps = limit <= 0 ? 0 : step == 1 ? limit : (limit + step - 1) / step;
    return steps < most ? steps : most;
}

/* The taps of an output's window that lie on the input, or on its padding too. */
static __device__ inline Box taps_of(const Sliding &sliding, const Spot &output, bool padding)
{
    Box taps;
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
        int start = start_of(sliding, axis, output.place[axis]);
        int end = sliding.in[axis] + (padding ? sliding.after[axis] : 0);
        int dilation = sliding.dilation[axis], kernel = sliding.kernel[axis];
        taps.first[axis] = padding ? 0 : steps_below(-start, dilation, kernel);
        taps.end[axis] = steps_below(end - start, dilation, kernel);
    }
    return taps;
}

static __device__ inline float reciprocal_of_divisor(const Sliding &sliding, const Spot &output)
{
    Box taps = taps_of(sliding, output, sliding.count_padding);
    int count = 1;
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++)
        count *= taps.end[axis] - taps.first[axis];
    return 1.0F / (float)(count > 1 ? count : 1);
}

template <typename Visit> static __device__ inline void each_point(const Box &box, Visit visit)
{
    int point[RT_MAX_SPATIAL];
    for (point[0] = box.first[0]; point[0] < box.end[0]; point[0]++)
        for (point[1] = box.first[1]; point[1] < box.end[1]; point[1]++)
            for (point[2] = box.first[2]; point[2] < box.end[2]; point[2]++)
                visit(point);
}

/* Calls visit(input's item, number of the tap) through an output's window, in order. */
template <typename Visit>
static __device__ inline void each_input(const Sliding &sliding, const Spot &output, Visit visit)
{
    each_point(taps_of(sliding, output, false), [&](const int *tap) {
        Spot input = output;
        int number = 0;
        for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
            input.place[axis] =
                start_of(sliding, axis, output.place[axis]) + tap[axis] * sliding.dilation[axis];
            number = number * sliding.kernel[axis] + tap[axis];
        }
        visit(item_at(sliding, sliding.in, input), number);
    });
}

/* Calls visit(output, number of the tap) for each window with a tap on the input, in order. */
template <typename Visit>
static __device__ inline void each_output(const Sliding &sliding, const Spot &input, Visit visit)
{
    Box outputs;
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
        int place = input.place[axis] + sliding.before[axis];
        int reach = (sliding.kernel[axis] - 1) * sliding.dilation[axis];
        outputs.first[axis] = steps_below(place - reach, sliding.stride[axis], sliding.out[axis]);
        outputs.end[axis] = steps_below(place + 1, sliding.stride[axis], sliding.out[axis]);
    }
    each_point(outputs, [&](const int *place) {
        Spot output = input;
        int number = 0;
        for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
            int offset = input.place[axis] - start_of(sliding, axis, place[axis]);
            int dilation = sliding.dilation[axis], tap = dilation == 1 ? offset : offset / dilation;
            if (tap * dilation != offset)
                return;
            output.place[axis] = place[axis];
            number = number * sliding.kernel[axis] + tap;
        }
        visit(output, number);
    });
}

template <typename Element, int LANES>
static __device__ inline Pack<Element, LANES> rounded(const float (&values)[LANES])
{
    Pack<Element, LANES> pack;
    for (int lane = 0; lane < LANES; lane++)
        store(&pack.lanes[lane], values[lane]);
    return pack;
}

/* Writes the greatest values to `y`, or if that is NULL their taps to `winners`. */
template <typename Element, typename Tap, int LANES>
static __global__ void find_greatest(int64_t items, Sliding sliding, const Pack<Element, LANES> *x,
                                     Pack<Element, LANES> *y, Pack<Tap, LANES> *winners)
{
    int64_t item = thread_item();
    if (item >= items)
        return;
    float best[LANES];
    for (int lane = 0; lane < LANES; lane++)
        best[lane] = -INFINITY;
    Pack<Tap, LANES> winner = {};
    bool first = true;
    each_input(sliding, locate(sliding, sliding.out, item), [&](int64_t input, int tap) {
        Pack<Element, LANES> values = x[input];
        for (int lane = 0; lane < LANES; lane++) {
            float value = widen(values.lanes[lane]);
            if (first || value > best[lane] || value != value) {
                best[lane] = value;
                winner.lanes[lane] = (Tap)tap;
            }
        }
        first = false;
    });
    if (y)
        y[item] = rounded<Element>(best);
    else
        winners[item] = winner;
}

template <typename Element, typename Tap, int LANES>
static __global__ void pass_to_winners(int64_t items, Sliding sliding,
                                       const Pack<Tap, LANES> *winners,
                                       const Pack<Element, LANES> *dy, Pack<Element, LANES> *dx)
{
    int64_t item = thread_item();
    if (item >= items)
        return;
    float sums[LANES] = {};
    each_output(sliding, locate(sliding, sliding.in, item), [&](const Spot &output, int tap) {
        int64_t source = item_at(sliding, sliding.out, output);
        Pack<Tap, LANES> winner = winners[source];
        Pack<Element, LANES> terms = dy[source];
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += winner.lanes[lane] == tap ? widen(terms.lanes[lane]) : 0;
    });
    dx[item] = rounded<Element>(sums);
}

template <typename Element, int LANES>
static __global__ void average(int64_t items, Sliding sliding, const Pack<Element, LANES> *x,
                               Pack<Element, LANES> *y)
{
    int64_t item = thread_item();
    if (item >= items)
        return;
    Spot output = locate(sliding, sliding.out, item);
    float sums[LANES] = {};
    each_input(sliding, output, [&](int64_t input, int) {
        Pack<Element, LANES> terms = x[input];
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += widen(terms.lanes[lane]);
    });
    float scale = reciprocal_of_divisor(sliding, output);
    for (int lane = 0; lane < LANES; lane++)
        sums[lane] *= scale;
    y[item] = rounded<Element>(sums);
}

template <typename Element, int LANES>
static __global__ void spread_evenly(int64_t items, Sliding sliding, const Pack<Element, LANES> *dy,
                                     Pack<Element, LANES> *dx)
{
    int64_t item = thread_item();
    if (item >= items)
        return;
    float sums[LANES] = {};
    each_output(sliding, locate(sliding, sliding.in, item), [&](const Spot &output, int) {
        Pack<Element, LANES> terms = dy[item_at(sliding, sliding.out, output)];
        float scale = reciprocal_of_divisor(sliding, output);
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += widen(terms.lanes[lane]) * scale;
    });
    dx[item] = rounded<Element>(sums);
}

enum Job { GREATEST, GREATEST_GRADIENT, AVERAGE, AVERAGE_GRADIENT };

struct Call {
    const RtFrame *frame;
    const RtPool *pool;
    Job job;
    const void *x, *dy; /* NULL if the job has no use for one */
    void *result;
};

static Sliding sliding_of(const RtPool *pool, int lanes)
{
    RtWindow window = rt_window_of_rank(&pool->window, RT_MAX_SPATIAL);
    Sliding sliding;
    sliding.packs = (int)(window.channels / lanes);
    sliding.count_padding = pool->count_padding;
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
        sliding.in[axis] = (int)window.in[axis];
        sliding.out[axis] = (int)window.out[axis];
        sliding.kernel[axis] = (int)window.kernel[axis];
        sliding.stride[axis] = (int)window.stride[axis];
        sliding.dilation[axis] = (int)window.dilation[axis];
        sliding.before[axis] = (int)window.before[axis];
        sliding.after[axis] = (int)window.after[axis];
    }
    return sliding;
}

/* Finding each window's winner once is far less work than once for each pixel under it. */
template <typename Element, typename Tap, int LANES>
static void max_pool_grad(const Call &call, const Sliding &sliding, int64_t inputs, int64_t outputs)
{
    void *winners = rt_cuda_workspace(call.frame, outputs * (int64_t)sizeof(Pack<Tap, LANES>));
    launch(call.frame, "finding a max pool's winners", find_greatest<Element, Tap, LANES>, outputs,
           sliding, call.x, nullptr, winners);
    launch(call.frame, "a max pool's gradient", pass_to_winners<Element, Tap, LANES>, inputs,
           sliding, winners, call.dy, call.result);
}

template <typename Element, int LANES> static void run_in_packs(const Call &call)
{
    const RtWindow *window = &call.pool->window;
    Sliding sliding = sliding_of(call.pool, LANES);
    int64_t inputs = window->rows * rt_window_volume(window, window->in) * sliding.packs;
    int64_t outputs = window->rows * rt_window_volume(window, window->out) * sliding.packs;
    if (call.job == GREATEST)
        launch(call.frame, "a max pool", find_greatest<Element, uint8_t, LANES>, outputs, sliding,
               call.x, call.result, nullptr);
    else if (call.job == AVERAGE)
        launch(call.frame, "an average pool", average<Element, LANES>, outputs, sliding, call.x,
               call.result);
    else if (call.job == AVERAGE_GRADIENT)
        launch(call.frame, "an average pool's gradient", spread_evenly<Element, LANES>, inputs,
               sliding, call.dy, call.result);
    else if (rt_window_volume(window, window->kernel) <= UINT8_MAX + 1)
        max_pool_grad<Element, uint8_t, LANES>(call, sliding, inputs, outputs);
    else
        max_pool_grad<Element, int32_t, LANES>(call, sliding, inputs, outputs);
}

template <typename Element> static void run_on(const Call &call)
{
    int alignment =
        rt_alignment_of(call.result, call.pool->window.channels * (int64_t)sizeof(Element));
    if (rt_alignment_of(call.x, rt_alignment_of(call.dy, alignment)) == RT_WIDEST)
        run_in_packs<Element, RT_WIDEST / sizeof(Element)>(call);
    else
        run_in_packs<Element, 1>(call);
}

static void run(const Call &call)
{
    if (call.pool->numbers == RT_NUMBERS_BF16)
        run_on<__nv_bfloat16>(call);
    else
        run_on<float>(call);
}

void rt_max_pool(const RtFrame *frame, const RtPool *pool, const void *x, void *y)
{
    run({frame, pool, GREATEST, x, nullptr, y});
}

void rt_max_pool_grad(const RtFrame *frame, const RtPool *pool, const void *x, const void *dy,
                      void *dx)
{
    run({frame, pool, GREATEST_GRADIENT, x, dy, dx});
}

void rt_average_pool(const RtFrame *frame, const RtPool *pool, const void *x, void *y)
{
    run({frame, pool, AVERAGE, x, nullptr, y});
}

void rt_average_pool_grad(const RtFrame *frame, const RtPool *pool, const void *dy, void *dx)
{
    run({frame, pool, AVERAGE_GRADIENT, nullptr, dy, dx});
}
