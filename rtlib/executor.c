/* The one loop that runs every schedule. RtTable and RtAction state what it does. */
#include "rtlib/executor.h"

#include <stdlib.h>

#include "rtlib/device.h"
#include "rtlib/host.h"
#include "rtlib/measure/timing.h"
#include "rtlib/workspace.h"

#define TOTALS_BYTES (RT_TOTALS * sizeof(float))

struct RtExecutor {
    RtProcess *process;
    RtTask task;
    const RtProgram *program;
    const RtChannel *channels;
    RtWorkspace workspace;
    RtGroupView *views;
    int64_t viewed_step;
    float viewed_rate;
    bool prepared;
    const RtStretch *stretch; /* that is being walked */
};

static uint16_t *twin_of(const RtExecutor *executor, int group, const float *version)
{
    uint16_t *twins = executor->workspace.groups[group].twins;
    return twins ? twins + (version - executor->process->groups[group].values) : NULL;
}

static RtGroupView view_group(const RtExecutor *executor, int index, int64_t step)
{
    const RtProcess *process = executor->process;
    const RtGroup *group = &process->plan->groups[index];
    const RtHolding *holding = &process->groups[index];
    const RtGroupMemory *memory = &executor->workspace.groups[index];
    bool training = executor->task == RT_TRAIN;
    int64_t updates = training ? step : process->updates;
    int64_t delay = training ? group->versions - 1 : 0;
    const float *read = rt_process_version(process, index, rt_most(0, updates - delay));
    return (RtGroupView){
        .read = read,
        .current = rt_process_version(process, index, updates),
        .next = rt_process_version(process, index, updates + training),
        .sums = memory->sums ? memory->sums + step % group->sum_versions * holding->stride : NULL,
        .moments = holding->moments,
        .shard = holding->shard_start,
        .narrow = twin_of(executor, index, read),
    };
}

static void view_groups(RtExecutor *executor, int64_t step)
{
    if (step == executor->viewed_step)
        return;
    executor->viewed_step = step;
    if (executor->task == RT_TRAIN)
        executor->viewed_rate = rt_rate_at(&executor->process->rate, step);
    for (int i = 0; i < executor->process->plan->n_groups; i++)
        if (rt_process_holds(executor->process, i))
            executor->views[i] = view_group(executor, i, step);
}

static int replica_for(const RtExecutor *executor, int stage, int64_t microbatch)
{
    return microbatch % executor->process->plan->replicas[stage];
}

static void run_with_channels(RtExecutor *executor, const RtAction *action, RtFrame *frame,
                              RtSlotPool *keep_in)
{
    RtProcess *process = executor->process;
    const RtRoutine *routine = &executor->program->routines[action->target];
    int sender = RT_NONE, receiver = RT_NONE;
    if (routine->receives != RT_NONE) {
        const RtChannel *channel = &executor->channels[routine->receives];
        sender = replica_for(executor, channel->from_stage, frame->microbatch);
        frame->received = rt_device_receive_begin(process, routine->receives, sender);
        rt_timing_note(RT_SLICE_MESSAGE, action, frame->step);
    }
    if (routine->sends != RT_NONE) {
        const RtChannel *channel = &executor->channels[routine->sends];
        receiver = replica_for(executor, channel->to_stage, frame->microbatch);
        frame->sent = rt_device_send_begin(process, routine->sends, receiver);
        rt_timing_note(RT_SLICE_ROOM, action, frame->step);
    }
    if (routine->receives != RT_NONE && keep_in) {
        void *copy = rt_pool_take(keep_in, frame->step, frame->microbatch);
        if (copy)
            rt_device_copy(process, copy, frame->received,
                           executor->channels[routine->receives].bytes);
    }
    rt_device_run(process, action->target, frame);
    if (routine->sends != RT_NONE)
        rt_device_send_end(process, routine->sends, receiver);
    if (routine->receives != RT_NONE)
        rt_device_receive_end(process, routine->receives, sender);
}

static void replay(RtExecutor *executor, int routine, RtFrame *frame, RtSlotPool *kept)
{
    frame->received = rt_pool_find(kept, frame->step, frame->microbatch);
    frame->sent = executor->workspace.discarded;
    rt_device_run(executor->process, routine, frame);
    rt_pool_release(kept, frame->step, frame->microbatch);
}

