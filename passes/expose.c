/* For --debug and `pipecc verify`: lists the model's values that each step makes, and has a kernel
 * write a copy of those that it computes. The copies have room of their own below the rest of the
 * scratch space, so the kernels and the buffers that are checked are those of ordinary stages. */
#include <string.h>

#include "passes/list.h"

/* ---- Dumps, whose values no pass may fuse away ---- */

static const Library no_function;
static const Op op_dump = {
    .name = "Dump", .kind = OP_CALL, .library = &no_function, .effect = true};

static void dump(Builder *b, Node *value, const char *name)
{
    ir_node(b, &op_dump, value->type, 1, &value, (Args){0})->name = name;
}

static Node *tap_grad(Builder *b, Node *y, Node *dy, int input)
{
    dump(b, dy, format("d.%s", y->name));
    return dy;
}

static Node *tap_expand(Builder *b, Node *node)
{
    return node->inputs[0];
}

static const Op op_tap = {.name = "Tap", .grad = tap_grad, .expand = tap_expand};

Node *tap_if_dumped(Builder *b, const Model *model, const char *name, Node *value)
{
    for (int i = 0; value && i < model->settings.n_dumped; i++) {
        if (strcmp(model->settings.dumped[i], name) != 0)
            continue;
        dump(b, value, name);
        bool has_gradient = value->type.element == F32 && !value->digest;
        return has_gradient ? ir_node(b, &op_tap, value->type, 1, &value, (Args){0}) : value;
    }
    return value;
}

/* ---- All other values ---- */

/* What stays inside one of the model's nodes may be infinite or NaN by design. */
static bool *find_visible(Graph *graph)
{
    bool *visible = PER_NODE(graph, bool);
    EACH_NODE (node, graph) {
        visible[node->id] = node->name || node->op->kind == OP_STORE || node->delivers;
        for (int i = 0; i < node->n_inputs; i++)
            visible[node->inputs[i]->id] |= node->inputs[i]->origin != node->origin;
    }
    return visible;
}

/* Even a stored value needs it: its own kernel may write over it. */
static const Node *copy_out(Graph *graph, Node *value, int64_t *bytes)
{
    Buffer *buffer = new_buffer(IN_TEMPORARY, value->type, node_label(value));
    buffer->exposed = buffer->placed = true;
    buffer->offset = *bytes;
    *bytes += round_up(type_bytes(value->type), ALIGNMENT);
    Node *copy = graph_append(
        graph, &(Node){.op = &op_place,
                       .n_inputs = 1,
                       .inputs = &value,
                       .type = value->type,
                       .origin = value->origin,
                       .piece = value->piece,
                       .phase = value->phase,
                       .access = {buffer, 0, strides_like(value->type, value->access.strides)},
                       .step = value->step,
                       .kernel = value->kernel,
                       .sweep = value->sweep});
    PUSH(&graph->arena, value->kernel->nodes, value->kernel->n_nodes, copy);
    return copy;
}

static void expose_step(Graph *graph, Step *step, Worker *worker)
{
    int64_t bytes = 0;
    for (Exposure *exposure = step->exposures; exposure < step->exposures + step->n_exposures;
         exposure++)
        if (exposure->value->kernel && exposure->value->op->kind != OP_STORE)
            exposure->place = copy_out(graph, exposure->value, &bytes);
    worker->scratch_bytes = MAX(worker->scratch_bytes, bytes);
    if (bytes) {
        step->n_touches = 0;
        step->touches = NULL;
        plan_step(&graph->arena, step);
    }
}

void expose(Program *program, Task *task)
{
    if (!program->model->settings.exposes)
        return;
    Graph *graph = &task->graph;
    const bool *visible = find_visible(graph);
    EACH_NODE (node, graph) {
        const Node *source = node_source(node),
                   *place = node->op == &op_dump ? node->inputs[0] : node;
        if (!visible[node->id] || !place->access.buffer || node->recomputes || node->digest ||
            source->op->kind == OP_LEAF || !same_routine(source, node))
            continue;
        Step *step = &task->pieces[node->piece].routines[node->phase].steps[source->step];
        PUSH(&graph->arena, step->exposures, step->n_exposures, (Exposure){node, place});
    }
    for (int i = 0; i < program->n_pieces * N_PHASES; i++) {
        const Routine *routine = &task->pieces[i / N_PHASES].routines[i % N_PHASES];
        for (int step = 0; step < routine->n_steps; step++)
            expose_step(graph, &routine->steps[step],
                        &task->workers[stage_of(program, routine->piece)]);
    }
}
