/* Brings each store next to what computes its value, so that they fuse, and turns each join into
 * stores. A library call writes straight to the destination where it can: a weight gradient is
 * added up by its own product, and a stage's output is made in the receiver's slot. */
#include "passes/list.h"

typedef struct {
    const Target *target;
    Rewrite rewrite;
    const int *readers;
} Deliverer;

static bool can_deliver(const Target *target, const Node *call, const Node *store)
{
    if (call->op->kind != OP_CALL || !same_routine(call, store) ||
        call->type.element != store->type.element)
        return false;
    const Library *library = call->op->library;
    return (store->adds ? library->can_add : store->access.buffer->home != IN_VALUES) &&
           layout_fits(target, library->result, call->type, store->access);
}

/* `store` has its destination. Returns the node that writes there. */
static Node *deliver_value(Deliverer *deliverer, Node *value, Node store, bool may_be_early)
{
    bool only_reader = deliverer->readers[value->id] == 1;
    for (Access inner = store.access; value->op->unview && value->op->unview(value, &inner);) {
        store.access = inner;
        value = value->inputs[0];
        only_reader &= deliverer->readers[value->id] == 1;
    }
    Node *source = deliverer->rewrite.map[value->id];
    if (may_be_early && only_reader && can_deliver(deliverer->target, source, &store)) {
        source->access = store.access;
        source->adds = store.adds;
        source->delivers = true;
        return source;
    }
    store.type = type_with(source->type, store.type.element);
    store.n_inputs = 1;
    store.inputs = &source;
    return graph_append(deliverer->rewrite.b.graph, &store);
}

/* The join stays, to stand for the whole buffer once its inputs have written it. */
static void deliver_parts(Deliverer *deliverer, const Node *join)
{
    Builder *b = rewrite_at(&deliverer->rewrite, join);
    Node place = {.op = &op_place,
                  .type = join->type,
                  .origin = join->origin,
                  .piece = join->piece,
                  .phase = join->phase};
    Node whole = *join;
    whole.inputs = NEW(&deliverer->rewrite.old->arena, Node *, join->n_inputs + 1);
    whole.n_inputs = 0;
    bool covered = join_is_covered(join);
    if (!covered) {
        Node *zeros = ir_number(b, is_real(join->type.element) ? F32 : join->type.element, 0);
        zeros->access.buffer = new_buffer(IN_CONSTANT, zeros->type, "zero");
        zeros->access.buffer->values = zeros->args.values;
        Node spread = place;
        spread.op = &op_expand;
        spread.type.element = zeros->type.element;
        spread.n_inputs = 1;
        spread.inputs = &zeros;
        spread.access = zeros->access;
        zeros = graph_append(b->graph, &spread);
        Node *fill = whole.inputs[whole.n_inputs++] =
            ir_node(b, &op_place, join->type, 1, &zeros, (Args){0});
        fill->access = join->access;
    }
    for (int part = 0; part < join->n_inputs; part++) {
        place.access = join_window(join, part, join->access);
        whole.inputs[whole.n_inputs++] =
            deliver_value(deliverer, join->inputs[part], place, covered);
    }
    deliverer->rewrite.map[join->id] = graph_append(b->graph, &whole);
}

/* The gradient of a slice of weights is added to that slice alone. */
static bool adds_parts(const Deliverer *deliverer, const Node *node)
{
    const Node *value = node->op == &op_accumulate ? node->inputs[0] : NULL;
    return value && value->op->kind == OP_JOIN && deliverer->readers[value->id] == 1;
}

static void add_parts(Deliverer *deliverer, const Node *store)
{
    const Node *join = store->inputs[0];
    for (int part = 0; part < join->n_inputs; part++) {
        Node window = *store;
        window.access = join_window(join, part, store->access);
        deliver_value(deliverer, join->inputs[part], window, true);
    }
}

void deliver(Program *program, Task *task)
{
    Graph *graph = &task->graph;
    Deliverer deliverer = {program->target, rewrite_begin(graph), graph_count_readers(graph)};
    bool *skipped = PER_NODE(graph, bool);
    EACH_NODE (node, graph)
        if (adds_parts(&deliverer, node))
            skipped[node->inputs[0]->id] = true;
    EACH_NODE (node, graph) {
        if (skipped[node->id])
            continue;
        if (adds_parts(&deliverer, node))
            add_parts(&deliverer, node);
        else if (node->op->kind == OP_STORE)
            deliver_value(&deliverer, node->inputs[0], *node, true);
        else if (node->op->kind == OP_JOIN)
            deliver_parts(&deliverer, node);
        else
            rewrite_copy(&deliverer.rewrite, node);
    }
    rewrite_end(&deliverer.rewrite);
    graph_prune(graph);
}
