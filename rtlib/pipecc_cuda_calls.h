/* The library calls of a stage that runs on a GPU. They only enqueue work on the frame's stream.
 * Operands are device addresses, and need no more than their element's alignment unless said
 * otherwise. A call gives the same bits every time. It may allocate and wait the first time that it
 * meets a descriptor at some alignment of its operands, so that run must not be captured. */
#ifndef PIPECC_CUDA_CALLS_H
#define PIPECC_CUDA_CALLS_H

#include "pipecc_calls.h"

#ifdef __cplusplus
extern "C" {
#endif

void rt_matmul(const RtFrame *frame, RtMatMul *product, const void *a, const void *b, void *c);
/* A product of rank 2 in which each row of c is contiguous. The bias is a contiguous row of c's
 * element type. */
void rt_linear(const RtFrame *frame, RtMatMul *product, const void *a, const void *b,
               const void *bias, void *c);

void rt_conv(const RtFrame *frame, RtConv *conv, const void *x, const void *w, void *y);
void rt_conv_input_grad(const RtFrame *frame, RtConv *conv, const void *dy, const void *w,
                        void *dx);
void rt_conv_filter_grad(const RtFrame *frame, RtConv *conv, const void *x, const void *dy,
                         void *dw);

void rt_max_pool(const RtFrame *frame, const RtPool *pool, const void *x, void *y);
void rt_max_pool_grad(const RtFrame *frame, const RtPool *pool, const void *x, const void *dy,
                      void *dx);
void rt_average_pool(const RtFrame *frame, const RtPool *pool, const void *x, void *y);
void rt_average_pool_grad(const RtFrame *frame, const RtPool *pool, const void *dy, void *dx);

void rt_gather(const RtFrame *frame, const RtGather *gather, const void *table,
               const int32_t *positions, void *result);
/* In float32. */
void rt_scatter_sum(const RtFrame *frame, const RtGather *gather, const void *dy,
                    const int32_t *positions, void *dtable);
/* A bad index becomes position 0, and ends the run when the host next hears from the device. */
void rt_check_indices(const RtFrame *frame, const RtIndexCheck *check, const int64_t *indices,
                      int32_t *positions);

/* Operands are aligned to 16 bytes. */
void rt_attention(const RtFrame *frame, RtAttention *attention, const void *q, const void *k,
                  const void *v, void *result);
void rt_attention_grad(const RtFrame *frame, RtAttention *attention, const void *q, const void *k,
                       const void *v, const void *forward_result, const void *dy, void *result);

#ifdef __cplusplus
}
#endif

#endif
