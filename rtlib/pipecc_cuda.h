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

#ifdef __cplusplus
}
#endif

#endif
