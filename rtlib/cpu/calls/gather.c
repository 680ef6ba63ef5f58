/* Indexing by tensors. */
#include <inttypes.h>
#include <string.h>

#include "rtlib/cpu/work.h"
#include "rtlib/objection.h"

typedef struct {
    const RtGather *gather;
    const int32_t *positions;
    const void *from;
    void *to;
} Job;

static void gather_entries(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    const RtGather *gather = job->gather;
    int64_t bytes = gather->entry_bytes;
    for (int64_t i = first; i < end; i++) {
        int64_t entry = i / gather->count * gather->entries + job->positions[i % gather->count];
        memcpy((char *)job->to + i * bytes, (const char *)job->from + entry * bytes, bytes);
    }
}

void rt_gather(const RtFrame *frame, const RtGather *gather, const void *table,
               const int32_t *positions, void *result)
{
    int64_t count = gather->outer * gather->count;
    rt_share_out(gather_entries, &(Job){gather, positions, table, result}, count,
                 count * gather->entry_bytes / (int64_t)sizeof(float));
}

/* Each thread owns a range of the table, so an entry's terms are always added in order. */
static void scatter_to_entries(const void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    const RtGather *gather = job->gather;
    int64_t width = gather->entry_bytes / (int64_t)sizeof(float);
    if (!gather->add)
        memset((float *)job->to + first * width, 0, (end - first) * gather->entry_bytes);
    for (int64_t outer = 0; outer < gather->outer; outer++)
        for (int64_t i = 0; i < gather->count; i++) {
            int64_t entry = outer * gather->entries + job->positions[i];
            if (entry < first || entry >= end)
                continue;
            const float *term = (const float *)job->from + (outer * gather->count + i) * width;
            float *sum = (float *)job->to + entry * width;
#pragma omp simd
            for (int64_t j = 0; j < width; j++)
                sum[j] += term[j];
        }
}

void rt_scatter_sum(const RtFrame *frame, const RtGather *gather, const float *dy,
                    const int32_t *positions, float *dtable)
{
    rt_share_out(scatter_to_entries, &(Job){gather, positions, dy, dtable},
                 gather->outer * gather->entries,
                 gather->outer * gather->count * gather->entry_bytes / (int64_t)sizeof(float));
}

void rt_check_indices(const RtFrame *frame, const RtIndexCheck *check, const int64_t *indices,
                      int32_t *positions)
{
    int64_t lowest = check->wrap ? -check->limit : 0;
    for (int64_t i = 0; i < check->count; i++) {
        int64_t index = indices[i];
        if (check->has_ignored && index == check->ignored) {
            positions[i] = -1;
        } else if (index < lowest || index >= check->limit) {
            /* A table with no entries has no position to go on with. */
            (check->limit > 0 ? rt_object : rt_fail)(
                "%s: index %" PRId64 " is outside the range %" PRId64 " to %" PRId64, check->place,
                index, lowest, check->limit - 1);
            positions[i] = 0;
        } else {
            positions[i] = (int32_t)(index < 0 ? index + check->limit : index);
        }
    }
}
