/* Small things that the whole runtime uses. Whatever allocates ends the run if it cannot. */
#ifndef RTLIB_SUPPORT_H
#define RTLIB_SUPPORT_H

#include <pthread.h>

#include "rtlib/pipecc_rt.h"

/* Compiles a function for each width of vectors. */
#ifdef __x86_64__
#define RT_CLONED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define RT_CLONED
#endif

/* Text returned by value, for use within one message. */
typedef struct {
    char text[400];
} RtText;

/* Cuts off what does not fit. */
void rt_text_append(RtText *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
RtText rt_bytes_text(int64_t bytes);
bool rt_starts_with(const char *bytes, int64_t size, const char *prefix);

/* Zeroed, for bookkeeping; release it with free. */
void *rt_allocate(int64_t count, size_t size);
/* Makes room for one more item in a list of `count`, which only ever grows by this call. */
void *rt_grow(void *items, int64_t count, size_t size);
/* Release these with free. */
void *rt_copy(const void *bytes, int64_t size);
char *rt_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Zeroed, in huge pages where it can be, for tensors. `purpose` is what "needs" it in a message. */
void *rt_map(int64_t bytes, const char *purpose);
void rt_unmap(void *memory, int64_t bytes);

pthread_t rt_start_thread(void *(*work)(void *context), void *context);

/* With stage == plan->n_stages, the number of processes. */
int rt_first_rank(const RtPlan *plan, int stage);

bool rt_task_reads(const RtTaskPlan *task, int input);

/* The largest and the least `ahead` of a table's actions, counting 0 among them. */
typedef struct {
    int64_t lead, lag;
} RtReach;

RtReach rt_table_reach(const RtTable *table);

static inline int64_t rt_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t rt_most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t rt_divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

static inline int64_t rt_aligned(int64_t bytes)
{
    return rt_divide_up(bytes, RT_ALIGNMENT) * RT_ALIGNMENT;
}

/* Number `index` of the SplitMix64 sequence that starts at `key`. */
static inline uint64_t rt_splitmix(uint64_t key, uint64_t index)
{
    uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

#endif
