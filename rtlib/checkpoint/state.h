/* The state of training, as a checkpoint sees it: layers, each of which has an array for some of
 * the groups. Layer k holds the weights of k updates ago, and the last layers hold the optimizer's
 * moments. A layer is one file, keyed by the model's names. */
#ifndef RTLIB_CHECKPOINT_STATE_H
#define RTLIB_CHECKPOINT_STATE_H

#include "rtlib/checkpoint/manifest.h"
#include "rtlib/process.h"

#define RT_STASHED "stashed_" /* starts the name of a layer of older weights */

int rt_state_versions(const RtPlan *plan);
int rt_state_layers(const RtPlan *plan);
RtText rt_state_layer_name(const RtPlan *plan, int layer);
bool rt_state_has(const RtPlan *plan, int layer, int group);
/* In the device's memory: a whole version of a held group, or this process's shard of a moment. */
float *rt_state_array(const RtProcess *process, int layer, int group, int64_t step);

/* Of one group's whole array. */
int64_t rt_state_largest_bytes(const RtPlan *plan);

/* The first so many members of a group each have one shard of it that is worth saving. */
static inline int rt_state_shards(const RtProcess *process, int group)
{
    return process->plan->groups[group].sharded ? process->groups[group].team.size : 1;
}

/* ---- state_write.c ---- */

/* A copy of this process's shards, by layer and then by group. */
typedef struct {
    int64_t size;
    float *values;
} RtSnapshot;

/* Call it between two steps. The first call allocates. */
void rt_snapshot_take(RtProcess *process, int64_t step, RtSnapshot *snapshot);
void rt_snapshot_free(RtSnapshot *snapshot);

/* Rank 0 commits a checkpoint of all the snapshots, while the others send theirs. Any thread may.
 * The manifest needs all but its files. */
void rt_state_write(const RtProcess *process, const RtSnapshot *snapshot, RtManifest manifest);
void rt_state_send(const RtProcess *process, const RtSnapshot *snapshot);

/* ---- state_read.c ---- */

/* Every process calls it together. `step` is the checkpoint's, and `data` may be unopened. Nothing
 * is loaded until rank 0 has checked all of it. */
void rt_state_read(RtProcess *process, int64_t step, const RtData *data);

#endif
