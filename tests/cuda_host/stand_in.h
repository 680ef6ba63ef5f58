/* What a stand-in for a CUDA library needs from the pretended device. For C and C++. */
#ifndef CUDA_HOST_STAND_IN_H
#define CUDA_HOST_STAND_IN_H

#include <cuda_runtime_api.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Queues `run` as a kernel would be: it is called later, on another thread, with a copy of the
 * arguments, and once for each launch of the graph if the stream is being captured. Only such work
 * may touch device memory. `name` must last; each run counts towards it, as with host_count. */
cudaError_t host_enqueue(cudaStream_t stream, const char *name, void (*run)(const void *arguments),
                         const void *arguments, size_t bytes);

/* Whether a kernel may touch all of the range: it is in one device or mapped allocation. */
bool host_on_device(const void *start, size_t bytes);

bool host_is_capturing(cudaStream_t stream);

/* Adds to a total that tests read, to learn which paths a run took. */
void host_count(const char *name, int64_t amount);

/* Ends the process over a misuse that a device would punish with wrong numbers or a hang. */
void host_fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

static inline float host_from_bf16(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest, ties to even. */
static inline uint16_t host_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return 0x7fff;
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
}

/* Keeps ten bits of the fraction, rounding to nearest, ties away from zero. */
static inline float host_round_to_tf32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffffU) < 0x7f800000U)
        bits = (bits + 0x1000U) & ~0x1fffU;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#ifdef __cplusplus
}

#include <functional>

/* The same, for work that owns what it needs. */
cudaError_t host_enqueue(cudaStream_t stream, const char *name, std::function<void()> run);
#endif

#endif
