/* When checkpoints are made. At the end of a step each process copies its share of the state and
 * trains on, while a thread sees it to the disk. One that falls due before the last is committed is
 * left out. Every process makes the same calls; without --checkpoint they do nothing. */
#ifndef RTLIB_CHECKPOINT_CHECKPOINT_H
#define RTLIB_CHECKPOINT_CHECKPOINT_H

#include "rtlib/report/journal.h"

typedef struct RtCheckpoints RtCheckpoints;

/* Claims the folder and, if there is a checkpoint to resume from, loads it: process->updates is
 * then its step. */
RtCheckpoints *rt_checkpoints_open(RtProcess *process, const RtData *data);
void rt_checkpoints_close(RtCheckpoints *checkpoints);

/* As in RtStretch. No checkpoint is committed until the journal has found its steps finite. */
void rt_checkpoints_begin_step(RtCheckpoints *checkpoints, int64_t step);
void rt_checkpoints_end_step(RtCheckpoints *checkpoints, int64_t step, const RtJournal *journal);

/* Waits for the one that is under way. In rank 0, returns the step of the newest, or 0. */
int64_t rt_checkpoints_settle(RtCheckpoints *checkpoints);
/* Makes one of the present state, unless there is one, and waits for it. */
void rt_checkpoints_save(RtCheckpoints *checkpoints, const RtJournal *journal);

#endif
