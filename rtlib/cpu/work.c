/* Threads, work space and cache stamps for the library calls. */
#include "rtlib/cpu/work.h"

#include <omp.h>

/* About as long as it takes to wake a team of threads. */
enum { LEAST_SHARED_COST = 1 << 15 };

int rt_threads_at_hand(void)
{
    return omp_in_parallel() ? 1 : omp_get_max_threads();
}

void rt_share_out(RtWorker *worker, const void *job, int64_t items, int64_t cost)
{
    if (items < 2 || cost < LEAST_SHARED_COST || rt_threads_at_hand() == 1) {
        worker(job, 0, items);
        return;
    }
#pragma omp parallel
    {
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        worker(job, items * thread / threads, items * (thread + 1) / threads);
    }
}

void rt_share_out_tasks(RtWorker *worker, const void *job, int64_t items, int64_t cost)
{
    int threads = rt_threads_at_hand();
    rt_share_out(worker, job, items, items % threads == 0 || items >= 4 * threads ? cost : 0);
}

static thread_local RtRoom *latest_room;

void *rt_room(RtRoom *room, int64_t bytes)
{
    if (room->memory && bytes <= room->bytes)
        return room->memory;
    void *memory = rt_map(bytes, "a library call's work space");
    if (room->memory) {
        rt_unmap(room->memory, room->bytes);
    } else {
        room->earlier = latest_room;
        latest_room = room;
    }
    room->bytes = bytes;
    return room->memory = memory;
}

void rt_rooms_free(void)
{
#pragma omp parallel
    while (latest_room) {
        RtRoom *room = latest_room;
        latest_room = room->earlier;
        rt_unmap(room->memory, room->bytes);
        *room = (RtRoom){0};
    }
}

bool rt_cache_renew(const RtFrame *frame, RtPacking packing, void *cache)
{
    int64_t *stamp = cache, wanted = packing.time == RT_PACK_EACH_STEP ? frame->step + 1 : 1;
    bool stale = packing.time == RT_PACK_EACH_CALL || *stamp != wanted;
    *stamp = wanted;
    return stale;
}
