/* What generated loops ask of the C compiler. */
#ifndef PIPECC_KERNEL_H
#define PIPECC_KERNEL_H

/* Those passes turn conditions into branches on truth values, which the vectoriser gives up on. */
#ifndef __clang__
#pragma GCC optimize("no-tree-pre", "no-thread-jumps")
#endif

#include <string.h>

#include "pipecc_bf16.h"
#include "pipecc_math.h"
#include "pipecc_rt.h"

/* glibc has vector forms of these, good to 4 ulp, but declares them only under -ffast-math. */
#if defined(__x86_64__) && !defined(__clang__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235
__attribute__((simd("notinbranch"))) float acosf(float), acoshf(float), asinf(float), asinhf(float),
    atanf(float), atanhf(float), cbrtf(float), cosf(float), coshf(float), erfcf(float), sinf(float),
    sinhf(float), tanf(float), atan2f(float, float), hypotf(float, float), powf(float, float);
/* GCC would merge a sine and a cosine of one value into a call that has no vector form. */
#define cosf(x) cosf((x) + 0.0F)
#endif

/* Kept apart, a kernel has its name in a profile and a routine is quick to compile. */
#define RT_KERNEL static __attribute__((noinline)) void

/* A model may compare a value with itself, or with a bound that it cannot pass. */
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#ifdef __clang__
/* A loop that calls the C library is right even though it cannot be vectorised. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#endif
