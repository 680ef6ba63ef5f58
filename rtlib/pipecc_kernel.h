/* What generated loops ask of the C compiler. */
#ifndef PIPECC_KERNEL_H
#define PIPECC_KERNEL_H

#include <string.h>

#include "pipecc_bf16.h"
#include "pipecc_math.h"
#include "pipecc_rt.h"

#define RT_ALIGNED _Alignas(RT_ALIGNMENT)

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
