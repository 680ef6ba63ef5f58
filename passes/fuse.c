/* Turns each routine into a list of steps: library calls, and kernels made of all that lies between
 * them. A map waits until something needs it, and is then placed with its reader; the two join the
 * kernel that gives them their last input if they can, or else one that reads the same memory. */
#include "ir/table.h"
#include "passes/list.h"

enum { LARGEST_TREE = 64, LARGEST_KERNEL = 160, PROLOGUE = 0, NO_STEP = -1 };

/* How one routine uses a buffer that it stores to. */
typedef struct {
    int unplaced_readers;
    int last_step;
    const Node *last; /* as that step sees the buffer; NULL if it does so in several ways */
} Usage;

typedef struct {
    bool placed;
    bool eager;     /* a reader could not take it into its own kernel */
    int tree;       /* the waiting nodes that placing it would bring along, itself included */
    int read_in;    /* the latest kernel to load it */
    bool collected; /* into the tree being placed */
} State;

typedef struct {
    Arena *arena;
    Routine *routine;
    State *states;
    Table usages;
    Table latest_sums; /* by the model's node that they work for */
    int n_tree;
    Node *tree[LARGEST_TREE + 1];
    bool *sealed; /* by step: it overwrites what it reads, so it may not sweep twice */
} Fuser;

static Usage **usage_of(Fuser *fuser, const Node *reader, const Buffer *buffer)
{
    const intptr_t key[] = {(intptr_t)buffer, routine_index(reader->piece, reader->phase)};
    return (Usage **)table_slot(&fuser->usages, key, sizeof key);
}

/* NULL unless the input names lasting memory that the reader's routine stores to. */
static Usage *usage_by(Fuser *fuser, const Node *reader, Node *input)
{
    bool lasts = node_source(input)->op->kind == OP_LEAF;
    return lasts ? *usage_of(fuser, reader, input->access.buffer) : NULL;
}

static bool has_destination(const Node *node)
{
    return node->op->kind == OP_STORE || node->delivers;
}

static bool same_places(const Node *a, const Node *b)
{
    return same_shape(a->type, b->type) && a->access.offset == b->access.offset &&
           same_strides(a->type, a->access.strides, b->access.strides);
}

static void note_touch(Usage *usage, const Node *node, int step)
{
    if (step > usage->last_step)
        usage->last = node;
    else if (step == usage->last_step && usage->last && !same_places(usage->last, node))
        usage->last = NULL;
    usage->last_step = MAX(usage->last_step, step);
}

static void settle(Fuser *fuser, Node *node, int step)
{
    fuser->states[node->id].placed = true;
    node->step = step;
    for (int i = 0; i < node->n_inputs; i++) {
        Node *input = node->inputs[i], *source = node_source(input);
        Usage *usage = usage_by(fuser, node, input);
        if (usage) {
            usage->unplaced_readers--;
            note_touch(usage, input, step);
        }
        if (!node->kernel || source->kernel != node->kernel)
            source->stored = source->op->kind != OP_STORE;
        if (node->kernel)
            fuser->states[input->id].read_in = step;
    }
    /* The windows of a join do not overlap, and wait only for the zeros beneath them. */
    if (has_destination(node) &&
        (node->adds || type_count(node->type) == type_count(node->access.buffer->type)))
        note_touch(*usage_of(fuser, node, node->access.buffer), node, step);
}

static int add_step(Fuser *fuser, Step step)
{
    PUSH(fuser->arena, fuser->routine->steps, fuser->routine->n_steps, step);
    fuser->sealed[fuser->routine->n_steps - 1] = false;
    return fuser->routine->n_steps - 1;
}

static int add_kernel(Fuser *fuser, Type shape)
{
    Kernel *kernel = NEW(fuser->arena, Kernel, 1);
    kernel->shape = shape;
    return add_step(fuser, (Step){.kernel = kernel});
}

static void add_to_kernel(Fuser *fuser, Node *node, int step)
{
    Kernel *kernel = node->kernel = fuser->routine->steps[step].kernel;
    for (int i = 0; i < node->n_inputs; i++)
        if (node->inputs[i]->kernel == kernel)
            node->sweep = MAX(node->sweep, node->inputs[i]->sweep);
    if (node->op->kind == OP_REDUCE) {
        kernel->axes = (Axes)node->args.ints[0];
        node->sweep++;
    }
    PUSH(fuser->arena, kernel->nodes, kernel->n_nodes, node);
    settle(fuser, node, step);
}

