/* Everything that passes between the processes of a run: messages, and sums over teams.
 * A call that waits does so until it is served; if a peer dies, the launcher or the monitor ends
 * the run. */
#ifndef RTLIB_TRANSPORT_TRANSPORT_H
#define RTLIB_TRANSPORT_TRANSPORT_H

#include "rtlib/control.h"

typedef struct RtTransport RtTransport;

/* Every process calls these together. With `spin`, a wait keeps its core for a moment. */
RtTransport *rt_transport_open(const RtPlan *plan, const RtPlace *place, bool spin);
void rt_transport_close(RtTransport *transport);
/* Returns `board_bytes` of zeros that last as long as the queues. Unless the run is networked, all
 * processes see the same ones. */
void *rt_queues_open(RtTransport *transport, const RtTaskPlan *task, int64_t board_bytes);
void rt_queues_close(RtTransport *transport);
void rt_barrier(RtTransport *transport);

/* What a process goes on doing, every few milliseconds at least, while it waits for others. The
 * chores must not use the transport. NULL for none. */
typedef void RtChores(void *context);
void rt_transport_set_chores(RtTransport *transport, RtChores *chores, void *context);
/* For a wait outside the transport. */
void rt_transport_do_chores(RtTransport *transport);

/* `peer` is a replica of the stage at the channel's other end. The memory that a begin returns is
 * the caller's until the matching end. */
void *rt_send_begin(RtTransport *transport, int channel, int peer);
void rt_send_end(RtTransport *transport, int channel, int peer);
const void *rt_receive_begin(RtTransport *transport, int channel, int peer);
void rt_receive_end(RtTransport *transport, int channel, int peer);

typedef struct {
    int size;
    int *ranks; /* ascending */
    int self;   /* this process's index in `ranks`, or RT_NONE */
} RtTeam;

/* All of a team calls these together, and two processes make the calls that they share in the
 * same order. Sums are taken in rank order, so they are the same bits everywhere and every time. */
void rt_all_reduce(RtTransport *transport, const RtTeam *team, float *values, int64_t count);
/* `values` is one shard for each member. A member gets the sum of its own; the rest become zero. */
void rt_reduce_scatter(RtTransport *transport, const RtTeam *team, float *values, int64_t shard);
/* `values` is one shard for each member. A member brings its own and gets the others. */
void rt_all_gather(RtTransport *transport, const RtTeam *team, void *values, int64_t shard_bytes);
/* Returns once every member has called it. */
void rt_meet(RtTransport *transport, const RtTeam *team);

#endif
