/* Every stage links to this file, so it keeps clear of oneDNN. */
#include "rtlib/bf16/convert.h"

#include "rtlib/cpu/work.h"

typedef struct {
    void *to;
    const void *from;
} Job;

RT_CLONED static void narrow_elements(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    RtBf16 *restrict to = job->to;
    const float *restrict from = job->from;
    for (int64_t i = first; i < end; i++)
        to[i] = rt_to_bf16(from[i]);
}

RT_CLONED static void widen_elements(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    float *restrict to = job->to;
    const RtBf16 *restrict from = job->from;
    for (int64_t i = first; i < end; i++)
        to[i] = rt_from_bf16(from[i]);
}

void rt_narrow(RtBf16 *to, const float *from, int64_t count)
{
    rt_share_out(narrow_elements, &(Job){to, from}, count, count);
}

void rt_widen(float *to, const RtBf16 *from, int64_t count)
{
    rt_share_out(widen_elements, &(Job){to, from}, count, count);
}

float *rt_wide_room(RtWideRoom which, int64_t count)
{
    static RtRoom rooms[RT_WIDE_ROOMS];
    return rt_room(&rooms[which], count * (int64_t)sizeof(float));
}
