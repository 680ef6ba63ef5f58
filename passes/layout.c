/* Gives every value a buffer and strides. What library calls ask for is passed back to the nodes
 * that can oblige at no cost, so that activations stay channels-last from the first layer to the
 * last, and filters are kept as their calls want them. A copy mends what is left. */
#include "ir/table.h"
#include "passes/list.h"

/* In elements. Padding adds about a twentieth at most to a long row. */
enum { LONG_ROW = 128, ALIGNED_ROW = 8, CACHE_LINE_ROW = 64 };

typedef enum { WISH_NONE, WISH_OF_A_MAP, WISH_DIRECT } Strength;

typedef struct {
    Strength strength;
    Strides strides;
} Wish;

typedef struct {
    const Target *target;
    Rewrite rewrite;
    Wish *wishes;
    const bool *dense;
    Node **copies; /* the latest of each value */
    Table buffers; /* of leaves and stores, so that equal memory has one buffer */
} Layouter;

Buffer *new_buffer(Home home, Type type, const char *name)
{
    Buffer *buffer = NEW(permanent, Buffer, 1);
    *buffer = (Buffer){.home = home, .type = type, .name = name};
    return buffer;
}

static Strides layout_strides(const Target *target, Layout layout, Type type)
{
    layout = layout == LAYOUT_FILTER ? target->filter : layout;
    int order[MAX_RANK] = {0}, last = type.rank - 1;
    if (layout != LAYOUT_CHANNELS_LAST && layout != LAYOUT_FILTER)
        return strides_row_major(type);
    bool filter = layout == LAYOUT_FILTER;
    for (int axis = 2; axis <= last; axis++)
        order[axis - 1 - filter] = axis;
    order[last - filter] = 1;
    order[filter ? last : 0] = 0;
    return strides_in_order(type, order);
}

static bool is_contiguous_along(Type type, Strides strides, int inner, int outer)
{
    return (type.dims[inner] == 1 || strides.of[inner] == 1) &&
           (type.dims[outer] == 1 || strides.of[outer] >= type.dims[inner]);
}

static bool has_aligned_runs(Type type, Access access)
{
    int64_t unit = 16 / elements[type.element].bytes;
    for (int axis = 0; axis < type.rank - 1; axis++)
        if (type.dims[axis] != 1 &&
            (access.strides.of[axis] <= 0 || access.strides.of[axis] % unit))
            return false;
    return access.strides.of[type.rank - 1] == 1 && access.offset % unit == 0;
}

static bool is_flexible(Layout layout)
{
    return layout == LAYOUT_MATRIX || layout == LAYOUT_RUNS || layout == LAYOUT_HEADS;
}

bool layout_fits(const Target *target, Layout layout, Type type, Access access)
{
    int last = type.rank - 1;
    if (!is_flexible(layout))
        return same_strides(type, access.strides, layout_strides(target, layout, type));
    if (layout == LAYOUT_RUNS)
        return type.dims[last] == 1 || access.strides.of[last] == 1;
    if (layout == LAYOUT_HEADS)
        return has_aligned_runs(type, access);
    return is_contiguous_along(type, access.strides, last, last - 1) ||
           is_contiguous_along(type, access.strides, last - 1, last);
}

/* ---- Wishes, from the last node to the first, so that the earliest reader's stands ---- */

static void wish(Wish *wishes, const Node *node, Strength strength, Strides strides)
{
    if (strength >= wishes[node->id].strength)
        wishes[node->id] = (Wish){strength, strides};
}

/* Tries the view on strides that leave a gap after every axis from `first` on. */
static bool needs_dense_input(const Node *view, int first)
{
    Type padded = view->inputs[0]->type;
    for (int axis = MAX(first, 0); axis < padded.rank; axis++)
        padded.dims[axis]++;
    Access access = {.strides = strides_row_major(padded)};
    return !view->op->view(view, &access);
}

static void wish_through_view(Wish *wishes, const Node *view)
{
    const Node *input = view->inputs[0];
    Wish own = wishes[view->id];
    Access access = {.strides = own.strides};
    bool strict = needs_dense_input(view, 0);
    if (own.strength && view->op->unview && view->op->unview(view, &access))
        wish(wishes, input, strict ? WISH_DIRECT : own.strength, access.strides);
    else if (strict)
        wish(wishes, input, WISH_DIRECT, strides_row_major(input->type));
    else if (own.strength && view->op == &op_slice)
        wish(wishes, input, WISH_OF_A_MAP, strides_like(input->type, own.strides));
}

