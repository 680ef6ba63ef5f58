#include "ir/footprint.h"

int replicas_of(const Program *program, int piece)
{
    return program->stages[stage_of(program, piece)].replicas;
}

int count_peers(const Program *program, int piece, int other)
{
    int own = replicas_of(program, piece), theirs = replicas_of(program, other), peers = 1;
    while (peers * own % theirs)
        peers++;
    return peers;
}

/* A queue for each peer, and the `copies` that the piece keeps for itself. */
static int64_t channel_end_bytes(const Program *program, const Task *task, int piece, int index,
                                 int copies)
{
    if (index == RT_NONE)
        return 0;
    const Channel *channel = &task->channels[index];
    int peers = count_peers(program, piece, channel->from == piece ? channel->to : channel->from);
    return channel_bytes(channel) * (copies + (int64_t)channel->slots * peers);
}

/* A replay reads a kept message, and writes one that is thrown away. */
static int64_t message_bytes(const Program *program, const Task *task, int index)
{
    const Piece *piece = &task->pieces[index];
    const Routine *forward = &piece->routines[PHASE_FORWARD],
                  *backward = &piece->routines[PHASE_BACKWARD];
    return channel_end_bytes(program, task, index, forward->receives, piece->kept_messages) +
           channel_end_bytes(program, task, index, forward->sends, piece->replays > 0) +
           channel_end_bytes(program, task, index, backward->receives, 0) +
           channel_end_bytes(program, task, index, backward->sends, 0);
}

Footprint stage_footprint(const Program *program, const Task *task, int stage)
{
    Footprint footprint = {{0}};
    int64_t *bytes = footprint.bytes;
    for (int i = 0; i < program->n_groups; i++) {
        const Group *group = program->groups[i];
        int64_t width = group_is_held(group, stage) ? sizeof(float) : 0;
        bytes[FOR_WEIGHTS] +=
            width * group_versions(group) * (group->size + group->narrowed * group->size / 2);
        if (task->kind == RT_TRAIN) {
            bytes[FOR_GRADIENTS] += width * group->sum_versions * group->size;
            bytes[FOR_OPTIMIZER] += width * group->moments * group_shard(group);
        }
    }
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        int index = piece_in(program, stage, which);
        bytes[FOR_STASH] += task->pieces[index].stash_slots * task->pieces[index].stash_bytes;
        bytes[FOR_MESSAGES] += message_bytes(program, task, index);
    }
    bytes[FOR_SCRATCH] = task->workers[stage].scratch_bytes + task->workers[stage].cache_bytes;
    return footprint;
}

int fullest_stage(const Program *program)
{
    int fullest = 0;
    for (int stage = 1; stage < program->n_stages; stage++)
        if (stage_peak_bytes(program, stage) > stage_peak_bytes(program, fullest))
            fullest = stage;
    return fullest;
}
