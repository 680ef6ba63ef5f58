/* bf16 on a CPU: the numbers, and the library calls that read them. Each call does what its
 * namesake in pipecc_cpu.h does, and sums in float32. It works on any processor. */
#ifndef PIPECC_BF16_H
#define PIPECC_BF16_H

#include "pipecc_calls.h"
#include "pipecc_math.h"

/* The upper half of a float. */
typedef uint16_t RtBf16;

RT_INLINE float rt_from_bf16(RtBf16 x)
{
    return (RtBits){.bits = (uint32_t)x << 16}.real;
}

/* Rounds to the nearest, and a tie to even. A NaN could round to an infinity or to zero, so it is
 * made quiet instead. */
RT_INLINE RtBf16 rt_to_bf16(float x)
{
    uint32_t bits = (RtBits){x}.bits;
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (RtBf16)((isnan(x) ? bits | 0x400000 : rounded) >> 16);
}

/* A result holds what the descriptor's `numbers` say. Only float32 can be added to. */
void rt_matmul_bf16(const RtFrame *frame, RtMatMul *product, const RtBf16 *a, const RtBf16 *b,
                    void *cache, void *c);
void rt_conv_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *x, const RtBf16 *w, void *cache,
                  RtBf16 *y);
void rt_conv_input_grad_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *dy, const RtBf16 *w,
                             void *cache, RtBf16 *dx);
void rt_conv_filter_grad_bf16(const RtFrame *frame, RtConv *conv, const RtBf16 *x, const RtBf16 *dy,
                              void *dw);

#endif
