/* The model as the caller sees it, and the checks of the caller's arrays against it. */
#ifndef RTLIB_EMBED_ARGUMENTS_H
#define RTLIB_EMBED_ARGUMENTS_H

#include "rtlib/embed/runner.h"

PipeccModel rt_model_describe(const RtPlan *plan);
void rt_model_free(PipeccModel *model);

typedef struct {
    const PipeccInput *inputs;
    const PipeccOutput *outputs;
    int n_inputs, n_outputs;
} RtArguments;

/* Fills the job's arrays and sizes for its request's rows. Fails unless they suit the task. */
void rt_arguments_bind(const RtPlan *plan, RtTask task, const RtArguments *arguments, RtJob *job);

/* For a message about a step that was refused: a note on the first NaN among its inputs, or "". */
RtText rt_arguments_hint(const RtPlan *plan, const RtJob *job);

#endif
