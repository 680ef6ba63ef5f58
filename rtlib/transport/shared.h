/* The insides of the shared-memory transport. The run's memory file holds, in order: the control
 * block, the barrier, the mailboxes, the notices, the wires, and the running task's board and
 * queues. */
#ifndef RTLIB_TRANSPORT_SHARED_H
#define RTLIB_TRANSPORT_SHARED_H

#include "rtlib/transport/aside.h"

/* Few enough to stay in cache between writer and reader. */
#define RT_MAILBOX_FLOATS (48 * 1024)

typedef struct RtShared RtShared;

/* A count that only grows, on a cache line of its own. */
typedef struct {
    alignas(RT_ALIGNMENT) _Atomic int64_t value;
    atomic_uint sleepers;
    atomic_uint bell; /* the futex, which must be 32 bits wide */
} RtCounter;

void rt_counter_add(RtCounter *counter, int64_t amount);
void rt_counter_advance(RtCounter *counter);
void rt_counter_await(const RtShared *shared, RtCounter *counter, int64_t value);

/* Each process fills its two in turn, for all the others of a team to read. */
typedef struct {
    RtCounter reads;
    float values[RT_MAILBOX_FLOATS];
} RtMailbox;

/* What one process has posted for one other. Counting by pairs is what lets teams overlap. */
typedef struct {
    RtCounter posts;
    int mailbox[2]; /* which of the two holds post i, at i % 2 */
} RtNotice;

/* The lines of aside.h from one process to another. */
typedef struct {
    RtCounter written[RT_LINES], read[RT_LINES];
    char steps[RT_STEP_LINE_BYTES], state[1 << 20];
} RtWires;

/* A ring of a channel's `slots` messages. */
typedef struct {
    RtCounter written, read;
    char slots[];
} RtQueue;

struct RtShared {
    const RtPlan *plan;
    RtPlace place;
    bool spin;
    RtChores *chores;
    void *chores_context;

    int64_t fixed_bytes; /* from the barrier to the end of the wires, in whole pages */
    RtCounter *arrivals;
    int64_t barriers;
    RtMailbox *mailboxes; /* [rank][2] */
    RtNotice *notices;    /* [from][to] */
    RtWires *wires;       /* from rank 0 to rank 1 and back, then likewise for rank 2, ... */
    int turn;             /* the mailbox to fill next */
    int64_t reads_due[2];
    RtMailbox **inbox; /* by member of the team, during an exchange */

    const RtTaskPlan *task;
    char *queues;
    int64_t *channel_starts; /* offsets into `queues`, and then its size */
};

/* Maps a part of the memory file, which every process must have sized alike. */
void *rt_shared_map(const RtShared *shared, int64_t offset, int64_t bytes);
void rt_shared_resize(const RtShared *shared, int64_t bytes);

/* As in transport.h. */
RtShared *rt_shared_open(const RtPlan *plan, const RtPlace *place, bool spin);
void rt_shared_close(RtShared *shared);
void rt_shared_set_chores(RtShared *shared, RtChores *chores, void *context);
void rt_shared_barrier(RtShared *shared);
void *rt_shared_queues_open(RtShared *shared, const RtTaskPlan *task, int64_t board_bytes);
void rt_shared_queues_close(RtShared *shared);
void *rt_shared_send_begin(RtShared *shared, int channel, int peer);
void rt_shared_send_end(RtShared *shared, int channel, int peer);
const void *rt_shared_receive_begin(RtShared *shared, int channel, int peer);
void rt_shared_receive_end(RtShared *shared, int channel, int peer);
void rt_shared_all_reduce(RtShared *shared, const RtTeam *team, float *values, int64_t count);
void rt_shared_reduce_scatter(RtShared *shared, const RtTeam *team, float *values, int64_t shard);
void rt_shared_all_gather(RtShared *shared, const RtTeam *team, void *values, int64_t shard_bytes);
void rt_shared_meet(RtShared *shared, const RtTeam *team);

/* As in aside.h. */
void rt_shared_aside_send(RtShared *shared, RtLine line, int peer, const void *bytes, int64_t size);
bool rt_shared_aside_receive(RtShared *shared, RtLine line, int peer, void *bytes, int64_t size,
                             bool wait);

#endif
