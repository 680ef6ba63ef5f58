/* The order in which each stage takes its microbatches, for every schedule. */
#include <string.h>

#include "passes/passes.h"
#include "passes/plan.h"

/* Of equally fast ones, `auto` takes the first, so those that hold less come earlier. */
static const ScheduleKind schedules[] = {
    {"auto", ALTERNATING, .depth = 1},
    {"1f1b", ALTERNATING, .depth = 1},
    {"zb-h1", ALTERNATING, .depth = 1, .splits = true},
    {"interleaved", .pattern = INTERLEAVED},
    {"zb-v", ZERO_BUBBLE_V, .splits = true},
    {"dualpipe-v", DUAL_PIPE_V, .splits = true},
    {"eager-1f1b", ALTERNATING, .depth = 2},
    {"zb-h2", ALTERNATING, .depth = 2, .splits = true},
    {"gpipe", .pattern = ALL_FORWARDS_FIRST},
    {"pipedream", ALTERNATING, .depth = 1, .delay = DELAY_OWN},
    {"pipedream-vsync", ALTERNATING, .depth = 1, .delay = DELAY_OF_FIRST},
    {"pipedream-2bw", ALTERNATING, .depth = 1, .delay = DELAY_ONE},
};

const ScheduleKind *const auto_schedule = &schedules[0], *const plain_schedule = &schedules[1];

const ScheduleKind *schedule_at(int index)
{
    return index < LENGTH(schedules) ? &schedules[index] : NULL;
}

const char *schedule_name(int index)
{
    return index < LENGTH(schedules) ? schedules[index].name : NULL;
}

bool schedule_delays(const char *name)
{
    for (const ScheduleKind *kind = schedules; kind < schedules + LENGTH(schedules); kind++)
        if (strcmp(kind->name, name) == 0)
            return kind->delay != DELAY_NONE;
    return false;
}

const ScheduleKind *find_schedule(const Model *model)
{
    const char *name = model->settings.schedule, *known = "";
    for (const ScheduleKind *kind = schedules; kind < schedules + LENGTH(schedules); kind++) {
        known = format("%s%s%s", known, *known ? ", " : "", kind->name);
        if (strcmp(kind->name, name) != 0)
            continue;
        if (kind->delay == DELAY_OWN && model->settings.clip_norm > 0)
            fail(model->path,
                 "the schedule %s cannot be used with clip_norm, whose norm over all stages would "
                 "flush the pipeline at every step" NOTE "pipedream-2bw can clip",
                 name);
        return kind;
    }
    fail(model->path, "there is no schedule %s" NOTE "the schedules are %s", quoted(name), known);
}

int turns_of(const Program *program, int stage)
{
    return (int)divide_up(program->microbatches, program->stages[stage].replicas);
}

int lead_of(Schedule schedule)
{
    int lead = 0;
    for (int i = 0; i < schedule.n_actions; i++)
        lead = MAX(lead, schedule.actions[i].ahead);
    return lead;
}

/* Each phase of each piece takes the microbatches in order, `width` at a time. A pattern may run
 * past the last, and what is left of it is then still sound. */
typedef struct {
    Arena *arena;
    const Program *program;
    int stage, width;
    int next[2][N_PHASES];
    Schedule order;
} Writer;

static void take(Writer *w, int which, Phase phase, int ahead)
{
    bool last = phase == (w->program->schedule->splits ? PHASE_WEIGHTS : PHASE_BACKWARD);
    int first = w->next[which][phase]++ * w->width;
    for (int m = first; m < MIN(first + w->width, w->program->microbatches); m++)
        PUSH(w->arena, w->order.actions, w->order.n_actions,
             (RtAction){RT_RUN, routine_index(piece_in(w->program, w->stage, which), phase), ahead,
                        m,
                        phase == PHASE_FORWARD ? RT_TAKE
                        : last                 ? RT_FREE
                                               : 0});
}

/* F, B and W are the phases of the stage's first piece, and f, b and w those of its second. */
static void repeat(Writer *w, int times, const char *letters)
{
    static const char known[] = "FBWfbw";
    for (int i = 0; i < times; i++) {
        for (const char *letter = letters; *letter; letter++) {
            int index = (int)(strchr(known, *letter) - known);
            take(w, index / 3, (Phase)(PHASE_FORWARD + index % 3), 0);
        }
    }
}

