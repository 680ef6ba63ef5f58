/* Streams and events, with every status checked, and the host's waits for them. */
#include <time.h>

#include "rtlib/cuda/state.h"

enum { SHORTEST_NAP = 10000, LONGEST_NAP = 500000 }; /* in nanoseconds */

cudaStream_t rt_cuda_new_stream(RtUrgency urgency)
{
    cudaStream_t stream;
    rt_cuda_check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -(int)urgency),
                  "making a stream");
    return stream;
}

void rt_cuda_end_stream(cudaStream_t stream)
{
    rt_cuda_check(cudaStreamSynchronize(stream), "finishing a stream's work");
    rt_cuda_check(cudaStreamDestroy(stream), "releasing a stream");
}

cudaEvent_t rt_cuda_new_event(unsigned flags)
{
    cudaEvent_t event;
    rt_cuda_check(cudaEventCreateWithFlags(&event, flags), "making an event");
    return event;
}

void rt_cuda_end_event(cudaEvent_t event)
{
    rt_cuda_check(cudaEventDestroy(event), "releasing an event");
}

void rt_cuda_record(cudaEvent_t event, cudaStream_t stream)
{
    rt_cuda_check(cudaEventRecord(event, stream), "recording an event");
}

void rt_cuda_follow(cudaStream_t stream, cudaEvent_t event)
{
    rt_cuda_check(cudaStreamWaitEvent(stream, event, 0), "ordering two streams");
}

bool rt_cuda_has_happened(cudaEvent_t event)
{
    cudaError_t status = cudaEventQuery(event);
    if (status == cudaErrorNotReady) {
        (void)cudaGetLastError(); /* or a library could take it for an error of its own */
        return false;
    }
    rt_cuda_check(status, "the work on the GPU");
    return true;
}

void rt_cuda_await(RtProcess *process, cudaEvent_t event)
{
    for (long nap = SHORTEST_NAP; !rt_cuda_has_happened(event);
         nap = rt_least(2 * nap, LONGEST_NAP)) {
        rt_cuda_do_chores(process);
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    }
}

void rt_cuda_drain(RtProcess *process)
{
    rt_cuda_record(process->device->drained, process->device->compute);
    rt_cuda_await(process, process->device->drained);
}
