/* What one stage process keeps for the whole run: its place, its teams and its weights. */
#ifndef RTLIB_PROCESS_H
#define RTLIB_PROCESS_H

#include "rtlib/data.h"
#include "rtlib/rate.h"
#include "rtlib/transport/transport.h"

typedef struct RtDevice RtDevice;

/* Takes bytes for `offset` into an output's row-major values. */
typedef struct {
    void (*put)(void *context, int output, int64_t offset, const void *bytes, int64_t size);
    void *context;
} RtOutputSink;

/* A group as this process holds it. All but `team` is zero if it is not a member. */
typedef struct {
    RtTeam team;
    int64_t stride; /* floats from one version, of the values or of the sums, to the next */
    int64_t shard_start, shard_size;
    float *values, *moments; /* on the device */
} RtHolding;

struct RtProcess {
    const RtStage *stage;
    const RtPlan *plan;
    const RtOptions *options;
    RtPlace place;
    RtTransport *transport;
    RtDevice *device; /* the device's own */
    RtTeam everyone, replicas;
    RtHolding *groups; /* indexed like RtPlan.groups */
    void *values;
    int64_t values_bytes; /* with the moments */

    int64_t updates;          /* the steps trained so far */
    int64_t steps_passed;     /* of all tables so far, which is how rt_control_admit counts */
    const RtData *data;       /* of the task that is running */
    RtOutputSink predictions; /* zeros unless they are wanted */
    RtRate rate;
    double best_loss; /* of the evaluations so far */
    char *best_path;  /* of the weights that had it, once this run has saved any */
};

/* Every process calls these together. A process may be closed even if opening it failed, or if it
 * is all zeros. */
void rt_process_open(RtProcess *process, const RtStage *stage, const RtOptions *options,
                     RtPlace place);
void rt_process_close(RtProcess *process);
/* Back to how it was opened: no steps, and weights and moments of zero. */
void rt_process_reset(RtProcess *process);

/* Every process calls it together, and gets the bytes of all by rank. Release them with free. */
void *rt_process_gather(const RtProcess *process, const void *own, int64_t size);

/* Every process calls it together. Under MPI, where each has its own flags and files, it ends the
 * run unless all give the same number. */
void rt_process_agree(RtProcess *process, uint64_t number, const char *what);

/* Every process calls it together, and gets rank 0's bytes. */
void rt_process_tell(RtProcess *process, void *bytes, int64_t size);

static inline bool rt_process_holds(const RtProcess *process, int group)
{
    return process->groups[group].team.self != RT_NONE;
}

/* A held group's values after so many updates; NULL for a group of totals. */
float *rt_process_version(const RtProcess *process, int group, int64_t updates);

static inline RtScalars rt_frame_scalars(const RtFrame *frame)
{
    return (RtScalars){frame->seed,         frame->step, frame->microbatch, frame->weight,
                       frame->total_weight, frame->rate, frame->decay};
}

#endif
