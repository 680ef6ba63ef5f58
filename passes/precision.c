/* Under bf16, narrows what products and convolutions read and write, and the activations and
 * gradients that cross a cut. Kernels still compute in float32 and round as they store; weights,
 * their gradients, statistics and everything at the end of a step stay float32. */
#include "passes/list.h"

static bool is_narrow_call(const Target *target, const Node *node)
{
    return node->op->kind == OP_CALL && is_of_microbatch(node->phase) &&
           target->bf16_function(node);
}

static bool is_narrow_message(const Node *send)
{
    return send->type.element == F32 && send->type.rank > 0 &&
           (send->phase == PHASE_BACKWARD || send->args.field->gradient);
}

/* As the sum at a residual connection is, if both of its terms are narrow. */
static bool is_of_narrow_gradients(const Node *node)
{
    if (node->op->kind != OP_MAP || node->phase != PHASE_BACKWARD || node->recomputes ||
        node->type.element != F32)
        return false;
    bool any = false;
    for (int i = 0; i < node->n_inputs; i++) {
        Type type = node->inputs[i]->type;
        if (same_shape(type, node->type) && type.element == F32)
            return false;
        any |= type.element == BF16;
    }
    return any;
}

/* Changes the types of the values that can be made narrow in the first place. */
static void narrow_at_source(const Target *target, Graph *graph)
{
    EACH_NODE (node, graph) {
        if (node->op == &op_send && is_narrow_message(node))
            node->args.field->type.element = BF16;
        if (node->args.field)
            node->type.element = node->args.field->type.element;
        if (node->op == &op_copy && node->inputs[0]->op == &op_receive)
            node->type.element = node->inputs[0]->type.element;
        Node *summed = node->op == &op_accumulate ? node_source(node->inputs[0]) : NULL;
        if (summed && is_narrow_call(target, summed) && summed->op->library->can_add)
            summed->type.element = F32;
        if (!is_narrow_call(target, node))
            continue;
        node->type.element = BF16;
        for (int i = 0; i < node->n_inputs; i++) {
            Node *source = node_source(node->inputs[i]);
            if (source->op->kind == OP_MAP || source->op->kind == OP_JOIN)
                source->type.element = BF16;
        }
    }
    EACH_NODE (node, graph) {
        if (node->op->kind == OP_VIEW)
            node->type.element = node->inputs[0]->type.element;
        if (is_of_narrow_gradients(node))
            node->type.element = BF16;
    }
}

/* Weights have a narrow twin that is made once a step. Anything else is copied. */
static Node *converted(Builder *b, Node *value, Element element)
{
    if (value->type.element == element || !is_real(value->type.element))
        return value;
    Node node = {.op = &op_copy,
                 .n_inputs = 1,
                 .inputs = &value,
                 .type = type_with(value->type, element),
                 .origin = b->origin,
                 .piece = b->piece,
                 .phase = b->phase};
    Node *source = node_source(value);
    if (source->op != &op_tensor)
        return graph_append(b->graph, &node);

    source->args.tensor->group->narrowed = true;
    int n_views = 0;
    Node **views = NULL;
    for (; value != source; value = value->inputs[0])
        PUSH(&b->graph->arena, views, n_views, value);
    value = ir_node(b, &op_narrow_tensor, type_with(source->type, BF16), 0, NULL, source->args);
    value->name = source->name;
    while (n_views-- > 0)
        value = ir_node(b, views[n_views]->op, type_with(views[n_views]->type, BF16), 1, &value,
                        views[n_views]->args);
    return value;
}

void choose_precision(Program *program, Task *task)
{
    if (program->model->settings.precision != PRECISION_BF16)
        return;
    Graph *graph = &task->graph;
    narrow_at_source(program->target, graph);
    Rewrite rewrite = rewrite_begin(graph);
    EACH_NODE (node, graph) {
        Node preview = rewrite_preview(&rewrite, node);
        for (int i = 0; node->op->kind == OP_CALL && i < node->n_inputs; i++)
            preview.inputs[i] = converted(rewrite_at(&rewrite, node), preview.inputs[i],
                                          is_narrow_call(program->target, node) ? BF16 : F32);
        rewrite_add(&rewrite, &preview);
    }
    rewrite_end(&rewrite);
    graph_prune(graph);
}
