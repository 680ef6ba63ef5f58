/* Gives library calls room for packed copies of their weights. Calls that read the same weights in
 * the same way, such as the steps of a recurrent layer, share one copy. */
#include "ir/table.h"
#include "passes/list.h"

enum { ENOUGH_READERS = 3 };

typedef struct {
    int readers;
    Buffer *cache;
} Packing;

/* Otherwise they are good for one run of the routine. */
static bool has_lasting_weights(const Node *call)
{
    return is_weights(call->inputs[1]) && call->phase <= PHASE_WEIGHTS;
}

static Packing *packing_of(Table *packings, const Node *call)
{
    const Library *library = call->op->library;
    if (!library || !library->packed_floats || !library->packed_floats(call))
        return NULL;
    const Node *weights = call->inputs[1];
    const uint64_t key[] = {
        (uintptr_t)call->op,
        (uint64_t)routine_index(call->piece, call->phase),
        (uintptr_t)weights->access.buffer,
        (uint64_t)weights->access.offset,
        hash_bytes(&weights->access.strides, sizeof(Strides)),
        hash_bytes(weights->type.dims, sizeof weights->type.dims),
        hash_bytes(call->args.ints, (size_t)call->args.n_ints * sizeof(int64_t))};
    void **slot = table_slot(packings, key, sizeof key);
    return *slot = *slot ? *slot : NEW(packings->arena, Packing, 1);
}

void pack_weights(Program *program, Task *task)
{
    if (!program->target->packs_weights)
        return;
    Graph *graph = &task->graph;
    Table seen = {.arena = &graph->arena};
    Packing **packings = PER_NODE(graph, Packing *);
    EACH_NODE (node, graph)
        if ((packings[node->id] = packing_of(&seen, node)))
            packings[node->id]->readers++;
    EACH_NODE (call, graph) {
        Packing *packing = packings[call->id];
        if (!packing || (call->op->library->packs_only_for_reuse && !has_lasting_weights(call) &&
                         packing->readers < ENOUGH_READERS))
            continue;
        if (!packing->cache) {
            const Buffer *weights = call->inputs[1]->access.buffer;
            int64_t floats = ALIGNMENT / sizeof(float) + call->op->library->packed_floats(call);
            if (call->inputs[1]->type.element == BF16) /* these have a second header */
                floats = floats / 2 + 2 * ALIGNMENT / (int64_t)sizeof(float);
            packing->cache = new_buffer(IN_CACHE, (Type){F32, 1, {floats}}, weights->name);
            call->repacks = !has_lasting_weights(call);
            packing->cache->changes = !call->repacks && task->kind == RT_TRAIN && weights->tensor &&
                                      weights->tensor->group->kind != GROUP_FIXED;
        }
        call->cache = packing->cache;
    }
}