/* The step after which a value is there, for a reader in `routine`. */
static int ready_after(const Node *reader, Node *value)
{
    const Node *source = node_source(value);
    return same_routine(source, reader) && source->op->kind != OP_LEAF ? source->step : NO_STEP;
}

static bool is_waiting(const Fuser *fuser, const Node *node)
{
    return node->op->kind == OP_MAP && !fuser->states[node->id].placed;
}

static void collect_tree(Fuser *fuser, Node *node)
{
    fuser->states[node->id].collected = true;
    for (int i = 0; i < node->n_inputs; i++)
        if (is_waiting(fuser, node->inputs[i]) && !fuser->states[node->inputs[i]->id].collected)
            collect_tree(fuser, node->inputs[i]);
    fuser->tree[fuser->n_tree++] = node;
}

static Type swept_shape(const Node *root)
{
    return root->op->kind == OP_REDUCE ? root->inputs[0]->type : root->type;
}

static bool shapes_agree(const Kernel *kernel, const Node *root, bool sealed)
{
    if (root->op->kind != OP_REDUCE)
        return is_swept(kernel, root) ||
               same_shape(root->type, type_reduced(kernel->shape, kernel->axes));
    return same_shape(kernel->shape, swept_shape(root)) &&
           (kernel->axes ? kernel->axes == (Axes)root->args.ints[0] : !sealed);
}

static bool can_join(Fuser *fuser, const Node *root, int step, const Usage *destination)
{
    const Kernel *kernel = step > PROLOGUE ? fuser->routine->steps[step].kernel : NULL;
    if (!kernel || kernel->n_nodes + fuser->n_tree > LARGEST_KERNEL ||
        !shapes_agree(kernel, root, fuser->sealed[step]))
        return false;
    if (destination && destination->last_step == step &&
        (kernel->axes || !destination->last || !same_places(destination->last, root)))
        return false;
    for (int i = 0; i < fuser->n_tree; i++) {
        const Node *node = fuser->tree[i];
        for (int j = 0; j < node->n_inputs; j++) {
            Node *input = node->inputs[j];
            if (!is_waiting(fuser, input) && ready_after(node, input) == step &&
                input->kernel != kernel)
                return false;
        }
    }
    return true;
}

static Node **latest_sum(Fuser *fuser, const Node *node)
{
    return (Node **)table_slot(&fuser->latest_sums, &node->origin, sizeof node->origin);
}

/* One that has a row for each element of the root, as a batch norm's has for its statistics. */
static int kernel_of_same_layer(Fuser *fuser, const Node *root)
{
    const Node *sum = root->op->kind == OP_MAP ? *latest_sum(fuser, root) : NULL;
    return sum && same_routine(sum, root) && same_shape(sum->type, root->type) ? sum->step
                                                                               : NO_STEP;
}

static void place(Fuser *fuser, Node *root)
{
    fuser->n_tree = 0;
    collect_tree(fuser, root);
    Usage *destination = has_destination(root) ? *usage_of(fuser, root, root->access.buffer) : NULL;
    int ready = destination ? destination->last_step : NO_STEP, sharing = NO_STEP;
    for (int i = 0; i < fuser->n_tree; i++) {
        const Node *node = fuser->tree[i];
        for (int j = 0; j < node->n_inputs; j++) {
            Node *input = node->inputs[j];
            if (is_waiting(fuser, input))
                continue;
            ready = MAX(ready, ready_after(node, input));
            if (same_routine(input, node) && same_shape(input->type, swept_shape(root)) &&
                node_source(input)->op->home != IN_INDEX)
                sharing = MAX(sharing, fuser->states[input->id].read_in);
        }
    }
    int step = ready;
    if (!can_join(fuser, root, step, destination)) {
        sharing = sharing > ready ? sharing : kernel_of_same_layer(fuser, root);
        step = sharing > ready && can_join(fuser, root, sharing, destination)
                   ? sharing
                   : add_kernel(fuser, swept_shape(root));
    }
    fuser->sealed[step] |= destination && destination->last_step == step;
    for (int i = 0; i < fuser->n_tree; i++)
        add_to_kernel(fuser, fuser->tree[i], step);
    if (root->op->kind == OP_REDUCE)
        *latest_sum(fuser, root) = root;
}

