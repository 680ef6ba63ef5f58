/* What the planner, the schedules and the prediction share. They work on a Program whose layout is
 * set, and need none of its code, so the planner can try many. */
#ifndef PASSES_PLAN_H
#define PASSES_PLAN_H

#include "ir/footprint.h"
#include "passes/list.h"

/* ---- cost.c: the one cost model ---- */

/* Of a run of the model's nodes, for one microbatch. */
typedef struct {
    double forward, backward, weights; /* seconds */
    double trained, fixed;             /* floats of state */
    double stashed, deferred; /* bytes for the backward, and more for the weights' gradients */
} Load;

/* State that is read at two positions, and is counted in the load of the first. */
typedef struct {
    int first, last;
    double floats;
    bool trained;
} Tie;

/* A boundary is the number of nodes before it. */
struct Costs {
    Load *before;                           /* by boundary */
    double *forward_bytes, *backward_bytes; /* that cross each boundary */
    int n_ties;
    Tie *ties;
};

const Costs *price_model(Program *program);
Load load_between(const Costs *costs, int first, int end);
Link link_between(const Cluster *cluster, int rank, int other_rank);
/* To reduce the gradients of so many floats, update them in shards, and gather them. */
double finishing_seconds(const Cluster *cluster, Link link, double floats, int members);
/* Of one replica, apart from microbatches in flight. */
double state_bytes(const Program *program, Load load, int replicas, int versions);

/* ---- orders.c ---- */

/* The first is none of them, and lets the planner choose. The second is for where order is moot. */
extern const ScheduleKind *const auto_schedule, *const plain_schedule;
/* The index-th, or NULL past the last. The planner's choices start at 1. */
const ScheduleKind *schedule_at(int index);
const ScheduleKind *find_schedule(const Model *model);
/* A stage's forwards and backwards, with forwards up to `lookahead` steps ahead. */
Schedule order_microbatches(Arena *arena, const Program *program, int stage, int lookahead);
int turns_of(const Program *program, int stage);
int lead_of(Schedule schedule);

/* ---- replays.c ---- */

/* Runs so many of each replica's forwards again, just before their backwards. */
Schedule add_replays(Arena *arena, const Program *program, int piece, Schedule order,
                     int64_t wanted);
/* As many as the recomputation mode asks for outright. */
int stated_replays(const Program *program, int stage);

/* ---- peak.c ---- */

typedef struct {
    int stashes, messages;
} Slots;

Slots count_slots(Arena *arena, const Program *program, int piece, Schedule schedule);

/* ---- timing.c ---- */

/* The state that each stage holds, and its seconds at the end of a step. */
void weigh_stages(const Program *program, Load *loads, double *finishing);
/* Spans are listed only if they are asked for. */
Timeline time_step(Arena *arena, const Program *program, const Schedule *tables, bool with_spans);

/* ---- balance.c: good first guesses ---- */

/* Sets the extents' positions, so that the busiest replica has the least to do, or to hold. */
void balance_cuts(Arena *arena, Program *program, bool by_memory);
/* Shares the workers among stages so that the slowest is fastest, as if there were no bubbles.
 * Returns the number of stages, with their replicas and ends, or 0 if nothing fits the budget. */
int spread_workers(Arena *arena, const Program *program, int *replicas, int *ends);

/* ---- planner.c ---- */

void set_delays(Program *program);
/* Completes what the user has left open. `replicas` is NULL with --workers, and `ends` without
 * cuts. */
void plan_layout(Program *program, const ScheduleKind *named, int n_stages, const int *replicas,
                 const int *ends);

#endif
