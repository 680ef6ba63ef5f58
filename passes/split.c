/* Takes the weights' gradients out of the backward, for a schedule that fills its bubbles with
 * them. What they read of the backward stays in the microbatch's stash until they have run. */
#include "passes/list.h"

bool *find_awaited(Graph *graph)
{
    bool *awaited = PER_NODE(graph, bool);
    for (int id = graph->n_nodes - 1; id >= 0; id--) {
        const Node *node = graph->nodes[id];
        for (int i = 0; i < node->n_inputs; i++)
            awaited[node->inputs[i]->id] |=
                awaited[id] || node->op->kind == OP_CALL || node->op == &op_send;
    }
    return awaited;
}

bool *find_weight_gradients(Graph *graph)
{
    bool *awaited = find_awaited(graph), *deferred = PER_NODE(graph, bool);
    EACH_NODE (node, graph) {
        const Library *library = node->op->library;
        deferred[node->id] = node->phase == PHASE_BACKWARD && library && library->can_add &&
                             !awaited[node->id] && !node->digest;
        for (int i = 0; i < node->n_inputs; i++)
            deferred[node->id] |= deferred[node->inputs[i]->id];
    }
    return deferred;
}

/* Views, and maps that the backward only recomputes, go along if nothing else reads them. */
static void add_preludes(Graph *graph, bool *deferred)
{
    bool *recomputed = PER_NODE(graph, bool), *needed_early = PER_NODE(graph, bool);
    EACH_NODE (node, graph) {
        OpKind kind = node->op->kind;
        recomputed[node->id] = node->phase == PHASE_FORWARD || kind == OP_MAP || kind == OP_VIEW ||
                               (kind == OP_LEAF && node->op != &op_receive);
        for (int i = 0; node->phase != PHASE_FORWARD && i < node->n_inputs; i++)
            recomputed[node->id] &= recomputed[node->inputs[i]->id];
    }
    for (int id = graph->n_nodes - 1; id >= 0; id--) {
        const Node *node = graph->nodes[id];
        deferred[id] |= node->phase == PHASE_BACKWARD && !needed_early[id] &&
                        (recomputed[id] || node->op->kind == OP_VIEW);
        for (int i = 0; i < node->n_inputs; i++)
            needed_early[node->inputs[i]->id] |= !deferred[id];
    }
}

/* A message is gone once the backward returns. */
static Node *outlasting(Rewrite *rewrite, const Node *value, Node **kept)
{
    if (node_source((Node *)value)->op != &op_receive || value->phase != PHASE_BACKWARD)
        return rewrite->map[value->id];
    if (!kept[value->id]) {
        Builder *b = rewrite_at(rewrite, value);
        kept[value->id] = ir_unary(b, &op_copy, rewrite->map[value->id]);
        kept[value->id]->name = format("%s.kept", node_label(value));
    }
    return kept[value->id];
}

void split_backward(Program *program, Task *task)
{
    if (task->kind != RT_TRAIN || !program->schedule->splits)
        return;
    Graph *graph = &task->graph;
    bool *deferred = find_weight_gradients(graph);
    add_preludes(graph, deferred);
    Rewrite rewrite = rewrite_begin(graph);
    Node **kept = PER_NODE(graph, Node *);
    EACH_NODE (node, graph) {
        Node preview = rewrite_preview(&rewrite, node);
        for (int i = 0; deferred[node->id] && i < node->n_inputs; i++)
            if (!deferred[node->inputs[i]->id])
                preview.inputs[i] = outlasting(&rewrite, node->inputs[i], kept);
        preview.phase = deferred[node->id] ? PHASE_WEIGHTS : node->phase;
        rewrite_add(&rewrite, &preview);
    }
    rewrite_end(&rewrite);
}
