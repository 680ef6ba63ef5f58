/* Placed memory, and the steps that routines are made of: fused loops and library calls. */
#ifndef IR_KERNEL_H
#define IR_KERNEL_H

#include "ir/op.h"

#define ALIGNMENT 64 /* bytes */

struct Buffer {
    Home home;
    Type type;
    const char *name;
    Tensor *tensor; /* for state, */
    int moment;
    Field *field;         /* for a message, */
    const Scalar *values; /* for a constant */
    bool changes;         /* a cache whose weights train */

    /* Temporaries */
    bool stashed;   /* the backward reads it */
    int last_step;  /* that touches it in the routine that writes it */
    Buffer *merged; /* the buffer whose memory it took over */
    bool placed;
    bool exposed;   /* a copy for the checks, outside the plan of lifetimes */
    int64_t offset; /* bytes into the stash slot, the scratch space or the cache */
};

/* Straight-line code: values are loaded, then nodes are computed, then results are stored. */
typedef struct {
    int n_loads, n_nodes;
    Node **loads, **nodes;
} Block;

/* One or more neighbouring axes, walked with the strides of the innermost of them. */
typedef struct {
    int axis;
    int64_t extent;
} Loop;

typedef enum { THREADS_NONE, THREADS_OUTER, THREADS_PARTS } Threading;

/* How a GPU's threads share a kernel. See RtThread. */
typedef struct {
    int vector; /* elements of the innermost loop that a thread takes at once; the last has the rest
                 */
    int threads, across, down;
    int64_t cells;
    int64_t turns; /* that a sweep takes for one cell */
} Team;

/* An outer space of rows, and sweeps over each row. A node has the kernel's shape and is computed
 * in sweeps, or has one value for each row and is computed between them. */
struct Kernel {
    Type shape;
    Axes axes; /* that a row spans; none if the kernel only maps */
    int n_nodes;
    Node **nodes;
    int n_sweeps;
    Block *sweeps;
    Block *between; /* before each sweep, and after the last */

    /* From the loops pass on: the outer loops, then the row's, then perhaps the lane loop, which
     * is there when rows lie side by side in memory and so are taken `lanes` at a time. */
    int n_outer, n_reduced;
    Loop loops[MAX_RANK];
    int64_t lanes;       /* 0 if there is no lane loop */
    int64_t parts;       /* of a long row, each reduced alone; the same for any number of threads */
    Threading threading; /* on a CPU */
    Team team;
    Buffer *partials; /* the totals of each part, on a GPU */
};

static inline int count_loops(const Kernel *kernel)
{
    return kernel->n_outer + kernel->n_reduced + (kernel->lanes > 0);
}

static inline bool is_swept(const Kernel *kernel, const Node *node)
{
    return same_shape(kernel->shape, node->type);
}

/* Whether each vector of the innermost loop is one aligned run of the node's memory. */
bool is_in_vectors(const Kernel *kernel, const Node *node, int width);

/* A step reads or writes the memory at a node's access. */
typedef struct {
    Node *node;
    bool writes;
    int sweep;
    const Block *block; /* of a kernel */
} Touch;

/* A value that the checks look at after a step, and the node whose access has it. */
typedef struct {
    Node *value;
    const Node *place;
} Exposure;

typedef struct {
    Kernel *kernel; /* or */
    Node *call;
    int n_touches;
    Touch *touches;
    int n_exposures;
    Exposure *exposures;
    /* It runs aside, while the steps before this later one go on. It is 0 for any other step. */
    int awaited_by;
} Step;

/* Whether the kernel writes the node's value to memory. */
static inline bool is_written(const Node *node)
{
    return node->stored || node->op->kind == OP_STORE;
}

#endif
