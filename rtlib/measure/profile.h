/* What --profile prints: a tally's times beside the model's names and the machine's ceilings. */
#ifndef RTLIB_MEASURE_PROFILE_H
#define RTLIB_MEASURE_PROFILE_H

#include "rtlib/measure/ceiling.h"
#include "rtlib/pipecc_rt.h"

/* In the stages' folder. Its first line starts with the plan's fingerprint. Then each mark of each
 * task and stage has a line, in order, with tabs between: task, stage, 1 if it is part of the
 * update, floating-point operations, bytes moved, phase, nodes, operators, shapes. */
#define RT_MARKS_FILE "marks.tsv"

typedef struct RtProfile RtProfile;

RtProfile *rt_profile_open(const RtPlan *plan, RtTask task, const char *folder);
/* Prints it and releases it. */
void rt_profile_close(RtProfile *profile, char *tally, RtCeiling ceiling);

#endif
