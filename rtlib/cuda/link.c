/* Every call of NCCL. Communicators block and are never aborted: a failure ends the process, the
 * launcher or MPI then ends the others, and the watchdog covers a call that never returns. */
#include "rtlib/cuda/link.h"

#include <nccl.h>
#include <stdlib.h>

/* A receive may wait long on the GPU, and keeps its blocks from the routines meanwhile. */
enum { MOST_BLOCKS_OF_A_QUEUE = 4 };

struct RtLink {
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t handover;
    int self, sender;
};

static void check(ncclResult_t status, const char *what)
{
    if (status == ncclSuccess)
        return;
    /* If the cause is a peer's death, the launcher says which it was and how it died. */
    if (status == ncclRemoteError || status == ncclSystemError)
        sleep(1);
    rt_fail("NCCL: %s failed: %s\n  note: run with NCCL_DEBUG=WARN to learn more", what,
            ncclGetErrorString(status));
}

static RtLink *open_link(RtProcess *process, const RtTeam *team, ncclConfig_t *config)
{
    ncclUniqueId *names = rt_allocate(team->size, sizeof *names);
    if (team->self == 0)
        check(ncclGetUniqueId(names), "preparing a connection");
    rt_all_gather(process->transport, team, names, sizeof *names);
    RtLink *link = rt_allocate(1, sizeof *link);
    check(ncclCommInitRankConfig(&link->communicator, team->size, names[0], team->self, config),
          "connecting GPUs");
    free(names);
    link->stream = rt_cuda_new_stream(RT_STREAM_URGENT);
    link->handover = rt_cuda_new_event(cudaEventDisableTiming);
    link->self = team->self;
    return link;
}

/* NCCL connects, and loads its kernels, at their first use. That is done here, with a trial. */
static float *begin_trial(RtProcess *process, const RtTeam *team)
{
    return rt_device_allocate(process, team->size * sizeof(float), "connecting GPUs");
}

static void end_trial(RtProcess *process, const RtTeam *team, const RtLink *link, float *values)
{
    rt_cuda_check(cudaStreamSynchronize(link->stream), "trying a connection between GPUs");
    rt_link_check(link);
    rt_device_free(process, values, team->size * sizeof(float));
    rt_control_note_progress();
}

RtLink *rt_link_open_for_queue(RtProcess *process, const RtTeam *pair, int sender)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.minCTAs = 1;
    config.maxCTAs = MOST_BLOCKS_OF_A_QUEUE;
    RtLink *link = open_link(process, pair, &config);
    link->sender = sender;
    float *values = begin_trial(process, pair);
    rt_cuda_record(link->handover, process->device->compute);
    rt_link_transfer(link, values, sizeof *values, link->handover, link->handover);
    end_trial(process, pair, link, values);
    return link;
}

RtLink *rt_link_open_for_team(RtProcess *process, const RtTeam *team)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    RtLink *link = open_link(process, team, &config);
    float *values = begin_trial(process, team);
    for (RtCollectiveKind kind = RT_ALL_REDUCE; kind <= RT_ALL_GATHER; kind++)
        rt_link_collective(link, process->device->compute, (RtCollective){kind, values, 1});
    end_trial(process, team, link, values);
    return link;
}

void rt_link_close(RtLink *link)
{
    if (!link)
        return;
    rt_cuda_check(cudaStreamSynchronize(link->stream), "finishing the transfers between GPUs");
    check(ncclCommDestroy(link->communicator), "closing a connection");
    rt_cuda_end_stream(link->stream);
    rt_cuda_end_event(link->handover);
    free(link);
}

void rt_link_check(const RtLink *link)
{
    ncclResult_t status = ncclSuccess;
    if (link)
        check(ncclCommGetAsyncError(link->communicator, &status), "asking after a connection");
    check(status, "a transfer between GPUs");
}

void rt_link_transfer(const RtLink *link, void *memory, int64_t bytes, cudaEvent_t ready,
                      cudaEvent_t done)
{
    int peer = !link->self;
    rt_cuda_follow(link->stream, ready);
    if (link->self == link->sender)
        check(ncclSend(memory, bytes, ncclInt8, peer, link->communicator, link->stream),
              "sending to another stage");
    else
        check(ncclRecv(memory, bytes, ncclInt8, peer, link->communicator, link->stream),
              "receiving from another stage");
    rt_cuda_record(done, link->stream);
}

static ncclResult_t issue(const RtLink *link, RtCollective collective)
{
    float *values = collective.values;
    size_t count = collective.count;
    if (collective.kind == RT_ALL_REDUCE)
        return ncclAllReduce(values, values, count, ncclFloat32, ncclSum, link->communicator,
                             link->stream);
    float *own = values + link->self * count;
    if (collective.kind == RT_REDUCE_SCATTER)
        return ncclReduceScatter(values, own, count, ncclFloat32, ncclSum, link->communicator,
                                 link->stream);
    return ncclAllGather(own, values, count, ncclFloat32, link->communicator, link->stream);
}

void rt_link_collective(const RtLink *link, cudaStream_t compute, RtCollective collective)
{
    rt_cuda_record(link->handover, compute);
    rt_cuda_follow(link->stream, link->handover);
    check(issue(link, collective), "combining the processes' values");
    rt_cuda_record(link->handover, link->stream);
    rt_cuda_follow(compute, link->handover);
}
