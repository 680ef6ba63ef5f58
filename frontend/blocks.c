/* Expands calls of blocks into plain nodes and tensors, so that no pass knows about blocks.
 * Expansion only renames and copies no value, which is why `inplace` keeps its meaning. */
#include <string.h>

#include "frontend/formula.h"
#include "frontend/json.h"
#include "frontend/reader.h"
#include "ir/diagnostic.h"

enum { DEEPEST_CALL = 32, LONGEST_ARGUMENT = 63 };

typedef struct {
    Scope *caller;
    const char *place, *block_name;
    json_t *entry, *block;
    const char *name, *prefix; /* in the model */
    const Average *average;
    int n_inputs, n_outputs;
    ModelOperand *inputs;
    const char **outputs; /* in the model */
} BlockCall;

static void check_arguments(const char *place, const json_t *block)
{
    json_t *arguments = optional_object(place, block, "args"), *value;
    const char *name;
    json_object_foreach (arguments, name, value) {
        if (is_doc(name, value))
            continue;
        if (!is_identifier(name) || strlen(name) > LONGEST_ARGUMENT ||
            find_word(name, WORDS("batch", "index", "sqrt")) >= 0)
            fail(place,
                 "%s cannot name an argument" NOTE
                 "use up to %d letters, digits and underscores, but not batch, index or sqrt",
                 quoted(name), LONGEST_ARGUMENT);
        if (!json_is_number(value) && !json_is_null(value))
            fail_expected(place, name, "a default number, or null for none", value);
    }
}

void check_blocks(const Reader *reader)
{
    const char *name;
    json_t *block;
    json_object_foreach (reader->blocks, name, block) {
        if (is_doc(name, block))
            continue;
        const char *place = format("%s: block %s", reader->model->path, quoted(name));
        check_keys(
            place, block,
            WORDS("args", "inputs", "outputs", "parameters", "buffers", "constants", "nodes"));
        check_arguments(place, block);
        read_names(place, "inputs", optional_list(place, block, "inputs"));
        const json_t *outputs = json_object_get(block, "outputs");
        const json_t *nodes = json_object_get(block, "nodes");
        if (!json_array_size(outputs))
            fail_expected(place, "outputs", "a list of at least one name", outputs);
        read_names(place, "outputs", outputs);
        if (!json_array_size(nodes))
            fail_expected(place, "nodes", "a list of at least one node", nodes);
    }
}

static const char *suggest_key(const char *word, json_t *object)
{
    Suggestion suggestion = {.word = word};
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (!is_doc(key, value))
            suggestion_consider(&suggestion, key);
    return suggestion_text(&suggestion);
}

static json_t *find_block(const Scope *caller, const char *place, const char *name)
{
    json_t *block = json_object_get(caller->reader->blocks, name);
    if (!json_is_object(block))
        fail(place, "there is no block %s%s", quoted(name),
             suggest_key(name, caller->reader->blocks));
    int depth = 0;
    for (const Scope *scope = caller; scope; scope = scope->caller) {
        if (scope->block == block)
            fail(place, "block %s calls itself, directly or through others", quoted(name));
        if (++depth > DEEPEST_CALL)
            fail(place, "blocks are nested more than %d deep", DEEPEST_CALL);
    }
    return block;
}

/* A new object of the arguments that the call's own formulas see. */
static json_t *visible_arguments(const Scope *caller)
{
    return caller->arguments ? json_copy(caller->arguments) : json_object();
}

static json_t *bind_arguments(const BlockCall *call, json_t *visible)
{
    json_t *declared = json_object_get(call->block, "args");
    json_t *given = optional_object(call->place, call->entry, "args");
    json_t *arguments = json_object(), *value;
    const char *name;
    json_object_foreach (given, name, value) {
        if (is_doc(name, value) && !is_formula(value, visible))
            continue;
        if (!json_object_get(declared, name))
            fail(call->place, "the block has no argument %s%s", quoted(name),
                 suggest_key(name, declared));
        json_t *number = substitute_formulas(call->place, value, visible);
        if (!json_is_number(number))
            fail_expected(call->place, name, "a number, or a formula such as \"=2*width\"", value);
        json_object_set_new(arguments, name, number);
    }
    json_object_foreach (declared, name, value) {
        if (json_object_get(arguments, name) || is_doc(name, value))
            continue;
        if (json_is_null(value))
            fail(call->place, "the block's argument %s has no default; give it in 'args'",
                 quoted(name));
        json_object_set(arguments, name, value);
    }
    return arguments;
}

static const char *formal(const BlockCall *call, const char *key, int index)
{
    return json_string_value(json_array_get(json_object_get(call->block, key), (size_t)index));
}

static void record_last_node(Reader *reader, const char *call_name)
{
    const ModelNode *last = &reader->nodes.items[reader->nodes.count - 1];
    table_set(&reader->calls, call_name, (void *)last->name);
}

static size_t text_bytes(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT);
}

static void expand_once(const BlockCall *call, json_t *visible)
{
    Reader *reader = call->caller->reader;
    Scope scope = {
        .reader = reader,
        .place = format("%s: block %s called as %s", reader->model->path, quoted(call->block_name),
                        quoted(call->name)),
        .name = call->name,
        .prefix = call->prefix,
        .caller = call->caller,
        .block = call->block,
        .arguments = bind_arguments(call, visible),
        .values = {.arena = reader->tensors.arena},
        .outputs = {.arena = reader->tensors.arena},
        .average = call->average,
    };
    scope_spend(&scope, strlen(scope.place) + text_bytes(call->block) + text_bytes(call->entry));
    for (int i = 0; i < call->n_inputs; i++)
        scope_bind(&scope, scope.place, formal(call, "inputs", i), call->inputs[i]);
    for (int i = 0; i < call->n_outputs; i++)
        table_set(&scope.outputs, formal(call, "outputs", i), (void *)call->outputs[i]);

    read_declarations(&scope, call->block);
    read_nodes(&scope, call->block, "nodes");

    for (int i = 0; i < call->n_outputs; i++) {
        const ModelOperand *value = table_get(&scope.values, formal(call, "outputs", i));
        if (!value || value->name != call->outputs[i])
            fail(scope.place, "output %s needs a node of its own to write it",
                 quoted(formal(call, "outputs", i)));
    }
    record_last_node(reader, call->name);
    json_decref(scope.arguments);
}

