/* What generated CUDA kernels are built from: vector accesses, teams of threads, and launches. */
#ifndef PIPECC_CUDA_KERNEL_H
#define PIPECC_CUDA_KERNEL_H

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#define RT_INLINE static __device__ inline __attribute__((always_inline))
#include "pipecc_cuda.h"
#include "pipecc_math.h"

#define RT_WARP 32
#define RT_KERNEL(threads) static __global__ void __launch_bounds__(threads)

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

/* A thread's place in a block of Threads. Down threads share each cell, and Across neighbouring
 * cells lie side by side in a warp. A thread past the last cell shadows it, so that it still
 * reaches every barrier. A total is an array of N, with one value for each row of the cell. */
template <typename Index, Index Cells, int Threads, int Across, int Down, int Parts>
struct RtThread {
    Index cell;
    int rank, part;
    bool works, leads;

    __device__ RtThread()
    {
        /* Last to first: the end of what the previous step wrote is still in the cache. */
        unsigned block = gridDim.x - 1 - blockIdx.x;
        rank = threadIdx.x / Across % Down;
        part = block % Parts;
        Index first = (Index)(block / Parts) * (Threads / Down);
        cell = first + threadIdx.x / (Across * Down) * Across + threadIdx.x % Across;
        works = Cells % (Threads / Down) == 0 || cell < Cells;
        leads = works && rank == 0;
        cell = works ? cell : Cells - 1;
    }

    /* A sweep goes round the threads of all parts, and gives each a turn. */
    __device__ Index turn(Index round) const
    {
        return round * (Down * Parts) + part * Down + rank;
    }

    __device__ Index rounds(Index turns) const
    {
        return turns / (Down * Parts) + (turns % (Down * Parts) > turn(0));
    }

    /* Gives every thread of a cell the same total, added up in a fixed order. */
    template <int N, typename T, typename Combine>
    __device__ void combine(T *total, Combine both) const
    {
        constexpr int size = Across * Down;
#pragma unroll
        for (int distance = Across; distance < size && distance < RT_WARP; distance *= 2)
            for (int i = 0; i < N; i++)
                total[i] = both(total[i], __shfl_xor_sync(0xffffffffU, total[i], distance));
        if constexpr (size > RT_WARP) {
            static_assert(sizeof(RtVector<T, N>) * Across <= WARP_BYTES);
            auto *of_warps = static_cast<RtVector<T, N>(*)[Across]>(shared_room());
            if (threadIdx.x % RT_WARP < Across)
                of_warps[threadIdx.x / RT_WARP][threadIdx.x % Across] = vector_of<N>(total);
            __syncthreads();
            const auto *own = of_warps + threadIdx.x / size * (size / RT_WARP);
#pragma unroll
            for (int warp = 0; warp < size / RT_WARP; warp++) {
                RtVector<T, N> term = own[warp][threadIdx.x % Across];
                for (int i = 0; i < N; i++)
                    total[i] = warp ? both(total[i], term.at[i]) : term.at[i];
            }
            __syncthreads();
        }
    }

    /* Ends a launch with the total of this thread's part. */
    template <int N, typename T, typename Combine>
    __device__ void keep_part(int64_t *partials, T *total, Combine both) const
    {
        combine<N>(total, both);
        if (leads)
            reinterpret_cast<RtVector<T, N> *>(partials)[part * Cells + cell] = vector_of<N>(total);
    }

    /* In a later launch, adds all parts to a total that still has its starting value. */
    template <int N, typename T, typename Combine>
    __device__ void combine_parts(const int64_t *partials, T *total, Combine both) const
    {
#pragma unroll 4
        for (int other = rank; other < Parts; other += Down) {
            auto term = reinterpret_cast<const RtVector<T, N> *>(partials)[other * Cells + cell];
            for (int i = 0; i < N; i++)
                total[i] = both(total[i], term.at[i]);
        }
        combine<N>(total, both);
    }

    static constexpr int WARP_BYTES = Across < 8 ? Across * 64 : 512;

    /* All of a kernel's totals take turns in it, however many they are. */
    RT_INLINE void *shared_room()
    {
        __shared__ RtVector<int64_t, WARP_BYTES / 8> room[Threads / RT_WARP];
        return room;
    }

    template <int N, typename T> RT_INLINE RtVector<T, N> vector_of(const T *values)
    {
        RtVector<T, N> vector;
        for (int i = 0; i < N; i++)
            vector.at[i] = values[i];
        return vector;
    }
};

template <typename... Parameters, typename... Arguments>
static void rt_launch_kernel(const RtFrame *frame, void (*kernel)(Parameters...), unsigned blocks,
                             unsigned threads, Arguments... arguments)
{
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(blocks);
    config.blockDim = dim3(threads);
    config.stream = static_cast<cudaStream_t>(frame->stream);
    rt_cuda_check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/* A constant's copy on the device. It is made in a routine's first run, which is never captured. */
template <const auto &values> static auto rt_constant(const RtFrame *frame)
{
    static void *copy = rt_cuda_upload(frame, values, sizeof values);
    return static_cast<decltype(&values[0])>(copy);
}

#endif
