/* A block of outputs at a time, the inputs under each window are copied to a row of patches. */
#include "rtlib/bf16/patches.h"

#include <string.h>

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

/* Copies the taps along the last axis, which begin at `start` in a line of the input. */
static void copy_line(const RtWindow *w, const RtBf16 *line, int64_t start, RtBf16 *to)
{
    int last = w->rank - 1;
    for (int64_t tap = 0, run = 1; tap < w->kernel[last]; tap += run, to += run * w->channels) {
        int64_t place = start + tap * w->dilation[last];
        bool inside = line && place >= 0 && place < w->in[last];
        run = inside && w->dilation[last] == 1
                  ? rt_least(w->kernel[last] - tap, w->in[last] - place)
                  : 1;
        if (inside)
            memcpy(to, line + place * w->channels, run * w->channels * sizeof *to);
        else
            memset(to, 0, w->channels * sizeof *to);
    }
}

/* The line of the input under one line of a kernel, for one line of outputs. NULL on padding. */
static const RtBf16 *line_under(const Block *block, int64_t outputs, int64_t taps)
{
    const RtWindow *w = block->window;
    int64_t offset = 0, stride = w->in[w->rank - 1] * w->channels;
    for (int axis = w->rank - 2; axis >= 0; axis--) {
        int64_t place = outputs % w->out[axis] * w->stride[axis] - w->before[axis] +
                        taps % w->kernel[axis] * w->dilation[axis];
        if (place < 0 || place >= w->in[axis])
            return NULL;
        offset += place * stride;
        stride *= w->in[axis];
        outputs /= w->out[axis];
        taps /= w->kernel[axis];
    }
    return block->x + outputs * stride + offset;
}

static void copy_patches(const void *context, int64_t first, int64_t end)
{
    const Block *block = context;
    const RtWindow *w = block->window;
    int last = w->rank - 1;
    int64_t length = w->kernel[last] * w->channels;
    for (int64_t count; first < end; first += count) {
        int64_t pixel = block->first_pixel + first, column = pixel % w->out[last];
        count = rt_least(w->out[last] - column, end - first);
        for (int64_t taps = 0; taps * length < block->width; taps++) {
            const RtBf16 *line = line_under(block, pixel / w->out[last], taps);
            for (int64_t i = 0; i < count; i++)
                copy_line(w, line, (column + i) * w->stride[last] - w->before[last],
                          block->patches + (first + i) * block->width + taps * length);
        }
    }
}

RtPatches *rt_patches_plan(const RtConv *conv)
{
    int64_t pixels = conv->window.rows, width = conv->window.channels;
    for (int axis = 0; axis < conv->window.rank; axis++) {
        pixels *= conv->window.out[axis];
        width *= conv->window.kernel[axis];
    }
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
