#include "ir/kernel.h"

bool is_in_vectors(const Kernel *kernel, const Node *node, int width)
{
    const Buffer *buffer = node->access.buffer;
    if (buffer->home == IN_INDEX || node->access.offset % width ||
        (buffer->tensor && buffer->tensor->offset % width))
        return false;
    int last = count_loops(kernel) - 1;
    Strides strides = strides_broadcast(node->type, node->access.strides);
    for (int loop = 0; loop < last; loop++)
        if (strides.of[kernel->loops[loop].axis] % width)
            return false;
    return strides.of[kernel->loops[last].axis] == 1;
}