static void run(RtExecutor *executor, const RtAction *action, int64_t step)
{
    RtProcess *process = executor->process;
    int microbatch = action->microbatch;
    int replica = replica_for(executor, process->stage->index, microbatch);
    float weight = rt_data_weight(process->data, step, microbatch);
    if (weight == 0 || (replica != process->place.replica && !(action->flags & RT_EVERYONE)))
        return;

    const RtRoutine *routine = &executor->program->routines[action->target];
    RtPieceMemory none = {0};
    RtPieceMemory *piece =
        routine->piece == RT_NONE ? &none : &executor->workspace.pieces[routine->piece];
    RtFrame frame = {
        .process = process,
        .seed = process->options->seed,
        .step = step,
        .microbatch = microbatch,
        .weight = weight,
        .total_weight = process->data->total_weight,
        .rate = executor->viewed_rate,
        .decay = process->rate.weight_decay,
        .groups = executor->views,
        .stash = action->flags & RT_TAKE ? rt_pool_take(&piece->stashes, step, microbatch)
                                         : rt_pool_find(&piece->stashes, step, microbatch),
        .scratch = executor->workspace.scratch,
        .cache = executor->workspace.cache,
    };
    if (action->flags & RT_REPLAY)
        replay(executor, action->target, &frame, &piece->kept);
    else
        run_with_channels(executor, action, &frame, action->flags & RT_KEEP ? &piece->kept : NULL);
    if (action->flags & RT_FREE)
        rt_pool_release(&piece->stashes, step, microbatch);
    rt_timing_note(RT_SLICE_ACTION, action, step);
}

static void deliver_totals(const RtDownload *download, const void *totals, double time)
{
    const RtStretch *stretch = download->context;
    stretch->report(stretch->context, download->index, download->step, totals, time);
}

static void narrow(RtExecutor *executor, int group, const float *version)
{
    rt_device_narrow(executor->process, twin_of(executor, group, version), version,
                     executor->process->groups[group].stride);
}

static void fill_twins(RtExecutor *executor)
{
    const RtProcess *process = executor->process;
    for (int i = 0; i < process->plan->n_groups; i++) {
        const RtGroup *group = &process->plan->groups[i];
        for (int v = 0; group->narrowed && rt_process_holds(process, i) && v < group->versions; v++)
            narrow(executor, i, rt_process_version(process, i, v));
    }
}

static void act_on_group(RtExecutor *executor, const RtAction *action, int64_t step)
{
    RtProcess *process = executor->process;
    const RtGroup *group = &process->plan->groups[action->target];
    const RtHolding *holding = &process->groups[action->target];
    const RtGroupView *view = &executor->views[action->target];
    if (!(action->verb == RT_GATHER   ? view->next
          : action->verb == RT_NARROW ? view->narrow
                                      : view->sums))
        rt_fail("internal: the table acts on group '%s', which is not here", group->name);

    if (action->verb == RT_REDUCE || action->verb == RT_GATHER)
        rt_timing_meet(&holding->team, action, step);
    if (action->verb == RT_CLEAR) {
        rt_device_clear(process, view->sums, group->size * sizeof(float));
    } else if (action->verb == RT_REDUCE && group->sharded) {
        rt_device_reduce_scatter(process, &holding->team, view->sums, holding->shard_size);
    } else if (action->verb == RT_REDUCE) {
        rt_device_all_reduce(process, &holding->team, view->sums, group->size);
    } else if (action->verb == RT_GATHER && group->sharded) {
        rt_device_all_gather(process, &holding->team, view->next, holding->shard_size);
    } else if (action->verb == RT_NARROW) {
        narrow(executor, action->target, view->next);
    } else if (action->verb == RT_REPORT) {
        if (executor->stretch->report)
            rt_device_download(process,
                               (RtDownload){view->sums, TOTALS_BYTES, deliver_totals,
                                            executor->stretch, action->target, .step = step});
        rt_device_clear(process, view->sums, TOTALS_BYTES);
    }
    rt_timing_note(RT_SLICE_ACTION, action, step);
}

static void act(RtExecutor *executor, const RtAction *action, int64_t step)
{
    view_groups(executor, step);
    if (action->verb == RT_RUN)
        run(executor, action, step);
    else
        act_on_group(executor, action, step);
}

/* No process touches a step before it is admitted, so a stop looks to all of them like a run that
 * had fewer steps from the start. */