/* Scalars that depend on no step come first, where they do not split a kernel in two. */
static bool belongs_in_prologue(const Fuser *fuser, const Node *node)
{
    if (node->op->kind != OP_MAP || node->type.rank > 0)
        return false;
    for (int i = 0; i < node->n_inputs; i++) {
        Node *input = node->inputs[i];
        int ready = ready_after(node, input);
        if (is_waiting(fuser, input) || ready > PROLOGUE || (ready == PROLOGUE && !input->kernel))
            return false;
    }
    return true;
}

/* Returns false for a store that must wait for the readers of what it overwrites. */
static bool visit(Fuser *fuser, Node *node)
{
    State *state = &fuser->states[node->id];
    switch (node->op->kind) {
    case OP_CALL:
        node->stored = true;
        settle(fuser, node, add_step(fuser, (Step){.call = node}));
        return true;
    case OP_STORE:
        if (is_waiting(fuser, node->inputs[0]))
            place(fuser, node->inputs[0]);
        if ((*usage_of(fuser, node, node->access.buffer))->unplaced_readers > 0)
            return false;
        place(fuser, node);
        return true;
    case OP_MAP:
    case OP_REDUCE:
        state->tree = 1;
        for (int i = 0; i < node->n_inputs; i++)
            state->tree +=
                is_waiting(fuser, node->inputs[i]) ? fuser->states[node->inputs[i]->id].tree : 0;
        if (belongs_in_prologue(fuser, node))
            add_to_kernel(fuser, node, PROLOGUE);
        else if (node->op->kind == OP_REDUCE || state->eager || state->tree > LARGEST_TREE / 3)
            place(fuser, node);
        return true;
    default:
        for (int i = 0; i < node->n_inputs; i++)
            node->step = MAX(node->step, ready_after(node, node->inputs[i]));
        return true;
    }
}

static void fuse_routine(Fuser *fuser, int n_nodes, Node **nodes)
{
    Routine *routine = fuser->routine;
    add_kernel(fuser, (Type){0});
    int n_postponed = 0;
    Node **postponed = NULL;
    for (int i = 0; i < n_nodes; i++)
        if (!visit(fuser, nodes[i]))
            PUSH(fuser->arena, postponed, n_postponed, nodes[i]);
    for (int i = 0; i < n_postponed; i++)
        place(fuser, postponed[i]);
    if (routine->steps[PROLOGUE].kernel->n_nodes > 0)
        return;
    routine->steps++;
    routine->n_steps--;
    for (int i = 0; i < n_nodes; i++)
        nodes[i]->step--;
}

static void survey(Fuser *fuser, const Graph *graph)
{
    EACH_NODE (node, graph) {
        Usage **usage = has_destination(node) ? usage_of(fuser, node, node->access.buffer) : NULL;
        if (usage && !*usage) {
            *usage = NEW(fuser->arena, Usage, 1);
            (*usage)->last_step = NO_STEP;
        }
    }
    EACH_NODE (node, graph) {
        OpKind kind = node->op->kind;
        for (int i = 0; i < node->n_inputs; i++) {
            Node *input = node->inputs[i];
            fuser->states[input->id].eager |=
                !is_fusible(node) || !same_routine(node, input) ||
                (kind == OP_MAP && !same_shape(node->type, input->type));
            Usage *usage = usage_by(fuser, node, input);
            if (usage && kind != OP_VIEW)
                usage->unplaced_readers++;
        }
    }
}

void fuse(Program *program, Task *task)
{
    Graph *graph = &task->graph;
    Arena *arena = &graph->arena;
    Fuser fuser = {arena, .states = PER_NODE(graph, State), .usages.arena = arena,
                   .latest_sums.arena = arena, .sealed = NEW(arena, bool, graph->n_nodes + 1)};
    survey(&fuser, graph);
    int n_routines = program->n_pieces * N_PHASES, *counts = NEW(arena, int, n_routines);
    Node ***nodes = NEW(arena, Node **, n_routines);
    EACH_NODE (node, graph) {
        int index = routine_index(node->piece, node->phase);
        PUSH(arena, nodes[index], counts[index], node);
    }
    for (int i = 0; i < n_routines; i++) {
        fuser.routine = &task->pieces[i / N_PHASES].routines[i % N_PHASES];
        fuse_routine(&fuser, counts[i], nodes[i]);
    }
    /* Only now is it known which values some later step needs in memory. */
    for (int i = 0; i < n_routines; i++) {
        Routine *routine = &task->pieces[i / N_PHASES].routines[i % N_PHASES];
        for (int step = 0; step < routine->n_steps; step++)
            plan_step(arena, &routine->steps[step]);
    }
}
