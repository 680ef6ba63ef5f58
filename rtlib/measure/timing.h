/* Times a run: its idle share always, and a trace or a tally on request. A process's time
 * is a row of slices, each of which starts where the one before it ended. Outside rt_timing_start
 * and rt_timing_finish, nothing is measured. */
#ifndef RTLIB_MEASURE_TIMING_H
#define RTLIB_MEASURE_TIMING_H

#include "rtlib/process.h"

typedef enum {
    RT_SLICE_ACTION,
    RT_SLICE_MESSAGE, /* a wait for one, before the action */
    RT_SLICE_ROOM,    /* a wait for room to send */
    RT_SLICE_TEAM,    /* a wait for the other members of a group */
} RtSliceKind;

typedef struct {
    RtSliceKind kind;
    const RtAction *action;
    int64_t step;
    double start, end;
} RtSlice;

/* Every process calls these together. Finishing returns the share of their time that they spent
 * waiting for each other, or NaN if the host cannot know it without holding up a device. */
void rt_timing_start(RtProcess *process);
double rt_timing_finish(void);

/* Leaves out the tasks between them. */
void rt_timing_pause(void);
void rt_timing_resume(void);

/* Ends a slice when the device gets this far. */
void rt_timing_note(RtSliceKind kind, const RtAction *action, int64_t step);
/* Sets the wait for a team apart from the exchange that follows. */
void rt_timing_meet(const RtTeam *team, const RtAction *action, int64_t step);
/* Leaves the time so far, in which pages were touched and caches filled, out of the idle share. */
void rt_timing_end_warm_up(void);

#endif
