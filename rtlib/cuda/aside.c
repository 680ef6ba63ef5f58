/* The second stream, for the steps that a routine sets aside. In a graph they are a branch. */
#include <stdlib.h>

#include "rtlib/cuda/state.h"

/* If more steps than this are under way, a wait is for a later one than it need be. */
enum { EVENTS = 32 };

struct RtAside {
    RtFrame frame;
    cudaEvent_t forked, finished[EVENTS];
    int begun, marked, awaited; /* counts of this routine's steps */
};

RtAside *rt_aside_open(void)
{
    RtAside *aside = rt_allocate(1, sizeof *aside);
    aside->frame.stream = rt_cuda_new_stream(RT_STREAM_IDLE);
    aside->forked = rt_cuda_new_event(cudaEventDisableTiming);
    for (int i = 0; i < EVENTS; i++)
        aside->finished[i] = rt_cuda_new_event(cudaEventDisableTiming);
    return aside;
}

void rt_aside_close(RtAside *aside)
{
    rt_cuda_end_stream(aside->frame.stream);
    rt_cuda_end_event(aside->forked);
    for (int i = 0; i < EVENTS; i++)
        rt_cuda_end_event(aside->finished[i]);
    free(aside);
}

static void mark_latest(RtAside *aside)
{
    if (aside->marked < aside->begun)
        rt_cuda_record(aside->finished[aside->begun % EVENTS], aside->frame.stream);
    aside->marked = aside->begun;
}

const RtFrame *rt_aside(const RtFrame *frame)
{
    RtAside *aside = frame->process->device->aside;
    cudaStream_t stream = aside->frame.stream;
    mark_latest(aside);
    aside->begun++;
    rt_cuda_record(aside->forked, rt_cuda_stream(frame));
    rt_cuda_follow(stream, aside->forked);
    aside->frame = *frame;
    aside->frame.stream = stream;
    return &aside->frame;
}

void rt_await_aside(const RtFrame *frame, int count)
{
    RtAside *aside = frame->process->device->aside;
    if (count <= aside->awaited)
        return;
    mark_latest(aside);
    rt_cuda_follow(frame->process->device->compute, aside->finished[count % EVENTS]);
    aside->awaited = count;
}

void rt_aside_await_all(const RtFrame *frame)
{
    rt_await_aside(frame, frame->process->device->aside->begun);
}

void rt_aside_end_routine(const RtFrame *frame)
{
    RtAside *aside = frame->process->device->aside;
    rt_aside_await_all(frame);
    aside->begun = aside->marked = aside->awaited = 0;
}
