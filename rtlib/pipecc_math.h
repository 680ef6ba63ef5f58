/* Scalar functions for generated loops. Nearly all have no branches or library calls, so the loops
 * vectorise. The compiler folds constants with the same code. Errors are a few float roundings. */
#ifndef PIPECC_MATH_H
#define PIPECC_MATH_H

#include <math.h>
#include <stdint.h>

#ifndef RT_INLINE /* a GPU has its own */
#define RT_INLINE static inline __attribute__((always_inline, unused))
#endif

#define RT_ROUNDER 12582912.0F /* adding 1.5 * 2^23 leaves an integer in the low bits */

typedef union {
    float real;
    uint32_t bits;
} RtBits;

RT_INLINE float rt_clip(float x, float lowest, float highest)
{
    float raised = x < lowest ? lowest : x;
    return raised > highest ? highest : raised;
}

#ifdef __CUDA_ARCH__
/* A GPU has instructions for both, which are good to 2 ulp. */
RT_INLINE float rt_exp(float x)
{
    return expf(x);
}

RT_INLINE float rt_fraction(float at_least_one)
{
    return __fdividef(1, at_least_one);
}
#else
RT_INLINE float rt_exp(float x)
{
    const float lowest = -86.6F, highest = 89.0F;
    float clamped = x > highest ? highest : x;
    RtBits power = {clamped * 1.44269504F + RT_ROUNDER};
    float n = power.real - RT_ROUNDER;
    float r = clamped - n * 0.693359375F + n * 2.12194440e-4F; /* ln 2, in two parts */
    float series = 2.0F / 720 + r * (2.0F / 5040);
    series = 2.0F / 6 + r * (2.0F / 24 + r * (2.0F / 120 + r * series));
    series = 2 + r * (2 + r * (1 + r * series));
    power.bits = (power.bits + 126)
                 << 23; /* 2^(n-1), as 2^128 does not fit; the series is doubled */
    return x < lowest ? 0 : series * power.real;
}

RT_INLINE float rt_fraction(float at_least_one)
{
    return 1 / at_least_one;
}
#endif

/* log((1 + s) / (1 - s)), for |s| up to 1/3. */
RT_INLINE float rt_log_ratio(float s)
{
    float z = s * s;
    float series = 2.0F / 9 + z * (2.0F / 11 + z * (2.0F / 13));
    return s * (2 + z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * series))));
}

/* The logarithm in the base in which those of 2 and of e are as given. */
RT_INLINE float rt_logarithm(float x, float of_two, float of_e)
{
    RtBits mantissa = {x};
    int32_t exponent =
        (int32_t)(mantissa.bits - 0x3f3504f3U) >> 23; /* leaves sqrt(1/2) to sqrt(2) */
    mantissa.bits -= (uint32_t)exponent << 23;
    float y =
        (float)exponent * of_two + of_e * rt_log_ratio((mantissa.real - 1) / (mantissa.real + 1));
    y = x < INFINITY ? y : x;
    y = x == 0 ? -INFINITY : y;
    return x < 0 ? NAN : y;
}

RT_INLINE float rt_log(float x)
{
    return rt_logarithm(x, 0.693147181F, 1);
}

/* These two are exact for whole powers of two. */
RT_INLINE float rt_log2(float x)
{
    return rt_logarithm(x, 1, 1.44269504F);
}

RT_INLINE float rt_exp2(float x)
{
    RtBits power = {rt_clip(x, -126, 127) + RT_ROUNDER};
    float n = power.real - RT_ROUNDER;
    power.bits = (power.bits + 127) << 23;
    return rt_exp((x - n) * 0.693147181F) * power.real;
}

RT_INLINE float rt_log1p(float x)
{
    return fabsf(x) < 0.5F ? rt_log_ratio(x / (2 + x)) : rt_log(1 + x);
}

RT_INLINE float rt_expm1(float x)
{
    float series = 1.0F / 120 + x * (1.0F / 720 + x * (1.0F / 5040 + x * (1.0F / 40320)));
    series = x + x * x * (0.5F + x * (1.0F / 6 + x * (1.0F / 24 + x * series)));
    return fabsf(x) < 0.5F ? series : rt_exp(x) - 1;
}

