/* What the CUDA runtime does for the library calls, in C or C++.
 *
 * A routine's first run in a task is never captured. Only then may a call allocate, make plans,
 * time algorithms, wait for the device or ask for more work space than before. */
#ifndef RTLIB_CUDA_SUPPORT_H
#define RTLIB_CUDA_SUPPORT_H

#include <cublasLt.h>
#include <cudnn.h>

#include "rtlib/pipecc_cuda.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "rtlib/support.h"

/* Like rt_cuda_check. */
void rt_cublas_check(cublasStatus_t status, const char *what);
void rt_cudnn_check(cudnnStatus_t status, const char *what);

/* A process has one for its routines, and one for what they set aside. */
static inline cudaStream_t rt_cuda_stream(const RtFrame *frame)
{
    return (cudaStream_t)frame->stream;
}

bool rt_cuda_is_capturing(const RtFrame *frame);

/* At least `bytes` of device memory, aligned to RT_CUDA_ALIGNMENT and never NULL, which all calls
 * on the stream share. Ask at each call: growing moves it, loses its contents and drops the graphs
 * that use it.
 */
void *rt_cuda_workspace(const RtFrame *frame, int64_t bytes);

/* An index out of range, which a kernel reports without the host waiting for it. The one thread
 * that turns `claimed` from 0 to 1 with atomicCAS fills in the rest, calls __threadfence_system,
 * and sets `raised`. The run soon ends, saving nothing; until then kernels must stay in bounds. */
typedef struct {
    int claimed;
    volatile int raised;
    const char *place;            /* a host string, which kernels only pass along */
    int64_t value, lowest, limit; /* the value had to be from `lowest` to `limit` - 1 */
} RtCudaFault;

/* The record's address for kernels, which never changes. */
RtCudaFault *rt_cuda_fault(const RtFrame *frame);

#ifdef __cplusplus
}
#endif

#endif
