/* Pooling and its gradients. Windows overlap, so a gradient gives each thread whole rows. */
#include "rtlib/cpu/calls/sweep.h"
#include "rtlib/cpu/calls/vector.h"

typedef struct {
    const RtPool *pool;
    const float *x, *dy;
    float *result;
} Job;

RT_INLINE Integers beats(Vector value, Vector best)
{
    return (value > best) | (value != value); /* NOLINT(misc-redundant-expression): a NaN */
}

static float reciprocal_of_divisor(const RtPool *pool, const RtSweep *span)
{
    int64_t taps = pool->count_padding ? rt_sweep_padded_taps(span) : span->n_taps;
    return 1.0F / (float)rt_most(taps, 1);
}

/* Zeroes a row of the input's gradient, and sweeps its outputs. */
static RtSweep start_gradient(const Job *job, int64_t row)
{
    const RtWindow *window = &job->pool->window;
    int64_t floats = rt_window_volume(window, window->in) * window->channels;
    int64_t outputs = rt_window_volume(window, window->out);
    memset(job->result + row * floats, 0, floats * sizeof(float));
    return rt_sweep(window, row * outputs, (row + 1) * outputs);
}

/* One vector of channels, of one output. */
typedef struct {
    const RtSweep *span;
    int64_t output;   /* its offset */
    int64_t shift;    /* of its inputs, from those of the span's first */
    int64_t channels; /* from this vector on */
    float scale;      /* of an average */
} Cell;

RT_INLINE int64_t input_of(Cell cell, int64_t tap)
{
    return cell.span->taps[tap].pixel * cell.span->window.channels + cell.shift;
}

RT_INLINE void each_cell(void (*work)(Job, Cell), Job job, RtSweep span)
{
    int64_t channels = span.window.channels;
    while (rt_sweep_next(&span)) {
        float scale = reciprocal_of_divisor(job.pool, &span);
        for (int64_t i = 0; i < span.count; i++)
            for (int64_t c = 0; c < channels; c += LANES)
                work(job, (Cell){&span, (span.first + i) * channels + c,
                                 i * span.step * channels + c, channels - c, scale});
    }
}

RT_INLINE Vector greatest(Job job, Cell cell, Integers *winners)
{
    Vector best = spread(-INFINITY);
    *winners = (Integers){0};
    for (int32_t tap = 0; tap < cell.span->n_taps; tap++) {
        Vector value = load_some(job.x + input_of(cell, tap), cell.channels);
        Integers better = beats(value, best);
        *winners = (better & tap) | (~better & *winners);
        best = choose(better, value, best);
    }
    return best;
}

RT_INLINE void add_to_input(Job job, Cell cell, int64_t tap, Vector term)
{
    float *sum = job.result + input_of(cell, tap);
    store_some(sum, load_some(sum, cell.channels) + term, cell.channels);
}

RT_INLINE void take_greatest(Job job, Cell cell)
{
    store_some(job.result + cell.output, greatest(job, cell, &(Integers){0}), cell.channels);
}

RT_INLINE void pass_to_winners(Job job, Cell cell)
{
    Integers winners;
    greatest(job, cell, &winners);
    Vector term = load_some(job.dy + cell.output, cell.channels);
    for (int32_t tap = 0; tap < cell.span->n_taps; tap++)
        add_to_input(job, cell, tap, choose(winners == tap, term, (Vector){0}));
}

RT_INLINE void take_average(Job job, Cell cell)
{
    Vector sum = {0};
    for (int64_t tap = 0; tap < cell.span->n_taps; tap++)
        sum += load_some(job.x + input_of(cell, tap), cell.channels);
    store_some(job.result + cell.output, sum * cell.scale, cell.channels);
}

RT_INLINE void pass_to_all(Job job, Cell cell)
{
    Vector term = load_some(job.dy + cell.output, cell.channels) * cell.scale;
    for (int64_t tap = 0; tap < cell.span->n_taps; tap++)
        add_to_input(job, cell, tap, term);
}

static void max_pool_pixels(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    each_cell(take_greatest, *job, rt_sweep(&job->pool->window, first, end));
}

static void average_pool_pixels(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    each_cell(take_average, *job, rt_sweep(&job->pool->window, first, end));
}

static void max_pool_grad_rows(const void *context, int64_t first, int64_t end)
{
    for (int64_t row = first; row < end; row++)
        each_cell(pass_to_winners, *(const Job *)context, start_gradient(context, row));
}

static void average_pool_grad_rows(const void *context, int64_t first, int64_t end)
{
    for (int64_t row = first; row < end; row++)
        each_cell(pass_to_all, *(const Job *)context, start_gradient(context, row));
}

/* The floats that the windows cover, counted once for each window. */
static int64_t cost_of(const RtWindow *window)
{
    return window->rows * rt_window_volume(window, window->out) *
           rt_window_volume(window, window->kernel) * window->channels;
}

static void share_pixels(RtWorker *worker, Job job)
{
    const RtWindow *window = &job.pool->window;
    rt_share_out(worker, &job, window->rows * rt_window_volume(window, window->out),
                 cost_of(window));
}

static void share_rows(RtWorker *worker, Job job)
{
    rt_share_out(worker, &job, job.pool->window.rows, cost_of(&job.pool->window));
}

void rt_max_pool(const RtFrame *frame, const RtPool *pool, const float *x, float *y)
{
    share_pixels(max_pool_pixels, (Job){pool, x, NULL, y});
}

void rt_max_pool_grad(const RtFrame *frame, const RtPool *pool, const float *x, const float *dy,
                      float *dx)
{
    share_rows(max_pool_grad_rows, (Job){pool, x, dy, dx});
}

void rt_average_pool(const RtFrame *frame, const RtPool *pool, const float *x, float *y)
{
    share_pixels(average_pool_pixels, (Job){pool, x, NULL, y});
}

void rt_average_pool_grad(const RtFrame *frame, const RtPool *pool, const float *dy, float *dx)
{
    share_rows(average_pool_grad_rows, (Job){pool, NULL, dy, dx});
}
