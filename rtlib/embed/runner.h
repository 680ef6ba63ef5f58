/* Rank 0 of an embedded model, on a thread of its own. Cores, signal mask, floating-point mode and
 * OpenMP's settings all belong to a thread, so the caller's stay as they are. One at a time. */
#ifndef RTLIB_EMBED_RUNNER_H
#define RTLIB_EMBED_RUNNER_H

#include "rtlib/embed/server.h"
#include "rtlib/pipecc.h"

typedef struct RtRunner RtRunner;

typedef struct {
    RtRequest request;
    void **arrays;  /* the caller's, in a request's order; NULL for those that it does not use */
    int64_t *sizes; /* in bytes; RT_NONE for those */
    float loss;
} RtJob;

/* Fails unless all processes have started. `folder` has their executables, and must last. With 0
 * `threads`, they share out the cores. */
RtRunner *rt_runner_start(const RtStage *stage, const char *folder, uint64_t seed, int threads);
/* Writes to `failure` unless it returns PIPECC_OK. */
PipeccStatus rt_runner_do(RtRunner *runner, RtJob *job, RtMessage *failure);
void rt_runner_stop(RtRunner *runner);

#endif
