/* The insides of the transport over the network. */
#ifndef RTLIB_TRANSPORT_REMOTE_H
#define RTLIB_TRANSPORT_REMOTE_H

#include "rtlib/transport/aside.h"
#include "rtlib/transport/network.h"

/* This process's end of one channel, to or from one replica. It gets its memory on first use. */
typedef struct {
    const RtChannel *channel;
    int peer, tag; /* credits go the other way, with the next tag */
    char *slots;
    RtTransfer **transfers; /* by slot */
    int64_t messages, credits;
} RtRing;

typedef struct {
    const RtPlan *plan;
    RtPlace place;
    RtPatience patience;
    RtTeam everyone;
    RtTransfer **transfers; /* two for each member of a team, during a collective */
    float *lanes;           /* where the members' parts of a sum arrive */
    RtTransfer **polled;    /* by rank: a receive on the step line that is not done */

    const RtTaskPlan *task;
    RtRing **outgoing, **incoming; /* [channel][replica at the other end] */
    void *board;
    int64_t board_bytes;
} RtRemote;

#define RT_LANES_FLOATS (1 << 20)

/* As in transport.h. */
RtRemote *rt_remote_open(const RtPlan *plan, const RtPlace *place, bool spin);
void rt_remote_close(RtRemote *remote);
void rt_remote_set_chores(RtRemote *remote, RtChores *chores, void *context);
void rt_remote_barrier(RtRemote *remote);
void *rt_remote_queues_open(RtRemote *remote, const RtTaskPlan *task, int64_t board_bytes);
void rt_remote_queues_close(RtRemote *remote);
void *rt_remote_send_begin(RtRemote *remote, int channel, int peer);
void rt_remote_send_end(RtRemote *remote, int channel, int peer);
const void *rt_remote_receive_begin(RtRemote *remote, int channel, int peer);
void rt_remote_receive_end(RtRemote *remote, int channel, int peer);
void rt_remote_all_reduce(RtRemote *remote, const RtTeam *team, float *values, int64_t count);
void rt_remote_reduce_scatter(RtRemote *remote, const RtTeam *team, float *values, int64_t shard);
void rt_remote_all_gather(RtRemote *remote, const RtTeam *team, void *values, int64_t shard_bytes);
void rt_remote_meet(RtRemote *remote, const RtTeam *team);

/* As in aside.h. */
void rt_remote_aside_send(RtLine line, int peer, const void *bytes, int64_t size);
bool rt_remote_aside_receive(RtRemote *remote, RtLine line, int peer, void *bytes, int64_t size,
                             bool wait);

#endif