static void settle(bool *laid_out, Strides *strides, Type type, Strides like)
{
    if (!*laid_out)
        *strides = strides_like(type, like);
    *laid_out = true;
}

static void pass_wishes(const Target *target, Wish *wishes, const Node *node)
{
    Wish own = wishes[node->id];
    Tensor *tensor = node->args.tensor;
    Field *field = node->args.field;
    if (tensor && node->op->kind == OP_LEAF && own.strength == WISH_DIRECT)
        settle(&tensor->laid_out, &tensor->strides, node->type, own.strides);
    if (node->op == &op_receive && own.strength)
        settle(&field->laid_out, &field->strides, node->type, own.strides);
    if (node->op == &op_send && field->laid_out)
        wish(wishes, node->inputs[0], WISH_OF_A_MAP, field->strides);
    if (node->op == &op_accumulate && node->type.rank == 2) /* products take a matrix as it is */
        wish(wishes, node->inputs[0], WISH_OF_A_MAP, strides_row_major(node->type));
    if (node->op->kind == OP_VIEW)
        wish_through_view(wishes, node);
    for (int i = 0; i < node->n_inputs; i++) {
        const Node *input = node->inputs[i];
        OpKind kind = node->op->kind;
        if (kind == OP_CALL && !is_flexible(node->op->library->inputs[i]))
            wish(wishes, input, WISH_DIRECT,
                 layout_strides(target, node->op->library->inputs[i], input->type));
        if (own.strength &&
            (kind == OP_JOIN || (kind == OP_MAP && same_shape(node->type, input->type))))
            wish(wishes, input, WISH_OF_A_MAP, own.strides);
    }
}

/* The values that would have to be copied if their rows were padded. */
static const bool *find_dense(Graph *graph)
{
    bool *dense = PER_NODE(graph, bool);
    for (int id = graph->n_nodes - 1; id >= 0; id--) {
        const Node *node = graph->nodes[id];
        for (int i = 0; i < node->n_inputs; i++)
            dense[node->inputs[i]->id] |=
                (node->op->kind == OP_VIEW &&
                 (dense[id] || needs_dense_input(node, node->inputs[0]->type.rank - 1))) ||
                (node->op->kind == OP_CALL && !is_flexible(node->op->library->inputs[i]));
    }
    return dense;
}

/* ---- Accesses, from the first node to the last ---- */

static void give_temporary(Node *node, Strides like)
{
    const char *name = node_label(node);
    node->access =
        (Access){new_buffer(IN_TEMPORARY, node->type, name), 0, strides_like(node->type, like)};
}

/* Leaves a gap after each long row that would put the next out of line, as a vocabulary's may. */
static void pad_rows(const Target *target, Node *node)
{
    Type *padded = &node->access.buffer->type;
    int last = node->type.rank - 1;
    if (!target->pads_rows || last < 1 || !is_real(node->type.element))
        return;
    int64_t row = padded->dims[last];
    if (row < LONG_ROW || row % ALIGNED_ROW == 0 || row == type_count(node->type) ||
        node->access.strides.of[last] != 1)
        return;
    padded->dims[last] = round_up(row, row < 16 * LONG_ROW ? ALIGNED_ROW : CACHE_LINE_ROW);
    node->access.strides = strides_like(*padded, node->access.strides);
}

/* Replaces an input by a copy with those strides. The backward may use the forward's. */
static void copy_input(Layouter *layouter, const Node *old, Node *reader, int input,
                       Strides strides)
{
    Node **copy = &layouter->copies[old->inputs[input]->id], *value = reader->inputs[input];
    if (!*copy || (*copy)->phase > reader->phase ||
        !same_strides(value->type, (*copy)->access.strides, strides)) {
        *copy = graph_append(layouter->rewrite.b.graph, &(Node){.op = &op_copy,
                                                                .n_inputs = 1,
                                                                .inputs = &value,
                                                                .type = value->type,
                                                                .origin = reader->origin,
                                                                .piece = reader->piece,
                                                                .phase = reader->phase});
        give_temporary(*copy, strides);
    }
    reader->inputs[input] = *copy;
}

