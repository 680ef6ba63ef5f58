/* The learning rate of each step: a linear warm-up, then the decay that the run's flags choose. */
#ifndef RTLIB_RATE_H
#define RTLIB_RATE_H

#include "rtlib/options.h"
#include "rtlib/pipecc_rt.h"

typedef struct {
    double peak, least, factor, weight_decay;
    RtDecayKind kind;
    int64_t warmup, length; /* of the decay or, if it goes in steps, of one of them */
} RtRate;

/* `steps` is the whole run's, or RT_MAX_STEPS if that is not known. */
RtRate rt_rate_plan(const RtOptimizer *optimizer, const RtOptions *options, int64_t steps);
/* `step` counts from 0. */
double rt_rate_at(const RtRate *rate, int64_t step);

#endif
