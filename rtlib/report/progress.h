/* Shows training on standard output: a bar on a terminal, and an occasional line elsewhere. */
#ifndef RTLIB_REPORT_PROGRESS_H
#define RTLIB_REPORT_PROGRESS_H

#include "rtlib/pipecc_rt.h"
#include "rtlib/support.h"

typedef struct {
    int64_t first, steps, batch;
    bool terminal, line_open;
    int64_t step, shown_step;
    double seconds, shown_seconds, first_seconds;
    double loss_sum; /* of the steps since the one last shown */
} RtProgress;

/* `first` steps are done already. `steps` is the total, or RT_MAX_STEPS if that is not known. */
RtProgress rt_progress_start(int64_t first, int64_t steps, int64_t batch, bool networked);
/* `step` counts from 1, and `seconds` from the start of this run's first. */
void rt_progress_step(RtProgress *progress, int64_t step, double loss, double seconds);
/* Ends the line. More steps may follow. */
void rt_progress_finish(RtProgress *progress);
/* Sets the measured step time and idle share, which may be NaN, beside the plan's. */
void rt_progress_summarize(const RtProgress *progress, const RtPlan *plan, double idle_share);

RtText rt_loss_text(double loss);

#endif
