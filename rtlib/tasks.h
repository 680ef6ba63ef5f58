/* The three things that a run can do. Every process calls each together; rank 0 does the talking,
 * and only its log leads anywhere. */
#ifndef RTLIB_TASKS_H
#define RTLIB_TASKS_H

#include "rtlib/process.h"
#include "rtlib/report/log.h"

/* Loads the weights or resumes, and trains for as long as the options say, with the evaluations
 * and checkpoints on the way. Returns false if a signal cut that short. */
bool rt_train(RtProcess *process, const RtData *data, const RtData *test, RtLog *log);
/* With --eval-every, it also saves the weights if they are the best so far. */
void rt_evaluate(RtProcess *process, const RtData *data, RtLog *log);
void rt_predict(RtProcess *process, const RtData *data);

/* Its type for so many rows. Fails if it has none. */
RtType rt_output_type(const RtPlan *plan, const RtOutput *output, int64_t rows);

#endif
