/* Describes convolutions to cuDNN's backend, and asks it for engines. */
#include "rtlib/cuda/calls/conv_graph.h"

#include <inttypes.h>
#include <stdlib.h>

#include "rtlib/window.h"

enum { MOST_RANK = RT_MAX_SPATIAL + 2 };

typedef struct {
    const char *name;
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[RT_CONV_ROLES], convolution, alpha, beta;
} Operation;

/* By the role of the result. */
static const Operation operations[RT_CONV_ROLES] = {
    [RT_CONV_X] = {"input gradient",
                   CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    [RT_CONV_W] = {"filter gradient",
                   CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    [RT_CONV_Y] = {"convolution",
                   CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
};

static void even_out_padding(RtWindow *window, int axis)
{
    int64_t before = window->before[axis], after = window->after[axis];
    int64_t reach = (window->kernel[axis] - 1) * window->dilation[axis] + 1;
    int64_t slack = window->in[axis] + 2 * before - reach, padding = before;
    if (slack < 0 || slack / window->stride[axis] + 1 != window->out[axis]) {
        padding = rt_least(before, after);
        window->in[axis] += before + after - 2 * padding;
    }
    window->before[axis] = window->after[axis] = padding;
}

RtConvProblem rt_conv_problem(const RtConv *conv, RtConvRole result)
{
    RtConvProblem problem = {
        .window = rt_window_of_rank(&conv->window, (int)rt_most(conv->window.rank, 2)),
        .filters = conv->filters,
        .groups = conv->groups,
        .numbers = conv->numbers == RT_NUMBERS_BF16_TO_F32 ? RT_NUMBERS_BF16 : conv->numbers,
        .result = result,
    };
    for (int axis = 0; axis < problem.window.rank; axis++)
        even_out_padding(&problem.window, axis);
    return problem;
}

RtText rt_conv_problem_text(const RtConvProblem *problem)
{
    static const char *const numbers[] = {
        [RT_NUMBERS_F32] = "f32", [RT_NUMBERS_TF32] = "tf32", [RT_NUMBERS_BF16] = "bf16"};
    const RtWindow *window = &problem->window;
    RtText text = {0};
    rt_text_append(&text,
                   "%s %s, rows %" PRId64 ", channels %" PRId64 ", filters %" PRId64
                   ", groups %" PRId64,
                   numbers[problem->numbers], operations[problem->result].name, window->rows,
                   window->channels, problem->filters, problem->groups);
    const char *names[] = {"input", "kernel", "stride", "dilation", "padding"};
    const int64_t *lists[] = {window->in, window->kernel, window->stride, window->dilation,
                              window->before};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        rt_text_append(&text, ", %s %" PRId64, names[i], lists[i][0]);
        for (int axis = 1; axis < window->rank; axis++)
            rt_text_append(&text, "x%" PRId64, lists[i][axis]);
    }
    return text;
}

/* cuDNN lists channels second whatever their place in memory, and infers the groups. */
static void list_dims(const RtConvProblem *problem, RtConvRole role, int64_t *dims)
{
    const RtWindow *window = &problem->window;
    const int64_t channels[] = {window->channels, window->channels / problem->groups,
                                problem->filters};
    const int64_t *extents[] = {window->in, window->kernel, window->out};
    dims[0] = role == RT_CONV_W ? problem->filters : window->rows;
    dims[1] = channels[role];
    for (int axis = 0; axis < RT_MAX_SPATIAL; axis++)
        dims[2 + axis] = extents[role][axis];
}

int64_t rt_conv_elements(const RtConvProblem *problem, RtConvRole role)
{
    int64_t dims[MOST_RANK] = {0};
    list_dims(problem, role, dims);
    return dims[0] * dims[1] * rt_window_volume(&problem->window, dims + 2);
}

static RtDescriptor new_tensor(const RtConvProblem *problem, RtConvRole role)
{
    int rank = problem->window.rank + 2;
    int64_t dims[MOST_RANK], strides[MOST_RANK], identifier = role, alignment = RT_WIDEST;
    list_dims(problem, role, dims);
    strides[1] = 1;
    strides[0] = dims[1];
    for (int axis = rank - 1; axis >= 2; axis--) {
        strides[axis] = strides[0];
        strides[0] *= dims[axis];
    }
    cudnnDataType_t type =
        problem->numbers == RT_NUMBERS_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    RtDescriptor tensor = rt_backend_new(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    rt_backend_set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    rt_backend_set(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, dims);
    rt_backend_set(tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, strides);
    rt_backend_set(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &identifier);
    rt_backend_set(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment);
    rt_cudnn_check(cudnnBackendFinalize(tensor), "cudnnBackendFinalize (a convolution's tensor)");
    return tensor;
}

static RtDescriptor new_convolution(const RtWindow *window)
{
    int64_t rank = window->rank;
    cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    RtDescriptor made = rt_backend_new(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &rank);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, rank,
                   window->before);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, rank,
                   window->after);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, rank,
                   window->dilation);
    rt_backend_set(made, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, rank,
                   window->stride);
    rt_cudnn_check(cudnnBackendFinalize(made), "cudnnBackendFinalize (a convolution's window)");
    return made;
}

