/* Transfers of any size between the processes of a run that MPI started. There is one network in a
 * process, and any thread may use it. A wait sleeps; monitor.h gives it its deadline. */
#ifndef RTLIB_TRANSPORT_NETWORK_H
#define RTLIB_TRANSPORT_NETWORK_H

#include "rtlib/transport/mpi/binding.h"
#include "rtlib/transport/transport.h"

enum {
    RT_TAG_NOTE,
    RT_TAG_TEAM,
    RT_TAG_STREAM,
    RT_TAG_STEP_LINE,
    RT_TAG_STATE_LINE,
    RT_TAG_CHANNELS /* and all above */
};

/* Whether mpiexec or srun started this process as one of several. */
bool rt_network_wanted(void);
/* Loads MPI and starts it. Ends the process if that takes more than `seconds`. */
void rt_network_start(int *rank, int *n_ranks, long seconds);
void rt_network_finish(void);
/* For a process that has failed: tries to send, ignores errors, and returns after `seconds`. */
void rt_network_send_last(int to, int tag, const void *bytes, int size, double seconds);
/* Has MPI end every process, with status 1. */
[[noreturn]] void rt_network_abort(void);

typedef struct RtTransfer RtTransfer;

/* Between two processes, transfers with the same tag are matched in order. */
RtTransfer *rt_network_send(int to, int tag, const void *bytes, int64_t size);
RtTransfer *rt_network_receive(int from, int tag, void *bytes, int64_t size);
/* For a receive that nothing will match. It must still be waited for. */
void rt_network_cancel(RtTransfer *transfer);
/* Frees the transfer if it is done. */
bool rt_network_test(RtTransfer *transfer);

typedef struct {
    bool spin;
    RtChores *chores;
    void *context;
} RtPatience;

/* Waits for the transfer and frees it. Either argument may be NULL. */
void rt_network_wait(RtTransfer *transfer, const RtPatience *patience);
/* Sleeps between two looks at something that has been awaited since `start`. */
void rt_network_nap(double start);

/* Nobody waits for this send. `bytes` is NULL or from rt_allocate, and is freed once it is sent. */
void rt_network_hand_over(int to, int tag, void *bytes, int64_t size);
/* Tests those sends. Returns whether any is left. */
bool rt_network_tend(void);

/* The waits that have ended so far, and the rank that is being waited for, or RT_NONE. */
int64_t rt_network_progress(void);
int rt_network_awaited(void);

#endif
