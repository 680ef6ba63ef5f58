/* Parameters and buffers: from --init or the seed into their groups, and from there to a file. */
#ifndef RTLIB_WEIGHTS_H
#define RTLIB_WEIGHTS_H

#include "rtlib/files.h"
#include "rtlib/process.h"
#include "rtlib/tensors/safetensors.h"

/* Start with zeros. */
typedef struct {
    RtSafetensors given;
    RtSafetensors stored; /* those that came with the model, if any of them is needed */
    RtPath stored_path;
} RtWeightFiles;

/* Fails unless the files have all that the model needs. `path` may be NULL. Close them either way.
 */
void rt_weights_open(const RtProcess *process, const char *path, RtWeightFiles *files);
/* Fills version 0 of each group that the process holds. */
void rt_weights_fill(RtProcess *process, const RtWeightFiles *files);
void rt_weights_close(RtWeightFiles *files);
/* All three, for --init. */
void rt_weights_load(RtProcess *process);

/* Every process calls it together. The path and `contents` are as in writer.h. */
void rt_weights_save(RtProcess *process, const char *path, const char *contents);
/* Objects if training has spoilt these values of a tensor, or of its moments. */
void rt_weights_check(const RtPlan *plan, const RtTensor *tensor, const float *values,
                      int64_t count, int64_t step);

#endif
