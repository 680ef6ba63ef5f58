/* Lowers the updates of running statistics. A chain of moving averages is a weighted sum, so each
 * call adds its own term, wherever and whenever it runs, and the step's update adds the decayed old
 * value. The terms are added in the backward, which recomputation never repeats. */
#include <math.h>

#include "passes/list.h"

/* The share of each call's statistic that is left after one microbatch. Leaves each tensor's own
 * share in its `decay`. */
static double *find_shares(Graph *graph)
{
    double *shares = PER_NODE(graph, double);
    EACH_NODE (node, graph) {
        if (node->op == &op_track)
            node->args.tensor->decay = 1;
        if (node->op == &op_tensor && node->args.tensor->tracked)
            fail(node->origin->place,
                 "it reads %s, which a batch norm updates during the step, so its value would "
                 "depend on the layout" NOTE "after_step can copy it to another buffer",
                 quoted(node->args.tensor->name));
    }
    for (int id = graph->n_nodes - 1; id >= 0; id--) {
        const Node *node = graph->nodes[id];
        if (node->op != &op_track)
            continue;
        shares[id] = (1 - node->args.real) * node->args.tensor->decay;
        node->args.tensor->decay *= node->args.real;
    }
    return shares;
}

static void add_term(Builder *b, Tensor *tensor, Node *value, Node *weight)
{
    ir_store(b, &op_accumulate, tensor, ir_reshape(b, ir_mul(b, value, weight), tensor->type));
}

/* The batch's variance is the mean of each microbatch's mean square, less its own mean squared. */
static Node *defer_variance(Builder *b, const Node *track, double share, int microbatches)
{
    Tensor *tensor = track->args.tensor;
    Tensor *total = new_total(format("%s.mean", track->origin->name), tensor->type);
    total->decay = share;
    total->batch_mean = tensor->batch_mean;
    tensor->batch_mean = total;
    Node *mean = track->inputs[1];
    add_term(b, total, mean, ir_scalar(b, 1.0 / microbatches));
    return ir_add(b, track->inputs[0], ir_mul(b, mean, mean));
}

/* `together` microbatches make one update. */
static void lower_track(const Program *program, Builder *b, const Node *track, double share,
                        int together)
{
    Node *value = track->inputs[0];
    if (track->n_inputs == 2) {
        double count = (double)track->args.ints[0] * together;
        if (count < 2)
            ir_fail(b, "training needs more than one value for each channel; use a larger "
                       "microbatch");
        share *= count / (count - 1);
        if (program->model->settings.deferred_batchnorm)
            value = defer_variance(b, track, share, together);
    }
    Node *update = ir_with(b, &op_div, ir_frame(b, &op_microbatch, I64), together);
    int last = program->microbatches / together - 1;
    Node *later = ir_cast(b, ir_from(b, last, update), F32);
    Node *left = ir_binary(b, &op_pow, ir_scalar(b, track->args.tensor->decay), later);
    add_term(b, track->args.tensor, value, ir_scale(b, left, share / together));
}

void track_statistics(Program *program, Task *task)
{
    if (task->kind != RT_TRAIN || !graph_has(&task->graph, &op_track))
        return;
    const Model *model = program->model;
    int together = model->settings.deferred_batchnorm ? program->microbatches : program->n_synced;
    const double *shares = find_shares(&task->graph);
    Rewrite rewrite = rewrite_begin(&task->graph);
    EACH_NODE (node, &task->graph)
        if (node->op != &op_track)
            rewrite_copy(&rewrite, node);
    /* Last, so that each can join the kernel of its batch norm's gradient. */
    EACH_NODE (node, &task->graph) {
        if (node->op != &op_track)
            continue;
        Node preview = rewrite_preview(&rewrite, node);
        rewrite_at(&rewrite, node)->phase = PHASE_BACKWARD;
        lower_track(program, &rewrite.b, &preview, shares[node->id], together);
    }
    rewrite_end(&rewrite);
    int updates = program->microbatches / together;
    for (int i = 0; i < model->n_tensors; i++)
        model->tensors[i]->decay = pow(model->tensors[i]->decay, updates);
}
