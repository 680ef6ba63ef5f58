/* Builds the next graph from the current one, node by node. */
#ifndef IR_REWRITE_H
#define IR_REWRITE_H

#include "ir/builder.h"

typedef struct {
    Graph *old;
    Builder b;  /* adds to the new graph */
    Node **map; /* from each old id to what stands for it now; NULL if it was dropped */
} Rewrite;

Rewrite rewrite_begin(Graph *graph);
/* Makes new nodes take the origin, piece and phase of `node`. */
Builder *rewrite_at(Rewrite *rewrite, const Node *node);
/* The old node as it would be in the new graph, not yet added. */
Node rewrite_preview(Rewrite *rewrite, const Node *node);
/* Adds a preview that has been changed, to stand for the old node. */
Node *rewrite_add(Rewrite *rewrite, const Node *preview);
Node *rewrite_copy(Rewrite *rewrite, const Node *node);
/* Lets `result` stand for the old node, and take its name if it has none. */
void rewrite_replace(Rewrite *rewrite, const Node *node, Node *result);
/* Frees the old graph and puts the new one in its place. */
void rewrite_end(Rewrite *rewrite);

/* A pass with nothing to lower can spare itself the copy. */
bool graph_has(const Graph *graph, const Op *op);
/* Drops the nodes that nothing needs. */
void graph_prune(Graph *graph);
/* Copies the marked nodes of `from` to the builder's piece and phase. Returns the copies by id. */
Node **graph_copy_marked(Builder *b, Graph *from, const bool *marked);

#endif
