/* Messages over the network. Each end of a queue has a ring of the channel's slots, and the
 * receiver has a receive posted for every free one, so that messages travel while both ends
 * compute. */
#include "rtlib/transport/remote.h"

#include <stdlib.h>

#include "rtlib/support.h"

RtRemote *rt_remote_open(const RtPlan *plan, const RtPlace *place, bool spin)
{
    RtRemote *remote = rt_allocate(1, sizeof *remote);
    *remote = (RtRemote){
        .plan = plan,
        .place = *place,
        .patience = {.spin = spin},
        .everyone = {place->n_ranks, rt_allocate(place->n_ranks, sizeof(int)), place->rank},
        .transfers = rt_allocate(2 * place->n_ranks, sizeof *remote->transfers),
        .lanes = rt_allocate(RT_LANES_FLOATS, sizeof *remote->lanes),
        .polled = rt_allocate(place->n_ranks, sizeof *remote->polled),
    };
    for (int rank = 0; rank < place->n_ranks; rank++)
        remote->everyone.ranks[rank] = rank;
    return remote;
}

void rt_remote_close(RtRemote *remote)
{
    rt_remote_barrier(remote);
    free(remote->everyone.ranks);
    free(remote->transfers);
    free(remote->lanes);
    free(remote->polled);
    free(remote);
}

void rt_remote_set_chores(RtRemote *remote, RtChores *chores, void *context)
{
    remote->patience.chores = chores;
    remote->patience.context = context;
}

void rt_remote_barrier(RtRemote *remote)
{
    rt_remote_meet(remote, &remote->everyone);
}

static RtRing *make_rings(const RtRemote *remote, int channel, int other_stage)
{
    int replicas = remote->plan->replicas[other_stage];
    int first = rt_first_rank(remote->plan, other_stage);
    RtRing *rings = rt_allocate(replicas, sizeof *rings);
    for (int i = 0; i < replicas; i++)
        rings[i] = (RtRing){&remote->task->channels[channel], .peer = first + i,
                            .tag = RT_TAG_CHANNELS + 2 * channel};
    return rings;
}

void *rt_remote_queues_open(RtRemote *remote, const RtTaskPlan *task, int64_t board_bytes)
{
    if (RT_TAG_CHANNELS + 2 * task->n_channels > RT_MOST_TAG)
        rt_fail("%d channels are more than MPI has tags for; use fewer stages", task->n_channels);
    remote->task = task;
    remote->outgoing = rt_allocate(task->n_channels, sizeof *remote->outgoing);
    remote->incoming = rt_allocate(task->n_channels, sizeof *remote->incoming);
    for (int i = 0; i < task->n_channels; i++) {
        remote->outgoing[i] = make_rings(remote, i, task->channels[i].to_stage);
        remote->incoming[i] = make_rings(remote, i, task->channels[i].from_stage);
    }
    remote->board_bytes = board_bytes;
    return remote->board = rt_map(board_bytes, "ordering the transfers");
}

static void give_memory(RtRing *ring)
{
    ring->slots = rt_map(ring->channel->slots * ring->channel->bytes, "a queue between stages");
    ring->transfers = rt_allocate(ring->channel->slots, sizeof *ring->transfers);
}

static char *slot_of(const RtRing *ring, int64_t message)
{
    return ring->slots + message % ring->channel->slots * ring->channel->bytes;
}

static RtTransfer **transfer_of(const RtRing *ring, int64_t message)
{
    return &ring->transfers[message % ring->channel->slots];
}

static void await_slot(const RtRemote *remote, const RtRing *ring, int64_t message)
{
    rt_network_wait(*transfer_of(ring, message), &remote->patience);
    *transfer_of(ring, message) = NULL;
}

/* A credit says that the receiver is done with a message. Without them, MPI would let a sender of
 * small messages run ahead until the receiver's memory was full. */
static void await_credits(const RtRemote *remote, RtRing *ring, int64_t credits)
{
    for (; ring->credits < credits; ring->credits++)
        rt_network_wait(rt_network_receive(ring->peer, ring->tag + 1, NULL, 0), &remote->patience);
}

void *rt_remote_send_begin(RtRemote *remote, int channel, int peer)
{
    RtRing *ring = &remote->outgoing[channel][peer];
    if (!ring->slots)
        give_memory(ring);
    /* Both rings hold messages. Empty ones stand for a device's slots, and so get no such slack. */
    int room = ring->channel->slots * (ring->channel->bytes ? 2 : 1);
    await_credits(remote, ring, ring->messages + 1 - room);
    await_slot(remote, ring, ring->messages);
    return slot_of(ring, ring->messages);
}

void rt_remote_send_end(RtRemote *remote, int channel, int peer)
{
    RtRing *ring = &remote->outgoing[channel][peer];
    int64_t message = ring->messages++;
    *transfer_of(ring, message) =
        rt_network_send(ring->peer, ring->tag, slot_of(ring, message), ring->channel->bytes);
}

static void post_receive(RtRing *ring, int64_t message)
{
    *transfer_of(ring, message) =
        rt_network_receive(ring->peer, ring->tag, slot_of(ring, message), ring->channel->bytes);
}

const void *rt_remote_receive_begin(RtRemote *remote, int channel, int peer)
{
    RtRing *ring = &remote->incoming[channel][peer];
    if (!ring->slots) {
        give_memory(ring);
        for (int message = 0; message < ring->channel->slots; message++)
            post_receive(ring, message);
    }
    await_slot(remote, ring, ring->messages);
    return slot_of(ring, ring->messages);
}

void rt_remote_receive_end(RtRemote *remote, int channel, int peer)
{
    RtRing *ring = &remote->incoming[channel][peer];
    post_receive(ring, ring->messages++ + ring->channel->slots);
    rt_network_hand_over(ring->peer, ring->tag + 1, NULL, 0);
}

static void close_rings(const RtRemote *remote, RtRing *rings, int other_stage, bool outgoing)
{
    for (RtRing *ring = rings; ring < rings + remote->plan->replicas[other_stage]; ring++) {
        if (!ring->slots)
            continue;
        if (outgoing)
            await_credits(remote, ring, ring->messages);
        for (int slot = 0; slot < ring->channel->slots; slot++) {
            if (!outgoing)
                rt_network_cancel(ring->transfers[slot]);
            await_slot(remote, ring, slot);
        }
        rt_unmap(ring->slots, ring->channel->slots * ring->channel->bytes);
        free(ring->transfers);
    }
    free(rings);
}

void rt_remote_queues_close(RtRemote *remote)
{
    for (int i = 0; i < remote->task->n_channels; i++) {
        close_rings(remote, remote->outgoing[i], remote->task->channels[i].to_stage, true);
        close_rings(remote, remote->incoming[i], remote->task->channels[i].from_stage, false);
    }
    /* A receive that is yet to be cancelled must not take a message of the next task. */
    rt_remote_barrier(remote);
    free(remote->outgoing);
    free(remote->incoming);
    rt_unmap(remote->board, remote->board_bytes);
}
