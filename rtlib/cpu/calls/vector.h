/* The widest vector of the instruction set. This folder is compiled once for each set, and a stage
 * links the copy that suits its own flags. */
#ifndef RTLIB_CPU_CALLS_VECTOR_H
#define RTLIB_CPU_CALLS_VECTOR_H

#include <string.h>

#include "rtlib/cpu/work.h"

#if defined(__AVX512F__)
#include <immintrin.h>
enum { LANES = 16, REGISTERS = 32 };
#elif defined(__AVX2__)
#include <immintrin.h>
enum { LANES = 8, REGISTERS = 16 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
/* What a comparison gives: all ones in the lanes where it holds. */
typedef int32_t Integers __attribute__((vector_size(sizeof(Vector))));

RT_INLINE int64_t whole_vectors(int64_t floats)
{
    return rt_divide_up(floats, LANES) * LANES;
}

RT_INLINE Vector spread(float value)
{
    return value - (Vector){0};
}

RT_INLINE Vector choose(Integers condition, Vector yes, Vector no)
{
    return (Vector)(((Integers)yes & condition) | ((Integers)no & ~condition));
}

RT_INLINE Vector load(const float *from)
{
    Vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

RT_INLINE void store(float *to, Vector vector)
{
    memcpy(to, &vector, sizeof vector);
}

/* These touch only the first `count` floats, which is at least 1. Other lanes load as zeros. */
#if defined(__AVX512F__)
RT_INLINE __mmask16 first_lanes(int64_t count)
{
    return (__mmask16)((1U << rt_least(count, LANES)) - 1);
}

RT_INLINE Vector load_some(const float *from, int64_t count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

RT_INLINE void store_some(float *to, Vector vector, int64_t count)
{
    _mm512_mask_storeu_ps(to, first_lanes(count), vector);
}
#elif defined(__AVX2__)
RT_INLINE __m256i first_lanes(int64_t count)
{
    return (__m256i)((Integers){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

RT_INLINE Vector load_some(const float *from, int64_t count)
{
    if (count >= LANES)
        return load(from);
    return _mm256_maskload_ps(from, first_lanes(count));
}

RT_INLINE void store_some(float *to, Vector vector, int64_t count)
{
    if (count >= LANES)
        store(to, vector);
    else
        _mm256_maskstore_ps(to, first_lanes(count), vector);
}
#else
RT_INLINE Vector load_some(const float *from, int64_t count)
{
    if (count >= LANES)
        return load(from);
    return (Vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0};
}

RT_INLINE void store_some(float *to, Vector vector, int64_t count)
{
    if (count >= LANES)
        store(to, vector);
    else
        for (int i = 0; i < count; i++)
            to[i] = vector[i];
}
#endif

/* Of a row of `count` floats that ends in the last of `vectors`, those from vector `index` on. With
 * constant arguments, only the last is masked. */
RT_INLINE int64_t floats_from(int index, int vectors, int64_t count)
{
    return index < vectors - 1 ? LANES : count - index * LANES;
}

/* For runs that are too short to be worth a call. */
RT_INLINE void copy_floats(float *to, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store_some(to + i, load_some(from + i, count - i), count - i);
}

/* Exchanges neighbouring runs of `run` lanes, which is a constant. */
RT_INLINE Vector swap_lanes(Vector vector, int run)
{
    float swapped[LANES];
    RT_UNROLLED
    for (int i = 0; i < LANES; i++)
        swapped[i] = vector[i ^ run];
    return load(swapped);
}

RT_INLINE float sum_of_lanes(Vector vector)
{
    RT_UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2)
        vector += swap_lanes(vector, half);
    return vector[0];
}

#endif
