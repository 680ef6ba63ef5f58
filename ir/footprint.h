/* What the memory of a stage's process goes to. */
#ifndef IR_FOOTPRINT_H
#define IR_FOOTPRINT_H

#include "ir/program.h"

typedef enum {
    FOR_WEIGHTS,
    FOR_GRADIENTS,
    FOR_OPTIMIZER,
    FOR_STASH,
    FOR_SCRATCH, /* with the cache */
    FOR_MESSAGES,
    N_MEMORY_USES
} MemoryUse;

typedef struct {
    int64_t bytes[N_MEMORY_USES];
} Footprint;

/* Once its pieces' slots have been counted. */
Footprint stage_footprint(const Program *program, const Task *task, int stage);
/* The first of those with the highest peak. */
int fullest_stage(const Program *program);

int replicas_of(const Program *program, int piece);
/* How many replicas of another piece one replica of a piece shares microbatches with. */
int count_peers(const Program *program, int piece, int other);

#endif
