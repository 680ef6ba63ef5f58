/* One thread of the trace for each process, and one complete event for each slice. */
#include "rtlib/measure/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/measure/collect.h"

/* The run's slices make about 40 MB of text, which a browser still opens with ease. */
enum { SLICES_OF_RUN = 1 << 18, FEWEST_SLICES = 1 << 12 };

/* What the processes must agree on before they write. */
typedef struct {
    char host[72];
    double origin; /* by the host's clock */
    int64_t steps; /* whose slices were all kept; INT64_MAX if none was dropped */
} Extent;

struct RtTrace {
    const RtProcess *process;
    FILE *file;
    Extent extent;
    int64_t count, capacity;
    RtSlice slices[];
};

RtTrace *rt_trace_open(const RtProcess *process)
{
    if (!process->options->trace)
        return NULL;
    int64_t capacity = rt_most(SLICES_OF_RUN / process->place.n_ranks, FEWEST_SLICES);
    RtTrace *trace = rt_allocate(1, sizeof *trace + capacity * sizeof(RtSlice));
    *trace = (RtTrace){process, .extent.steps = INT64_MAX, .capacity = capacity};
    if (process->place.rank != 0)
        return trace;
    /* To append, so that an earlier trace stays until there is a new one. */
    trace->file = fopen(process->options->trace, "ae");
    if (!trace->file)
        rt_fail("%s: cannot write it: %m", process->options->trace);
    return trace;
}

void rt_trace_add(RtTrace *trace, RtSlice slice)
{
    if (trace->count < trace->capacity)
        trace->slices[trace->count++] = slice;
    else
        trace->extent.steps = rt_least(trace->extent.steps, slice.step);
}

/* The processes of a host share a clock. Hosts are aligned by the barrier at the start. */
static void agree_on_extent(RtTrace *trace)
{
    const RtProcess *process = trace->process;
    Extent *own = &trace->extent;
    gethostname(own->host, sizeof own->host - 1);
    own->origin = trace->count ? trace->slices[0].start : INFINITY;
    Extent *all = rt_process_gather(process, own, sizeof *own);
    for (int rank = 0; rank < process->place.n_ranks; rank++) {
        own->steps = rt_least(own->steps, all[rank].steps);
        if (strcmp(own->host, all[rank].host) == 0)
            own->origin = fmin(own->origin, all[rank].origin);
    }
    free(all);
}

static RtText name_slice(const RtProcess *process, const RtSlice *slice)
{
    static const char *const waits[] = {[RT_SLICE_MESSAGE] = "a message",
                                        [RT_SLICE_ROOM] = "room to send",
                                        [RT_SLICE_TEAM] = "the group"};
    static const char *const verbs[] = {[RT_CLEAR] = "clear",
                                        [RT_REDUCE] = "reduce",
                                        [RT_GATHER] = "gather",
                                        [RT_REPORT] = "report",
                                        [RT_NARROW] = "narrow"};
    const RtAction *action = slice->action;
    RtText name = {""};
    if (slice->kind != RT_SLICE_ACTION)
        rt_text_append(&name, "wait for %s", waits[slice->kind]);
    else if (action->verb == RT_RUN)
        rt_text_append(&name, "%s%s",
                       process->stage->programs[RT_TRAIN].routines[action->target].name,
                       action->flags & RT_REPLAY ? " again" : "");
    else
        rt_text_append(&name, "%s %s", verbs[action->verb],
                       process->plan->groups[action->target].name);
    return name;
}

/* The compiler names routines and groups, so they need no escaping. Both ends of a slice are
 * rounded alike, since a viewer drops slices that overlap. */
static void print_slice(const void *context, int64_t index, RtText *line)
{
    const RtTrace *trace = context;
    const RtSlice *slice = &trace->slices[index];
    if (slice->step >= rt_most(trace->extent.steps, 1))
        return;
    double start = round((slice->start - trace->extent.origin) * 8e6) / 8;
    double end = round((slice->end - trace->extent.origin) * 8e6) / 8;
    if (start == end && slice->kind != RT_SLICE_ACTION)
        return; /* a viewer would flag it as an event */
    const char *category = slice->kind != RT_SLICE_ACTION  ? "wait"
                           : slice->action->verb == RT_RUN ? "routine"
                                                           : "group";
    rt_text_append(line,
                   ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"cat\":\"%s\",\"name\":\"%s\","
                   "\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"step\":%" PRId64,
                   trace->process->place.rank + 1, category, name_slice(trace->process, slice).text,
                   start, end - start, slice->step + 1);
    if (!(slice->action->flags & RT_EVERYONE))
        rt_text_append(line, ",\"microbatch\":%d", slice->action->microbatch);
    rt_text_append(line, "}}");
}

static void begin_file(const RtTrace *trace)
{
    const RtPlan *plan = trace->process->plan;
    if (ftruncate(fileno(trace->file), 0) != 0 && errno != EINVAL) /* which a pipe gives */
        rt_fail("%s: cannot write it: %m", trace->process->options->trace);
    json_t *title = json_pack("{s:s, s:i, s:s, s:{s:s*}}", "ph", "M", "pid", 1, "name",
                              "process_name", "args", "name", plan->model);
    fputs("{\"traceEvents\":[\n", trace->file);
    if (json_dumpf(title, trace->file, JSON_COMPACT) != 0)
        fputs("{}", trace->file); /* a name that is not UTF-8 */
    json_decref(title);
    for (int stage = 0, thread = 1; stage < plan->n_stages; stage++)
        for (int replica = 0; replica < plan->replicas[stage]; replica++)
            fprintf(trace->file,
                    ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\","
                    "\"args\":{\"name\":\"stage %d, replica %d\"}}",
                    thread++, stage, replica);
}

static void end_file(const RtTrace *trace)
{
    const char *path = trace->process->options->trace;
    fputs("\n]}\n", trace->file);
    bool failed = ferror(trace->file);
    /* The weights are still to be saved, so this must not end the run. */
    if (fclose(trace->file) != 0 || failed)
        fprintf(stderr, "pipecc: warning: %s: cannot write it: %s\n", path, strerror(errno));
    else if (trace->extent.steps == INT64_MAX)
        printf("saved a trace to %s\n", path);
    else
        printf("saved a trace of the first %" PRId64 " steps to %s\n",
               rt_most(trace->extent.steps, 1), path);
}

void rt_trace_close(RtTrace *trace)
{
    agree_on_extent(trace);
    if (trace->file)
        begin_file(trace);
    rt_collect_lines(trace->process, trace->file, trace->count, print_slice, trace);
    if (trace->file)
        end_file(trace);
    free(trace);
}
