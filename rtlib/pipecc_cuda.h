/* What a stage that runs on a GPU may call. Its routines are host functions that only enqueue work
 * on the frame's stream, and every array that a frame or a group view points to is on the device.
 *
 * A routine's first run in a task is eager. Later ones may be captured as a graph, and the graph
 * replayed in place of calling the routine, so a routine enqueues the same work every time. */
#ifndef PIPECC_CUDA_H
#define PIPECC_CUDA_H

#include <cuda_runtime_api.h>

#include "pipecc_calls.h"
#include "pipecc_cuda_calls.h"

/* Of a frame's stash, messages, scratch and cache, and of each array of a group view. */
#define RT_CUDA_ALIGNMENT 256

#ifdef __cplusplus
extern "C" {
#endif

/* Ends the run unless the status is cudaSuccess. `what` names the call or the kernel. */
void rt_cuda_check(cudaError_t status, const char *what);

/* A lasting copy of the host's values, which any stream may read. Not while capturing. */
void *rt_cuda_upload(const RtFrame *frame, const void *values, int64_t bytes);

/* A frame for one step that runs on a second stream, after all that has been enqueued so far. */
const RtFrame *rt_aside(const RtFrame *frame);
/* Later work follows the routine's first `count` such steps. Its end follows all of them. */
void rt_await_aside(const RtFrame *frame, int count);

#ifdef __cplusplus
}
#endif

#endif
