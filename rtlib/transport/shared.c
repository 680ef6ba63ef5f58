/* The shared-memory transport's memory, and its one way of waiting. */
#include "rtlib/transport/shared.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "rtlib/host.h"
#include "rtlib/support.h"

#define SPIN_SECONDS 50e-6 /* about what it costs to sleep and be woken */
#define CHORES_NANOSECONDS 2000000

void rt_counter_add(RtCounter *counter, int64_t amount)
{
    counter->value += amount;
    if (counter->sleepers) {
        counter->bell++;
        syscall(SYS_futex, &counter->bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    }
}

void rt_counter_advance(RtCounter *counter)
{
    rt_counter_add(counter, 1);
}

void rt_counter_await(const RtShared *shared, RtCounter *counter, int64_t value)
{
    if (counter->value >= value)
        return;
    for (double end = rt_seconds() + SPIN_SECONDS; shared->spin && rt_seconds() < end;)
        if (counter->value >= value)
            return;

    /* Either the advancing process sees a sleeper and rings, or this one sees the new value. */
    counter->sleepers++;
    const struct timespec nap = {.tv_nsec = CHORES_NANOSECONDS};
    bool naps = shared->chores || rt_control_is_host();
    for (unsigned bell = counter->bell; counter->value < value && rt_control_mind_others();
         bell = counter->bell) {
        if (shared->chores)
            shared->chores(shared->chores_context);
        syscall(SYS_futex, &counter->bell, FUTEX_WAIT, bell, naps ? &nap : NULL, NULL, 0);
    }
    counter->sleepers--;
}

void rt_shared_set_chores(RtShared *shared, RtChores *chores, void *context)
{
    shared->chores = chores;
    shared->chores_context = context;
}

void rt_shared_barrier(RtShared *shared)
{
    rt_counter_advance(shared->arrivals);
    shared->barriers++;
    rt_counter_await(shared, shared->arrivals, shared->barriers * shared->place.n_ranks);
}

void rt_shared_resize(const RtShared *shared, int64_t bytes)
{
    if (ftruncate(shared->place.memory, bytes) != 0)
        rt_fail("the run needs %s of shared memory: %m", rt_bytes_text(bytes).text);
}

void *rt_shared_map(const RtShared *shared, int64_t offset, int64_t bytes)
{
    size_t length = rt_most(bytes, 1);
    void *memory =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, shared->place.memory, offset);
    if (memory == MAP_FAILED)
        rt_fail("the run needs %s of shared memory: %m", rt_bytes_text(offset + bytes).text);
    madvise(memory, length, MADV_HUGEPAGE);
    return memory;
}

static void release(void *context)
{
    RtShared *shared = context;
    if (shared->arrivals)
        munmap(shared->arrivals, shared->fixed_bytes);
    free(shared->inbox);
    free(shared);
}

RtShared *rt_shared_open(const RtPlan *plan, const RtPlace *place, bool spin)
{
    int64_t ranks = place->n_ranks;
    int64_t bytes = sizeof(RtCounter) + 2 * ranks * sizeof(RtMailbox) +
                    ranks * ranks * sizeof(RtNotice) + 2 * (ranks - 1) * sizeof(RtWires);
    RtShared *shared = rt_allocate(1, sizeof *shared);
    *shared = (RtShared){
        .plan = plan,
        .place = *place,
        .spin = spin,
        .fixed_bytes = rt_divide_up(bytes, RT_CONTROL_BYTES) * RT_CONTROL_BYTES,
        .inbox = rt_allocate(ranks, sizeof *shared->inbox),
    };
    RT_ON_FAILURE(release, shared);
    rt_shared_resize(shared, RT_CONTROL_BYTES + shared->fixed_bytes);
    shared->arrivals = rt_shared_map(shared, RT_CONTROL_BYTES, shared->fixed_bytes);
    shared->mailboxes = (RtMailbox *)(shared->arrivals + 1);
    shared->notices = (RtNotice *)(shared->mailboxes + 2 * ranks);
    shared->wires = (RtWires *)(shared->notices + ranks * ranks);
    /* A latecomer's resize must not cut off queues that the others have already added. */
    rt_shared_barrier(shared);
    return shared;
}

void rt_shared_close(RtShared *shared)
{
    rt_shared_barrier(shared);
    release(shared);
}
