/* Runs routines. The first run of each is eager. After that, one is recorded once for each set of
 * addresses that it sees, as CUDA graphs with its interludes between them, and then replayed. */
#include <stdlib.h>
#include <string.h>

#include "rtlib/cuda/kernels.h"
#include "rtlib/cuda/state.h"

/* Of one routine. Tables repeat, so evicting would only thrash: further addresses run eagerly. */
enum { MOST_RECORDINGS = 128 };

/* A graph and then an interlude. Either may be missing. */
typedef struct {
    cudaGraphExec_t graph;
    RtInterlude interlude;
} Segment;

typedef struct {
    const void *stash, *received, *sent;
    RtGroupView *groups;
    int n_segments;
    Segment *segments;
} Recording;

typedef struct {
    bool has_run;
    int n_recordings;
    Recording recordings[MOST_RECORDINGS];
} History;

struct RtGraphs {
    bool enabled;
    int n_routines;
    History *histories;
    Recording *open; /* while capturing */
};

RtGraphs *rt_graphs_open(const RtProgram *program)
{
    const char *setting = getenv("PIPECC_GRAPHS");
    RtGraphs *graphs = rt_allocate(1, sizeof *graphs);
    graphs->enabled = !setting || strcmp(setting, "0") != 0;
    graphs->n_routines = program->n_routines;
    graphs->histories = rt_allocate(program->n_routines, sizeof *graphs->histories);
    return graphs;
}

static void drop_recording(Recording *recording)
{
    for (int i = 0; i < recording->n_segments; i++)
        if (recording->segments[i].graph)
            rt_cuda_check(cudaGraphExecDestroy(recording->segments[i].graph), "releasing a graph");
    free(recording->segments);
    free(recording->groups);
}

void rt_graphs_drop(RtGraphs *graphs)
{
    for (int i = 0; i < graphs->n_routines; i++) {
        History *history = &graphs->histories[i];
        while (history->n_recordings > 0)
            drop_recording(&history->recordings[--history->n_recordings]);
    }
}

void rt_graphs_close(RtGraphs *graphs)
{
    rt_graphs_drop(graphs);
    free(graphs->histories);
    free(graphs);
}

bool rt_cuda_is_capturing(const RtFrame *frame)
{
    return frame->process->device->graphs->open != NULL;
}

static size_t views_bytes(const RtFrame *frame)
{
    return frame->process->plan->n_groups * sizeof *frame->groups;
}

static const Recording *find_recording(const History *history, const RtFrame *frame)
{
    for (int i = 0; i < history->n_recordings; i++) {
        const Recording *recording = &history->recordings[i];
        if (recording->stash == frame->stash && recording->received == frame->received &&
            recording->sent == frame->sent &&
            memcmp(recording->groups, frame->groups, views_bytes(frame)) == 0)
            return recording;
    }
    return NULL;
}

/* NCCL's threads must stay free to make calls that a capture forbids. */
static void begin_segment(const RtFrame *frame)
{
    rt_cuda_check(cudaStreamBeginCapture(rt_cuda_stream(frame), cudaStreamCaptureModeThreadLocal),
                  "starting to capture a graph");
}

static void end_segment(const RtFrame *frame, Recording *recording, RtInterlude interlude)
{
    Segment segment = {.interlude = interlude};
    cudaGraph_t graph;
    size_t n_nodes = 0;
    rt_cuda_check(cudaStreamEndCapture(rt_cuda_stream(frame), &graph), "capturing a graph");
    rt_cuda_check(cudaGraphGetNodes(graph, NULL, &n_nodes), "measuring a graph");
    if (n_nodes > 0)
        rt_cuda_check(cudaGraphInstantiateWithFlags(&segment.graph, graph,
                                                    cudaGraphInstantiateFlagUseNodePriority),
                      "building a graph");
    rt_cuda_check(cudaGraphDestroy(graph), "releasing a graph");

    recording->segments = rt_grow(recording->segments, recording->n_segments, sizeof segment);
    recording->segments[recording->n_segments++] = segment;
}

void rt_device_interlude(const RtFrame *frame, RtInterlude interlude)
{
    Recording *open = frame->process->device->graphs->open;
    rt_aside_await_all(frame);
    if (open) {
        end_segment(frame, open, interlude);
        begin_segment(frame);
    } else {
        interlude.run(frame, &interlude);
    }
}

static void run_code(const RtRoutine *routine, const RtFrame *frame)
{
    routine->run(frame);
    rt_aside_end_routine(frame);
}

/* Runs nothing. */
static const Recording *record(RtGraphs *graphs, History *history, const RtRoutine *routine,
                               const RtFrame *frame)
{
    Recording *recording = &history->recordings[history->n_recordings++];
    *recording = (Recording){frame->stash, frame->received, frame->sent,
                             .groups = rt_copy(frame->groups, views_bytes(frame))};
    graphs->open = recording;
    begin_segment(frame);
    run_code(routine, frame);
    end_segment(frame, recording, (RtInterlude){0});
    graphs->open = NULL;
    return recording;
}

static void replay(const Recording *recording, const RtRoutine *routine, const RtFrame *frame)
{
    for (int i = 0; i < recording->n_segments; i++) {
        const Segment *segment = &recording->segments[i];
        if (segment->graph)
            rt_cuda_check(cudaGraphLaunch(segment->graph, rt_cuda_stream(frame)), routine->name);
        if (segment->interlude.run)
            segment->interlude.run(frame, &segment->interlude);
    }
}

void rt_device_run(RtProcess *process, int routine, RtFrame *frame)
{
    RtDevice *device = process->device;
    RtGraphs *graphs = device->graphs;
    History *history = &graphs->histories[routine];
    const RtRoutine *code = &process->stage->programs[process->data->task].routines[routine];
    rt_cuda_do_chores(process);
    frame->stream = device->compute;
    frame->scalars = device->scalars;
    rt_cuda_set_scalars(device->compute, device->scalars, rt_frame_scalars(frame));

    const Recording *recording = find_recording(history, frame);
    if (!recording && graphs->enabled && history->has_run &&
        history->n_recordings < MOST_RECORDINGS)
        recording = record(graphs, history, code, frame);
    if (recording)
        replay(recording, code, frame);
    else
        run_code(code, frame);
    history->has_run = true;
    rt_control_note_progress();
}
