/* Convolution and its input's gradient in bf16: by oneDNN, or else by the float32 calls on widened
 * operands. */
#include "rtlib/bf16/conv.h"

#include "rtlib/bf16/convert.h"
#include "rtlib/bf16/primitive.h"
#include "rtlib/cpu/work.h"

typedef struct {
    RtPrimitive *primitive;
    RtConv wide;
} State;

RtConvSizes rt_conv_sizes(const RtConv *conv)
{
    const RtWindow *window = &conv->window;
    RtConvSizes sizes = {window->rows * window->channels,
                         window->channels / conv->groups * conv->filters,
                         window->rows * conv->filters};
    for (int axis = 0; axis < window->rank; axis++) {
        sizes.x *= window->in[axis];
        sizes.w *= window->kernel[axis];
        sizes.y *= window->out[axis];
    }
    return sizes;
}

RtConv rt_conv_in_float32(const RtConv *conv)
{
    return (RtConv){
        .window = conv->window, .filters = conv->filters, .groups = conv->groups, .add = conv->add};
}

/* Appends the spatial axes, which lie outside `stride` elements. Returns the elements in all. */
static int64_t add_spatial_axes(RtOperand *x, int count, const int64_t *extents, int64_t stride)
{
    for (int axis = count - 1; axis >= 0; axis--) {
        x->dims[x->rank + axis] = extents[axis];
        x->strides[x->rank + axis] = stride;
        stride *= extents[axis];
    }
    x->rank += count;
    return stride;
}

static RtOperand images(const RtWindow *window, int64_t channels, const int64_t *extents)
{
    RtOperand x = {2, dnnl_bf16, {window->rows, channels}, {0, 1}};
    x.strides[0] = add_spatial_axes(&x, window->rank, extents, channels);
    return x;
}

static RtOperand filter(const RtConv *conv)
{
    int64_t filters = conv->filters / conv->groups, channels = conv->window.channels / conv->groups;
    RtOperand w = {2, dnnl_bf16, {filters, channels}, {1, conv->filters}};
    if (conv->groups > 1)
        w = (RtOperand){
            3, dnnl_bf16, {conv->groups, filters, channels}, {filters, 1, conv->filters}};
    add_spatial_axes(&w, conv->window.rank, conv->window.kernel, channels * conv->filters);
    return w;
}

static State *new_state(const RtConv *conv, bool is_gradient)
{
    const RtWindow *window = &conv->window;
    RtOperand x = images(window, window->channels, window->in);
    RtOperand y = images(window, conv->filters, window->out);
    State *state = rt_allocate(1, sizeof *state);
    state->wide = rt_conv_in_float32(conv);
    state->primitive = rt_primitive_make(&(RtRecipe){.window = window,
                                                     .input = is_gradient ? y : x,
                                                     .weights = filter(conv),
                                                     .result = is_gradient ? x : y,
                                                     .is_gradient = is_gradient,
                                                     .packs = true});
    return state;
}

static void convolve(const RtFrame *frame, RtConv *conv, bool is_gradient, const RtBf16 *input,
                     const RtBf16 *w, void *cache, RtBf16 *result)
{
    if (!conv->state)
        conv->state = new_state(conv, is_gradient);
    State *state = conv->state;
    if (state->primitive) {
        rt_primitive_run(frame, state->primitive, input, w, conv->packing, cache, result);
        return;
    }
    RtConvSizes sizes = rt_conv_sizes(conv);
    int64_t count = is_gradient ? sizes.x : sizes.y;
    float *sums = rt_wide_room(RT_WIDE_RESULT, count);
    const float *wide_input = rt_widened(RT_WIDE_FIRST, input, is_gradient ? sizes.y : sizes.x);
    const float *wide_w = rt_widened(RT_WIDE_SECOND, w, sizes.w);
    if (is_gradient)
        rt_conv_input_grad(frame, &state->wide, wide_input, wide_w, NULL, sums);
    else
        rt_conv(frame, &state->wide, wide_input, wide_w, NULL, sums);
    rt_narrow(result, sums, count);
}

void rt_conv_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *x, const RtBf16 *w, void *cache,
                  RtBf16 *y)
{
    convolve(frame, conv, false, x, w, cache, y);
}

void rt_conv_input_grad_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *dy, const RtBf16 *w,
                             void *cache, RtBf16 *dx)
{
    convolve(frame, conv, true, dy, w, cache, dx);
}
