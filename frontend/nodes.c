/* Reads a list of nodes. Only their form is checked here: the operators judge the rest. */
#include <math.h>
#include <string.h>

#include "frontend/formula.h"
#include "frontend/json.h"
#include "frontend/literal.h"
#include "frontend/reader.h"
#include "ir/diagnostic.h"

void add_node(Reader *reader, ModelNode node)
{
    node.position = reader->model->n_nodes + reader->nodes.count;
    node.opset = node.opset ? node.opset : reader->model->opset;
    if (node.position >= MAX_NODES)
        fail(node.place, "the model has more than %d nodes", MAX_NODES);
    PUSH(permanent, reader->nodes.items, reader->nodes.count, node);
}

static const char *joined_names(const char *place, const char *what, const json_t *list)
{
    const char **names = read_names(place, what, list), *text = "";
    for (size_t i = 0; i < MIN(json_array_size(list), MAX_RANK); i++)
        text = format("%s%s%s", text, i ? "," : "", names[i]);
    return text;
}

/* A script that divides writes 2.0, which may then stand for an integer too. Not in a constant's
 * `value`, where the point gives the type. */
static Literal read_setting(const Scope *scope, const char *place, const char *name, json_t *value)
{
    Literal literal = read_literal(place, name, value, scope->arguments);
    if (literal.wholes || strncmp(name, "value", strlen("value")) == 0)
        return literal;
    int64_t count = type_count(literal.type), *wholes = NEW(permanent, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (literal.reals[i] != trunc(literal.reals[i]) || fabs(literal.reals[i]) >= 0x1p53)
            return literal;
        wholes[i] = (int64_t)literal.reals[i];
    }
    return (Literal){
        .type = type_with(literal.type, I64), .reals = literal.reals, .wholes = wholes};
}

static void read_attributes(const Scope *scope, json_t *entry, ModelNode *node)
{
    json_t *attributes = optional_object(node->place, entry, "attrs"), *value;
    node->attributes = NEW(permanent, Attribute, json_object_size(attributes));
    const char *name;
    json_object_foreach (attributes, name, value) {
        if (is_doc(name, value))
            continue;
        Attribute *attribute = &node->attributes[node->n_attributes++];
        attribute->name = format("%s", name);
        if (strcmp(name, "activations") == 0 && json_is_array(value))
            attribute->value.text = joined_names(node->place, name, value);
        else if (json_is_string(value) && !is_formula(value, scope->arguments))
            attribute->value.text = read_text(node->place, name, value);
        else
            attribute->value = read_setting(scope, node->place, name, value);
    }
}

static const char *node_name(const Scope *scope, const char *place, const json_t *entry)
{
    const json_t *name = json_object_get(entry, "name");
    if (name)
        return scope_join(scope, scope->name, read_name(place, "name", name));
    const char *output =
        read_name(place, "outputs[0]", json_array_get(json_object_get(entry, "outputs"), 0));
    const char *exported = table_get(&scope->outputs, output);
    return exported ? exported : scope_join(scope, scope->name, output);
}

static void read_node(Scope *scope, const char *place, json_t *entry)
{
    check_keys(place, entry,
               WORDS("op", "inputs", "outputs", "attrs", "name", "inplace", "opset", "block"));
    const json_t *outputs = json_object_get(entry, "outputs");
    if (!json_array_size(outputs))
        fail_expected(place, "outputs", "a list of at least one name", outputs);

    ModelNode node = {.name = node_name(scope, place, entry)};
    node.op = read_name(place, "op", json_object_get(entry, "op"));
    node.place = format("%s %s (%s)", place, quoted(node.name), printable(node.op));
    scope_spend(scope, strlen(node.place));
    node.inplace = optional_switch(node.place, entry, "inplace");
    node.opset = (int)optional_whole(node.place, entry, "opset", OLDEST_OPSET, NEWEST_OPSET, 0);
    read_attributes(scope, entry, &node);

    const json_t *inputs = optional_list(node.place, entry, "inputs");
    node.n_inputs = (int)json_array_size(inputs);
    node.inputs = scope_read_inputs(scope, node.place, inputs);

    node.n_outputs = (int)json_array_size(outputs);
    node.outputs = NEW(permanent, const char *, node.n_outputs);
    for (int i = 0; i < node.n_outputs; i++) {
        const json_t *output = json_array_get(outputs, (size_t)i);
        if (!json_is_string(output))
            fail_expected(node.place, format("outputs[%d]", i), "a name", output);
        node.outputs[i] = scope_define(scope, node.place, json_string_value(output));
    }
    add_node(scope->reader, node);
}

void read_nodes(Scope *scope, json_t *holder, const char *key)
{
    json_t *list = optional_list(scope->place, holder, key), *entry;
    size_t i;
    json_array_foreach (list, i, entry) {
        const char *place = format("%s: %s[%zu]", scope->place, key, i);
        if (json_object_get(entry, "block"))
            expand_call(scope, place, entry);
        else
            read_node(scope, place, entry);
    }
}
