/* Turns the names used inside a block into names of the model. A block sees only its own. */
#include <string.h>

#include "frontend/formula.h"
#include "frontend/json.h"
#include "frontend/literal.h"
#include "frontend/reader.h"
#include "ir/diagnostic.h"

/* Bytes bound both time and memory, whether a block is large in nodes, in names or in literals. */
enum { MOST_EXPANDED_MEBIBYTES = 256 };

void check_expansion(const char *place, double nodes, double bytes)
{
    if (nodes > MAX_NODES)
        fail(place, "the blocks expand to more than %d nodes; is a 'repeat' too large?", MAX_NODES);
    if (bytes > MOST_EXPANDED_MEBIBYTES << 20)
        fail(place, "the blocks expand to more than %d MiB of text; is a 'repeat' too large?",
             MOST_EXPANDED_MEBIBYTES);
}

void scope_spend(const Scope *scope, size_t bytes)
{
    if (!scope->block)
        return;
    scope->reader->expanded_bytes += bytes;
    check_expansion(scope->place, 0, (double)scope->reader->expanded_bytes);
}

const char *scope_join(const Scope *scope, const char *outer, const char *inner)
{
    scope_spend(scope, strlen(outer) + strlen(inner));
    return format("%s%s%s", outer, *outer && *inner ? "." : "", inner);
}

void scope_bind(Scope *scope, const char *place, const char *local, ModelOperand operand)
{
    if (!scope->block)
        return;
    if (table_get(&scope->values, local))
        fail(place, "%s is defined twice in the block", quoted(local));
    table_set(&scope->values, local, arena_copy(scope->values.arena, &operand, 1, sizeof operand));
}

const char *scope_define(Scope *scope, const char *place, const char *local)
{
    if (!*local)
        return "";
    const char *name = table_get(&scope->outputs, local);
    if (!name)
        name = scope_join(scope, scope->name, local);
    scope_bind(scope, place, local, (ModelOperand){.name = name});
    return name;
}

static ModelOperand resolve(const Scope *scope, const char *place, const char *local)
{
    if (!scope->block || !*local)
        return (ModelOperand){.name = format("%s", local)};
    const ModelOperand *operand = table_get(&scope->values, local);
    if (operand) {
        scope_spend(scope, operand->name ? strlen(operand->name)
                                         : (size_t)type_bytes(operand->literal.type));
        return *operand;
    }
    /* The weights of the blocks that this one has called, so that it can tie them. */
    const char *nested = scope_join(scope, scope->prefix, local);
    if (table_get(&scope->reader->tensors, nested))
        return (ModelOperand){.name = nested};

    Suggestion suggestion = {.word = local};
    suggestion_consider_keys(&suggestion, &scope->values);
    fail(place,
         "%s is not defined at this point of the block%s" NOTE
         "a block gets values from outside through its 'inputs'",
         quoted(local), suggestion_text(&suggestion));
}

ModelOperand *scope_read_inputs(const Scope *scope, const char *place, const json_t *list)
{
    ModelOperand *operands = NEW(permanent, ModelOperand, json_array_size(list));
    size_t i;
    json_t *item;
    json_array_foreach (list, i, item) {
        if (json_is_string(item) && !is_formula(item, scope->arguments))
            operands[i] = resolve(scope, place, json_string_value(item));
        else
            operands[i].literal =
                read_literal(place, format("inputs[%zu]", i), item, scope->arguments);
    }
    return operands;
}
