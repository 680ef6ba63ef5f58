/* On a CPU a slice costs one look at the clock. A GPU's slices take an event each, so they are
 * timed only on request. */
#include "rtlib/measure/timing.h"

#include <math.h>
#include <stdlib.h>

#include "rtlib/device.h"
#include "rtlib/host.h"
#include "rtlib/measure/tally.h"
#include "rtlib/measure/trace.h"

typedef struct {
    double idle, all;
} Seconds;

typedef struct {
    RtProcess *process; /* NULL while nothing is measured */
    RtProcess *paused;
    RtTrace *trace;
    RtTally *tally;
    double latest;  /* the end of the last slice */
    double tallied; /* that, or the last mark since */
    Seconds seconds;
} Timing;

static Timing timing;

void rt_timing_start(RtProcess *process)
{
    timing = (Timing){process, .trace = rt_trace_open(process), .tally = rt_tally_open(process)};
    rt_barrier(process->transport);
    timing.latest = timing.tallied = rt_seconds();
}

/* Any other reduction is so small that it is all waiting. */
static bool reduces_gradients(const RtAction *action)
{
    return action->verb == RT_REDUCE && timing.process->plan->groups[action->target].sharded;
}

static void tally_up_to(double time, RtTallyKind kind, int id, int64_t step)
{
    rt_tally_add(timing.tally, kind, id, step, time - timing.tallied);
    timing.tallied = time;
}

static void tally_slice(const RtSlice *slice)
{
    RtVerb verb = slice->action->verb;
    if (slice->kind != RT_SLICE_ACTION)
        tally_up_to(slice->end, RT_TALLY_IDLE, 0, slice->step);
    else if (verb == RT_REDUCE || verb == RT_GATHER)
        tally_up_to(slice->end, verb == RT_REDUCE ? RT_TALLY_REDUCE : RT_TALLY_GATHER,
                    slice->action->target, slice->step);
    else
        tally_up_to(slice->end, RT_TALLY_OTHER, 0, slice->step);
}

static void end_slice(const RtDownload *note, const void *values, double time)
{
    RtSlice slice = {note->index, note->context, note->step, timing.latest, time};
    RtVerb verb = slice.action->verb;
    timing.latest = time;
    timing.seconds.all += slice.end - slice.start;
    if (slice.kind != RT_SLICE_ACTION || (verb == RT_REDUCE && !reduces_gradients(slice.action)))
        timing.seconds.idle += slice.end - slice.start;
    if (timing.tally)
        tally_slice(&slice);
    if (timing.trace)
        rt_trace_add(timing.trace, slice);
}

void rt_timing_note(RtSliceKind kind, const RtAction *action, int64_t step)
{
    if (timing.process && (timing.trace || timing.tally || !rt_device_lags()))
        rt_device_download(
            timing.process,
            (RtDownload){.deliver = end_slice, .context = action, .index = kind, .step = step});
}

static void end_mark(const RtDownload *mark, const void *values, double time)
{
    tally_up_to(time, RT_TALLY_MARK, mark->index, mark->step);
}

static void take_mark(const RtFrame *frame, const RtInterlude *call)
{
    rt_device_download(
        frame->process,
        (RtDownload){.deliver = end_mark, .index = (int)call->number, .step = frame->step});
}

void rt_mark(const RtFrame *frame, int mark)
{
    if (timing.tally && timing.process)
        rt_device_interlude(frame, (RtInterlude){take_mark, .number = mark});
}

void rt_timing_meet(const RtTeam *team, const RtAction *action, int64_t step)
{
    if (!timing.process || rt_device_lags() ||
        !(timing.trace || timing.tally || reduces_gradients(action)))
        return;
    rt_meet(timing.process->transport, team);
    rt_timing_note(RT_SLICE_TEAM, action, step);
}

void rt_timing_pause(void)
{
    timing.paused = timing.process;
    timing.process = NULL;
}

void rt_timing_resume(void)
{
    timing.process = timing.paused;
    timing.latest = timing.tallied = rt_seconds();
}

void rt_timing_end_warm_up(void)
{
    timing.seconds = (Seconds){0};
}

static double idle_share(const RtProcess *process)
{
    Seconds *each = rt_process_gather(process, &timing.seconds, sizeof timing.seconds);
    double sum = 0;
    for (int rank = 0; rank < process->place.n_ranks; rank++)
        sum += each[rank].all > 0 ? each[rank].idle / each[rank].all : 1;
    free(each);
    return sum / process->place.n_ranks;
}

double rt_timing_finish(void)
{
    double share = rt_device_lags() ? NAN : idle_share(timing.process);
    if (timing.trace)
        rt_trace_close(timing.trace);
    if (timing.tally)
        rt_tally_close(timing.tally);
    timing = (Timing){0};
    return share;
}
