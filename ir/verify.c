/* The rules that hold after every pass, each from the pass that first sets it up. */
#include "ir/program.h"

static bool broadcasts_to(Type from, Type to)
{
    for (int axis = 0; axis < from.rank; axis++)
        if (from.dims[axis] != 1 && from.dims[axis] != to.dims[axis])
            return false;
    return from.rank == 0 || from.rank == to.rank;
}

static bool stays_in_buffer(const Node *node)
{
    int64_t lowest = node->access.offset, highest = lowest;
    for (int axis = 0; axis < node->type.rank; axis++) {
        int64_t reach = (node->type.dims[axis] - 1) * node->access.strides.of[axis];
        lowest += MIN(reach, 0);
        highest += MAX(reach, 0);
    }
    return lowest >= 0 && highest < type_count(node->access.buffer->type);
}

static const char *edge_fault(const Task *task, const Node *node, Node *input)
{
    if (!input || input->id >= node->id || task->graph.nodes[input->id] != input)
        return "reads a value that does not come before it";
    if (node->op->kind == OP_MAP && !broadcasts_to(input->type, node->type))
        return "has an input that does not broadcast to it";
    bool rounds = is_real(input->type.element) && is_real(node->type.element);
    if (node->op->kind == OP_STORE && !(rounds ? same_shape : same_type)(input->type, node->type))
        return "stores a value of another type";
    if (!task->separated)
        return NULL;
    bool stashed = is_of_microbatch(input->phase) && is_of_microbatch(node->phase) &&
                   input->phase < node->phase;
    if (input->piece != node->piece || (input->phase != node->phase && !stashed))
        return "reads a value of another routine";
    if (!node->kernel)
        return NULL;
    const Node *source = node_source(input);
    if (source->kernel == node->kernel)
        return source == input ? NULL : "reads a view of what its own kernel computes";
    if (source->kernel && !source->stored)
        return "reads a value that is never stored";
    if (source->op->kind == OP_LEAF)
        return stashed && source->op->home == IN_RECEIVED ? "reads a message that is gone" : NULL;
    return same_routine(source, node) && source->step >= node->step ? "runs too early" : NULL;
}

static const char *node_fault(const Task *task, const Node *node)
{
    if (node->access.buffer && !stays_in_buffer(node))
        return "reaches outside its buffer";
    if (node->access.buffer && node->op->kind == OP_COMPOSITE)
        return "was never expanded";
    const char *fault = NULL;
    for (int i = 0; !fault && i < node->n_inputs; i++)
        fault = edge_fault(task, node, node->inputs[i]);
    return fault;
}

void program_verify(const Program *program, const char *pass)
{
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++) {
        EACH_NODE (node, &task->graph) {
            const char *fault = node_fault(task, node);
            if (fault)
                fail(node->origin->place, "internal fault: after the %s pass, a %s in the %s %s %s",
                     pass, node->op->name, task_names[task->kind], phase_names[node->phase], fault);
        }
    }
}
