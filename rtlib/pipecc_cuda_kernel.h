/* What generated CUDA kernels are built from: vector accesses, teams of threads, and launches. */
#ifndef PIPECC_CUDA_KERNEL_H
#define PIPECC_CUDA_KERNEL_H

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#define RT_INLINE static __device__ inline __attribute__((always_inline))
#include "pipecc_cuda.h"
#include "pipecc_math.h"

#define RT_BLOCK_THREADS 256
#define RT_WARP 32
#define RT_KERNEL static __global__ void __launch_bounds__(RT_BLOCK_THREADS)

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
/* A model may compare a value with itself or with a bound that it cannot pass, or divide by zero.
 */
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#ifdef __NVCC__
#pragma nv_diag_suppress divide_by_zero, bad_float_operation_result
#endif

typedef __nv_bfloat16 RtBf16;

RT_INLINE float rt_from_bf16(RtBf16 x)
{
    return x;
}

RT_INLINE RtBf16 rt_to_bf16(float x)
{
    return x;
}

/* Moved with accesses of up to 16 bytes. */
template <typename T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) RtVector {
    T at[N];
};

template <int N, typename T> RT_INLINE RtVector<T, N> rt_load(const T *address)
{
    return *reinterpret_cast<const RtVector<T, N> *>(address);
}

template <int N, typename T> RT_INLINE void rt_store(T *address, const RtVector<T, N> &vector)
{
    *reinterpret_cast<RtVector<T, N> *>(address) = vector;
}

/* A thread's place. Down threads share each cell, and Across neighbouring cells lie side by side in
 * a warp. A thread past the last cell shadows it, so that it still reaches every barrier. */
template <typename Index, int Across, int Down, int Parts> struct RtThread {
    Index cell;
    int turn; /* the first that it takes of a sweep; the next is Down * Parts later */
    int rank, part;
    bool works, leads;

    __device__ explicit RtThread(Index cells)
    {
        rank = threadIdx.x / Across % Down;
        part = blockIdx.x % Parts;
        turn = part * Down + rank;
        Index first = (Index)(blockIdx.x / Parts) * (RT_BLOCK_THREADS / Down);
        cell = first + threadIdx.x / (Across * Down) * Across + threadIdx.x % Across;
        works = cell < cells;
        leads = works && rank == 0;
        cell = works ? cell : cells - 1;
    }

    /* Gives every thread of a cell the same total, added up in a fixed order. */
    template <typename T, typename Combine> __device__ T combine(T value, Combine both) const
    {
        constexpr int size = Across * Down;
#pragma unroll
        for (int distance = Across; distance < size && distance < RT_WARP; distance *= 2)
            value = both(value, __shfl_xor_sync(0xffffffffU, value, distance));
        if constexpr (size > RT_WARP) {
            __shared__ T totals[RT_BLOCK_THREADS];
            totals[threadIdx.x] = value;
            __syncthreads();
            const T *own = totals + threadIdx.x / size * size + threadIdx.x % Across;
            value = own[0];
#pragma unroll
            for (int warp = 1; warp < size / RT_WARP; warp++)
                value = both(value, own[warp * RT_WARP]);
            __syncthreads();
        }
        return value;
    }
};

template <typename... Parameters, typename... Arguments>
static void rt_launch_kernel(const RtFrame *frame, void (*kernel)(Parameters...), unsigned blocks,
                             Arguments... arguments)
{
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(blocks);
    config.blockDim = dim3(RT_BLOCK_THREADS);
    config.stream = static_cast<cudaStream_t>(frame->stream);
    rt_cuda_check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/* A constant's copy on the device. It is made in a routine's first run, which is never captured. */
template <const auto &values> static auto rt_constant(const RtFrame *frame)
{
    static void *copy;
    if (!copy) {
        rt_cuda_check(cudaMalloc(&copy, sizeof values), "making room for a constant");
        rt_cuda_check(cudaMemcpyAsync(copy, values, sizeof values, cudaMemcpyHostToDevice,
                                      static_cast<cudaStream_t>(frame->stream)),
                      "copying a constant");
    }
    return static_cast<decltype(&values[0])>(copy);
}

#endif
