/* Looks at values as the device hands them over, which is in the order in which they were made.
 *
 * A NaN is always a fault. An infinity is one unless an operand had one already, since masks are
 * made of them: those start as constants, or as minus infinity in the data or the state. */
#include "rtlib/pipecc_watch.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/device.h"
#include "rtlib/tensors/array.h"

typedef enum { FINITE, MINUS_INFINITY, PLUS_INFINITY, NOT_A_NUMBER, POISON, N_CLASSES } Class;

static struct {
    int stage;
    const char *step;     /* the maker that is running */
    const char *infinite; /* an operand of it that holds an infinity, or NULL */
    bool blameless;       /* a NaN came in a message, so its sender is about to end the run */
    FILE *records;
} watch;

static int64_t count_of(const RtWatched *watched)
{
    return rt_extent(watched->type.rank, watched->type.dims, 1);
}

static int stored_width(const RtWatched *watched)
{
    return watched->narrow ? (int)sizeof(uint16_t) : rt_element_size(watched->type.element);
}

/* The furthest that its elements lie from the first in one direction, in bytes. */
static int64_t reach(const RtWatched *watched, int direction)
{
    int64_t elements = 0;
    for (int axis = 0; axis < watched->type.rank; axis++)
        elements += (watched->type.dims[axis] - 1) * rt_most(direction * watched->strides[axis], 0);
    return elements * stored_width(watched);
}

/* In row-major order, with bf16 widened. Release it with free. */
static char *gather(const RtWatched *watched, const char *first)
{
    int width = rt_element_size(watched->type.element), stored = stored_width(watched);
    int64_t count = count_of(watched), index[RT_MAX_RANK] = {0}, offset = 0;
    char *values = rt_allocate(count, width);
    for (int64_t i = 0; i < count; i++) {
        memcpy(values + (i + 1) * width - stored, first + offset * stored, stored);
        for (int axis = watched->type.rank - 1; axis >= 0; axis--) {
            offset += watched->strides[axis];
            if (++index[axis] < watched->type.dims[axis])
                break;
            offset -= index[axis] * watched->strides[axis];
            index[axis] = 0;
        }
    }
    return values;
}

static Class classify(const RtWatched *watched, const char *values, int64_t index)
{
    if (watched->type.element == RT_BOOL)
        return (unsigned char)values[index] > 1 ? POISON : FINITE;
    uint32_t bits;
    float real;
    memcpy(&bits, values + index * rt_element_size(watched->type.element), sizeof bits);
    memcpy(&real, &bits, sizeof real);
    if (bits == (watched->narrow ? RT_POISON << 16 : RT_POISON))
        return POISON;
    if (watched->type.element != RT_F32 || isfinite(real))
        return FINITE;
    return isnan(real) ? NOT_A_NUMBER : real > 0 ? PLUS_INFINITY : MINUS_INFINITY;
}

typedef struct {
    const RtDownload *download;
    const RtWatched *watched;
    int64_t counts[N_CLASSES], firsts[N_CLASSES];
} Census;

/* Says where in the run and in the tensor the class was found. */
static RtText whereabouts(const Census *census, Class class)
{
    const RtWatched *watched = census->watched;
    RtType index = watched->type;
    int64_t rest = census->firsts[class];
    for (int axis = index.rank - 1; axis >= 0; axis--) {
        index.dims[axis] = rest % watched->type.dims[axis];
        rest /= watched->type.dims[axis];
    }
    RtText text = {""};
    rt_text_append(&text, "\n  note: at step %" PRId64 ", microbatch %" PRId64 ", in stage %d",
                   census->download->step + 1, census->download->microbatch, watch.stage);
    rt_text_append(&text, "\n  note: %" PRId64 " of the elements of %s, first at [",
                   census->counts[class], rt_type_text(&watched->type, NULL).text);
    for (int axis = 0; axis < index.rank; axis++)
        rt_text_append(&text, "%s%" PRId64, axis ? "," : "", index.dims[axis]);
    rt_text_append(&text, "]");
    return text;
}

#define LIFETIME_FAULT "internal: a buffer's lifetime is wrong: "

static void check_lifetime(const Census *census)
{
    const RtWatched *watched = census->watched;
    RtWatchRole role = watched->role;
    if (role == RT_WATCH_FREE && census->counts[POISON] < count_of(watched))
        rt_fail(LIFETIME_FAULT "%s puts '%s' in memory that is in use%s", watch.step, watched->name,
                whereabouts(census, FINITE).text);
    if (role == RT_WATCH_TEMPORARY && census->counts[POISON])
        rt_fail(LIFETIME_FAULT "%s reads '%s' from dead memory%s", watch.step, watched->name,
                whereabouts(census, POISON).text);
    if ((role == RT_WATCH_VALUE || role == RT_WATCH_LASTING) && census->counts[POISON])
        rt_fail(LIFETIME_FAULT "%s read dead memory, or left some of its result unwritten%s",
                watched->maker, whereabouts(census, POISON).text);
}