RtConvGraph rt_conv_graph(cudnnHandle_t handle, const RtConvProblem *problem)
{
    RtConvGraph made = {.handle = handle, .numbers = problem->numbers};
    RtDescriptor *part = made.parts;
    const Operation *names = &operations[problem->result];
    RtDescriptor operation = *part++ = rt_backend_new(names->type);
    for (RtConvRole role = 0; role < RT_CONV_ROLES; role++)
        rt_backend_set_descriptor(operation, names->tensors[role],
                                  *part++ = new_tensor(problem, role));
    rt_backend_set_descriptor(operation, names->convolution,
                              *part = new_convolution(&problem->window));
    float alpha = 1, beta = 0;
    rt_backend_set(operation, names->alpha, CUDNN_TYPE_FLOAT, 1, &alpha);
    rt_backend_set(operation, names->beta, CUDNN_TYPE_FLOAT, 1, &beta);
    rt_cudnn_check(cudnnBackendFinalize(operation), "cudnnBackendFinalize (a convolution)");

    made.graph = rt_backend_new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    rt_backend_set_descriptor(made.graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    rt_backend_set(made.graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    rt_cudnn_check(cudnnBackendFinalize(made.graph),
                   "cudnnBackendFinalize (a convolution's graph)");
    return made;
}

static RtDescriptor add_candidates(RtConvGraph *graph, cudnnBackendHeurMode_t mode)
{
    RtDescriptor heuristic = rt_backend_new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    rt_backend_set_descriptor(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph->graph);
    rt_backend_set(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    cudnnStatus_t status = cudnnBackendFinalize(heuristic);
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED)
        return heuristic;
    rt_cudnn_check(status, "cudnnBackendFinalize (a convolution's heuristic)");

    int64_t room = rt_backend_get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    if (room == 0)
        return heuristic;
    RtDescriptor *all = rt_allocate(graph->n_candidates + room, sizeof *all);
    RtDescriptor *added = all + graph->n_candidates;
    for (int64_t i = 0; i < graph->n_candidates + room; i++)
        all[i] = i < graph->n_candidates ? graph->candidates[i]
                                         : rt_backend_new(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = rt_backend_get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, room, added);
    for (int64_t i = count; i < room; i++)
        rt_backend_free(added[i]);
    free(graph->candidates);
    graph->candidates = all;
    graph->n_candidates += (int)rt_least(count, room);
    return heuristic;
}

void rt_conv_list_candidates(RtConvGraph *graph)
{
    graph->heuristics[0] = add_candidates(graph, CUDNN_HEUR_MODE_A);
    graph->heuristics[1] = add_candidates(graph, CUDNN_HEUR_MODE_FALLBACK);
}

static bool is_ruled_out(cudnnBackendNumericalNote_t note, RtNumbers numbers)
{
    /* On float32, tensor cores mean TF32, and down-conversion means 16 bits. */
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && numbers == RT_NUMBERS_F32);
}

static bool has_fit_numerics(RtDescriptor candidate, RtNumbers numbers)
{
    RtDescriptor engine = rt_backend_new(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    rt_backend_get(candidate, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                   &engine);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count =
        rt_backend_get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                       CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);
    rt_backend_free(engine);
    for (int64_t i = 0; i < rt_least(count, CUDNN_NUMERICAL_NOTE_TYPE_COUNT); i++)
        if (is_ruled_out(notes[i], numbers))
            return false;
    return true;
}

RtConvPlan rt_conv_plan(const RtConvGraph *graph, int candidate)
{
    RtConvPlan plan = {0};
    if (!has_fit_numerics(graph->candidates[candidate], graph->numbers))
        return plan;
    RtDescriptor made = rt_backend_new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    rt_backend_set_descriptor(made, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                              graph->candidates[candidate]);
    rt_backend_set(made, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->handle);
    /* The heuristics only guess, and engines decline with statuses of every category. */
    if (cudnnBackendFinalize(made) != CUDNN_STATUS_SUCCESS) {
        rt_backend_free(made);
        return plan;
    }
    plan.descriptor = made;
    rt_backend_get(made, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                   &plan.workspace_bytes);
    return plan;
}