/* The strides of the first input that has each of its elements once, if any does. */
static bool follow_inputs(const Node *node, Strides *strides)
{
    for (int i = 0; i < node->n_inputs; i++) {
        const Node *input = node->inputs[i];
        if ((node->op->kind != OP_MAP || same_shape(input->type, node->type)) &&
            input->access.buffer->home != IN_INDEX &&
            !strides_repeat(input->type, input->access.strides)) {
            *strides = input->access.strides;
            return true;
        }
    }
    return false;
}

static Access lasting_access(Layouter *layouter, const Node *node)
{
    const Args *args = &node->args;
    Home home = node->op->home;
    int moment = home == IN_MOMENTS ? (int)args->ints[0] : 0;
    const intptr_t key[] = {
        home,   (intptr_t)args->tensor,         (intptr_t)args->field, (intptr_t)args->values,
        moment, home == IN_INDEX ? node->id : 0};
    void **slot = table_slot(&layouter->buffers, key, sizeof key);
    if (!*slot) {
        const char *name = args->tensor  ? args->tensor->name
                           : args->field ? args->field->name
                                         : node_label(node);
        Buffer *buffer = *slot = new_buffer(home, node->type, name);
        buffer->tensor = args->tensor;
        buffer->field = args->field;
        buffer->values = args->values;
        buffer->moment = moment;
    }
    Strides strides = strides_row_major(node->type);
    if (args->tensor) {
        settle(&args->tensor->laid_out, &args->tensor->strides, node->type, strides);
        strides = args->tensor->strides;
    }
    if (args->field) {
        follow_inputs(node, &strides);
        settle(&args->field->laid_out, &args->field->strides, node->type, strides);
        strides = args->field->strides;
    }
    return (Access){*slot, 0, strides};
}

static void lay_out_view(Layouter *layouter, const Node *old, Node *view)
{
    view->access = view->inputs[0]->access;
    if (view->op->view(view, &view->access))
        return;
    copy_input(layouter, old, view, 0, strides_row_major(view->inputs[0]->type));
    view->access = view->inputs[0]->access;
    REQUIRE(view->op->view(view, &view->access));
}

static void lay_out_call(Layouter *layouter, const Node *old, Node *call)
{
    const Library *library = call->op->library;
    const Target *target = layouter->target;
    for (int i = 0; i < call->n_inputs; i++) {
        const Node *input = call->inputs[i];
        if (input->access.buffer->home == IN_INDEX ||
            !layout_fits(target, library->inputs[i], input->type, input->access))
            copy_input(layouter, old, call, i,
                       layout_strides(target, library->inputs[i], input->type));
    }
    Wish own = layouter->wishes[old->id];
    Strides wished = strides_like(call->type, own.strides);
    bool obliges = own.strength &&
                   layout_fits(target, library->result, call->type, (Access){.strides = wished});
    if (!call->op->effect)
        give_temporary(call,
                       obliges ? wished : layout_strides(target, library->result, call->type));
    if (is_flexible(library->result) && !layouter->dense[old->id])
        pad_rows(target, call);
}

static void lay_out_node(Layouter *layouter, const Node *old)
{
    Node node = rewrite_preview(&layouter->rewrite, old);
    Wish own = layouter->wishes[old->id];
    switch (node.op->kind) {
    case OP_LEAF:
    case OP_STORE:
        node.access = lasting_access(layouter, &node);
        node.adds = node.op->adds;
        break;
    case OP_VIEW:
        lay_out_view(layouter, old, &node);
        break;
    case OP_CALL:
        lay_out_call(layouter, old, &node);
        break;
    default:
        if (own.strength < (node.op->kind == OP_JOIN ? WISH_OF_A_MAP : WISH_DIRECT))
            follow_inputs(&node, &own.strides);
        give_temporary(&node, own.strides);
        if (node.op->kind == OP_MAP && !layouter->dense[old->id])
            pad_rows(layouter->target, &node);
    }
    rewrite_add(&layouter->rewrite, &node);
}

void lay_out(Program *program, Task *task)
{
    Graph *graph = &task->graph;
    Layouter layouter = {program->target,         rewrite_begin(graph),
                         PER_NODE(graph, Wish),   find_dense(graph),
                         PER_NODE(graph, Node *), .buffers.arena = &graph->arena};
    for (int id = graph->n_nodes - 1; id >= 0; id--)
        pass_wishes(program->target, layouter.wishes, graph->nodes[id]);
    EACH_NODE (node, graph)
        lay_out_node(&layouter, node);
    rewrite_end(&layouter.rewrite);
}