static void check_finite(const Census *census)
{
    static const char *const words[] = {[MINUS_INFINITY] = "minus infinity",
                                        [PLUS_INFINITY] = "infinity",
                                        [NOT_A_NUMBER] = "NaN",
                                        [POISON] = "NaN"};
    const RtWatched *watched = census->watched;
    RtWatchRole role = watched->role;
    Class worst = POISON;
    while (worst > FINITE && !census->counts[worst])
        worst--;
    if (worst == FINITE || role == RT_WATCH_FREE || watched->type.element != RT_F32)
        return;
    if (role == RT_WATCH_INPUT && worst > MINUS_INFINITY)
        rt_fail("the input '%s' holds %s%s", watched->name, words[worst],
                whereabouts(census, worst).text);
    if (role == RT_WATCH_STATE && worst > MINUS_INFINITY)
        rt_fail("'%s' holds %s when %s reads it%s", watched->name, words[worst], watch.step,
                whereabouts(census, worst).text);
    watch.blameless |= role == RT_WATCH_MESSAGE && worst >= NOT_A_NUMBER;
    if (role < RT_WATCH_INPUT && worst < NOT_A_NUMBER)
        watch.infinite = watched->name;
    if (role < RT_WATCH_VALUE || (role == RT_WATCH_VALUE && worst < NOT_A_NUMBER && watch.infinite))
        return;
    RtText cause = {""};
    if (watch.infinite)
        rt_text_append(&cause, "\n  note: it reads an infinity for '%s'", watch.infinite);
    rt_fail("%s produced %s%s%s", watched->maker, words[worst], whereabouts(census, worst).text,
            cause.text);
}

static void record(const char *folder, const RtDownload *download, const char *values)
{
    const RtWatched *watched = download->context;
    bool wanted = watched->role >= RT_WATCH_DUMP ||
                  (watched->role == RT_WATCH_VALUE && watched->name && download->microbatch == 0);
    if (!wanted || download->step > 0)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.records", folder, download->index);
    watch.records = watch.records ? watch.records : fopen(path, "we");
    RtRecord head = {watched->role, watched->position, (int)download->microbatch,
                     (int)strlen(watched->name) + 1, watched->type};
    if (watch.records) {
        fwrite(&head, sizeof head, 1, watch.records);
        fwrite(watched->name, 1, head.name_bytes, watch.records);
        fwrite(values, 1, rt_type_bytes(&watched->type), watch.records);
    }
    if (!watch.records || fflush(watch.records) != 0 || ferror(watch.records))
        rt_fail("%s: cannot write it: %m", path);
}

static void look(const RtDownload *download, const void *lowest, double time)
{
    const RtWatched *watched = download->context;
    if (watched->role == RT_WATCH_STEP) {
        watch.step = watched->maker;
        watch.infinite = NULL;
        return;
    }
    char *values = gather(watched, (const char *)lowest + reach(watched, -1));
    Census census = {.download = download, .watched = watched};
    for (int64_t i = count_of(watched) - 1; i >= 0; i--) {
        Class class = classify(watched, values, i);
        census.counts[class]++;
        census.firsts[class] = i;
    }
    const char *folder = getenv(RT_ENV_RECORDS);
    if (folder)
        record(folder, download, values);
    free(values);
    if (watch.blameless || watched->role >= RT_WATCH_DUMP)
        return;
    check_lifetime(&census);
    if (!folder)
        check_finite(&census);
}

static void download_values(const RtFrame *frame, const RtInterlude *call)
{
    const RtWatched *watched = call->to;
    int64_t before = reach(watched, -1);
    watch.stage = frame->process->stage->index;
    rt_device_download(frame->process,
                       (RtDownload){.from = call->from ? (const char *)call->from - before : NULL,
                                    .bytes = before + reach(watched, 1) + stored_width(watched),
                                    .deliver = look,
                                    .context = watched,
                                    .index = frame->process->place.rank,
                                    .step = frame->step,
                                    .microbatch = frame->microbatch});
}

void rt_watch(const RtFrame *frame, const RtWatched *watched, const void *values)
{
    rt_device_interlude(frame,
                        (RtInterlude){download_values, .from = values, .to = (void *)watched});
}

/* Every device can copy, so what is filled so far is doubled. */
void rt_poison(const RtFrame *frame, const void *poison, void *memory, int64_t bytes)
{
    if (bytes > 0)
        rt_device_copy(frame->process, memory, poison, RT_ALIGNMENT);
    for (int64_t done = RT_ALIGNMENT; done < bytes; done *= 2)
        rt_device_copy(frame->process, (char *)memory + done, memory, rt_least(done, bytes - done));
}
