/* Reverse-mode differentiation of the whole training graph, before any cut. A gradient is then an
 * ordinary value, and one that does not exist has no place in any message. */
#include "passes/list.h"

static bool *find_differentiable(Graph *graph)
{
    bool *wanted = PER_NODE(graph, bool);
    EACH_NODE (node, graph) {
        const Tensor *tensor = node->args.tensor;
        if (node->op == &op_tensor)
            wanted[node->id] = tensor->role == TENSOR_PARAMETER && !tensor->frozen;
        for (int i = 0; node->op->grad && node->type.element == F32 && i < node->n_inputs; i++)
            wanted[node->id] |= wanted[node->inputs[i]->id];
    }
    return wanted;
}

static Node *add_gradients(Builder *b, Node *sum, Node *more)
{
    if (!sum)
        return more;
    Node *joined = ir_merge_joins(b, sum, more);
    return joined ? joined : ir_add(b, sum, more);
}

/* A value's gradient so far. Thin products from one node, such as a recurrent layer's steps, wait
 * to be taken as one. */
typedef struct {
    Node *sum;
    int n_products;
    Node **products;
} Gradient;

static void add_share(Builder *b, const Node *value, Gradient *gradient, Node *share)
{
    if (gradient->sum && !gradient->sum->name && value->name)
        gradient->sum->name = format("d.%s.part", value->name);
    gradient->sum = add_gradients(b, gradient->sum, share);
}

static void add_products(Builder b, const Node *value, Gradient *gradient)
{
    if (!gradient->n_products)
        return;
    b.origin = gradient->products[0]->origin;
    add_share(&b, value, gradient,
              ir_sum_of_products(&b, gradient->n_products, gradient->products));
    gradient->n_products = 0;
    gradient->products = NULL;
}

static void propagate(Builder *b, Node *node, const bool *wanted, Gradient *gradients)
{
    for (int i = 0; i < node->n_inputs; i++) {
        Node *input = node->inputs[i];
        Gradient *gradient = &gradients[input->id];
        Node *dy = gradients[node->id].sum;
        Node *share = wanted[input->id] ? node->op->grad(b, node, dy, i) : NULL;
        if (!share)
            continue;
        if (node->keeps_zero_gradient && share != dy) {
            Node *idle = ir_with(b, &op_equal, dy, 0);
            share = ir_where(b, idle, ir_scalar(b, 0), share);
        }
        share = ir_unbroadcast(b, share, input->type);
        REQUIRE(same_type(share->type, input->type));
        if (gradient->n_products && gradient->products[0]->origin != b->origin)
            add_products(*b, input, gradient);
        if (node->op == &op_matmul && is_thin_product(share))
            PUSH(&b->graph->arena, gradient->products, gradient->n_products, share);
        else
            add_share(b, input, gradient, share);
        input->gradient_from = MAX(input->gradient_from, node->origin->position);
    }
}

/* Stage 0 keeps the log, so the loss travels back to it with the gradients. */
static void report_loss(const Program *program, Task *task, Builder *b)
{
    ModelNode *first = arena_copy(permanent, &program->whole, 1, sizeof *first);
    first->position = 0;
    b->origin = first;
    ir_store(b, &op_accumulate, task->totals[RT_TOTAL_LOSS], task->graph.loss);
    task->graph.loss = NULL;
}

void differentiate(Program *program, Task *task)
{
    if (task->kind != RT_TRAIN)
        return;
    Graph *graph = &task->graph;
    const bool *wanted = find_differentiable(graph);
    Gradient *gradients = PER_NODE(graph, Gradient);
    int last = graph->loss->id;
    Builder b = {.graph = graph, .origin = graph->loss->origin, .phase = PHASE_BACKWARD};
    if (wanted[last])
        gradients[last].sum = ir_scalar(&b, 1.0 / program->microbatches);
    else if (!program->quiet)
        warn(program->model->path, "the loss depends on no parameter that can train");

    for (int id = last; id >= 0; id--) {
        Node *node = graph->nodes[id];
        add_products(b, node, &gradients[id]);
        Node *gradient = gradients[id].sum;
        if (!gradient)
            continue;
        b.origin = node->origin;
        if (node->name && !gradient->name)
            gradient->name = format("d.%s", node->name);
        if (node->op == &op_tensor) {
            node->args.tensor->trained = true;
            ir_store(&b, &op_accumulate, node->args.tensor, gradient);
        }
        propagate(&b, node, wanted, gradients);
    }
    report_loss(program, task, &b);
    graph_prune(graph);
}
