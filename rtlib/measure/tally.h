/* Adds up where a step's time goes, for --profile and for `pipecc profile`. The first has rank 0
 * print it. The second names a file in the stages' environment, which gets its lines. */
#ifndef RTLIB_MEASURE_TALLY_H
#define RTLIB_MEASURE_TALLY_H

#include <stdio.h>

#include "rtlib/pipecc_rt.h"

#define RT_ENV_TALLY "PIPECC_TALLY"

/* The id of a mark is its number, and that of a reduction or a gather is the group. */
typedef enum {
    RT_TALLY_MARK,
    RT_TALLY_REDUCE,
    RT_TALLY_GATHER,
    RT_TALLY_IDLE,
    RT_TALLY_OTHER,
    RT_TALLY_KINDS
} RtTallyKind;

/* One timed thing in one process's median step. */
typedef struct {
    int stage, kind, id, runs;
    double seconds; /* of all its runs */
} RtTallyLine;

/* Inline, as the compiler reads tallies too. */
static inline bool rt_tally_read(FILE *file, RtTallyLine *line)
{
    return fscanf(file, "%d %d %d %d %lf", &line->stage, &line->kind, &line->id, &line->runs,
                  &line->seconds) == 5;
}

typedef struct RtTally RtTally;

/* By `pipecc profile`. Such a run is only for its times: its loss may be anything, and its weights
 * are not saved. */
bool rt_tally_is_wanted(void);

/* Every process calls these together. NULL unless one of the two is asked for. */
RtTally *rt_tally_open(const RtProcess *process);
void rt_tally_close(RtTally *tally);

void rt_tally_add(RtTally *tally, RtTallyKind kind, int id, int64_t step, double seconds);

#endif
