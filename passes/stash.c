/* Decides how the backward gets each forward value that it reads: from the stash, or by computing
 * it again. A map that would otherwise stay in registers is computed again if that stashes no more.
 * Under a memory limit, so is any map where that stashes less. */
#include "passes/list.h"

/* The most that one element may cost to compute again, in additions. */
static const float budgets[] = {
    [SAVE_WHAT_IS_FREE] = 8, [SAVE_CHEAP_MAPS] = 16, [SAVE_ALL_MAPS] = 64, [SAVE_BY_REPLAY] = 64};

/* A sum for a parameter's gradient may be a kernel of its own. It gets its own copy of what is
 * computed again, which would otherwise pass between the two through memory. */
typedef enum { FOR_THE_CHAIN, FOR_A_PARAMETER, N_USES } Use;

typedef struct {
    bool wanted;    /* by the backward */
    bool in_memory; /* the forward writes it anyway */
    bool marked;    /* one side of an in-place node, whose meaning users can see in the plan */
    bool redone;
    int64_t bytes; /* that the stash would grow by, for the backward to have it */
    float cost;
    Node *for_backward[N_USES];
} Choice;

static Choice *choice_of(Choice *choices, Node *node)
{
    return &choices[node_source(node)->id];
}

static void find_needs(Graph *graph, Choice *choices)
{
    EACH_NODE (node, graph) {
        for (int i = 0; i < node->n_inputs; i++) {
            Node *input = node->inputs[i];
            bool fuses = node->op->kind == OP_REDUCE ||
                         (node->op->kind == OP_MAP && same_shape(node->type, input->type));
            if (input->phase == PHASE_FORWARD && node->phase == PHASE_BACKWARD)
                choice_of(choices, input)->wanted = true;
            else if (!fuses)
                choices[input->id].in_memory = true;
        }
    }
    for (int i = 0; i < graph->n_overwrites; i++) {
        const Overwrite *mark = &graph->overwrites[i];
        if (mark->before && mark->after)
            choice_of(choices, mark->before)->marked = choice_of(choices, mark->after)->marked =
                true;
    }
}

static void weigh(const Node *node, Choice *choices, Saving saving)
{
    Choice *choice = &choices[node->id];
    choice->redone = node->op->kind == OP_LEAF && node->op != &op_receive;
    choice->bytes = choice->redone ? 0 : type_bytes(node->type);
    bool keep = choice->in_memory || choice->marked;
    if (node->op->kind != OP_MAP || (keep && saving == SAVE_WHAT_IS_FREE))
        return;
    int64_t bytes = 0;
    float cost = 1 + node->op->cost;
    int streams = 0;
    for (int i = 0; i < node->n_inputs; i++) {
        const Node *source = node_source(node->inputs[i]);
        bool slight = 4 * type_count(source->type) <= type_count(node->type);
        bytes += slight ? 0 : choices[source->id].bytes;
        cost += choices[source->id].cost;
        streams += !slight;
    }
    if (streams > 1 && saving == SAVE_WHAT_IS_FREE) /* the backward would read more */
        return;
    if (cost <= budgets[saving] && bytes + keep <= choice->bytes) {
        choice->redone = true;
        choice->bytes = bytes;
        choice->cost = cost;
    }
}

/* Its depth is bounded by the budget. */
static void commit(Node *node, Choice *choices)
{
    Choice *choice = &choices[node->id];
    choice->wanted = true;
    choice->bytes = 0;
    for (int i = 0; choice->redone && i < node->n_inputs; i++)
        commit(node_source(node->inputs[i]), choices);
}

/* Builds the backward's version of a value where it is first read, so that it is short-lived. */
static Node *for_backward(Rewrite *rewrite, Node *value, Use use, Choice *choices, Node **stack)
{
    int depth = 0;
    stack[depth++] = value;
    while (depth > 0) {
        Node *node = stack[depth - 1], *missing = NULL;
        Choice *choice = &choices[node->id];
        bool rebuilt = choice->redone || node->op->kind == OP_VIEW;
        for (int i = 0; rebuilt && !missing && i < node->n_inputs; i++)
            missing = choices[node->inputs[i]->id].for_backward[use] ? NULL : node->inputs[i];
        if (missing) {
            stack[depth++] = missing;
            continue;
        }
        depth--;
        if (choice->for_backward[use])
            continue;
        choice->for_backward[use] = rewrite->map[node->id];
        if (node->op->kind == OP_VIEW)
            rebuilt = choices[node->inputs[0]->id].for_backward[use] !=
                      choice->for_backward[use]->inputs[0];
        if (!rebuilt)
            continue;
        Node *again = choice->for_backward[use] = graph_append(rewrite->b.graph, node);
        again->phase = PHASE_BACKWARD;
        again->recomputes = node->op->kind == OP_MAP && !node->digest;
        for (int i = 0; i < node->n_inputs; i++)
            again->inputs[i] = choices[node->inputs[i]->id].for_backward[use];
    }
    return choices[value->id].for_backward[use];
}

void choose_stash(Program *program, Task *task)
{
    Graph *graph = &task->graph;
    Choice *choices = PER_NODE(graph, Choice);
    find_needs(graph, choices);
    EACH_NODE (node, graph) {
        if (node->phase != PHASE_FORWARD || node->op->kind == OP_VIEW)
            continue;
        weigh(node, choices, program->stages[stage_of(program, node->piece)].saving);
        if (choices[node->id].wanted)
            commit(node, choices);
    }

    Rewrite rewrite = rewrite_begin(graph);
    Node **stack = PER_NODE(graph, Node *);
    const bool *awaited = find_awaited(graph);
    EACH_NODE (node, graph) {
        Use use = node->op->kind == OP_MAP && !awaited[node->id] ? FOR_A_PARAMETER : FOR_THE_CHAIN;
        Node preview = rewrite_preview(&rewrite, node);
        for (int i = 0; i < node->n_inputs; i++)
            if (node->inputs[i]->phase != node->phase)
                preview.inputs[i] = for_backward(&rewrite, node->inputs[i], use, choices, stack);
        Node *copy = rewrite_add(&rewrite, &preview);
        /* A message is gone once the forward returns. */
        if (node->op == &op_receive && choices[node->id].wanted) {
            Node *kept = ir_unary(rewrite_at(&rewrite, node), &op_copy, copy);
            kept->name = format("%s.kept", node->name);
            for (use = 0; use < N_USES; use++)
                choices[node->id].for_backward[use] = kept;
        }
    }
    rewrite_end(&rewrite);
    graph_prune(graph);
}
