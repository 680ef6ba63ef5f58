/* Runs a task by walking this stage's tables. */
#ifndef RTLIB_EXECUTOR_H
#define RTLIB_EXECUTOR_H

#include "rtlib/process.h"

/* Gets the RT_TOTALS totals of each RT_REPORT, perhaps some steps late, and the time at which they
 * were complete, by the clock of rt_seconds. It must not use the transport. */
typedef void RtReporter(void *context, int group, int64_t step, const float *totals, double time);
typedef void RtStepHook(void *context, int64_t step);

/* Steps for which the pipeline fills and drains once. Any of the functions may be NULL. */
typedef struct {
    int64_t first, end;
    RtReporter *report;
    /* Before this process's first action of a step, after each, and after its last. Every
     * process ends each step that any begins. At an end, its weights and moments are those that the
     * step left. */
    RtStepHook *begin_step, *acted, *end_step;
    void *context;
} RtStretch;

/* Every process calls it together, for the data's task. Returns the step that it stopped before,
 * the same in all of them: less than `end` if a stop was asked for. */
int64_t rt_execute(RtProcess *process, const RtData *data, const RtStretch *stretch);

/* ---- The same in parts, which every process calls together ---- */

/* It keeps the task's memory, prepared values and packed weights from one stretch to the next.
 * In between, *data may change within its task, but only the executor may change the weights. */
typedef struct RtExecutor RtExecutor;

RtExecutor *rt_executor_open(RtProcess *process, const RtData *data);
void rt_executor_run(RtExecutor *executor, const RtStretch *stretch);
void rt_executor_close(RtExecutor *executor);

/* One step of training, in two halves. The first changes neither weights nor moments, and gives
 * `preview` this process's share of each report to come. To drop the step there, close. */
void rt_executor_begin_step(RtExecutor *executor, int64_t step, RtReporter *preview, void *context);
void rt_executor_finish_step(RtExecutor *executor, int64_t step);

#endif
