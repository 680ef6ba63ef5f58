#include "ir/rewrite.h"

Rewrite rewrite_begin(Graph *graph)
{
    return (Rewrite){
        .old = graph, .b.graph = NEW(&graph->arena, Graph, 1), .map = PER_NODE(graph, Node *)};
}

Builder *rewrite_at(Rewrite *rewrite, const Node *node)
{
    rewrite->b.origin = node->origin;
    rewrite->b.piece = node->piece;
    rewrite->b.phase = node->phase;
    return &rewrite->b;
}

Node rewrite_preview(Rewrite *rewrite, const Node *node)
{
    Node preview = *node;
    preview.inputs = NEW(&rewrite->old->arena, Node *, node->n_inputs);
    for (int i = 0; i < node->n_inputs; i++)
        preview.inputs[i] = rewrite->map[node->inputs[i]->id];
    return preview;
}

Node *rewrite_add(Rewrite *rewrite, const Node *preview)
{
    return rewrite->map[preview->id] = graph_append(rewrite->b.graph, preview);
}

Node *rewrite_copy(Rewrite *rewrite, const Node *node)
{
    Node *copy = graph_append(rewrite->b.graph, node);
    for (int i = 0; i < node->n_inputs; i++)
        copy->inputs[i] = rewrite->map[node->inputs[i]->id];
    return rewrite->map[node->id] = copy;
}

void rewrite_replace(Rewrite *rewrite, const Node *node, Node *result)
{
    rewrite->map[node->id] = result;
    if (!result->name)
        result->name = node->name;
    result->gradient_from = MAX(result->gradient_from, node->gradient_from);
}

static Node *mapped(const Rewrite *rewrite, const Node *node)
{
    return node ? rewrite->map[node->id] : NULL;
}

void rewrite_end(Rewrite *rewrite)
{
    Graph next = *rewrite->b.graph;
    Graph *old = rewrite->old;
    next.loss = mapped(rewrite, old->loss);
    next.n_overwrites = old->n_overwrites;
    next.overwrites = old->overwrites;
    for (int i = 0; i < next.n_overwrites; i++) {
        next.overwrites[i].before = mapped(rewrite, next.overwrites[i].before);
        next.overwrites[i].after = mapped(rewrite, next.overwrites[i].after);
    }
    arena_free(&old->arena);
    *old = next;
}

bool graph_has(const Graph *graph, const Op *op)
{
    EACH_NODE (node, graph)
        if (node->op == op)
            return true;
    return false;
}

void graph_prune(Graph *graph)
{
    const bool *live = graph_live(graph);
    for (int i = 0; i < graph->n_overwrites; i++) {
        Overwrite *mark = &graph->overwrites[i];
        mark->before = mark->before && live[mark->before->id] ? mark->before : NULL;
        mark->after = mark->after && live[mark->after->id] ? mark->after : NULL;
    }
    int count = 0;
    for (int id = 0; id < graph->n_nodes; id++) {
        if (!live[id])
            continue;
        graph->nodes[count] = graph->nodes[id];
        graph->nodes[count]->id = count;
        count++;
    }
    graph->n_nodes = count;
}

Node **graph_copy_marked(Builder *b, Graph *from, const bool *marked)
{
    Rewrite rewrite = {.old = from, .b = *b, .map = PER_NODE(from, Node *)};
    EACH_NODE (node, from) {
        if (!marked[node->id])
            continue;
        Node *copy = rewrite_copy(&rewrite, node);
        copy->piece = b->piece;
        copy->phase = b->phase;
    }
    return rewrite.map;
}
