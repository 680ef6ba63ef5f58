/* Convolutions and their gradients on cuDNN. A tensor that an engine cannot take where it lies is
 * staged: a copy in the work space stands for it. */
#include <assert.h>

#include "rtlib/cuda/calls/conv_choice.h"
#include "rtlib/cuda/calls/fixups.h"
#include "rtlib/window.h"

typedef struct {
    const RtFrame *frame;
    const RtConv *conv;
    RtConvProblem problem;
    void *tensors[RT_CONV_ROLES];
} Call;

/* Where the engine finds things. It holds until the work space is next asked for. */
typedef struct {
    void *tensors[RT_CONV_ROLES];
    void *workspace;
} Places;

static bool is_padded(const Call *call, RtConvRole role)
{
    const RtWindow *given = &call->conv->window, *padded = &call->problem.window;
    return role == RT_CONV_X &&
           rt_window_volume(given, given->in) != rt_window_volume(padded, padded->in);
}

/* Not by cuDNN's beta, which few engines take, nor into float32, which the fast ones do not write.
 * It also lets trials run without touching the sums. */
static bool is_accumulated(const Call *call, RtConvRole role)
{
    return role == RT_CONV_W && call->problem.result == RT_CONV_W &&
           (call->conv->add || call->conv->numbers == RT_NUMBERS_BF16_TO_F32);
}

static int64_t bytes_of(const Call *call, RtConvRole role)
{
    return rt_conv_elements(&call->problem, role) * rt_operand_size(call->problem.numbers);
}

static Places find_places(const Call *call, RtConvPlan plan)
{
    int64_t used = 0, offsets[RT_CONV_ROLES];
    rt_next_part(&used, plan.workspace_bytes);
    for (RtConvRole role = 0; role < RT_CONV_ROLES; role++) {
        bool staged = is_padded(call, role) || is_accumulated(call, role) ||
                      rt_alignment_of(call->tensors[role], 0) < RT_WIDEST;
        offsets[role] = staged ? rt_next_part(&used, bytes_of(call, role)) : RT_NONE;
    }
    Places places = {.workspace = rt_cuda_workspace(call->frame, used)};
    for (RtConvRole role = 0; role < RT_CONV_ROLES; role++)
        places.tensors[role] = offsets[role] == RT_NONE ? call->tensors[role]
                                                        : (char *)places.workspace + offsets[role];
    return places;
}

static void pad_or_crop(const Call *call, bool crop, const void *from, void *to)
{
    RtWindow given = rt_window_of_rank(&call->conv->window, RT_MAX_SPATIAL);
    RtWindow padded = rt_window_of_rank(&call->problem.window, RT_MAX_SPATIAL);
    RtReframe reframe = {.rows = given.rows,
                         .pixel_bytes = given.channels * rt_operand_size(call->problem.numbers)};
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++) {
        int64_t margin = given.before[axis] - padded.before[axis];
        reframe.from[axis] = crop ? padded.in[axis] : given.in[axis];
        reframe.to[axis] = crop ? given.in[axis] : padded.in[axis];
        reframe.shift[axis] = crop ? margin : -margin;
    }
    rt_reframe(call->frame, &reframe, from, to);
}

/* Stages an operand, or delivers the result. */
static void transfer(const Call *call, const Places *places, RtConvRole role)
{
    if (places->tensors[role] == call->tensors[role])
        return;
    bool is_result = role == call->problem.result;
    const void *from = is_result ? places->tensors[role] : call->tensors[role];
    void *to = is_result ? call->tensors[role] : places->tensors[role];
    if (is_padded(call, role))
        pad_or_crop(call, is_result, from, to);
    else if (is_accumulated(call, role))
        rt_accumulate(call->frame, call->conv->numbers, call->conv->add,
                      rt_conv_elements(&call->problem, role), from, to);
    else
        rt_cuda_check(cudaMemcpyAsync(to, from, bytes_of(call, role), cudaMemcpyDeviceToDevice,
                                      rt_cuda_stream(call->frame)),
                      "cudaMemcpyAsync (aligning a convolution's tensor)");
}

static Places stage_operands(const Call *call, RtConvPlan plan)
{
    Places places = find_places(call, plan);
    for (RtConvRole role = 0; role < RT_CONV_ROLES; role++)
        if (role != call->problem.result)
            transfer(call, &places, role);
    return places;
}

static cudnnStatus_t execute(const Call *call, RtConvPlan plan, const Places *places, int repeats)
{
    const int64_t identifiers[] = {RT_CONV_X, RT_CONV_W, RT_CONV_Y};
    RtDescriptor pack = rt_backend_new(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    rt_backend_set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, RT_CONV_ROLES,
                   identifiers);
    rt_backend_set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, RT_CONV_ROLES,
                   places->tensors);
    rt_backend_set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
                   &places->workspace);
    rt_cudnn_check(cudnnBackendFinalize(pack), "cudnnBackendFinalize (a convolution's addresses)");
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    for (int i = 0; i < repeats && status == CUDNN_STATUS_SUCCESS; i++)
        status = cudnnBackendExecute(rt_cudnn_handle(call->frame), plan.descriptor, pack);
    rt_backend_free(pack);
    return status;
}

static cudnnStatus_t try_plan(const void *context, RtConvPlan plan, int repeats, cudaEvent_t start)
{
    const Call *call = context;
    Places places = stage_operands(call, plan);
    if (start)
        rt_cuda_check(cudaEventRecord(start, rt_cuda_stream(call->frame)), "cudaEventRecord");
    return execute(call, plan, &places, repeats);
}

static void convolve(const RtFrame *frame, const RtConv *conv, RtConvRole result, const void *x,
                     const void *w, const void *y)
{
    assert(result == RT_CONV_W || conv->numbers != RT_NUMBERS_BF16_TO_F32);
    Call call = {frame, conv, rt_conv_problem(conv, result), {(void *)x, (void *)w, (void *)y}};
    RtConvPlan plan = rt_conv_choose(frame, &call.problem, try_plan, &call);
    Places places = stage_operands(&call, plan);
    rt_cudnn_check(execute(&call, plan, &places, 1), "cudnnBackendExecute (a convolution)");
    transfer(&call, &places, result);
}

void rt_conv(const RtFrame *frame, RtConv *conv, const void *x, const void *w, void *y)
{
    convolve(frame, conv, RT_CONV_Y, x, w, y);
}

void rt_conv_input_grad(const RtFrame *frame, RtConv *conv, const void *dy, const void *w, void *dx)
{
    convolve(frame, conv, RT_CONV_X, dx, w, dy);
}

void rt_conv_filter_grad(const RtFrame *frame, RtConv *conv, const void *x, const void *dy,
                         void *dw)
{
    convolve(frame, conv, RT_CONV_W, x, dw, dy);
}