static void walk(RtExecutor *executor, const RtTable *table, const RtStretch *stretch)
{
    int64_t first = stretch->first, end = stretch->end, begun = first;
    int64_t before = executor->process->steps_passed - first;
    RtReach reach = rt_table_reach(table);
    executor->stretch = stretch;
    executor->viewed_step = RT_NONE;
    executor->process->steps_passed += end - first;

    for (int64_t round = first - reach.lead; table->n_actions > 0 && round + reach.lag < end;
         round++) {
        int64_t oldest = round + reach.lag;
        if (round == first + 1)
            rt_timing_end_warm_up();
        for (int i = 0; i < table->n_actions; i++) {
            const RtAction *action = &table->actions[i];
            int64_t step = round + action->ahead;
            if (step < first || step >= end)
                continue;
            int64_t fed = table == &executor->program->table
                              ? rt_data_admit(executor->process->data, step + 1, oldest)
                              : step + 1;
            int64_t admitted = rt_control_admit(before + fed) - before;
            if (step >= admitted) {
                end = rt_most(admitted, first);
                continue;
            }
            for (; stretch->begin_step && begun <= step; begun++)
                stretch->begin_step(stretch->context, begun);
            act(executor, action, step);
            if (stretch->acted)
                stretch->acted(stretch->context, step);
        }
        if (stretch->end_step && oldest >= first && oldest < end)
            stretch->end_step(stretch->context, oldest);
    }
    executor->stretch = NULL;
}

static void free_executor(void *context)
{
    RtExecutor *executor = context;
    rt_workspace_close(executor->process, &executor->workspace);
    free(executor->views);
    free(executor);
}

RtExecutor *rt_executor_open(RtProcess *process, const RtData *data)
{
    RtWorkspace workspace = rt_workspace_open(process, data->task);
    RtExecutor *executor = rt_allocate(1, sizeof *executor);
    *executor = (RtExecutor){
        .process = process,
        .task = data->task,
        .program = &process->stage->programs[data->task],
        .channels = process->plan->tasks[data->task].channels,
        .workspace = workspace,
        .views = rt_allocate(process->plan->n_groups, sizeof *executor->views),
    };
    RT_ON_FAILURE(free_executor, executor);
    process->data = data;
    rt_device_begin_task(process);
    fill_twins(executor);
    return executor;
}

void rt_executor_close(RtExecutor *executor)
{
    RT_ON_FAILURE(free_executor, executor);
    rt_device_end_task(executor->process);
    free_executor(executor);
}

static void prepare(RtExecutor *executor, int64_t first, int64_t end)
{
    if (executor->prepared)
        return;
    walk(executor, &executor->program->preparation,
         &(RtStretch){first, .end = rt_least(end, first + 1)});
    executor->prepared = true;
}

/* Outside training all sums are totals, and what a survey counts must not add to the last one's. */
static void survey(RtExecutor *executor, int64_t first, int64_t end)
{
    RtProcess *process = executor->process;
    for (int i = 0; executor->task != RT_TRAIN && i < process->plan->n_groups; i++) {
        int64_t floats = process->plan->groups[i].sum_versions * process->groups[i].stride;
        if (executor->workspace.groups[i].sums)
            rt_device_clear(process, executor->workspace.groups[i].sums, floats * sizeof(float));
    }
    walk(executor, &executor->program->survey, &(RtStretch){first, .end = end});
}

void rt_executor_run(RtExecutor *executor, const RtStretch *stretch)
{
    prepare(executor, stretch->first, stretch->end);
    survey(executor, stretch->first, stretch->end);
    walk(executor, &executor->program->table, stretch);
}

int64_t rt_execute(RtProcess *process, const RtData *data, const RtStretch *stretch)
{
    RtExecutor *executor = rt_executor_open(process, data);
    rt_executor_run(executor, stretch);
    rt_executor_close(executor);
    /* Asked only now, when even a stage with an empty table can know how far the others got. */
    int64_t before = process->steps_passed - stretch->end;
    int64_t fed = rt_data_admit(data, stretch->end, 0);
    return rt_most(rt_control_admit(before + fed) - before, stretch->first);
}

static RtTable update_of(const RtProgram *program)
{
    return (RtTable){program->table.n_actions - program->before_update,
                     program->table.actions + program->before_update};
}

void rt_executor_begin_step(RtExecutor *executor, int64_t step, RtReporter *preview, void *context)
{
    const RtProgram *program = executor->program;
    prepare(executor, step, step + 1);
    survey(executor, step, step + 1);
    walk(executor, &(RtTable){program->before_update, program->table.actions},
         &(RtStretch){step, .end = step + 1});
    view_groups(executor, step);
    RtTable update = update_of(program);
    for (int i = 0; i < update.n_actions; i++) {
        int group = update.actions[i].target;
        if (update.actions[i].verb != RT_REPORT)
            continue;
        void *sums = executor->views[group].sums;
        float *totals = rt_device_borrow(executor->process, sums, TOTALS_BYTES);
        preview(context, group, step, totals, rt_seconds());
        rt_device_give_back(executor->process, sums, TOTALS_BYTES, totals, false);
    }
}

void rt_executor_finish_step(RtExecutor *executor, int64_t step)
{
    RtTable update = update_of(executor->program);
    walk(executor, &update, &(RtStretch){step, .end = step + 1});
}
