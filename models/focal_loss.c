/* The focal loss of Lin et al., "Focal Loss for Dense Object Detection" (2017), for one score and
 * its target of 0 or 1. It turns the cross-entropy down where the model is already right, so that
 * rare classes are not drowned out. pipecc derives the gradient. */
#include <math.h>

static float softplus(float x)
{
    return log1pf(expf(x));
}

float focal_loss(float score, float target, float alpha, float gamma)
{
    float wrongness = target > 0.5F ? -score : score;
    float miss = 1 / (1 + expf(-wrongness)); /* the probability given to the wrong answer */
    float balance = target > 0.5F ? alpha : 1 - alpha;
    return balance * powf(miss, gamma) * softplus(wrongness);
}
