/* Decides the layout: checks what the user has fixed of it, and has the planner choose the rest.
 * A cut may be at any position, since values cross as many cuts as they need to. */
#include <string.h>

#include "passes/plan.h"

static int find_cut(const Model *model, const char *name, int from)
{
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < model->n_nodes; i++) {
        int position = (from + i) % model->n_nodes;
        if (strcmp(model->nodes[position].name, name) != 0)
            continue;
        if (position < from)
            fail(model->path, "the cut %s does not come after the one before it", quoted(name));
        return position;
    }
    for (int i = 0; i < model->n_nodes; i++)
        suggestion_consider(&suggestion, model->nodes[i].name);
    fail(model->path, "the cut %s names no node%s", quoted(name), suggestion_text(&suggestion));
}

static int count_stages(const Model *model, const ScheduleKind *kind)
{
    const Settings *settings = &model->settings;
    int each = pieces_per_stage(kind), count = settings->n_stages;
    if (settings->n_cuts && (settings->n_cuts + 1) % each)
        fail(model->path,
             "the schedule %s gives each stage two pieces, so it needs an odd number of cuts, not "
             "%d",
             kind->name, settings->n_cuts);
    if (settings->n_cuts)
        return (settings->n_cuts + 1) / each;
    if (!count)
        count = settings->workers          ? 1
                : settings->n_replicas > 1 ? settings->n_replicas
                                           : 1 + (model->n_nodes >= 2 * each);
    if (count * each > model->n_nodes)
        fail(model->path, "%d stages%s were asked for, but the model has only %d nodes", count,
             each > 1 ? " of two pieces" : "", model->n_nodes);
    return count;
}

static const int *list_replicas(const Model *model, int n_stages)
{
    const Settings *settings = &model->settings;
    if (settings->n_replicas > 1 && settings->n_replicas != n_stages)
        fail(model->path, "%d replica counts were given for %d stages; give one, or one for each",
             settings->n_replicas, n_stages);
    int *replicas = NEW(permanent, int, n_stages);
    int64_t processes = 0;
    for (int i = 0; i < n_stages; i++)
        processes += replicas[i] =
            settings->n_replicas ? settings->replicas[i % settings->n_replicas] : 1;
    if (processes > MAX_PROCESSES)
        fail(model->path, "the layout has %lld processes; the most is %d", (long long)processes,
             MAX_PROCESSES);
    return replicas;
}

static bool syncs_batch_norm(const Program *program)
{
    EACH_NODE (node, &program->tasks[RT_TRAIN].graph)
        if (node->op == &op_replica_mean)
            return true;
    return false;
}

/* The planner never changes the result. Returns whether it may choose the replicas. */
static bool settle_workers(Program *program, const ScheduleKind *kind)
{
    Settings *settings = &program->model->settings;
    const char *path = program->model->path;
    if (kind->delay == DELAY_OWN || kind->delay == DELAY_OF_FIRST)
        fail(path,
             "--workers cannot go with the schedule %s, whose delay, and so its result, depends on "
             "the layout" NOTE "give --schedule auto or pipedream-2bw",
             kind->name);
    if (!syncs_batch_norm(program))
        return true;
    int replicas = settings->n_replicas ? settings->replicas[0] : 1;
    for (int i = 0; i < settings->n_replicas; i++)
        if (settings->replicas[i] != replicas || settings->workers % replicas)
            fail(path, "with sync_batchnorm the replicas are not the planner's to choose, so they "
                       "must be one number that divides --workers");
    settings->n_replicas = MIN(settings->n_replicas, 1);
    settings->n_stages = settings->workers / replicas;
    return false;
}

static void count_synced(Program *program)
{
    program->n_synced = 0;
    EACH_NODE (node, &program->tasks[RT_TRAIN].graph) {
        if (node->op != &op_replica_mean)
            continue;
        int replicas = program->stages[stage_of(program, node->piece)].replicas;
        if (program->n_synced && replicas != program->n_synced)
            fail(node->origin->place,
                 "sync_batchnorm needs the same number of replicas on every stage with a batch "
                 "norm, but stage %d has %d and an earlier one has %d",
                 stage_of(program, node->piece), replicas, program->n_synced);
        if (program->microbatches % replicas)
            fail(node->origin->place,
                 "sync_batchnorm needs the %d replicas to divide the %d microbatches", replicas,
                 program->microbatches);
        program->n_synced = replicas;
    }
    program->n_synced = MAX(program->n_synced, 1);
}

static void choose_layout(Program *program)
{
    const Model *model = program->model;
    const Settings *settings = &model->settings;
    const ScheduleKind *kind = find_schedule(model);
    bool open = settings->workers && settle_workers(program, kind);
    int n_stages = count_stages(model, kind), *ends = NEW(permanent, int, settings->n_cuts);
    for (int i = 0; i < settings->n_cuts; i++)
        ends[i] = find_cut(model, settings->cuts[i], i ? ends[i - 1] : 0) + 1;
    const int *replicas = open ? NULL : list_replicas(model, n_stages);
    program->n_synced =
        replicas && syncs_batch_norm(program) && program->microbatches % replicas[0] == 0
            ? replicas[0]
            : 1;
    program->costs = price_model(program);
    plan_layout(program, kind, open ? 0 : n_stages, replicas, settings->n_cuts ? ends : NULL);
}

void partition(Program *program)
{
    if (!program->stages)
        choose_layout(program);
    for (Task *task = program->tasks; task < program->tasks + RT_TASKS; task++) {
        task->pieces = NEW(permanent, Piece, program->n_pieces);
        task->workers = NEW(permanent, Worker, program->n_stages);
        EACH_NODE (node, &task->graph)
            node->piece = piece_at(program, node->origin->position);
    }
    count_synced(program);
    set_delays(program);
}
