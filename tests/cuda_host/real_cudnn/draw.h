/* Seeded problems for the tests of the CUDA calls. */
#ifndef CUDA_HOST_REAL_CUDNN_DRAW_H
#define CUDA_HOST_REAL_CUDNN_DRAW_H

#include "rtlib/cuda/support.h"
#include "rtlib/window.h"
#include "tests/unit/runtime_test.h"

/* A number from `least` to `most`. */
static inline int64_t draw(int64_t least, int64_t most)
{
    static uint64_t drawn;
    return least + (int64_t)(rt_splitmix(2, drawn++) % (uint64_t)(most - least + 1));
}

/* As often as not, enough for whole packs. */
static inline int64_t draw_channels(void)
{
    return draw(0, 1) ? 8 * draw(1, 2) : draw(1, 9);
}

static inline RtWindow draw_window(int64_t channels)
{
    RtWindow w = {.rank = (int)draw(1, 3), .rows = draw(1, 3), .channels = channels};
    bool even = draw(0, 1);
    for (int axis = 0; axis < w.rank; axis++) {
        w.kernel[axis] = draw(1, w.rank == 3 ? 3 : 4);
        w.stride[axis] = draw(0, 1) ? 1 : draw(2, 3);
        w.dilation[axis] = draw(0, 2) ? 1 : 2;
        int64_t reach = (w.kernel[axis] - 1) * w.dilation[axis] + 1;
        w.before[axis] = draw(0, reach);
        w.after[axis] = even ? w.before[axis] : draw(0, reach - 1);
        int64_t padding = w.before[axis] + w.after[axis];
        w.in[axis] = rt_most(reach - padding, 1) + draw(0, (int[]){30, 8, 3}[w.rank - 1]);
        int64_t slack = w.in[axis] + padding - reach;
        w.out[axis] = slack / w.stride[axis] + 1;
    }
    return w;
}

/* Depthwise, grouped and plain ones by turns. */
static inline RtConv draw_conv(int turn)
{
    bool depthwise = turn % 3 == 0;
    int64_t groups = depthwise ? draw_channels() : turn % 3 == 1 ? draw(2, 3) : 1;
    RtConv conv = {.window = draw_window(groups * (depthwise ? 1 : draw_channels()))};
    conv.groups = groups;
    conv.filters = groups * (depthwise ? draw(1, 2) : draw_channels());
    return conv;
}

/* q, k and v are slices of one projection, or else each is dense with its heads outermost. */
static inline void lay_out_attention(RtAttention *attention, bool sliced)
{
    int64_t *strides[] = {attention->q, attention->k, attention->v, attention->dy};
    for (int i = 0; i < COUNT(strides); i++) {
        int64_t heads = i == 1 || i == 2 ? attention->key_heads : attention->heads;
        int64_t all_heads = sliced && i < 3 ? attention->heads + 2 * attention->key_heads : heads;
        int64_t width = attention->width, positions = attention->positions;
        strides[i][0] = positions * all_heads * width;
        strides[i][1] = sliced && heads > 1 ? width : positions * (sliced ? all_heads : 1) * width;
        strides[i][2] = sliced ? all_heads * width : width;
    }
}

#endif