/* The slope of lgamma: the asymptotic series six steps further out, mirrored below zero. */
RT_INLINE float rt_digamma(float x)
{
    float z = x < 0 ? 1 - x : x, sum = 0;
    for (int i = 0; i < 6; i++)
        sum -= 1 / z++;
    float w = 1 / (z * z);
    sum += rt_log(z) - 0.5F / z - w * (1.0F / 12 - w * (1.0F / 120 - w * (1.0F / 252)));
    return x < 0 ? sum - 3.14159265F / tanf(3.14159265F * (x - floorf(x))) : sum;
}

RT_INLINE float rt_sigmoid(float x)
{
    return rt_fraction(1 + rt_exp(-x));
}

RT_INLINE float rt_softplus(float x)
{
    float small = rt_exp(-fabsf(x));
    return (x < 0 ? 0 : x) + rt_log_ratio(small / (2 + small));
}

RT_INLINE float rt_tanh(float x)
{
    float z = x * x;
    float near =
        x + x * z * (-1.0F / 3 + z * (2.0F / 15 + z * (-17.0F / 315 + z * (62.0F / 2835))));
    float far = copysignf(1 - 2 * rt_fraction(rt_exp(2 * fabsf(x)) + 1), x);
    return z < 0.09F ? near : far;
}

/* 1 - erf(|x|), by formula 7.1.26 of Abramowitz and Stegun. */
RT_INLINE float rt_erf_tail(float x)
{
    float t = rt_fraction(1 + 0.3275911F * fabsf(x));
    float series = 1.421413741F + t * (-1.453152027F + t * 1.061405429F);
    return t * (0.254829592F + t * (-0.284496736F + t * series)) * rt_exp(-x * x);
}

RT_INLINE float rt_erf(float x)
{
    float z = x * x;
    float series = -1.0F / 42 + z * (1.0F / 216 - z * (1.0F / 1320));
    float near = 1.12837917F * x * (1 + z * (-1.0F / 3 + z * (0.1F + z * series)));
    float far = copysignf(1 - rt_erf_tail(x), x);
    return z < 0.25F ? near : far;
}

/* The standard normal distribution function, and the tanh approximation of it that GELU uses. */
RT_INLINE float rt_normal(float x)
{
    float tail = 0.5F * rt_erf_tail(x * 0.707106781F);
    return x < 0 ? tail : 1 - tail;
}

RT_INLINE float rt_normal_tanh(float x)
{
    return rt_sigmoid(x * (1.59576912F + 0.0713548163F * x * x));
}

RT_INLINE float rt_gelu_slope(float x)
{
    return rt_normal(x) + x * 0.398942280F * rt_exp(-0.5F * x * x);
}

RT_INLINE float rt_gelu_tanh_slope(float x)
{
    float s = rt_normal_tanh(x);
    return s + x * s * (1 - s) * (1.59576912F + 0.214064449F * x * x);
}

/* 1 - base^n from log(base), exact enough for a base as near to 1 as Adam's. */
RT_INLINE float rt_one_minus_power(float log_base, float n)
{
    return -expm1f(log_base * n);
}

/* Integer division that cannot trap: dividing by zero gives zero. */
RT_INLINE int64_t rt_quotient(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? a * b : a / b;
}

RT_INLINE int64_t rt_remainder(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? 0 : a % b;
}

/* The remainder with the divisor's sign. */
RT_INLINE int64_t rt_modulo(int64_t a, int64_t b)
{
    int64_t remainder = rt_remainder(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* Through fmodf, which is exact however large the quotient is. */
RT_INLINE float rt_real_modulo(float a, float b)
{
    float remainder = fmodf(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : copysignf(remainder, b);
}

RT_INLINE int64_t rt_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    int64_t result = 1;
    for (; exponent != 0; exponent /= 2, base *= base)
        result *= exponent % 2 ? base : 1;
    return result;
}

/* The SplitMix64 step, which turns a key and a number into a new key. */
RT_INLINE int64_t rt_mix(int64_t key, int64_t number)
{
    uint64_t z = (uint64_t)key + ((uint64_t)number + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return (int64_t)(z ^ (z >> 31));
}

RT_INLINE uint32_t rt_scramble(uint32_t x)
{
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
}

/* 24 random bits for an index under a key, in 32-bit arithmetic so that it vectorises well. */
RT_INLINE int32_t rt_random_bits(int64_t key, int64_t index)
{
    uint32_t low = rt_scramble((uint32_t)index + (uint32_t)key);
    return (int32_t)(rt_scramble(low ^ (uint32_t)((key ^ index) >> 32)) >> 8);
}

#endif
