/* Gives each process a GPU, and sets it up for the run and for each task. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/cuda/peers.h"
#include "rtlib/cuda/watchdog.h"

#define USE_CPU_ADVICE "\n  note: to train without a GPU, compile with --target cpu"

static int count_gpus(void)
{
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary)
        rt_fail("these stages need a GPU, but there is no NVIDIA driver that can run CUDA %d.%d%s",
                CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, USE_CPU_ADVICE);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
        rt_fail("these stages need a GPU, but the NVIDIA driver shows none%s" USE_CPU_ADVICE,
                getenv("CUDA_VISIBLE_DEVICES") ? "\n  note: CUDA_VISIBLE_DEVICES is set" : "");
    rt_cuda_check(status, "looking for GPUs");
    return count;
}

static bool all_reach_each_other(int count)
{
    for (int from = 0; from < count; from++) {
        for (int to = 0; to < count; to++) {
            int reaches = 1;
            if (from != to)
                rt_cuda_check(cudaDeviceCanAccessPeer(&reaches, from, to), "comparing GPUs");
            if (!reaches)
                return false;
        }
    }
    return true;
}

/* Processes that outnumber the GPUs write into each other's memory, so they need to reach it. */
static int count_usable_gpus(const RtPlace *place)
{
    int count = count_gpus();
    if (count >= place->host.count)
        return place->host.count;
    if (place->host.count < place->n_ranks)
        rt_fail("%d processes are on a host that shows them %d GPU%s, but across hosts each needs "
                "its own\n"
                "  note: put fewer there, and let each of them see all of the host's GPUs",
                place->host.count, count, count > 1 ? "s" : "");
    bool joined = all_reach_each_other(count);
    if (place->rank == 0 && !joined)
        printf("%d processes share the first of %d GPUs, since these lack peer access\n",
               place->n_ranks, count);
    else if (place->rank == 0)
        printf("%d processes share %d GPU%s\n", place->n_ranks, count, count > 1 ? "s" : "");
    return joined ? count : 1;
}

/* Neighbours in the pipeline go together. */
static int gpu_of(const RtPlace *place, int index_on_host, int n_gpus)
{
    return index_on_host * n_gpus / place->host.count;
}

/* Slow, but it lets one GPU test NCCL's paths. NCCL refuses two processes on a GPU unless it takes
 * them for two machines, and it then sends through sockets. */
static bool share_through_nccl(const RtPlace *place)
{
    const char *setting = getenv("PIPECC_NCCL");
    if (!setting || strcmp(setting, "always") != 0)
        return false;
    RtText machine = {""};
    rt_text_append(&machine, "pipecc-%d", place->rank);
    setenv("NCCL_HOSTID", machine.text, 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    return true;
}

static void add_up_needs(RtProcess *process, int n_gpus)
{
    RtDevice *device = process->device;
    const RtPlace *place = &process->place;
    device->own_need = rt_cuda_need(process, process->options->predict ? RT_PREDICT : RT_TRAIN);
    int64_t *needs = rt_process_gather(process, &device->own_need, sizeof device->own_need);
    for (int rank = 0; rank < place->n_ranks; rank++) {
        /* GPUs are shared only in a run on one host, where a rank is an index on it. */
        if (n_gpus == place->host.count ? rank == place->rank
                                        : gpu_of(place, rank, n_gpus) == device->index) {
            device->n_sharers++;
            device->shared_need += needs[rank];
        }
    }
    free(needs);
}

void rt_device_open(RtProcess *process)
{
    const RtPlace *place = &process->place;
    /* Streams beyond this many share the GPU's queues, and hold each other up. */
    if (place->n_ranks > 1)
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    int n_gpus = count_usable_gpus(place);
    RtDevice *device = process->device = rt_allocate(1, sizeof *device);
    device->index = gpu_of(place, place->host.index, n_gpus);
    device->uses_nccl = n_gpus == place->host.count || share_through_nccl(place);
    add_up_needs(process, n_gpus);

    rt_cuda_check(cudaSetDevice(device->index), "opening the GPU");
    device->compute = rt_cuda_new_stream(RT_STREAM_USUAL);
    device->aside = rt_aside_open();
    device->drained = rt_cuda_new_event(cudaEventDisableTiming);
    device->fault = rt_cuda_pin(sizeof *device->fault, cudaHostAllocMapped);
    *device->fault = (RtCudaFault){0};
    void *mapped;
    rt_cuda_check(cudaHostGetDevicePointer(&mapped, device->fault, 0), "mapping pinned memory");
    device->fault_for_kernels = mapped;
    device->scalars = rt_device_allocate(process, sizeof *device->scalars, "starting a stage");
}

void rt_device_close(RtProcess *process)
{
    RtDevice *device = process->device;
    rt_cuda_end_stream(device->compute);
    rt_aside_close(device->aside);
    rt_cuda_end_event(device->drained);
    rt_device_free(process, device->scalars, sizeof *device->scalars);
    for (int i = 0; i < 2; i++)
        if (device->workspaces[i].memory)
            rt_device_free(process, device->workspaces[i].memory, device->workspaces[i].bytes);
    rt_cuda_unpin(device->fault);
    free(device);
    process->device = NULL;
}

void rt_cuda_do_chores(RtProcess *process)
{
    RtDevice *device = process->device;
    if (device->peers) {
        rt_peers_serve(process);
        rt_peers_check(device->peers);
    }
    rt_cuda_check_fault(device);
    if (device->downloads)
        rt_downloads_deliver(device);
}

static void do_chores(void *process)
{
    rt_cuda_do_chores(process);
}

void rt_device_begin_task(RtProcess *process)
{
    RtDevice *device = process->device;
    if (process->place.n_ranks > 1)
        device->watchdog = rt_watchdog_start();
    device->graphs = rt_graphs_open(&process->stage->programs[process->data->task]);
    device->uploads = rt_uploads_open(process->plan);
    device->downloads = rt_downloads_open(process);
    device->peers = rt_peers_open(process);
    rt_transport_set_chores(process->transport, do_chores, process);
}

void rt_device_end_task(RtProcess *process)
{
    RtDevice *device = process->device;
    rt_cuda_drain(process);
    /* A fault or a bad loss ends the run here, before any process can go on to save. */
    rt_cuda_do_chores(process);
    rt_barrier(process->transport);
    rt_transport_set_chores(process->transport, NULL, NULL);

    rt_peers_close(process, device->peers);
    rt_downloads_close(device->downloads);
    rt_uploads_close(process, device->uploads);
    rt_graphs_close(device->graphs);
    if (device->watchdog)
        rt_watchdog_stop(device->watchdog);
    device->peers = NULL;
    device->downloads = NULL;
    device->uploads = NULL;
    device->graphs = NULL;
    device->watchdog = NULL;
}
