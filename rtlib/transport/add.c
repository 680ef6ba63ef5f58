#include "rtlib/transport/add.h"

#include "rtlib/support.h"

RT_CLONED void rt_add_floats(float *sum, const float *left, const float *right, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sum[i] = left[i] + right[i];
}
