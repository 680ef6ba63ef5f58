/* Matrix products of any size, shared among threads. The order of each sum depends on the sizes
 * alone, not on the threads or on whether b was packed beforehand. */
#ifndef RTLIB_CPU_CALLS_PRODUCT_H
#define RTLIB_CPU_CALLS_PRODUCT_H

#include "rtlib/cpu/calls/block.h"

/* A packed b is in the order in which the product reads it. */
int64_t rt_packed_floats(const RtProduct *product);
void rt_pack(const RtProduct *product, float *packed);
/* Without `packed`, it packs a block at a time as it goes. */
void rt_multiply(const RtProduct *product, const float *packed);

/* Whether a has so few rows that b is best read once, as it lies. */
bool rt_is_flat(const RtProduct *product);
void rt_multiply_flat(const RtProduct *product);

/* Each column is a product of its own: a has contiguous columns too, as b must. */
void rt_multiply_by_column(const RtProduct *product);

#endif
