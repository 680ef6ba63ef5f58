/* Adds the end of a step to the training graph: the gradient's norm, the optimizer, the running
 * statistics and after_step. An optimizer is one map over a process's shard of a whole group, with
 * PyTorch's arithmetic. It changes nothing in a process that has seen a loss or a gradient that is
 * not finite. */
#include <math.h>

#include "passes/list.h"

typedef struct {
    Builder *b;
    const Optimizer *settings;
    Tensor *shard;
    Node *rate;
    int n_moments;
    Node *old_moments[RT_MOST_MOMENTS], *moments[RT_MOST_MOMENTS];
} Update;

static Node *next_moment(Update *update)
{
    Node *moment = ir_read(update->b, &op_moment, update->shard);
    moment->args.n_ints = 1;
    moment->args.ints = INTS(update->n_moments).ints;
    return update->old_moments[update->n_moments] = moment;
}

static Node *blend_moment(Update *update, double kept, Node *added)
{
    Node *old = ir_scale(update->b, next_moment(update), kept);
    return update->moments[update->n_moments++] = ir_add(update->b, old, added);
}

static Node *sgd_change(Update *update, Node *gradient)
{
    Builder *b = update->b;
    const Optimizer *settings = update->settings;
    if (settings->momentum == 0)
        return ir_mul(b, gradient, update->rate);
    Node *added = gradient;
    if (settings->dampening != 0) { /* which spares the first step */
        Node *later = ir_cast(b, ir_with(b, &op_greater, ir_frame(b, &op_step, I64), 0), F32);
        added = ir_mul(b, gradient, ir_from(b, 1, ir_scale(b, later, settings->dampening)));
    }
    Node *velocity = blend_moment(update, settings->momentum, added);
    if (settings->nesterov)
        velocity = ir_add(b, gradient, ir_scale(b, velocity, settings->momentum));
    return ir_mul(b, velocity, update->rate);
}

/* 1 / (1 - beta^t), for the t-th update. */
static Node *bias_correction(Builder *b, double beta)
{
    Node *count = ir_cast(b, ir_with(b, &op_add, ir_frame(b, &op_step, I64), 1), F32);
    Node *share = ir_binary(b, &op_one_minus_power, ir_scalar(b, log(beta)), count);
    return ir_unary(b, &op_reciprocal, share);
}

static Node *adam_change(Update *update, Node *gradient)
{
    Builder *b = update->b;
    const Optimizer *settings = update->settings;
    const double *betas = settings->betas;
    Node *rate = ir_mul(b, bias_correction(b, betas[0]), update->rate);
    Node *boost = ir_unary(b, &op_sqrt, bias_correction(b, betas[1]));
    Node *mean = blend_moment(update, betas[0], ir_scale(b, gradient, 1 - betas[0]));
    Node *square = ir_mul(b, gradient, gradient);
    Node *power = blend_moment(update, betas[1], ir_scale(b, square, 1 - betas[1]));
    if (settings->amsgrad) {
        power = ir_binary(b, &op_max, next_moment(update), power);
        update->moments[update->n_moments++] = power;
    }
    Node *size = ir_mul(b, ir_unary(b, &op_sqrt, power), boost);
    Node *stride = ir_mul(b, mean, rate);
    return ir_div(b, stride, ir_with(b, &op_add, size, settings->eps));
}

static Node *clip_factor(const Program *program, Builder *b)
{
    Node *norm = ir_unary(b, &op_sqrt, ir_read(b, &op_sums, program->norm->tensors[0]));
    Node *limit = ir_scalar(b, program->model->settings.clip_norm);
    return ir_with(b, &op_min, ir_div(b, limit, ir_with(b, &op_add, norm, 1e-6)), 1);
}

static Node *is_finite(Builder *b, Tensor *total)
{
    Node *value = ir_read(b, &op_sums, total);
    return ir_with(b, &op_equal, ir_sub(b, value, value), 0);
}

/* Only the first stage has the loss. */
static Node *step_is_sound(const Program *program, Builder *b)
{
    Node *sound = is_finite(b, program->norm->tensors[0]);
    if (b->piece > 0)
        return sound;
    return ir_binary(b, &op_and, sound, is_finite(b, main_task(program)->totals[RT_TOTAL_LOSS]));
}

/* Weights may hold a mask's infinities, which a decay of zero must not turn into NaN. */
static Node *add_decay(Builder *b, Node *gradient, Node *weights, Node *decay)
{
    Node *decays = ir_with(b, &op_greater, decay, 0);
    return ir_where(b, decays, ir_add(b, gradient, ir_mul(b, weights, decay)), gradient);
}

static Tensor *new_shard(Group *group)
{
    Tensor *shard = NEW(permanent, Tensor, 1);
    *shard = (Tensor){.name = group->name,
                      .type = {F32, 1, {group_shard(group)}},
                      .role = TENSOR_SHARD,
                      .trained = group->kind == GROUP_TRAINED,
                      .tracked = group->kind == GROUP_TRACKED,
                      .decay = group->tensors[0]->decay,
                      .group = group};
    return shard;
}

