/* Convolutions and their gradients, against plain loops. */
#include "tests/unit/runtime_cpu.h"

enum { CASES = 100 };

static void convolve(const RtConv *conv, const float *x, const float *w, const float *dy, double *y,
                     double *dx, double *dw)
{
    const RtWindow *window = &conv->window;
    int64_t filters = conv->filters, share = window->channels / conv->groups;
    for (int64_t out = 0; out < window->rows * volume(window->rank, window->out); out++)
        for (int64_t tap = 0; tap < volume(window->rank, window->kernel); tap++) {
            int64_t in = pixel_under(window, out, tap);
            for (int64_t f = 0; in >= 0 && f < filters; f++) {
                int64_t at_x = in * window->channels + f / (filters / conv->groups) * share;
                int64_t at_w = tap * share * filters + f, at_y = out * filters + f;
                for (int64_t c = 0; c < share; c++, at_x++, at_w += filters) {
                    y[at_y] += (double)x[at_x] * w[at_w];
                    dx[at_x] += (double)dy[at_y] * w[at_w];
                    dw[at_w] += (double)dy[at_y] * x[at_x];
                }
            }
        }
}

static void test_conv(const RtConv *conv)
{
    const RtWindow *window = &conv->window;
    int64_t taps = volume(window->rank, window->kernel), share = window->channels / conv->groups;
    int64_t outputs = window->rows * volume(window->rank, window->out);
    int64_t n_x = window->rows * volume(window->rank, window->in) * window->channels;
    int64_t n_y = outputs * conv->filters, n_w = taps * share * conv->filters;
    float *x = new_floats(n_x), *w = new_floats(n_w), *y = new_floats(n_y);
    float *dx = new_floats(n_x), *dw = new_floats(n_w), *dy = new_floats(n_y);
    void *forward_cache = new_cache(conv->packing), *backward_cache = new_cache(conv->packing);
    for (int call = 0; call < 3; call++) {
        RtFrame frame = start_call(call, conv->packing, w, n_w);
        double *wanted_y = start_sums(y, n_y, false), *wanted_dx = start_sums(dx, n_x, false);
        double *wanted_dw = start_sums(dw, n_w, conv->add);
        convolve(conv, x, w, dy, wanted_y, wanted_dx, wanted_dw);
        rt_conv(&frame, conv, x, w, forward_cache, y);
        rt_conv_input_grad(&frame, conv, dy, w, backward_cache, dx);
        rt_conv_filter_grad(&frame, conv, x, dy, dw);
        CHECK(matches(y, wanted_y, n_y, taps * share));
        CHECK(matches(dx, wanted_dx, n_x, taps * conv->filters));
        CHECK(matches(dw, wanted_dw, n_w, outputs));
    }
    rt_conv(&(RtFrame){0}, conv, x, w, forward_cache, dy);
    CHECK(memcmp((void *)y, (void *)dy, n_y * sizeof *y) == 0);
    free(forward_cache);
    free(backward_cache);
    float *arrays[] = {x, w, y, dx, dw, dy};
    for (int i = 0; i < COUNT(arrays); i++)
        free_floats(arrays[i]);
}

/* 3 by 3 with stride 1, for Winograd's method. */
static RtWindow draw_common_window(int64_t channels, int64_t largest)
{
    RtWindow w = {.rank = 2, .rows = draw(1, 3), .channels = channels};
    for (int axis = 0; axis < 2; axis++) {
        w.kernel[axis] = 3;
        w.stride[axis] = w.dilation[axis] = 1;
        w.before[axis] = draw(0, 3);
        w.after[axis] = draw(0, 3);
        w.in[axis] = draw(3, largest);
        w.out[axis] = w.in[axis] + w.before[axis] + w.after[axis] - 2;
    }
    return w;
}

enum { DEPTHWISE, GROUPED, MANY_CHANNELS, MANY_FILTERS, COMMON, KINDS };

static RtConv draw_conv(int kind)
{
    int64_t groups = kind == DEPTHWISE ? draw(1, 150) : kind == GROUPED ? draw(2, 4) : 1;
    if (kind == DEPTHWISE)
        return (RtConv){.window = draw_window(groups, false), .filters = groups, .groups = groups};
    if (kind == COMMON)
        return (RtConv){
            .window = draw_common_window(draw(12, 90), 18), .filters = draw(12, 100), .groups = 1};
    return (RtConv){.window = draw_window(groups * draw(1, kind == MANY_CHANNELS ? 70 : 9), false),
                    .filters = groups * draw(1, kind == MANY_FILTERS ? 70 : 9),
                    .groups = groups};
}

int main(void)
{
    for (int i = 0; i < CASES; i++) {
        omp_set_num_threads(1 + i % 2);
        RtConv conv = draw_conv(i % KINDS);
        int64_t taps = volume(conv.window.rank, conv.window.kernel);
        int64_t depth = taps * conv.window.channels;
        conv.add = draw(0, 1);
        conv.packing = draw_packing((depth + 63 * taps) * (conv.filters + 63));
        test_conv(&conv);
    }
    /* Strides far longer than the input must cost nothing. */
    test_conv(&(RtConv){
        .window = {2, 1, 3, {4, 5}, {1, 1}, {2, 3}, {1 << 20, 1 << 20}, {1, 1}, {1, 0}, {0, 0}},
        .filters = 2,
        .groups = 1});
    /* Several strips, which end within an image. */
    for (int64_t groups = 1; groups <= 48; groups += 47)
        test_conv(&(RtConv){
            .window = {2, 3, 48, {45, 40}, {23, 20}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}},
            .filters = groups == 1 ? 3 : groups,
            .groups = groups});
    return 0;
}
