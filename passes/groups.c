/* Finds the stages that hold each tensor, and gathers tensors that are held and changed alike into
 * groups. Tied weights, replicas and shared statistics are then all one thing to the runtime. */
#include <string.h>

#include "ir/table.h"
#include "passes/list.h"

#define ALIGNED_FLOATS (ALIGNMENT / (int64_t)sizeof(float))

Tensor *new_total(const char *name, Type type)
{
    Tensor *total = NEW(permanent, Tensor, 1);
    *total = (Tensor){.name = name, .type = type, .role = TENSOR_TOTAL, .first_reader = -1};
    return total;
}

static Group *new_group(Program *program, const char *name, Group pattern)
{
    Group *group = arena_copy(permanent, &pattern, 1, sizeof pattern);
    group->index = program->n_groups;
    group->name = format("%s%d", name, group->index);
    for (int i = 0; i < group->n_stages; i++)
        group->members += program->stages[group->stages[i]].replicas;
    PUSH(permanent, program->groups, program->n_groups, group);
    return group;
}

Group *new_totals_group(Program *program, const char *name, int first_stage, int n_stages)
{
    int *stages = NEW(permanent, int, n_stages);
    for (int i = 0; i < n_stages; i++)
        stages[i] = first_stage + i;
    return new_group(
        program, name,
        (Group){.kind = GROUP_TOTALS, .n_stages = n_stages, .stages = stages, .sum_versions = 1});
}

void group_add(Group *group, Tensor *tensor)
{
    int64_t count = type_count(tensor->type);
    tensor->group = group;
    tensor->offset = count < ALIGNED_FLOATS ? group->size : round_up(group->size, ALIGNED_FLOATS);
    group->size = tensor->offset + count;
    PUSH(permanent, group->tensors, group->n_tensors, tensor);
}

/* Returns whether the stage is a new holder. */
static bool hold(Tensor *tensor, int stage)
{
    for (int i = 0; i < tensor->n_holders; i++)
        if (tensor->holders[i] == stage)
            return false;
    PUSH(permanent, tensor->holders, tensor->n_holders, stage);
    for (int i = tensor->n_holders - 1; i > 0 && tensor->holders[i - 1] > stage; i--) {
        tensor->holders[i] = tensor->holders[i - 1];
        tensor->holders[i - 1] = stage;
    }
    return true;
}

/* Each holder of a buffer runs after_step for itself, so it also holds what that reads. */
static void hold_for_after_step(Graph *graph, int stage)
{
    bool *needed = PER_NODE(graph, bool);
    for (bool grew = true; grew;) {
        grew = false;
        EACH_NODE (node, graph)
            for (int i = 0; node->op == &op_assign && i < node->args.tensor->n_holders; i++)
                needed[node->id] |= node->args.tensor->holders[i] == stage;
        graph_mark_ancestors(graph, needed);
        EACH_NODE (node, graph)
            if (needed[node->id] && node->op == &op_tensor)
                grew |= hold(node->args.tensor, stage);
    }
}

static void find_holders(Program *program)
{
    const Model *model = program->model;
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
        EACH_NODE (node, &task->graph)
            if (node->args.tensor)
                hold(node->args.tensor, stage_of(program, node->piece));
    for (int i = 0; i < model->n_tensors; i++)
        if (!model->tensors[i]->n_holders)
            hold(model->tensors[i], 0);
    for (int stage = 0; stage < program->n_stages; stage++)
        hold_for_after_step(&program->after_step, stage);
}

static Group *find_group(Program *program, Table *groups, const Tensor *tensor)
{
    static const char *const names[] = {"fixed", "weights", "statistics", "buffers"};
    GroupKind kind = tensor->trained    ? GROUP_TRAINED
                     : tensor->tracked  ? GROUP_TRACKED
                     : tensor->assigned ? GROUP_ASSIGNED
                                        : GROUP_FIXED;
    /* Delays never rise along the pipeline, so the first reader's is the largest. */
    bool delayed = (tensor->trained || tensor->assigned) && tensor->first_reader >= 0;
    int delay =
        delayed ? program->stages[stage_of(program, piece_at(program, tensor->first_reader))].delay
                : 0;

    Tuning tuning = tensor->trained ? tensor->tuning : (Tuning){0};
    const double traits[] = {kind, delay, tuning.scales_rate ? tuning.rate_scale : 1,
                             tuning.sets_decay ? tuning.decay : -1};
    size_t holders_bytes = (size_t)tensor->n_holders * sizeof *tensor->holders;
    char *key = NEW(groups->arena, char, sizeof traits + holders_bytes);
    memcpy(mempcpy(key, traits, sizeof traits), tensor->holders, holders_bytes);
    void **group = table_slot(groups, key, sizeof traits + holders_bytes);
    if (!*group)
        *group = new_group(program, names[kind],
                           (Group){.kind = kind,
                                   .n_stages = tensor->n_holders,
                                   .stages = tensor->holders,
                                   .delay = delay,
                                   .sum_versions = tensor->trained || tensor->tracked});
    return *group;
}

void form_groups(Program *program)
{
    const Model *model = program->model;
    find_holders(program);
    Table groups = {.arena = permanent};
    for (int i = 0; i < model->n_tensors; i++) {
        Group *group = find_group(program, &groups, model->tensors[i]);
        for (Tensor *tensor = model->tensors[i]; tensor; tensor = tensor->batch_mean)
            group_add(group, tensor);
    }
    for (RtTask kind = RT_TRAIN; model->loss && kind <= RT_EVALUATE; kind++) {
        Group *totals =
            new_totals_group(program, "totals", 0, kind == RT_TRAIN ? 1 : program->n_stages);
        for (int i = 0; i < RT_TOTALS; i++)
            group_add(totals, program->tasks[kind].totals[i]);
    }
    if (model->loss) {
        program->norm = new_totals_group(program, "norm", 0, program->n_stages);
        group_add(program->norm, new_total("squares", (Type){.element = F32}));
    }
    for (int i = 0; i < program->n_groups; i++) {
        Group *group = program->groups[i];
        int shards = group->kind == GROUP_TRAINED ? group->members : 1;
        group->size = round_up(group->size, ALIGNED_FLOATS * shards);
    }
}
