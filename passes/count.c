/* Lowers each mean over the step's microbatches, such as the number of labels that count. A
 * prologue adds it up before the step's first forward, on every replica, so it needs no message. */
#include "passes/list.h"

static void check_known_early(const Node *mean, const Graph *graph, const bool *needed)
{
    EACH_NODE (node, graph) {
        const Tensor *tensor = node->op == &op_tensor ? node->args.tensor : NULL;
        bool changes = tensor && (tensor->trained || tensor->assigned);
        if (needed[node->id] &&
            (changes || node->op == &op_step_mean || node->op == &op_replica_mean))
            fail(mean->origin->place,
                 "its labels must be counted before the step, but they or their weights depend on "
                 "%s, which training changes" NOTE
                 "set attribute 'reduction' to \"sum\" or \"none\"",
                 quoted(node_label(node)));
    }
}

static Node *lower_mean(Program *program, Task *task, Rewrite *rewrite, const Node *mean)
{
    Graph *graph = rewrite->old;
    bool *needed = PER_NODE(graph, bool);
    needed[mean->inputs[0]->id] = true;
    graph_mark_ancestors(graph, needed);
    if (task->kind == RT_TRAIN)
        check_known_early(mean, graph, needed);

    Piece *piece = &task->pieces[mean->piece];
    if (!piece->counts) {
        piece->counts = new_totals_group(program, "counts", stage_of(program, mean->piece), 1);
        if (task->kind == RT_TRAIN)
            piece->counts->sum_versions += program->stages[stage_of(program, mean->piece)].delay;
    }
    Tensor *total = new_total(mean->origin->name, mean->type);
    group_add(piece->counts, total);

    Builder *b = rewrite_at(rewrite, mean);
    b->phase = PHASE_COUNT;
    Node *counted = graph_copy_marked(b, graph, needed)[mean->inputs[0]->id];
    ir_store(b, &op_accumulate, total, ir_mul(b, counted, ir_frame(b, &op_weight, F32)));
    b->phase = mean->phase;
    Node *sum = ir_read(b, &op_sums, total);
    return ir_div(b, sum, ir_frame(b, &op_total_weight, F32));
}

void count_labels(Program *program, Task *task)
{
    if (!graph_has(&task->graph, &op_step_mean))
        return;
    Rewrite rewrite = rewrite_begin(&task->graph);
    EACH_NODE (node, &task->graph) {
        if (node->op == &op_step_mean)
            rewrite_replace(&rewrite, node, lower_mean(program, task, &rewrite, node));
        else
            rewrite_copy(&rewrite, node);
    }
    rewrite_end(&rewrite);
    graph_prune(&task->graph);
}
