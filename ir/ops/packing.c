/* What the calls that keep a packed copy of their weights share. */
#include "ir/kernel.h"
#include "ir/ops/ops.h"

bool is_weights(const Node *node)
{
    Home home = node->access.buffer->home;
    return home == IN_VALUES || home == IN_NARROW_VALUES || home == IN_CONSTANT || home == IN_CACHE;
}

void describe_packing(const Node *node, FILE *out)
{
    const char *packing = "RT_PACK_ONCE";
    if (!node->cache)
        return;
    if (node->repacks)
        packing = "RT_PACK_EACH_CALL";
    else if (node->cache->changes)
        packing = "RT_PACK_EACH_STEP";
    fprintf(out, "    .packing = {%s, %lld},\n", packing, (long long)type_bytes(node->cache->type));
}
