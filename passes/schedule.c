/* Writes each stage's table for one step: its order of microbatches, and all that goes with it. */
#include "passes/plan.h"

enum { USUAL_SLOTS = 2 }; /* one being written while the other is read */

static void add(Task *task, Schedule *schedule, RtAction action)
{
    PUSH(&task->graph.arena, schedule->actions, schedule->n_actions, action);
}

static void add_counting(Task *task, int piece, Schedule *schedule, int ahead)
{
    for (int m = 0; task->pieces[piece].counts && m < task->microbatches; m++)
        add(task, schedule,
            (RtAction){RT_RUN, routine_index(piece, PHASE_COUNT), ahead, m, RT_EVERYONE});
}

/* How many steps ahead of its next update each stage may run forwards. */
static int *find_lookaheads(const Program *program, Task *task)
{
    int *lookaheads = NEW(&task->graph.arena, int, program->n_stages);
    for (int stage = 0; stage < program->n_stages; stage++)
        lookaheads[stage] = program->stages[stage].delay;
    EACH_NODE (node, &task->graph) {
        bool reads = node->op == &op_tensor || node->op == &op_narrow_tensor;
        const Group *group = reads ? node->args.tensor->group : NULL;
        int *own = &lookaheads[stage_of(program, node->piece)];
        if (group && group->kind != GROUP_FIXED && node->phase <= PHASE_WEIGHTS)
            *own = MIN(*own, group->delay);
    }
    for (int stage = 1; stage < program->n_stages; stage++)
        lookaheads[stage] = MIN(lookaheads[stage], lookaheads[stage - 1]);
    return lookaheads;
}

static void add_for_groups(const Program *program, Task *task, int stage, Schedule *schedule,
                           RtVerb verb, GroupKind kind)
{
    for (int i = 0; i < program->n_groups; i++) {
        const Group *group = program->groups[i];
        if (group->kind == kind && group_is_held(group, stage) &&
            (verb == RT_CLEAR || group->members > 1))
            add(task, schedule, (RtAction){.verb = verb, .target = i, .flags = RT_EVERYONE});
    }
}

static void add_once(Task *task, int piece, Phase phase, Schedule *schedule)
{
    if (routine_is_used(&task->pieces[piece].routines[phase]))
        add(task, schedule,
            (RtAction){
                .verb = RT_RUN, .target = routine_index(piece, phase), .flags = RT_EVERYONE});
}

static void add_for_group(Task *task, Schedule *schedule, RtVerb verb, const Group *group)
{
    if (group && (verb != RT_REDUCE || group->members > 1))
        add(task, schedule, (RtAction){.verb = verb, .target = group->index, .flags = RT_EVERYONE});
}

/* Every stage meets the others in this one order. */
static void add_end_of_step(const Program *program, Task *task, int stage)
{
    Schedule *table = &task->workers[stage].schedule;
    add_for_groups(program, task, stage, table, RT_REDUCE, GROUP_TRAINED);
    add_for_groups(program, task, stage, table, RT_REDUCE, GROUP_TRACKED);
    add_once(task, stage, PHASE_NORM, table);
    if (program->model->settings.clip_norm > 0) /* otherwise no stage waits for another's norm */
        add_for_group(task, table, RT_REDUCE, program->norm);
    task->workers[stage].before_update = table->n_actions;
    add_once(task, stage, PHASE_UPDATE, table);
    add_for_group(task, table, RT_REPORT, program->norm);
    add_for_groups(program, task, stage, table, RT_CLEAR, GROUP_TRACKED);
    add_for_groups(program, task, stage, table, RT_GATHER, GROUP_TRAINED);
    add_once(task, stage, PHASE_AFTER_STEP, table);
    for (int i = 0; i < program->n_groups; i++) {
        const Group *group = program->groups[i];
        if (group->narrowed && group->kind != GROUP_FIXED && group_is_held(group, stage))
            add_for_group(task, table, RT_NARROW, group);
    }
    const Group *totals = stage == 0 ? task->totals[RT_TOTAL_LOSS]->group : NULL;
    add_for_group(task, table, RT_REDUCE, totals);
    add_for_group(task, table, RT_REPORT, totals);
}

static void write_training(const Program *program, Task *task, int stage, Schedule order,
                           int replays)
{
    Schedule *table = &task->workers[stage].schedule;
    *table = (Schedule){0};
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        int piece = piece_in(program, stage, which);
        order = add_replays(&task->graph.arena, program, piece, order,
                            task->pieces[piece].stash_bytes ? replays : 0);
        task->pieces[piece].replays = 0;
    }
    for (int i = 0; i < order.n_actions; i++) {
        RtAction action = order.actions[i];
        Piece *piece = &task->pieces[piece_of(action)];
        if (phase_of(action) == PHASE_FORWARD && !(action.flags & RT_REPLAY) &&
            action.microbatch == 0 && piece->counts) {
            add(task, table,
                (RtAction){RT_CLEAR, piece->counts->index, action.ahead, 0, RT_EVERYONE});
            add_counting(task, piece_of(action), table, action.ahead);
        }
        piece->replays += !!(action.flags & RT_REPLAY);
        add(task, table, action);
    }
    add_end_of_step(program, task, stage);
    measure_stage(program, task, stage);
}

