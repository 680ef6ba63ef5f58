/* The insides of a GPU as a device. One thread makes every CUDA and NCCL call. */
#ifndef RTLIB_CUDA_STATE_H
#define RTLIB_CUDA_STATE_H

#include "rtlib/cuda/support.h"
#include "rtlib/device.h"

#define RT_CUDA_MEMORY_ADVICE                                                                      \
    "\n  note: to need less GPU memory, compile with --recompute always, a --memory limit, a"      \
    " smaller --microbatch or more --stages"

typedef struct RtAside RtAside;
typedef struct RtGraphs RtGraphs;
typedef struct RtUploads RtUploads;
typedef struct RtDownloads RtDownloads;
typedef struct RtPeers RtPeers;

typedef struct {
    void *memory;
    int64_t bytes;
} RtCudaWorkspace;

struct RtDevice {
    int index;
    bool uses_nccl;
    int n_sharers; /* the processes on this GPU */
    /* What the plan takes for the run's first task: in this process, and in all on this GPU. */
    int64_t own_need, shared_need;

    cudaStream_t compute;
    RtAside *aside;
    cudaEvent_t drained;
    RtScalars *scalars;
    RtCudaFault *fault, *fault_for_kernels;
    RtCudaWorkspace workspaces[2]; /* for the calls on `compute`, and for those aside */

    /* During a task. A run of one process has no watchdog. */
    RtGraphs *graphs;
    RtUploads *uploads;
    RtDownloads *downloads;
    RtPeers *peers;
    struct RtWatchdog *watchdog;
};

/* ---- streams.c ---- */

/* Of the kernels that are waiting to start, those of a more urgent stream go first. */
typedef enum { RT_STREAM_IDLE, RT_STREAM_USUAL, RT_STREAM_URGENT } RtUrgency;

cudaStream_t rt_cuda_new_stream(RtUrgency urgency);
void rt_cuda_end_stream(cudaStream_t stream);
cudaEvent_t rt_cuda_new_event(unsigned flags);
void rt_cuda_end_event(cudaEvent_t event);

void rt_cuda_record(cudaEvent_t event, cudaStream_t stream);
/* Holds the stream's later work back until the event's latest record has happened. */
void rt_cuda_follow(cudaStream_t stream, cudaEvent_t event);
bool rt_cuda_has_happened(cudaEvent_t event);

/* The host's only ways to wait for the device, since they keep up its chores. */
void rt_cuda_await(RtProcess *process, cudaEvent_t event);
void rt_cuda_drain(RtProcess *process);

/* ---- device.c ---- */

/* Issues the transfers that are due, looks for failures and delivers downloads. Never waits. */
void rt_cuda_do_chores(RtProcess *process);

/* ---- status.c ---- */

void rt_cuda_check_fault(const RtDevice *device);

/* ---- memory.c ---- */

/* What a task takes on the device, without what the libraries ask for. */
int64_t rt_cuda_need(const RtProcess *process, RtTask task);
void *rt_cuda_pin(int64_t bytes, unsigned flags);
void rt_cuda_unpin(void *memory);

/* ---- aside.c ---- */

RtAside *rt_aside_open(void);
void rt_aside_close(RtAside *aside);
/* Holds `compute` back for every step so far. */
void rt_aside_await_all(const RtFrame *frame);
void rt_aside_end_routine(const RtFrame *frame);

/* ---- graphs.c, uploads.c, downloads.c ---- */

RtGraphs *rt_graphs_open(const RtProgram *program);
/* The device must have finished with them. */
void rt_graphs_drop(RtGraphs *graphs);
void rt_graphs_close(RtGraphs *graphs);

RtUploads *rt_uploads_open(const RtPlan *plan);
void rt_uploads_close(RtProcess *process, RtUploads *uploads);

RtDownloads *rt_downloads_open(RtProcess *process);
/* Those that have arrived. */
void rt_downloads_deliver(const RtDevice *device);
void rt_downloads_close(RtDownloads *downloads);

#endif
