/* Convolution and its gradients in bf16: by oneDNN, or else by the float32 calls on widened
 * operands. */
#include "rtlib/bf16/convert.h"
#include "rtlib/bf16/patches.h"
#include "rtlib/bf16/primitive.h"
#include "rtlib/pipecc_cpu.h"
#include "rtlib/support.h"

typedef struct {
    RtRecipe recipe;
    RtPrimitive *primitive;
    RtPatches *patches;
    RtConv wide;
} State;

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

static RtRecipe recipe_for(const RtConv *conv, RtOperation operation)
{
    const RtWindow *window = &conv->window;
    RtOperand x = images(window, window->channels, window->in), w = filter(conv);
    RtOperand y = images(window, conv->filters, window->out);
    if (operation == RT_CONVOLUTION)
        return (RtRecipe){operation, conv, x, w, y, .packs = true};
    if (operation == RT_INPUT_GRAD)
        return (RtRecipe){operation, conv, y, w, x, .packs = true};
    w.type = dnnl_f32;
    return (RtRecipe){operation, conv, x, y, w, .adds = conv->add};
}

static State *state_of(RtConv *conv, RtOperation operation)
{
    if (conv->state)
        return conv->state;
    State *state = conv->state = rt_allocate(1, sizeof *state);
    state->recipe = recipe_for(conv, operation);
    state->wide = (RtConv){
        .window = conv->window, .filters = conv->filters, .groups = conv->groups, .add = conv->add};
    if (operation == RT_FILTER_GRAD && conv->groups == 1)
        state->patches = rt_patches_plan(conv);
    else
        state->primitive = rt_primitive_make(&state->recipe);
    return state;
}

static const float *widened(RtWideRoom room, const RtOperand *x, const RtBf16 *values)
{
    float *wide = rt_wide_room(room, rt_operand_count(x));
    rt_widen(wide, values, rt_operand_count(x));
    return wide;
}

static void convolve_widened(const RtFrame *frame, State *state, const RtBf16 *first,
                             const RtBf16 *second, float *sums)
{
    const float *a = widened(RT_WIDE_FIRST, &state->recipe.first, first);
    const float *b = widened(RT_WIDE_SECOND, &state->recipe.second, second);
    if (state->recipe.operation == RT_CONVOLUTION)
        rt_conv(frame, &state->wide, a, b, NULL, sums);
    else if (state->recipe.operation == RT_INPUT_GRAD)
        rt_conv_input_grad(frame, &state->wide, a, b, NULL, sums);
    else
        rt_conv_filter_grad(frame, &state->wide, a, b, sums);
}

static void convolve(const RtFrame *frame, RtConv *conv, RtOperation operation, const RtBf16 *first,
                     const RtBf16 *second, void *cache, void *result)
{
    State *state = state_of(conv, operation);
    int64_t count = rt_operand_count(&state->recipe.result);
    bool makes_floats = !state->primitive || operation == RT_FILTER_GRAD;
    bool narrows = makes_floats && conv->numbers == RT_NUMBERS_BF16;
    void *sums = narrows ? rt_wide_room(RT_WIDE_RESULT, count) : result;
    if (state->primitive)
        rt_primitive_run(frame, state->primitive, first, second, conv->packing, cache, sums);
    else if (state->patches)
        rt_patches_multiply(frame, state->patches, first, second, sums);
    else
        convolve_widened(frame, state, first, second, sums);
    if (narrows)
        rt_narrow(result, sums, count);
}

void rt_conv_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *x, const RtBf16 *w, void *cache,
                  RtBf16 *y)
{
    convolve(frame, conv, RT_CONVOLUTION, x, w, cache, y);
}

void rt_conv_input_grad_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *dy, const RtBf16 *w,
                             void *cache, RtBf16 *dx)
{
    convolve(frame, conv, RT_INPUT_GRAD, dy, w, cache, dx);
}

void rt_conv_filter_grad_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *x, const RtBf16 *dy,
                              void *dw)
{
    convolve(frame, conv, RT_FILTER_GRAD, x, dy, NULL, dw);
}
