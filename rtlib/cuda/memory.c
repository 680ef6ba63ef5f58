/* A GPU's memory, and what to tell the user when there is too little. */
#include "rtlib/cuda/kernels.h"
#include "rtlib/cuda/peers.h"
#include "rtlib/workspace.h"

int64_t rt_device_aligned(int64_t bytes)
{
    return rt_divide_up(bytes, RT_CUDA_ALIGNMENT) * RT_CUDA_ALIGNMENT;
}

int64_t rt_cuda_need(const RtProcess *process, RtTask task)
{
    return process->values_bytes + rt_workspace_bytes(process, task) +
           rt_cuda_queues_bytes(process, task);
}

[[noreturn]] static void fail_for_memory(const RtProcess *process, int64_t bytes,
                                         const char *purpose)
{
    const RtDevice *device = process->device;
    size_t free_bytes, total_bytes;
    rt_cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the GPU's free memory");
    RtText sharers = {""};
    if (device->n_sharers > 1)
        rt_text_append(&sharers, ", and %s for the %d processes that share this GPU",
                       rt_bytes_text(device->shared_need).text, device->n_sharers);
    rt_fail("%s needs %s of GPU memory, but GPU %d has %s free of %s\n"
            "  note: the plan needs %s for stage %d%s, besides the libraries' own%s",
            purpose, rt_bytes_text(bytes).text, device->index,
            rt_bytes_text((int64_t)free_bytes).text, rt_bytes_text((int64_t)total_bytes).text,
            rt_bytes_text(device->own_need).text, process->stage->index, sharers.text,
            RT_CUDA_MEMORY_ADVICE);
}

void *rt_device_allocate(RtProcess *process, int64_t bytes, const char *purpose)
{
    void *memory;
    cudaError_t status = cudaMalloc(&memory, rt_most(bytes, 1));
    if (status == cudaErrorMemoryAllocation)
        fail_for_memory(process, bytes, purpose);
    rt_cuda_check(status, "allocating memory");
    rt_device_clear(process, memory, bytes);
    rt_cuda_drain(process); /* another stream or process may be the first to use it */
    return memory;
}

void rt_device_free(RtProcess *process, void *memory, int64_t bytes)
{
    rt_cuda_check(cudaFree(memory), "releasing memory");
}

void *rt_cuda_pin(int64_t bytes, unsigned flags)
{
    void *memory;
    cudaError_t status = cudaHostAlloc(&memory, rt_most(bytes, 1), flags);
    if (status == cudaErrorMemoryAllocation)
        rt_fail("copying to and from the GPU needs %s of pinned memory, which is more than this "
                "machine will give",
                rt_bytes_text(bytes).text);
    rt_cuda_check(status, "pinning memory");
    return memory;
}

void rt_cuda_unpin(void *memory)
{
    rt_cuda_check(cudaFreeHost(memory), "releasing pinned memory");
}

void *rt_cuda_workspace(const RtFrame *frame, int64_t bytes)
{
    RtProcess *process = frame->process;
    RtDevice *device = process->device;
    RtCudaWorkspace *space = &device->workspaces[frame->stream != device->compute];
    if (space->memory && bytes <= space->bytes)
        return space->memory;
    if (rt_cuda_is_capturing(frame))
        rt_fail("internal: a library call wants more work space than in its routine's first run");
    if (space->memory) {
        rt_cuda_record(device->drained, rt_cuda_stream(frame));
        rt_cuda_await(process, device->drained);
        rt_graphs_drop(device->graphs);
        rt_device_free(process, space->memory, space->bytes);
    }
    space->memory = rt_device_allocate(process, bytes, "a library call's work space");
    space->bytes = bytes;
    return space->memory;
}

static void copy(RtProcess *process, void *to, const void *from, int64_t bytes,
                 enum cudaMemcpyKind kind)
{
    if (bytes > 0)
        rt_cuda_check(cudaMemcpyAsync(to, from, bytes, kind, process->device->compute),
                      "copying memory");
}

void *rt_cuda_upload(const RtFrame *frame, const void *values, int64_t bytes)
{
    void *memory = rt_device_allocate(frame->process, bytes, "a constant");
    copy(frame->process, memory, values, bytes, cudaMemcpyHostToDevice);
    rt_cuda_drain(frame->process);
    return memory;
}

void *rt_device_borrow(RtProcess *process, void *memory, int64_t bytes)
{
    void *borrowed = rt_map(bytes, "moving weights to or from the GPU");
    copy(process, borrowed, memory, bytes, cudaMemcpyDeviceToHost);
    rt_cuda_drain(process);
    return borrowed;
}

void rt_device_give_back(RtProcess *process, void *memory, int64_t bytes, void *borrowed,
                         bool changed)
{
    if (changed) {
        copy(process, memory, borrowed, bytes, cudaMemcpyHostToDevice);
        rt_cuda_drain(process);
    }
    rt_unmap(borrowed, bytes);
}

void rt_device_clear(RtProcess *process, void *memory, int64_t bytes)
{
    if (bytes > 0)
        rt_cuda_check(cudaMemsetAsync(memory, 0, bytes, process->device->compute),
                      "clearing memory");
}

void rt_device_copy(RtProcess *process, void *to, const void *from, int64_t bytes)
{
    copy(process, to, from, bytes, cudaMemcpyDeviceToDevice);
}

void rt_device_divide(RtProcess *process, float *values, int64_t count, float divisor)
{
    rt_cuda_divide(process->device->compute, values, count, divisor);
}

void rt_device_narrow(RtProcess *process, uint16_t *to, const float *from, int64_t count)
{
    rt_cuda_narrow(process->device->compute, to, from, count);
}
