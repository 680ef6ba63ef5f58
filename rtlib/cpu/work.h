/* What the library calls share: threads, work space and the stamp on a cache. */
#ifndef RTLIB_CPU_WORK_H
#define RTLIB_CPU_WORK_H

#include "rtlib/pipecc_cpu.h"
#include "rtlib/support.h"

/* For short loops whose count is a constant once they are inlined. */
#ifdef __clang__
#define RT_UNROLLED _Pragma("clang loop unroll(full)")
#elif defined(__SANITIZE_ADDRESS__) /* GCC takes minutes over the checks of every copy */
#define RT_UNROLLED
#else
#define RT_UNROLLED _Pragma("GCC unroll 16")
#endif

enum { RT_LINE = 16 }; /* floats in a cache line */

/* Starts loading into the second-level cache. Any address is harmless. */
RT_INLINE void rt_fetch(const float *address)
{
    __builtin_prefetch(address, 0, 2);
}

/* One, within work that is already shared out. */
int rt_threads_at_hand(void);

/* Does items `first` up to `end` of a job. */
typedef void RtWorker(const void *job, int64_t first, int64_t end);

/* Deals the items to the threads, unless their `cost`, in floats touched by all, is too small. */
void rt_share_out(RtWorker *worker, const void *job, int64_t items, int64_t cost);
/* For items that can share out their own work, which they do if they are too few to go round. */
void rt_share_out_tasks(RtWorker *worker, const void *job, int64_t items, int64_t cost);

/* Memory that only grows, and whose contents last until the next request. It starts as zeros. */
typedef struct RtRoom {
    void *memory;
    int64_t bytes;
    struct RtRoom *earlier; /* that the same thread first asked for */
} RtRoom;

void *rt_room(RtRoom *room, int64_t bytes);
/* Gives back the memory of every room, in every thread of this one's team. */
void rt_rooms_free(void);

static inline bool rt_cache_holds(RtPacking packing, int64_t bytes)
{
    return packing.time != RT_PACK_NEVER && RT_CACHE_HEADER + bytes <= packing.bytes;
}

static inline float *rt_cache_contents(void *cache)
{
    return (float *)((char *)cache + RT_CACHE_HEADER);
}

/* Whether the caller must fill the cache now. From then on it counts as filled. */
bool rt_cache_renew(const RtFrame *frame, RtPacking packing, void *cache);

#endif
