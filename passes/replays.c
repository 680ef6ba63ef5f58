/* Adds recomputation to a table: forwards that run again, just before their backwards. */
#include "passes/plan.h"

int stated_replays(const Program *program, int stage)
{
    RecomputeMode mode = program->model->settings.recompute;
    return mode == RECOMPUTE_ALWAYS        ? turns_of(program, stage)
           : mode == RECOMPUTE_EXCEPT_LAST ? turns_of(program, stage) - 1
                                           : 0;
}

/* Spreads them evenly, sparing the last one first. A forward that its own backward follows at once
 * has nothing to gain. */
static bool *choose_replays(Arena *arena, const Program *program, int piece, Schedule order,
                            int64_t wanted)
{
    int stage = stage_of(program, piece), replicas = program->stages[stage].replicas,
        turns = turns_of(program, stage);
    bool *replayed = NEW(arena, bool, program->microbatches);
    const RtAction **latest = NEW(arena, const RtAction *, replicas);
    for (const RtAction *action = order.actions; action < order.actions + order.n_actions;
         action++) {
        int m = action->microbatch, left = turns - 1 - m / replicas;
        const RtAction *before = latest[m % replicas];
        bool follows =
            before && before->microbatch == m && before->ahead == 0 && piece_of(*before) == piece;
        if (action->target == routine_index(piece, PHASE_BACKWARD))
            replayed[m] = !follows && (left + 1) * wanted / turns > left * wanted / turns;
        latest[m % replicas] = action;
    }
    return replayed;
}

Schedule add_replays(Arena *arena, const Program *program, int piece, Schedule order,
                     int64_t wanted)
{
    if (!wanted)
        return order;
    const bool *replayed = choose_replays(arena, program, piece, order, wanted);
    int forward = routine_index(piece, PHASE_FORWARD);
    Schedule result = {.actions = NEW(arena, RtAction, order.n_actions + program->microbatches)};
    for (int i = 0; i < order.n_actions; i++) {
        RtAction action = order.actions[i];
        if (replayed[action.microbatch] && action.target == forward)
            action.flags |= RT_FREE | (piece > 0 ? RT_KEEP : 0);
        if (replayed[action.microbatch] && action.target == routine_index(piece, PHASE_BACKWARD))
            result.actions[result.n_actions++] =
                (RtAction){RT_RUN, forward, 0, action.microbatch, RT_TAKE | RT_REPLAY};
        result.actions[result.n_actions++] = action;
    }
    return result;
}
