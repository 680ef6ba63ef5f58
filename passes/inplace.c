/* Lets a kernel write a result over an operand that nothing needs afterwards, whether the model
 * asked for that or not. Then says of each `inplace` node what became of it, and why. */
#include "passes/list.h"

static Buffer *memory_of(const Node *node)
{
    Buffer *buffer = node->access.buffer;
    return buffer->merged ? buffer->merged : buffer;
}

static void find_lifetimes(const Routine *routine)
{
    for (int step = 0; step < routine->n_steps; step++) {
        int over = MAX(step, routine->steps[step].awaited_by);
        for (int i = 0; i < routine->steps[step].n_touches; i++) {
            Node *node = routine->steps[step].touches[i].node;
            Buffer *buffer = node->access.buffer;
            if (buffer->home != IN_TEMPORARY)
                continue;
            if (node_source(node)->phase == routine->phase)
                buffer->last_step = MAX(buffer->last_step, over);
            else
                buffer->stashed = true;
        }
    }
}

/* Each element must be read for the last time before the result takes its place. */
static bool can_overwrite(const Step *step, const Node *result, Node *operand)
{
    const Buffer *buffer = memory_of(operand);
    if (buffer->home != IN_TEMPORARY || buffer->stashed || buffer->last_step != result->step ||
        node_source(operand)->op == &op_input || buffer->type.element != result->type.element ||
        type_count(buffer->type) != type_count(result->access.buffer->type))
        return false;
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        const Node *node = touch->node;
        if (memory_of(node) == buffer &&
            (touch->sweep + touch->writes > result->sweep || node->access.offset != 0 ||
             !same_shape(node->type, result->type) ||
             !same_strides(node->type, node->access.strides, result->access.strides)))
            return false;
    }
    return true;
}

static void reuse_in_step(const Step *step)
{
    const Touch *end = step->touches + step->n_touches;
    for (const Touch *write = step->touches; step->kernel && write < end; write++) {
        Node *result = write->node;
        if (!write->writes || result->op->kind != OP_MAP || !is_swept(step->kernel, result))
            continue;
        Buffer *own = result->access.buffer;
        for (const Touch *read = step->touches; !own->merged && read < end; read++) {
            if (read->writes || !can_overwrite(step, result, read->node))
                continue;
            Buffer *older = own->merged = memory_of(read->node);
            older->last_step = own->last_step;
            older->stashed = own->stashed;
            older->name = own->stashed ? own->name : older->name;
        }
    }
}

static bool runs_after(const Node *a, const Node *b)
{
    return a->phase != b->phase ? a->phase > b->phase : a->step > b->step;
}

/* For each value, the last node that reads it or a view of it. */
static const Node **find_last_readers(Graph *graph)
{
    const Node **readers = PER_NODE(graph, const Node *);
    EACH_NODE (node, graph) {
        for (int i = 0; node->op->kind != OP_VIEW && i < node->n_inputs; i++) {
            const Node **last = &readers[node_source(node->inputs[i])->id];
            if (!*last || runs_after(node, *last))
                *last = node;
        }
    }
    return readers;
}

/* Why the old contents must stay, or NULL. */
static const char *why_needed(const Program *program, const Node *before, const Node *after,
                              const Node *reader)
{
    const char *name = quoted(node_label(before));
    if (before->op == &op_input)
        return format("%s is the caller's data", name);
    if (before->op == &op_receive)
        return format("%s is in a message from stage %d", name,
                      stage_of(program, before->piece - 1));
    if (before->op->kind == OP_LEAF && before->phase != PHASE_AFTER_STEP)
        return format("%s is read-only", name);
    if (!reader || !runs_after(reader, after))
        return NULL;
    if (reader->op == &op_send)
        return format("%s is sent to stage %d", name, stage_of(program, before->piece + 1));
    bool backward = reader->phase == PHASE_BACKWARD || reader->phase == PHASE_WEIGHTS;
    return format("%s%s reads %s%s", backward ? "the backward of " : "",
                  quoted(reader->origin->name), name, backward ? "" : " afterwards");
}

static void judge(const Program *program, Overwrite *mark, const Node **last_readers)
{
    if (mark->reason)
        return;
    Node *before = mark->before ? node_source(mark->before) : NULL;
    Node *after = mark->after ? node_source(mark->after) : NULL;
    if (before && after)
        mark->reason = why_needed(program, before, after, last_readers[before->id]);
    if (mark->reason)
        return;
    mark->kept = true;
    if (!before || !after || before == after) {
        mark->reason = "it has nothing to write";
    } else if (before->phase == PHASE_AFTER_STEP) {
        mark->reason = "the buffer is written once, after all of its readers";
    } else if (!before->stored || !after->stored || after->delivers) {
        mark->reason = format("%s is fused, and takes no memory",
                              quoted(node_label(before->stored ? after : before)));
    } else if (after->access.buffer->merged) {
        mark->reason = format("nothing else needs %s", quoted(node_label(before)));
    } else {
        mark->kept = false;
        mark->reason = format("%s is still being read while %s is written",
                              quoted(node_label(before)), quoted(node_label(after)));
    }
}

void reuse_in_place(Program *program, Task *task)
{
    Graph *graph = &task->graph;
    for (Piece *piece = task->pieces; piece < task->pieces + program->n_pieces; piece++) {
        for (Phase phase = 0; phase < N_PHASES; phase++)
            find_lifetimes(&piece->routines[phase]);
        for (Phase phase = 0; phase < N_PHASES; phase++)
            for (int step = 0; step < piece->routines[phase].n_steps; step++)
                reuse_in_step(&piece->routines[phase].steps[step]);
    }
    const Node **last_readers = find_last_readers(graph);
    for (int i = 0; i < graph->n_overwrites; i++)
        judge(program, &graph->overwrites[i], last_readers);
    EACH_NODE (node, graph)
        if (node->access.buffer)
            node->access.buffer = memory_of(node);
}
