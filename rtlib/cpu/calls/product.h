/* Matrix products of any size, shared among threads. The order of each sum depends on the sizes
 * alone, not on the threads or on whether b was packed beforehand. */
#ifndef RTLIB_CPU_CALLS_PRODUCT_H
#define RTLIB_CPU_CALLS_PRODUCT_H

#include "rtlib/cpu/calls/block.h"

/* A copy of b in the order in which the product reads it. */
typedef struct {
    float *floats; /* or NULL, to pack a block at a time and keep none */
    bool stale;    /* the product fills it */
} RtPacked;

int64_t rt_packed_floats(const RtProduct *product);
void rt_multiply(const RtProduct *product, RtPacked packed);

/* Whether a has so few rows that b is best read once, as it lies. */
bool rt_is_flat(const RtProduct *product);
void rt_multiply_flat(const RtProduct *product);

/* Each column is a product of its own: a has contiguous columns too, as b must. */
void rt_multiply_by_column(const RtProduct *product);

#endif
