/* A block of outputs at a time, the inputs under each window are copied to a row of patches. */
#include "rtlib/bf16/patches.h"

#include <string.h>

#include "rtlib/cpu/calls/sweep.h"
#include "rtlib/cpu/work.h"

/* Patches should stay in the second-level cache, but each block adds to the whole gradient. */
enum { BLOCK_ELEMENTS = 1 << 17, LEAST_BLOCK_PIXELS = 256 };

struct RtPatches {
    const RtConv *conv;
    int64_t pixels, width; /* the outputs, and the elements under a window */
    RtMatMul block, last_block;
};

typedef struct {
    const RtWindow *window;
    const RtBf16 *x;
    RtBf16 *patches;
    int64_t first_pixel, width;
} Block;

/* How many taps from this one on are neighbours, both in the kernel and in the input. */
static int64_t run_from(const RtSweep *span, int64_t first)
{
    const RtTap *taps = span->taps + first;
    int64_t run = 1;
    while (first + run < span->n_taps && taps[run].index == taps->index + run &&
           taps[run].pixel == taps->pixel + run)
        run++;
    return run;
}

static void copy_patches(const void *context, int64_t first, int64_t end)
{
    const Block *block = context;
    int64_t channels = block->window->channels, width = block->width;
    RtSweep span = rt_sweep(block->window, block->first_pixel + first, block->first_pixel + end);
    while (rt_sweep_next(&span)) {
        RtBf16 *rows = block->patches + (span.first - block->first_pixel) * width;
        if (span.n_taps * channels < width)
            memset(rows, 0, span.count * width * sizeof *rows);
        for (int64_t tap = 0, run; tap < span.n_taps; tap += run) {
            run = run_from(&span, tap);
            for (int64_t i = 0; i < span.count; i++)
                memcpy(rows + i * width + span.taps[tap].index * channels,
                       block->x + (span.taps[tap].pixel + i * span.step) * channels,
                       run * channels * sizeof *rows);
        }
    }
}

RtPatches *rt_patches_plan(const RtConv *conv)
{
    const RtWindow *window = &conv->window;
    int64_t pixels = window->rows * rt_window_volume(window, window->out);
    int64_t width = window->channels * rt_window_volume(window, window->kernel);
    int64_t blocks = rt_divide_up(pixels, rt_most(BLOCK_ELEMENTS / width, LEAST_BLOCK_PIXELS));
    RtMatMul block = {.rank = 2,
                      .dims = {width, conv->filters},
                      .inner = rt_divide_up(pixels, blocks),
                      .add = true,
                      .a = {1, width},
                      .b = {conv->filters, 1},
                      .c = {conv->filters, 1},
                      .numbers = RT_NUMBERS_BF16_TO_F32};
    RtPatches *plan = rt_allocate(1, sizeof *plan);
    *plan = (RtPatches){conv, pixels, width, block, block};
    plan->last_block.inner = pixels % block.inner;
    return plan;
}

void rt_patches_multiply(const RtFrame *frame, RtPatches *plan, const RtBf16 *x, const RtBf16 *dy,
                         float *dw)
{
    static RtRoom room;
    const RtConv *conv = plan->conv;
    int64_t count = plan->block.inner, width = plan->width;
    RtBf16 *patches = rt_room(&room, count * width * (int64_t)sizeof *patches);
    if (!conv->add)
        memset(dw, 0, width * conv->filters * sizeof *dw);
    for (int64_t first = 0; first < plan->pixels; first += count) {
        RtMatMul *product = first + count <= plan->pixels ? &plan->block : &plan->last_block;
        rt_share_out(copy_patches, &(Block){&conv->window, x, patches, first, width},
                     product->inner, product->inner * width);
        rt_matmul_bf16(frame, product, patches, dy + first * conv->filters, NULL, dw);
    }
}
