/* Parameters and buffers: from --init or the seed into their groups, and from there to a file. */
#ifndef RTLIB_WEIGHTS_H
#define RTLIB_WEIGHTS_H

#include "rtlib/process.h"

/* Fills version 0 of each group that the process holds. */
void rt_weights_load(RtProcess *process);
/* Every process calls it together. The path and `contents` are as in writer.h. */
void rt_weights_save(RtProcess *process, const char *path, const char *contents);
/* Ends the run if training has spoilt these values of a tensor, or of its moments. */
void rt_weights_check(const RtPlan *plan, const RtTensor *tensor, const float *values,
                      int64_t count, int64_t step);

#endif
