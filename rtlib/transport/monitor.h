/* What the control block and the launcher do on one machine, done over the network: agreeing where
 * to stop, naming the first failure, and ending a run in which a process has fallen silent. */
#ifndef RTLIB_TRANSPORT_MONITOR_H
#define RTLIB_TRANSPORT_MONITOR_H

#include "rtlib/control.h"

/* Every process calls these together. `control` is this process's own. */
void rt_monitor_start(RtControl *control, int rank, int n_ranks, long timeout);
void rt_monitor_finish(void);

/* Call it once the gate has closed. On return, the gate is the same in every process. */
void rt_monitor_await_stop(void);

/* Rank 0 prints the first message to reach it, or else this process prints its own. */
[[noreturn]] void rt_monitor_fail(const char *message);

#endif
