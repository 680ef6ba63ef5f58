/* Walks the tables as the runtime will, to prove that no process waits for ever, given the
 * channels' real capacity. */
#include "passes/plan.h"

/* Where the members of a team wait for each other. */
typedef struct {
    int arrived;
    int64_t opened;
} Meeting;

typedef struct {
    int stage, replica;
    int round, action;
    int64_t awaited; /* the opening that it has arrived for, or 0 */
    Channel *full;   /* what it last found no room in */
} Process;

typedef struct {
    const Program *program;
    Task *task;
    int steps;
    int **queued;      /* by channel, then by sender and receiver */
    Meeting *meetings; /* of each group, then of each stage's replicas */
    bool *meets;       /* by routine */
} Simulation;

static bool meet(Process *process, Meeting *meeting, int members)
{
    if (!process->awaited) {
        process->awaited = meeting->opened + 1;
        meeting->arrived = (meeting->arrived + 1) % members;
        meeting->opened += meeting->arrived == 0;
    }
    if (meeting->opened < process->awaited)
        return false;
    process->awaited = 0;
    return true;
}

static int *queue_of(const Simulation *simulation, int index, int microbatch)
{
    if (index == RT_NONE)
        return NULL;
    const Channel *channel = &simulation->task->channels[index];
    int senders = replicas_of(simulation->program, channel->from);
    int receivers = replicas_of(simulation->program, channel->to);
    return &simulation->queued[index][microbatch % senders * receivers + microbatch % receivers];
}

static bool try_action(Simulation *simulation, Process *process, RtAction action)
{
    const Program *program = simulation->program;
    int replicas = program->stages[process->stage].replicas;
    if (action.verb == RT_REDUCE || action.verb == RT_GATHER)
        return meet(process, &simulation->meetings[action.target],
                    program->groups[action.target]->members);
    if (action.verb != RT_RUN || action.flags & (RT_EVERYONE | RT_REPLAY) ||
        action.microbatch % replicas != process->replica)
        return true;
    const Routine *routine = &simulation->task->pieces[piece_of(action)].routines[phase_of(action)];
    int *in = queue_of(simulation, routine->receives, action.microbatch);
    int *out = queue_of(simulation, routine->sends, action.microbatch);
    if (in && *in == 0)
        return false;
    if (out && *out == simulation->task->channels[routine->sends].slots) {
        process->full = &simulation->task->channels[routine->sends];
        return false;
    }
    if (simulation->meets[action.target] &&
        !meet(process, &simulation->meetings[program->n_groups + process->stage], replicas))
        return false;
    if (in)
        --*in;
    if (out)
        ++*out;
    return true;
}

/* Returns whether anything changed. */
static bool advance(Simulation *simulation, Process *process)
{
    Schedule schedule = simulation->task->workers[process->stage].schedule;
    bool moved = false, waited = process->awaited;
    process->full = NULL;
    while (process->round < simulation->steps) {
        RtAction action = schedule.actions[process->action];
        int step = process->round + action.ahead;
        if (step >= 0 && step < simulation->steps && !try_action(simulation, process, action))
            break;
        moved = true;
        process->action = (process->action + 1) % schedule.n_actions;
        process->round += process->action == 0;
    }
    return moved || waited != (process->awaited != 0);
}

void simulate(const Program *program, Task *task)
{
    Arena *arena = &task->graph.arena;
    Simulation simulation = {program,
                             task,
                             .steps = 2 * lead_of(task->workers[0].schedule) + 4,
                             .queued = NEW(arena, int *, task->n_channels),
                             .meetings = NEW(arena, Meeting, program->n_groups + program->n_stages),
                             .meets = NEW(arena, bool, program->n_pieces *N_PHASES)};
    for (int i = 0; i < task->n_channels; i++)
        simulation.queued[i] = NEW(arena, int,
                                   replicas_of(program, task->channels[i].from) *
                                       replicas_of(program, task->channels[i].to));
    EACH_NODE (node, &task->graph)
        simulation.meets[routine_index(node->piece, node->phase)] |= node->op == &op_replica_mean;
    int n_processes = 0;
    Process *processes = NULL;
    for (int stage = 0; stage < program->n_stages; stage++)
        for (int replica = 0; replica < program->stages[stage].replicas; replica++)
            PUSH(arena, processes, n_processes,
                 (Process){.stage = stage,
                           .replica = replica,
                           .round = -lead_of(task->workers[stage].schedule)});

    for (;;) {
        bool moved = false, finished = true;
        Channel *full = NULL;
        for (Process *process = processes; process < processes + n_processes; process++) {
            moved |= advance(&simulation, process);
            finished &= process->round == simulation.steps;
            full = process->full ? process->full : full;
        }
        if (finished)
            return;
        REQUIRE(moved || full);
        if (!moved)
            full->slots++;
    }
}
