/* Times two loops that do nothing else: multiply-adds in registers, and a sweep over memory. */

/* In ISO C, GCC will not otherwise fuse a multiplication with an addition. */
#ifndef __clang__
#pragma GCC optimize("fp-contract=fast")
#endif

#include "rtlib/measure/ceiling.h"

#include <math.h>
#include <omp.h>

#include "rtlib/device.h"
#include "rtlib/host.h"

/* Enough independent sums to hide a multiply-add's latency, and few enough for 16 registers. */
enum { SUMS = 12, TURNS = 1 << 21, TRIES = 7 };
/* For all the processes of a host: more than its caches. */
#define SWEPT_BYTES (INT64_C(512) << 20)

/* A sanitizer's checks would be all that is timed. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined"), noinline))

typedef struct {
    int lanes;
    float (*multiply_add)(float factor);
    void (*sweep)(float *values, int64_t count);
} Loops;

#define DEFINE_LOOPS(name, LANES, TARGET)                                                          \
    TARGET UNCHECKED static float name##_multiply_add(float factor)                                \
    {                                                                                              \
        float __attribute__((vector_size((LANES) * sizeof(float)))) sums[SUMS], total = {0};       \
        for (int i = 0; i < SUMS; i++)                                                             \
            sums[i] = total + (float)i;                                                            \
        for (int turn = 0; turn < TURNS; turn++) {                                                 \
            _Pragma("GCC unroll 12") for (int i = 0; i < SUMS; i++) sums[i] =                      \
                sums[i] * factor + factor;                                                         \
        }                                                                                          \
        for (int i = 0; i < SUMS; i++)                                                             \
            total += sums[i];                                                                      \
        for (int lane = 0; lane < (LANES); lane++)                                                 \
            factor += total[lane];                                                                 \
        return factor;                                                                             \
    }                                                                                              \
    TARGET UNCHECKED static void name##_sweep(float *values, int64_t count)                        \
    {                                                                                              \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) values[i] += 1;                    \
    }                                                                                              \
    static const Loops name = {LANES, name##_multiply_add, name##_sweep}

DEFINE_LOOPS(portable, 4, );
#ifdef __x86_64__
DEFINE_LOOPS(avx2, 8, __attribute__((target("avx2,fma"))));
DEFINE_LOOPS(avx512, 16, __attribute__((target("avx512f"))));
#endif

static const Loops *widest_loops(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return &avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2;
#endif
    return &portable;
}

static double try_flops(const Loops *loops)
{
    double start = rt_seconds();
#pragma omp parallel
    {
        volatile float opaque = 0.5F;
        opaque = loops->multiply_add(opaque);
    }
    return 2.0 * loops->lanes * SUMS * TURNS * omp_get_max_threads() / (rt_seconds() - start);
}

/* Each float is read and written. */
static double try_bandwidth(const Loops *loops, float *values, int64_t count)
{
    int64_t share = count / omp_get_max_threads();
    double start = rt_seconds();
#pragma omp parallel
    loops->sweep(values + omp_get_thread_num() * share, share);
    return 2.0 * sizeof(float) * count / (rt_seconds() - start);
}

RtCeiling rt_ceiling_measure(const RtProcess *process)
{
    if (rt_device_lags()) /* the work is not the host's */
        return (RtCeiling){0};
    const Loops *loops = widest_loops();
    int64_t bytes = SWEPT_BYTES / process->place.host.count;
    float *values = rt_map(bytes, "measuring the memory's speed"), best[2] = {0};
    for (int i = 0; i < TRIES; i++) {
        rt_barrier(process->transport);
        best[0] = fmax(best[0], try_flops(loops));
        rt_barrier(process->transport);
        best[1] = fmax(best[1], try_bandwidth(loops, values, bytes / sizeof(float)));
    }
    rt_unmap(values, bytes);
    rt_all_reduce(process->transport, &process->everyone, best, 2);
    return (RtCeiling){(double)best[0] / process->place.n_ranks,
                       (double)best[1] / process->place.n_ranks};
}
