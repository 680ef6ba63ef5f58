/* Input rows. The host runs ahead of the device: it gathers a microbatch into pinned memory, which
 * a stream of its own carries to a ring on the device while earlier routines still compute. The
 * host waits only when it is a whole ring ahead. */
#include <stdlib.h>

#include "rtlib/cuda/state.h"

enum { FEWEST_SLOTS = 2, MOST_SLOTS = 64, RING_BYTES = 16 << 20 };

typedef struct {
    int n_slots; /* 0 until the input is first read: most stages read few */
    int64_t stride, reads;
    char *pinned, *staged;
    cudaEvent_t arrived[MOST_SLOTS], taken[MOST_SLOTS];
} Ring;

struct RtUploads {
    cudaStream_t stream;
    Ring *rings; /* by input */
};

RtUploads *rt_uploads_open(const RtPlan *plan)
{
    RtUploads *uploads = rt_allocate(1, sizeof *uploads);
    uploads->stream = rt_cuda_new_stream(RT_STREAM_USUAL);
    uploads->rings = rt_allocate(plan->n_inputs, sizeof *uploads->rings);
    return uploads;
}

static void open_ring(RtProcess *process, Ring *ring, int64_t bytes)
{
    ring->stride = rt_device_aligned(bytes);
    ring->n_slots = rt_most(FEWEST_SLOTS, rt_least(MOST_SLOTS, RING_BYTES / ring->stride));
    ring->pinned = rt_cuda_pin(ring->n_slots * ring->stride, cudaHostAllocDefault);
    ring->staged = rt_device_allocate(process, ring->n_slots * ring->stride, "reading rows ahead");
    for (int i = 0; i < ring->n_slots; i++) {
        ring->arrived[i] = rt_cuda_new_event(cudaEventDisableTiming);
        ring->taken[i] = rt_cuda_new_event(cudaEventDisableTiming);
    }
}

static void close_ring(RtProcess *process, Ring *ring)
{
    for (int i = 0; i < ring->n_slots; i++) {
        rt_cuda_end_event(ring->arrived[i]);
        rt_cuda_end_event(ring->taken[i]);
    }
    rt_device_free(process, ring->staged, ring->n_slots * ring->stride);
    rt_cuda_unpin(ring->pinned);
}

void rt_uploads_close(RtProcess *process, RtUploads *uploads)
{
    rt_cuda_end_stream(uploads->stream);
    for (int i = 0; i < process->plan->n_inputs; i++)
        if (uploads->rings[i].n_slots)
            close_ring(process, &uploads->rings[i]);
    free(uploads->rings);
    free(uploads);
}

void rt_device_read_input(const RtFrame *frame, int input, void *values)
{
    RtProcess *process = frame->process;
    RtUploads *uploads = process->device->uploads;
    Ring *ring = &uploads->rings[input];
    int64_t bytes = rt_type_bytes(&process->plan->inputs[input].type);
    if (bytes == 0)
        return;
    if (!ring->n_slots)
        open_ring(process, ring, bytes);
    int slot = ring->reads % ring->n_slots;
    char *pinned = ring->pinned + slot * ring->stride, *staged = ring->staged + slot * ring->stride;
    if (ring->reads++ >= ring->n_slots) {
        rt_cuda_await(process, ring->arrived[slot]);
        rt_cuda_follow(uploads->stream, ring->taken[slot]);
    }
    rt_data_read(process->data, frame->step, frame->microbatch, input, pinned);
    rt_cuda_check(cudaMemcpyAsync(staged, pinned, bytes, cudaMemcpyHostToDevice, uploads->stream),
                  "copying rows to the GPU");
    rt_cuda_record(ring->arrived[slot], uploads->stream);

    rt_cuda_follow(rt_cuda_stream(frame), ring->arrived[slot]);
    rt_device_copy(process, values, staged, bytes);
    rt_cuda_record(ring->taken[slot], rt_cuda_stream(frame));
}
