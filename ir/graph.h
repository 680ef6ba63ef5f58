/* The graph: straight-line SSA for one microbatch, with static shapes and dense ids.
 * Inputs come before their readers. Most passes read one graph and build the next. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/arena.h"
#include "ir/diagnostic.h"
#include "ir/model.h"

typedef struct Op Op;
typedef struct Node Node;
typedef struct Buffer Buffer;
typedef struct Kernel Kernel;

/* In running order. The first happens once a task, and the last three once a step. */
typedef enum {
    PHASE_PREPARE,
    PHASE_COUNT,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_WEIGHTS, /* the weights' gradients, if the schedule takes them apart from the backward */
    PHASE_NORM,
    PHASE_UPDATE,
    PHASE_AFTER_STEP,
    N_PHASES
} Phase;

extern const char *const phase_names[N_PHASES];

static inline bool is_of_microbatch(Phase phase)
{
    return phase >= PHASE_FORWARD && phase <= PHASE_WEIGHTS;
}

/* One value in the message between two neighbouring pieces, or one that is prepared. Its writer and
 * its reader both use this entry. */
typedef struct {
    const char *name;
    Type type;
    bool gradient; /* a gradient comes back for it */
    bool laid_out;
    Strides strides;
} Field;

/* What a node needs beside its inputs. Each operator says which of these it uses. */
typedef struct {
    int n_ints;
    const int64_t *ints;
    double real;
    const Scalar *values;
    Tensor *tensor;
    Field *field;
} Args;

/* Where a value's elements are. */
typedef struct {
    Buffer *buffer;
    int64_t offset;
    Strides strides;
} Access;

struct Node {
    const Op *op;
    int id;
    int n_inputs;
    Node **inputs;
    Type type;
    Args args;
    const ModelNode *origin;
    const char *name; /* NULL for a temporary */
    int piece;
    Phase phase;
    int gradient_from; /* the last position that hands it a gradient, or -1 */
    bool recomputes;   /* a value of the forward, which is then not stashed */
    /* Where its gradient is zero so is its inputs', even if its slope there is NaN or infinite, as
     * it may be in a branch of a C operator that the element does not take. */
    bool keeps_zero_gradient;
    uint64_t digest; /* of how it is made, if it depends on constants alone; otherwise 0 */

    /* From the layout pass on. For a store, `access` is the destination. */
    Access access;
    bool delivers; /* a call that writes straight to a store's destination */
    bool adds;     /* to what the destination holds */
    Buffer *cache; /* a library call's packed copy of its weights, which others may share */
    bool repacks; /* each time, because they are not lasting weights and it is their first reader */

    /* From the fuse pass on. */
    int step; /* its place in its routine */
    Kernel *kernel;
    int sweep;   /* the first in which it can be computed */
    bool stored; /* otherwise it lives in registers only */
};

/* A model node marked `inplace`. Values are immutable, so it is a wish for `after` to take the
 * memory of `before`. Either is NULL once nothing needs it. */
typedef struct {
    const ModelNode *node;
    Node *before, *after;
    bool kept;
    const char *reason;
} Overwrite;

typedef struct {
    Arena arena; /* the nodes, and the working arrays of the pass that reads them */
    int n_nodes;
    Node **nodes;
    Node *loss; /* until it is differentiated or reported */
    int n_overwrites;
    Overwrite *overwrites;
} Graph;

#define EACH_NODE(node, graph)                                                                     \
    for (Node **node##_at = (graph)->nodes, *(node);                                               \
         node##_at != graph_end(graph) && ((node) = *node##_at); node##_at++)

static inline Node **graph_end(const Graph *graph)
{
    return graph->n_nodes ? graph->nodes + graph->n_nodes : graph->nodes;
}

/* An array with one zeroed item for each node, freed with the graph. */
#define PER_NODE(graph, Item) NEW(&(graph)->arena, Item, (graph)->n_nodes)

/* A routine is the nodes of one piece and phase. */
static inline int routine_index(int piece, Phase phase)
{
    return piece * N_PHASES + (int)phase;
}

static inline bool same_routine(const Node *a, const Node *b)
{
    return a->piece == b->piece && a->phase == b->phase;
}

/* Appends a node like `pattern`, with its own copy of the list of inputs. */
Node *graph_append(Graph *graph, const Node *pattern);
/* Extends a set of nodes by all that they depend on. */
void graph_mark_ancestors(const Graph *graph, bool *marked);
/* The nodes that the loss or an effect depends on. */
bool *graph_live(Graph *graph);
int *graph_count_readers(Graph *graph);
/* The node under a chain of views. */
Node *node_source(Node *node);
/* The node's name, or its origin's. */
const char *node_label(const Node *node);

#endif
