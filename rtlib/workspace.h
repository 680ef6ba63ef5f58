/* All the memory that one task needs besides the weights and the moments, in one zeroed block on
 * the device. */
#ifndef RTLIB_WORKSPACE_H
#define RTLIB_WORKSPACE_H

#include "rtlib/pool.h"
#include "rtlib/process.h"

typedef struct {
    RtSlotPool stashes, kept;
} RtPieceMemory;

typedef struct {
    float *sums;     /* every version, RtHolding.stride apart */
    uint16_t *twins; /* of every version of a narrowed group, RtHolding.stride apart */
} RtGroupMemory;

typedef struct {
    char *mapping;
    int64_t bytes;
    char *scratch, *cache;
    char *discarded; /* takes what a replay sends */
    int n_pieces;
    RtPieceMemory *pieces;
    RtGroupMemory *groups;
} RtWorkspace;

int64_t rt_workspace_bytes(const RtProcess *process, RtTask task);
RtWorkspace rt_workspace_open(RtProcess *process, RtTask task);
void rt_workspace_close(RtProcess *process, RtWorkspace *workspace);

#endif
