/* The filter's gradient of a convolution with one group, as products that add to it in place.
 * oneDNN's own writes a whole new gradient, in another order. */
#ifndef RTLIB_BF16_PATCHES_H
#define RTLIB_BF16_PATCHES_H

#include "rtlib/pipecc_bf16.h"

typedef struct RtPatches RtPatches;

/* It lasts as long as the process, and so must `conv`. */
RtPatches *rt_patches_plan(const RtConv *conv);
void rt_patches_multiply(const RtFrame *frame, RtPatches *plan, const RtBf16 *x, const RtBf16 *dy,
                         float *dw);

#endif
