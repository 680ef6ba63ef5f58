/* Counts what a process holds at once as it walks its table. */
#include "passes/plan.h"

Slots count_slots(Arena *arena, const Program *program, int piece, Schedule schedule)
{
    int replicas = program->stages[stage_of(program, piece)].replicas;
    Slots most = {0}, *held = NEW(arena, Slots, replicas);
    for (int round = -lead_of(schedule); round <= 0; round++) {
        for (int i = 0; i < schedule.n_actions; i++) {
            RtAction action = schedule.actions[i];
            if (action.verb != RT_RUN || piece_of(action) != piece || round + action.ahead < 0)
                continue;
            Slots *own = &held[action.microbatch % replicas];
            own->stashes += !!(action.flags & RT_TAKE);
            own->messages += !!(action.flags & RT_KEEP);
            most = (Slots){MAX(most.stashes, own->stashes), MAX(most.messages, own->messages)};
            own->stashes -= !!(action.flags & RT_FREE);
            own->messages -= !!(action.flags & RT_REPLAY);
        }
    }
    return most;
}

void measure_stage(const Program *program, Task *task, int stage)
{
    Worker *worker = &task->workers[stage];
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        int index = piece_in(program, stage, which);
        Slots slots = count_slots(&task->graph.arena, program, index, worker->schedule);
        task->pieces[index].stash_slots = slots.stashes;
        task->pieces[index].kept_messages = slots.messages;
    }
    Footprint footprint = stage_footprint(program, task, stage);
    worker->peak_bytes = 0;
    for (MemoryUse use = 0; use < N_MEMORY_USES; use++)
        worker->peak_bytes += footprint.bytes[use];
}
