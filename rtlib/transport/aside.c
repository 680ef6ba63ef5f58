/* The lines of aside.h: rings of bytes in shared memory, or a tag for each on the network. */
#include <string.h>

#include "rtlib/support.h"
#include "rtlib/transport/remote.h"
#include "rtlib/transport/shared.h"

/* ---- Shared memory ---- */

typedef struct {
    RtCounter *written, *read; /* in bytes */
    char *bytes;
    int64_t capacity;
} Ring;

/* A small model would otherwise touch new pages with each of its first thousand checkpoints. */
static int64_t state_capacity(const RtPlan *plan, int64_t room)
{
    int64_t floats = 1;
    for (int i = 0; i < plan->n_groups; i++)
        floats += plan->groups[i].size;
    return rt_least(floats * sizeof(float), room);
}

static Ring find_ring(const RtShared *shared, RtLine line, int from, int to)
{
    RtWires *wires = &shared->wires[from ? 2 * from - 1 : 2 * to - 2];
    bool bulk = line == RT_STATE_LINE;
    return (Ring){&wires->written[line], &wires->read[line], bulk ? wires->state : wires->steps,
                  bulk ? state_capacity(shared->plan, sizeof wires->state)
                       : (int64_t)sizeof wires->steps};
}

/* Half of a ring at most, so that both ends can copy at once. */
static int64_t next_length(Ring ring, int64_t position, int64_t left)
{
    int64_t half = ring.capacity / 2;
    return rt_least(left, half - position % half);
}

static const RtShared *waiter(const RtShared *shared, RtLine line)
{
    static const RtShared without_chores;
    return line == RT_STEP_LINE ? shared : &without_chores;
}

void rt_shared_aside_send(RtShared *shared, RtLine line, int peer, const void *bytes, int64_t size)
{
    Ring ring = find_ring(shared, line, shared->place.rank, peer);
    for (int64_t done = 0, length; done < size; done += length) {
        int64_t position = ring.written->value;
        length = next_length(ring, position, size - done);
        rt_counter_await(waiter(shared, line), ring.read, position + length - ring.capacity);
        memcpy(ring.bytes + position % ring.capacity, (const char *)bytes + done, length);
        rt_counter_add(ring.written, length);
    }
}

bool rt_shared_aside_receive(RtShared *shared, RtLine line, int peer, void *bytes, int64_t size,
                             bool wait)
{
    Ring ring = find_ring(shared, line, peer, shared->place.rank);
    if (!wait && ring.written->value - ring.read->value < size)
        return false;
    for (int64_t done = 0, length; done < size; done += length) {
        int64_t position = ring.read->value;
        length = next_length(ring, position, size - done);
        rt_counter_await(waiter(shared, line), ring.written, position + length);
        memcpy((char *)bytes + done, ring.bytes + position % ring.capacity, length);
        rt_counter_add(ring.read, length);
    }
    return true;
}

/* ---- The network ---- */

void rt_remote_aside_send(RtLine line, int peer, const void *bytes, int64_t size)
{
    if (line == RT_STEP_LINE)
        rt_network_hand_over(peer, RT_TAG_STEP_LINE, rt_copy(bytes, size), size);
    else
        rt_network_wait(rt_network_send(peer, RT_TAG_STATE_LINE, bytes, size), NULL);
}

bool rt_remote_aside_receive(RtRemote *remote, RtLine line, int peer, void *bytes, int64_t size,
                             bool wait)
{
    if (line == RT_STATE_LINE) {
        rt_network_wait(rt_network_receive(peer, RT_TAG_STATE_LINE, bytes, size), NULL);
        return true;
    }
    RtTransfer **posted = &remote->polled[peer];
    if (!*posted)
        *posted = rt_network_receive(peer, RT_TAG_STEP_LINE, bytes, size);
    if (wait)
        rt_network_wait(*posted, &remote->patience);
    else if (!rt_network_test(*posted))
        return false;
    *posted = NULL;
    return true;
}