static void optimize(const Program *program, Builder *b, Group *group)
{
    const Optimizer *settings = &program->model->settings.optimizer;
    const Tuning *tuning = &group->tensors[0]->tuning;
    Tensor *shard = new_shard(group);
    b->phase = PHASE_NORM; /* shards do not overlap, so a tied weight counts once */
    Node *sums = ir_read(b, &op_sums, shard);
    ir_store(b, &op_accumulate, program->norm->tensors[0], ir_total(b, ir_mul(b, sums, sums)));

    b->phase = PHASE_UPDATE;
    Node *sound = step_is_sound(program, b), *rate = ir_frame(b, &op_rate, F32);
    if (tuning->scales_rate)
        rate = ir_scale(b, rate, tuning->rate_scale);
    Node *decay = tuning->sets_decay ? ir_scalar(b, tuning->decay) : ir_frame(b, &op_decay, F32);
    Node *old = ir_read(b, &op_tensor, shard), *weights = old;
    Node *gradient = ir_read(b, &op_sums, shard);
    if (program->model->settings.clip_norm > 0)
        gradient = ir_mul(b, gradient, clip_factor(program, b));
    gradient = ir_scale(b, gradient, settings->maximize ? -1 : 1);
    if (settings->kind == OPTIMIZER_ADAMW)
        weights = ir_mul(b, weights, ir_from(b, 1, ir_mul(b, rate, decay)));
    else
        gradient = add_decay(b, gradient, weights, decay);

    Update update = {.b = b, .settings = settings, .shard = shard, .rate = rate};
    Node *change = (settings->kind == OPTIMIZER_SGD ? sgd_change : adam_change)(&update, gradient);
    ir_store(b, &op_assign, shard, ir_where(b, sound, ir_sub(b, weights, change), old));
    for (int i = 0; i < update.n_moments; i++) {
        Node *moment = ir_where(b, sound, update.moments[i], update.old_moments[i]);
        Node *store = ir_store(b, &op_set_moment, shard, moment);
        store->args.n_ints = 1;
        store->args.ints = INTS(i).ints;
    }
    ir_store(b, &op_set_sums, shard, ir_full(b, shard->type, 0));
    group->moments = update.n_moments;
}

static bool are_updated_alike(const Group *group)
{
    for (int i = 0; i < group->n_tensors; i++)
        if (!group->tensors[i]->tracked || group->tensors[i]->decay != group->tensors[0]->decay)
            return false;
    return true;
}

/* As one tensor if they can be, which saves a launch for each. */
static void update_statistics(Builder *b, Group *group)
{
    b->phase = PHASE_UPDATE;
    bool as_one = are_updated_alike(group);
    for (int i = 0; i < (as_one ? 1 : group->n_tensors); i++) {
        Tensor *tensor = as_one ? new_shard(group) : group->tensors[i];
        if (!tensor->tracked)
            continue;
        Node *added = ir_read(b, &op_sums, tensor);
        for (Tensor *total = tensor->batch_mean; total; total = total->batch_mean) {
            Node *mean = ir_read(b, &op_sums, total);
            added = ir_sub(b, added, ir_scale(b, ir_mul(b, mean, mean), total->decay));
        }
        if (tensor->batch_mean) /* rounding could leave a variance below zero */
            added = ir_with(b, &op_max, added, 0);
        Node *kept = ir_scale(b, ir_read(b, &op_tensor, tensor), tensor->decay);
        ir_store(b, &op_assign, tensor, ir_add(b, kept, added));
    }
}

static void copy_after_step(Graph *after_step, Builder *b, Overwrite *marks)
{
    bool *needed = PER_NODE(after_step, bool);
    EACH_NODE (node, after_step)
        needed[node->id] =
            node->op == &op_assign && group_is_held(node->args.tensor->group, b->piece);
    graph_mark_ancestors(after_step, needed);
    b->phase = PHASE_AFTER_STEP;
    Node **copies = graph_copy_marked(b, after_step, needed);
    for (int i = 0; i < after_step->n_overwrites; i++) {
        const Overwrite *mark = &after_step->overwrites[i];
        if (!marks[i].after && mark->before && mark->after)
            marks[i] = (Overwrite){.node = mark->node,
                                   .before = copies[mark->before->id],
                                   .after = copies[mark->after->id]};
    }
}

void add_update(Program *program, Task *task)
{
    if (task != main_task(program))
        return;
    Graph *graph = &task->graph, *after_step = &program->after_step;
    int first_mark = graph->n_overwrites;
    for (int i = 0; i < after_step->n_overwrites; i++)
        PUSH(permanent, graph->overwrites, graph->n_overwrites,
             (Overwrite){.node = after_step->overwrites[i].node});
    Builder b = {.graph = graph, .origin = &program->whole};
    for (int i = 0; i < program->n_groups; i++) {
        Group *group = program->groups[i];
        for (int j = 0; j < group->n_stages; j++) {
            b.piece = group->stages[j];
            if (group->kind == GROUP_TRAINED)
                optimize(program, &b, group);
            if (group->kind == GROUP_TRACKED)
                update_statistics(&b, group);
        }
    }
    for (b.piece = 0; after_step->n_nodes && b.piece < program->n_stages; b.piece++)
        copy_after_step(after_step, &b, graph->overwrites + first_mark);
    arena_free(&after_step->arena);
    *after_step = (Graph){0};
}
