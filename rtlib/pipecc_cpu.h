/* The library calls of a stage that runs on a CPU. Operands need no more than their element's
 * alignment. A call gives the same bits whenever it runs on as many threads, and allocates only the
 * first time. */
#ifndef PIPECC_CPU_H
#define PIPECC_CPU_H

#include "pipecc_calls.h"
#include "pipecc_math.h"

/* Starts loading `count` elements into the second-level cache. Any address is harmless. */
#define RT_FETCH(address, count) rt_fetch_bytes(address, (count) * sizeof *(address))

RT_INLINE void rt_fetch_bytes(const void *address, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += RT_ALIGNMENT)
        __builtin_prefetch((const char *)address + i, 0, 2);
}

void rt_matmul(const RtFrame *frame, const RtMatMul *product, const float *a, const float *b,
               void *cache, float *c);
void rt_conv(const RtFrame *frame, const RtConv *conv, const float *x, const float *w, void *cache,
             float *y);
void rt_conv_input_grad(const RtFrame *frame, const RtConv *conv, const float *dy, const float *w,
                        void *cache, float *dx);
void rt_conv_filter_grad(const RtFrame *frame, const RtConv *conv, const float *x, const float *dy,
                         float *dw);
void rt_attend(const RtFrame *frame, const RtAttend *attention, const float *q, const float *k,
               const float *v, const float *mask, const uint8_t *kept, float *y);
void rt_attend_grad(const RtFrame *frame, const RtAttend *attention, const float *q, const float *k,
                    const float *v, const float *mask, const uint8_t *kept, const float *dy,
                    float *gradients);
void rt_max_pool(const RtFrame *frame, const RtPool *pool, const float *x, float *y);
void rt_max_pool_grad(const RtFrame *frame, const RtPool *pool, const float *x, const float *dy,
                      float *dx);
void rt_average_pool(const RtFrame *frame, const RtPool *pool, const float *x, float *y);
void rt_average_pool_grad(const RtFrame *frame, const RtPool *pool, const float *dy, float *dx);
void rt_gather(const RtFrame *frame, const RtGather *gather, const void *table,
               const int32_t *positions, void *result);
void rt_scatter_sum(const RtFrame *frame, const RtGather *gather, const float *dy,
                    const int32_t *positions, float *dtable);
void rt_check_indices(const RtFrame *frame, const RtIndexCheck *check, const int64_t *indices,
                      int32_t *positions);

#endif