static int read_count(const BlockCall *call, const char *key, json_t *visible, int least)
{
    json_t *value = substitute_formulas(call->place, json_object_get(call->entry, key), visible);
    int count = value ? (int)read_whole(call->place, key, value, least, MAX_NODES) : least;
    json_decref(value);
    return count;
}

static bool rounds_may_differ(const BlockCall *call)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(call->entry, "args"), name, value)
        if (json_is_string(value) && strstr(json_string_value(value), "index"))
            return true;
    return false;
}

/* Judges the rounds to come by the one since `before`, so that too many are refused at once. */
static void check_rounds(const BlockCall *call, const Reader *before, double rounds)
{
    const Reader *now = call->caller->reader;
    check_expansion(call->place,
                    before->nodes.count + rounds * (now->nodes.count - before->nodes.count),
                    (double)before->expanded_bytes +
                        rounds * (double)(now->expanded_bytes - before->expanded_bytes));
}

/* Each round's outputs replace the first inputs of the next; every round gets the other inputs. */
static void expand_repeatedly(const BlockCall *call, json_t *visible)
{
    if (call->n_outputs > call->n_inputs)
        fail(call->place, "a repeated block needs an input for each output, but has %d for %d",
             call->n_inputs, call->n_outputs);
    int first = read_count(call, "first", visible, 0);
    int last = first + read_count(call, "repeat", visible, 1) - 1;
    for (int index = first; index <= last; index++) {
        BlockCall round = *call;
        const char *number = format("%d", index);
        round.name = scope_join(call->caller, call->name, number);
        round.prefix = scope_join(call->caller, call->prefix, number);
        if (index < last) {
            round.outputs = NEW(permanent, const char *, call->n_outputs);
            for (int i = 0; i < call->n_outputs; i++)
                round.outputs[i] =
                    scope_join(call->caller, round.name, i ? formal(call, "outputs", i) : "");
        }
        json_object_set_new(visible, "index", json_integer(index));
        Reader before = *call->caller->reader;
        expand_once(&round, visible);
        if (!rounds_may_differ(call))
            check_rounds(call, &before, last - index + 1);
        for (int i = 0; i < call->n_outputs; i++)
            call->inputs[i] = (ModelOperand){.name = round.outputs[i]};
    }
    record_last_node(call->caller->reader, call->name);
}

static int matching_count(const BlockCall *call, const char *key, size_t given)
{
    size_t needed = json_array_size(json_object_get(call->block, key));
    if (given != needed)
        fail(call->place, "the block has %zu %s, but the call has %zu", needed, key, given);
    return (int)given;
}

/* A call's name and its first output stand in for each other. */
static void connect_call(BlockCall *call, const char *place)
{
    Scope *caller = call->caller;
    const json_t *name = json_object_get(call->entry, "name");
    const json_t *prefix = json_object_get(call->entry, "prefix");
    const json_t *outputs = optional_list(place, call->entry, "outputs");
    if (!json_array_size(outputs) && !json_string_length(name))
        fail(place, "a call of a block needs a 'name' or 'outputs'");
    const char **locals = read_names(place, "outputs", outputs);
    const char *local = name ? read_text(place, "name", name) : locals[0];

    call->name = scope_join(caller, caller->name, local);
    call->place = format("%s %s (block %s)", place, quoted(call->name), quoted(call->block_name));
    scope_spend(caller, strlen(call->place));
    if (*local && table_get(&caller->reader->calls, call->name))
        fail(call->place, "another call has this name" NOTE
                          "to share weights, give the calls different names and the same 'prefix'");
    call->prefix = scope_join(caller, caller->prefix,
                              prefix ? read_text(call->place, "prefix", prefix) : local);

    const json_t *inputs = optional_list(call->place, call->entry, "inputs");
    call->n_inputs = matching_count(call, "inputs", json_array_size(inputs));
    call->inputs = scope_read_inputs(caller, call->place, inputs);
    call->n_outputs = matching_count(call, "outputs", outputs ? json_array_size(outputs) : 1);
    call->outputs = NEW(permanent, const char *, call->n_outputs);
    for (int i = 0; i < call->n_outputs; i++)
        call->outputs[i] = scope_define(caller, call->place, outputs ? locals[i] : local);
}

void expand_call(Scope *caller, const char *place, json_t *entry)
{
    check_keys(place, entry,
               WORDS("block", "name", "prefix", "inputs", "outputs", "args", "repeat", "first",
                     "average"));
    BlockCall call = {.caller = caller, .entry = entry};
    call.block_name = read_name(place, "block", json_object_get(entry, "block"));
    call.block = find_block(caller, place, call.block_name);
    connect_call(&call, place);
    call.average = read_average(caller, call.place, entry, call.prefix);

    json_t *visible = visible_arguments(caller);
    if (json_object_get(entry, "repeat"))
        expand_repeatedly(&call, visible);
    else if (json_object_get(entry, "first"))
        fail(call.place, "'first' is the first index of a 'repeat', which is missing");
    else
        expand_once(&call, visible);
    json_decref(visible);
}
