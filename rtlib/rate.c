/* The rates are those of PyTorch's LinearLR, followed by CosineAnnealingLR, LinearLR or StepLR. */
#include "rtlib/rate.h"

#include <math.h>

#include "rtlib/support.h"

#define USUAL_FACTOR 0.1

static double given_or(double given, double otherwise)
{
    return isnan(given) ? otherwise : given;
}

RtRate rt_rate_plan(const RtOptimizer *optimizer, const RtOptions *options, int64_t steps)
{
    RtRate rate = {
        .peak = given_or(options->lr, optimizer->rate),
        .least = given_or(options->min_lr, 0),
        .factor = given_or(options->lr_factor, USUAL_FACTOR),
        .weight_decay = given_or(options->weight_decay, optimizer->decay),
        .kind = options->lr_decay,
        .warmup = options->warmup,
        .length = options->lr_decay_steps,
    };
    if (rate.least > rate.peak)
        rt_fail("--min-lr %g is above the learning rate, %g", rate.least, rate.peak);
    if (rate.kind != RT_DECAY_NONE && !rate.length && steps == RT_MAX_STEPS)
        rt_fail("a stream has no known length, so --lr-decay needs --steps or --lr-decay-steps");
    if (!rate.length)
        rate.length = rt_most(steps - rate.warmup, 1);
    return rate;
}

double rt_rate_at(const RtRate *rate, int64_t step)
{
    if (step < rate->warmup)
        return rate->peak * (step + 1) / rate->warmup;
    int64_t lengths = (step - rate->warmup) / rate->length;
    double progress = fmin((double)(step - rate->warmup) / rate->length, 1);
    switch (rate->kind) {
    case RT_DECAY_COSINE:
        return rate->least + (rate->peak - rate->least) * (1 + cos(M_PI * progress)) / 2;
    case RT_DECAY_LINEAR:
        return rate->least + (rate->peak - rate->least) * (1 - progress);
    case RT_DECAY_STEP:
        return rate->peak * pow(rate->factor, lengths);
    default:
        return rate->peak;
    }
}