/* The fewest that fit the memory limit; all of them if none do. */
static int fewest_replays(const Program *program, Task *task, int stage, Schedule order)
{
    int low = 0, high = turns_of(program, stage);
    while (low < high) {
        int middle = (low + high) / 2;
        Arena kept = {0}; /* a trial's table is thrown away */
        arena_swap(&kept, &task->graph.arena);
        write_training(program, task, stage, order, middle);
        arena_swap(&kept, &task->graph.arena);
        arena_free(&kept);
        if (task->workers[stage].peak_bytes <= program->model->settings.memory)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static Timeline predict(const Program *program, Task *task)
{
    Program timed = *program;
    timed.microbatches = task->microbatches;
    Schedule *tables = NEW(&task->graph.arena, Schedule, program->n_stages);
    for (int stage = 0; stage < program->n_stages; stage++)
        tables[stage] = task->workers[stage].schedule;
    return time_step(&task->graph.arena, &timed, tables, true);
}

/* A table that runs far ahead of its readers would wait for room that the prediction assumes. */
static void widen_channels(const Program *program, Task *task)
{
    Timeline timeline = predict(program, task);
    int count = program->microbatches;
    const Span **spans =
        NEW(&task->graph.arena, const Span *, (int64_t)program->n_pieces * 2 * count);
    for (const Span *span = timeline.spans; span < timeline.spans + timeline.n_spans; span++) {
        RtAction action = span->action;
        if (action.verb == RT_RUN && phase_of(action) != PHASE_WEIGHTS &&
            !(action.flags & RT_REPLAY))
            spans[(int64_t)(2 * piece_of(action) + (phase_of(action) == PHASE_BACKWARD)) * count +
                  action.microbatch] = span;
    }
    for (Channel *channel = task->channels; channel < task->channels + task->n_channels;
         channel++) {
        int back = channel->to < channel->from;
        const Span **sent = spans + (int64_t)(2 * channel->from + back) * count,
                   **read = spans + (int64_t)(2 * channel->to + back) * count;
        int stride = program->stages[sent[0]->stage].replicas *
                     count_peers(program, channel->from, channel->to);
        for (int m = 0; m < count; m++)
            while (m >= channel->slots * (int64_t)stride &&
                   read[m - channel->slots * stride]->end > sent[m]->start)
                channel->slots++;
    }
}

static void schedule_training(const Program *program, Task *task)
{
    task->microbatches = program->microbatches;
    const int *lookaheads = find_lookaheads(program, task);
    Schedule *orders = NEW(&task->graph.arena, Schedule, program->n_stages);
    for (int stage = 0; stage < program->n_stages; stage++) {
        orders[stage] = order_microbatches(&task->graph.arena, program, stage, lookaheads[stage]);
        write_training(program, task, stage, orders[stage], stated_replays(program, stage));
    }
    if (!program->model->settings.channel_slots &&
        (program->n_pieces > program->n_stages || program->schedule->depth > 1))
        widen_channels(program, task);
    simulate(program, task);
    /* A replay waits for nobody, so it cannot stall what has just been simulated. */
    for (int stage = 0; stage < program->n_stages; stage++)
        if (program->stages[stage].saving == SAVE_BY_REPLAY)
            write_training(program, task, stage, orders[stage],
                           fewest_replays(program, task, stage, orders[stage]));
}

/* A step here is just enough microbatches to give every replica one. A stage's first piece runs
 * ahead of its second by as many steps as there are pieces between them. */
static void schedule_forwards(const Program *program, Task *task)
{
    for (int stage = 0; stage < program->n_stages; stage++)
        task->microbatches = MAX(task->microbatches, program->stages[stage].replicas);
    for (int piece = 0; piece < program->n_pieces; piece++) {
        int stage = stage_of(program, piece),
            last = piece_in(program, stage, pieces_per_stage(program->schedule) - 1);
        Worker *worker = &task->workers[stage];
        add_counting(task, piece, &worker->survey, 0);
        for (int m = 0; m < task->microbatches; m++)
            add(task, &worker->schedule,
                (RtAction){RT_RUN, routine_index(piece, PHASE_FORWARD), last - piece, m, 0});
        if (task->kind == RT_EVALUATE && piece == last)
            add_for_group(task, &worker->schedule, RT_REPORT, task->totals[RT_TOTAL_LOSS]->group);
    }
    simulate(program, task);
}

void make_schedule(Program *program, Task *task)
{
    int slots = program->model->settings.channel_slots;
    for (int i = 0; i < task->n_channels; i++)
        task->channels[i].slots = slots ? slots : USUAL_SLOTS;
    (task->kind == RT_TRAIN ? schedule_training : schedule_forwards)(program, task);
    for (int piece = 0; piece < program->n_pieces; piece++)
        add_once(task, piece, PHASE_PREPARE, &task->workers[stage_of(program, piece)].preparation);
    for (int stage = 0; stage < program->n_stages; stage++)
        measure_stage(program, task, stage);
    if (task == main_task(program))
        program->timeline = predict(program, task);
}
