/* Lays a task's memory out twice: once to learn its size, and once within the mapping. */
#include "rtlib/workspace.h"

#include <stdlib.h>

#include "rtlib/device.h"

static void *take(RtWorkspace *workspace, int64_t bytes)
{
    char *memory = workspace->mapping ? workspace->mapping + workspace->bytes : NULL;
    workspace->bytes += rt_device_aligned(bytes);
    return memory;
}

static RtSlotPool make_pool(int n_slots, int64_t slot_bytes)
{
    return (RtSlotPool){slot_bytes, n_slots, .slots = rt_allocate(n_slots, sizeof(RtSlot))};
}

static void place_pool(RtWorkspace *workspace, RtSlotPool *pool)
{
    for (int i = 0; i < pool->n_slots; i++)
        pool->slots[i].memory = take(workspace, pool->slot_bytes);
}

/* Sizes the pools of kept messages. Returns the most that a replay sends. */
static int64_t measure_replays(RtWorkspace *workspace, const RtProgram *program,
                               const RtTable *table, const RtChannel *channels)
{
    int64_t discarded = 0;
    for (int i = 0; i < table->n_actions; i++) {
        const RtAction *action = &table->actions[i];
        if (action->verb != RT_RUN)
            continue;
        const RtRoutine *routine = &program->routines[action->target];
        if (action->flags & RT_REPLAY && routine->sends != RT_NONE)
            discarded = rt_most(discarded, channels[routine->sends].bytes);
        if (action->flags & RT_KEEP && routine->receives != RT_NONE) {
            if (routine->piece == RT_NONE)
                rt_fail("internal: '%s' keeps a message but has no piece", routine->name);
            RtSlotPool *kept = &workspace->pieces[routine->piece].kept;
            kept->slot_bytes = rt_most(kept->slot_bytes, channels[routine->receives].bytes);
        }
    }
    return discarded;
}

/* Only training has gradients and statistics. */
static RtGroupMemory place_group(RtWorkspace *workspace, const RtGroup *group,
                                 const RtHolding *holding, RtTask task)
{
    RtGroupMemory memory = {0};
    if (group->sum_versions && (task == RT_TRAIN || group->versions == 0))
        memory.sums = take(workspace, group->sum_versions * holding->stride * sizeof(float));
    if (group->narrowed)
        memory.twins = take(workspace, group->versions * holding->stride * sizeof(uint16_t));
    return memory;
}

static void lay_out(RtWorkspace *workspace, const RtProcess *process, RtTask task)
{
    const RtProgram *program = &process->stage->programs[task];
    const RtChannel *channels = process->plan->tasks[task].channels;
    int64_t discarded = measure_replays(workspace, program, &program->survey, channels);
    discarded = rt_most(discarded, measure_replays(workspace, program, &program->table, channels));

    workspace->bytes = 0;
    workspace->scratch = take(workspace, program->scratch_bytes);
    workspace->cache = take(workspace, program->cache_bytes);
    workspace->discarded = take(workspace, discarded);
    for (int i = 0; i < workspace->n_pieces; i++) {
        place_pool(workspace, &workspace->pieces[i].stashes);
        place_pool(workspace, &workspace->pieces[i].kept);
    }
    for (int i = 0; i < process->plan->n_groups; i++)
        workspace->groups[i] =
            place_group(workspace, &process->plan->groups[i], &process->groups[i], task);
}

static RtWorkspace measure(const RtProcess *process, RtTask task)
{
    const RtProgram *program = &process->stage->programs[task];
    RtWorkspace workspace = {
        .n_pieces = program->n_pieces,
        .pieces = rt_allocate(program->n_pieces, sizeof *workspace.pieces),
        .groups = rt_allocate(process->plan->n_groups, sizeof *workspace.groups),
    };
    for (int i = 0; i < program->n_pieces; i++) {
        const RtPiece *piece = &program->pieces[i];
        workspace.pieces[i].stashes = make_pool(piece->stash_slots, piece->stash_bytes);
        workspace.pieces[i].kept = make_pool(piece->kept_messages, 0);
    }
    lay_out(&workspace, process, task);
    return workspace;
}

static void free_layout(void *context)
{
    RtWorkspace *workspace = context;
    for (int i = 0; i < workspace->n_pieces; i++) {
        free(workspace->pieces[i].stashes.slots);
        free(workspace->pieces[i].kept.slots);
    }
    free(workspace->pieces);
    free(workspace->groups);
}

int64_t rt_workspace_bytes(const RtProcess *process, RtTask task)
{
    RtWorkspace workspace = measure(process, task);
    free_layout(&workspace);
    return workspace.bytes;
}

RtWorkspace rt_workspace_open(RtProcess *process, RtTask task)
{
    static const char *const doing[RT_TASKS] = {"training", "evaluating", "predicting with"};
    RtWorkspace workspace = measure(process, task);
    RT_ON_FAILURE(free_layout, &workspace);
    RtText purpose = {""};
    rt_text_append(&purpose, "%s stage %d", doing[task], process->stage->index);
    workspace.mapping = rt_device_allocate(process, workspace.bytes, purpose.text);
    lay_out(&workspace, process, task);
    return workspace;
}

void rt_workspace_close(RtProcess *process, RtWorkspace *workspace)
{
    rt_device_free(process, workspace->mapping, workspace->bytes);
    free_layout(workspace);
}
