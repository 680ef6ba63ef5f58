/* Hands each call to shared memory or, in a run that MPI started, to the network. */
#include "rtlib/transport/transport.h"

#include <stdlib.h>

#include "rtlib/support.h"
#include "rtlib/transport/remote.h"
#include "rtlib/transport/shared.h"

/* One of the two is NULL. */
struct RtTransport {
    RtShared *shared;
    RtRemote *remote;
};

RtTransport *rt_transport_open(const RtPlan *plan, const RtPlace *place, bool spin)
{
    RtTransport *transport = rt_allocate(1, sizeof *transport);
    RT_ON_FAILURE(free, transport);
    if (place->networked)
        transport->remote = rt_remote_open(plan, place, spin);
    else
        transport->shared = rt_shared_open(plan, place, spin);
    return transport;
}

void rt_transport_close(RtTransport *transport)
{
    if (transport->remote)
        rt_remote_close(transport->remote);
    else
        rt_shared_close(transport->shared);
    free(transport);
}

void rt_transport_set_chores(RtTransport *transport, RtChores *chores, void *context)
{
    if (transport->remote)
        rt_remote_set_chores(transport->remote, chores, context);
    else
        rt_shared_set_chores(transport->shared, chores, context);
}

void rt_transport_do_chores(RtTransport *transport)
{
    if (transport->remote && transport->remote->patience.chores)
        transport->remote->patience.chores(transport->remote->patience.context);
    if (transport->shared && transport->shared->chores)
        transport->shared->chores(transport->shared->chores_context);
}

void rt_barrier(RtTransport *transport)
{
    if (transport->remote)
        rt_remote_barrier(transport->remote);
    else
        rt_shared_barrier(transport->shared);
}

void *rt_queues_open(RtTransport *transport, const RtTaskPlan *task, int64_t board_bytes)
{
    if (transport->remote)
        return rt_remote_queues_open(transport->remote, task, board_bytes);
    return rt_shared_queues_open(transport->shared, task, board_bytes);
}

void rt_queues_close(RtTransport *transport)
{
    if (transport->remote)
        rt_remote_queues_close(transport->remote);
    else
        rt_shared_queues_close(transport->shared);
}

void *rt_send_begin(RtTransport *transport, int channel, int peer)
{
    if (transport->remote)
        return rt_remote_send_begin(transport->remote, channel, peer);
    return rt_shared_send_begin(transport->shared, channel, peer);
}

void rt_send_end(RtTransport *transport, int channel, int peer)
{
    if (transport->remote)
        rt_remote_send_end(transport->remote, channel, peer);
    else
        rt_shared_send_end(transport->shared, channel, peer);
}

const void *rt_receive_begin(RtTransport *transport, int channel, int peer)
{
    if (transport->remote)
        return rt_remote_receive_begin(transport->remote, channel, peer);
    return rt_shared_receive_begin(transport->shared, channel, peer);
}

void rt_receive_end(RtTransport *transport, int channel, int peer)
{
    if (transport->remote)
        rt_remote_receive_end(transport->remote, channel, peer);
    else
        rt_shared_receive_end(transport->shared, channel, peer);
}

void rt_all_reduce(RtTransport *transport, const RtTeam *team, float *values, int64_t count)
{
    if (transport->remote)
        rt_remote_all_reduce(transport->remote, team, values, count);
    else
        rt_shared_all_reduce(transport->shared, team, values, count);
}

void rt_reduce_scatter(RtTransport *transport, const RtTeam *team, float *values, int64_t shard)
{
    if (transport->remote)
        rt_remote_reduce_scatter(transport->remote, team, values, shard);
    else
        rt_shared_reduce_scatter(transport->shared, team, values, shard);
}

void rt_all_gather(RtTransport *transport, const RtTeam *team, void *values, int64_t shard_bytes)
{
    if (transport->remote)
        rt_remote_all_gather(transport->remote, team, values, shard_bytes);
    else
        rt_shared_all_gather(transport->shared, team, values, shard_bytes);
}

void rt_meet(RtTransport *transport, const RtTeam *team)
{
    if (transport->remote)
        rt_remote_meet(transport->remote, team);
    else
        rt_shared_meet(transport->shared, team);
}

void rt_aside_send(RtTransport *transport, RtLine line, int peer, const void *bytes, int64_t size)
{
    if (transport->remote)
        rt_remote_aside_send(line, peer, bytes, size);
    else
        rt_shared_aside_send(transport->shared, line, peer, bytes, size);
}

void rt_aside_receive(RtTransport *transport, RtLine line, int peer, void *bytes, int64_t size)
{
    if (transport->remote)
        rt_remote_aside_receive(transport->remote, line, peer, bytes, size, true);
    else
        rt_shared_aside_receive(transport->shared, line, peer, bytes, size, true);
}

bool rt_aside_poll(RtTransport *transport, int peer, void *bytes, int64_t size)
{
    if (transport->remote)
        return rt_remote_aside_receive(transport->remote, RT_STEP_LINE, peer, bytes, size, false);
    return rt_shared_aside_receive(transport->shared, RT_STEP_LINE, peer, bytes, size, false);
}