/* Before each backward, run forwards until enough are in flight, as far as the weights that they
 * need allow. Later stages put their weights' gradients off for longer, to fill the final bubble.
 */
static void alternate(Writer *w, int lookahead)
{
    const Program *program = w->program;
    const ScheduleKind *kind = program->schedule;
    int count = program->microbatches / w->width, replicas = 0;
    for (int later = w->stage; later < program->n_stages; later++)
        replicas += program->stages[later].replicas;
    int lanes = (int)divide_up(program->stages[w->stage].replicas, w->width),
        in_flight = (int)divide_up(replicas, w->width);
    int warm_up =
        kind->pattern == ALL_FORWARDS_FIRST ? count : lanes - 1 + kind->depth * (in_flight - lanes);
    int lag = (int)MIN((int64_t)kind->depth * w->stage * lanes, count),
        farthest = (lookahead + 1) * count - 1;
    int next = MIN(count - 1 + warm_up, farthest) + 1 - count; /* the round before ran the rest */
    for (int backward = 0; backward < count; backward++) {
        for (; next <= MIN(backward + warm_up, farthest); next++) {
            w->next[0][PHASE_FORWARD] = next % count;
            take(w, 0, PHASE_FORWARD, next / count);
        }
        repeat(w, 1, kind->splits && backward >= lag ? "BW" : "B");
    }
    repeat(w, kind->splits ? lag : 0, "W");
}

/* Megatron-LM's: as many microbatches as there are stages go through one piece, then the other. */
static void interleave(Writer *w, int p, int s, int count)
{
    int total = 2 * (int)round_up(count, p), warm_up = MIN(2 * (p - s - 1) + p, total);
    for (int i = -warm_up; i < total; i++) {
        if (i + warm_up < total)
            repeat(w, 1, (i + warm_up) / p % 2 ? "f" : "F");
        if (i >= 0)
            repeat(w, 1, i / p % 2 ? "B" : "b");
    }
}

/* Qi, Wan, Huang and Lin's ZB-V. */
static void zero_bubble_v(Writer *w, int p, int s, int count)
{
    count = MAX(count, 2 * p - 1);
    repeat(w, 2 * (p - s) - 1, "F");
    repeat(w, s, "fF");
    repeat(w, p - s, "fbw");
    repeat(w, count - p, "FBWfbw");
    repeat(w, s, "Bb");
    repeat(w, p - s, "BW");
    repeat(w, s, "w");
    repeat(w, s, "W");
}

/* DeepSeek's DualPipeV. */
static void dual_pipe_v(Writer *w, int p, int s, int count)
{
    int outer = p - s - 1;
    repeat(w, 2 * outer, "F");
    repeat(w, s + 1, "Ff");
    repeat(w, outer, "bwf");
    repeat(w, MAX(count, 2 * p) - 2 * p + s + 1, "FbwfBW");
    repeat(w, outer, "bwfBW");
    for (int i = 0; i < 2 * (s + 1); i++)
        repeat(w, 1, i < s + 1 ? (i % 2 ? "BW" : "bw") : (i % 2 ? "B" : "b"));
    for (int i = 0; i < p; i++) {
        repeat(w, 1, w->next[1][PHASE_WEIGHTS] < w->next[1][PHASE_BACKWARD] ? "w" : "W");
        repeat(w, i < outer, "B");
    }
}

/* The replicas of a synchronised batch norm move together. So do all replicas, where the pattern is
 * one for a single pipeline. */
Schedule order_microbatches(Arena *arena, const Program *program, int stage, int lookahead)
{
    static void (*const patterns[])(Writer *, int, int, int) = {
        [INTERLEAVED] = interleave, [ZERO_BUBBLE_V] = zero_bubble_v, [DUAL_PIPE_V] = dual_pipe_v};
    Writer w = {arena, program, stage, .width = program->n_synced};
    if (pieces_per_stage(program->schedule) == 1) {
        alternate(&w, lookahead);
        return w.order;
    }
    for (int i = 0; i < program->n_stages; i++)
        w.width = MAX(w.width, (int)round_up(program->stages[i].replicas, program->n_synced));
    patterns[program->schedule->pattern](&w, program->n_stages, stage,
                                         (int)divide_up(program->microbatches, w.width));
    return w.order;
}
