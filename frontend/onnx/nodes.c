/* Walks a list of ONNX nodes, looking up their names, and sends each to what handles it. */
#include <inttypes.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/lowering.h"

enum { DEEPEST_FRAME = 32, SPARE_INPUTS = 4, MOST_LISTED = 100 };

Frame onnx_frame(Lowering *l, const Frame *like, const char *prefix)
{
    if (like->depth == DEEPEST_FRAME)
        onnx_fail(l, "functions and subgraphs are nested more than %d deep", DEEPEST_FRAME);
    onnx_spend(l, 1 + (int64_t)strlen(prefix) / 64);
    return (Frame){like,
                   prefix,
                   like->opset,
                   like->depth + 1,
                   like->arguments,
                   like->defaults,
                   .values.arena = &l->graph.arena};
}

static bool is_standard(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

int onnx_opset(const Lowering *l, OnnxOpsets opsets, int otherwise)
{
    int64_t version = otherwise;
    EACH (opset, opsets)
        if (is_standard(opset->domain))
            version = opset->version;
    if (version < OLDEST_OPSET || version > NEWEST_OPSET)
        fail(l->path,
             "opset %" PRId64 " is not supported" NOTE "export the model with one from %d to %d",
             version, OLDEST_OPSET, NEWEST_OPSET);
    return (int)version;
}

Value *onnx_lookup(Lowering *l, const Frame *frame, const char *name)
{
    for (const Frame *seen = frame; seen; seen = seen->outer) {
        Value *value = table_get(&seen->values, name);
        if (value)
            return value->node || value->items.items ? value : NULL;
    }
    Suggestion suggestion = {.word = name};
    for (; frame; frame = frame->outer)
        suggestion_consider_keys(&suggestion, &frame->values);
    onnx_fail(l,
              "%s is not defined at this point%s" NOTE
              "nodes are listed in running order, and cannot form a cycle",
              quoted(name), suggestion_text(&suggestion));
}

/* An optional input that a function's caller skips is a value that holds nothing. */
void onnx_define(Lowering *l, Frame *frame, const char *name, Value *value)
{
    if (*name && table_get(&frame->values, name))
        onnx_fail(l, "%s is defined twice", quoted(name));
    if (*name)
        table_set(&frame->values, name, value ? value : onnx_value(l, name, NULL));
}

const OnnxAttribute *onnx_attribute(OnnxAttributes attributes, const char *name)
{
    EACH (attribute, attributes)
        if (strcmp(attribute->name, name) == 0)
            return attribute;
    return NULL;
}

int64_t onnx_int(const Use *use, const char *name, int64_t otherwise)
{
    const OnnxAttribute *attribute = onnx_attribute(use->attributes, name);
    return attribute ? attribute->whole : otherwise;
}

static const char *function_key(const char *domain, const char *name, const char *overload)
{
    return format("%s\n%s\n%s", domain, name, overload);
}

static const OnnxFunction *find_function(const Lowering *l, const OnnxNode *node)
{
    return l->functions.count
               ? table_get(&l->functions, function_key(node->domain, node->op, node->overload))
               : NULL;
}

/* ---- The survey ---- */

typedef struct {
    Table seen;
    MANY(const OnnxFunction *) called;
    int n_missing;
    const char *missing;
} Survey;

static void survey_operator(Lowering *l, Survey *survey, const OnnxNode *node)
{
    const OnnxFunction *function = find_function(l, node);
    const Model *model = l->reader->model;
    bool built_in = is_standard(node->domain) && (op_find(node->op) || onnx_resolver(node->op));
    if (!function && (built_in || table_get(&model->operators, node->op)))
        return;
    const char *key = function_key(node->domain, node->op, node->overload);
    if (table_get(&survey->seen, key))
        return;
    table_set(&survey->seen, key, survey);
    if (function)
        PUSH(&l->graph.arena, survey->called.items, survey->called.count, function);
    else if (survey->n_missing++ < MOST_LISTED)
        survey->missing = format(
            "%s" NOTE "%s%s%s, first in node %s%s", survey->missing, printable(node->domain),
            *node->domain ? "." : "", printable(node->op),
            quoted(*node->name || !node->outputs.count ? node->name : node->outputs.items[0]),
            is_standard(node->domain) ? op_suggestion(model, node->op) : "");
}

static void survey_nodes(Lowering *l, Survey *survey, OnnxNodes nodes);

static void survey_graph(Lowering *l, Survey *survey, const OnnxGraph *graph)
{
    if (graph->sparse_initializers.count)
        fail(l->path, "sparse initializers are not supported");
    EACH (output, graph->outputs)
        table_set(&l->read, output->name, l);
    survey_nodes(l, survey, graph->nodes);
}

static void survey_nodes(Lowering *l, Survey *survey, OnnxNodes nodes)
{
    EACH (node, nodes) {
        survey_operator(l, survey, node);
        EACH (input, node->inputs)
            table_set(&l->read, *input, l);
        EACH (attribute, node->attributes)
            if (attribute->graph)
                survey_graph(l, survey, attribute->graph);
    }
}

void onnx_survey(Lowering *l)
{
    Survey survey = {.seen.arena = &l->graph.arena, .missing = ""};
    EACH (function, l->onnx->functions)
        table_set(&l->functions, function_key(function->domain, function->name, function->overload),
                  function);
    survey_graph(l, &survey, l->onnx->graph);
    for (int i = 0; i < survey.called.count; i++) {
        EACH (output, survey.called.items[i]->outputs)
            table_set(&l->read, *output, l);
        survey_nodes(l, &survey, survey.called.items[i]->nodes);
    }
    if (survey.n_missing)
        fail(l->path,
             "%d operator%s not supported%s" NOTE "'pipecc operators' lists those that are",
             survey.n_missing, survey.n_missing == 1 ? " is" : "s are", survey.missing);
}

/* ---- One node ---- */

/* Within a function, an attribute may stand for one of the call's, and is absent if that is. */
static OnnxAttributes resolve_attributes(Lowering *l, const Frame *frame, const OnnxNode *node)
{
    OnnxAttributes resolved = {0};
    EACH (own, node->attributes) {
        const OnnxAttribute *given =
            *own->refers_to ? onnx_attribute(frame->arguments, own->refers_to) : own;
        given = given ? given : onnx_attribute(frame->defaults, own->refers_to);
        if (!given)
            continue;
        PUSH(&l->graph.arena, resolved.items, resolved.count, *given);
        resolved.items[resolved.count - 1].name = own->name;
    }
    return resolved;
}

static void lower_plain(Lowering *l, Use *use)
{
    const OnnxNode *own = use->node;
    ModelNode node = {.name = l->current.name,
                      .op = own->op,
                      .opset = use->frame->opset,
                      .n_inputs = own->inputs.count,
                      .n_outputs = own->outputs.count,
                      .outputs = use->names,
                      .n_attributes = use->attributes.count};
    node.attributes = NEW(permanent, Attribute, node.n_attributes + 1);
    for (int i = 0; i < node.n_attributes; i++) {
        OnnxAttribute attribute = use->attributes.items[i];
        if (strcmp(attribute.name, "to") == 0) {
            bool narrow;
            attribute.whole =
                elements[onnx_element(NULL, l->current.place, attribute.whole, &narrow)].onnx;
            if (narrow && onnx_tensor_of(l, use->inputs[0])->type.element != BOOL)
                onnx_fail(l, "only booleans can be cast to integers of 8 or 16 bits");
        }
        node.attributes[i] = (Attribute){attribute.name, onnx_literal(l, &attribute)};
    }
    /* Exporters name outputs that nothing reads, such as a pool's indices. */
    for (int i = 1; i < node.n_outputs; i++)
        if (!table_get(&l->read, own->outputs.items[i]))
            node.outputs[i] = "";
    while (node.n_outputs > 1 && !*node.outputs[node.n_outputs - 1] &&
           strcmp(node.op, "Split") != 0)
        node.n_outputs--;
    while (node.n_inputs > 0 && !use->inputs[node.n_inputs - 1])
        node.n_inputs--;
    for (int i = 0; i < node.n_inputs; i++)
        if (use->inputs[i] && use->inputs[i]->initializer)
            use->inputs[i] = onnx_use_initializer(l, use->inputs[i], node.op, i);
    pytorch_apply(l, use, node);
}

static const char *name_in(Lowering *l, const Frame *frame, const char *name)
{
    onnx_spend(l, frame->prefix ? (int64_t)(strlen(frame->prefix) + strlen(name)) / 64 : 0);
    if (*name && frame->prefix)
        return onnx_fresh(l, format("%s/%s", frame->prefix, name));
    return name;
}

/* A cut may name any node of the file, or its output, whatever became of it. */
static void record_cut(Lowering *l, const char *name)
{
    NodeList nodes = l->reader->nodes;
    if (*name && nodes.count && !table_get(&l->reader->calls, name))
        table_set(&l->reader->calls, name, (void *)nodes.items[nodes.count - 1].name);
}

static void lower_node(Lowering *l, Frame *frame, const OnnxNode *node)
{
    Arena *arena = &l->graph.arena;
    const char *first = node->outputs.count ? node->outputs.items[0] : "",
               *name = *node->name ? node->name
                       : *first    ? first
                                   : node->op;
    name = frame->prefix ? format("%s/%s", frame->prefix, name) : name;
    l->current = (ModelNode){
        .name = name,
        .op = node->op,
        .place = format("%s: node %s (%s)", l->path, quoted(name), printable(node->op))};
    onnx_spend(l, 1 + (node->inputs.count + node->outputs.count + node->attributes.count +
                       (int64_t)strlen(name) / 8) /
                          16);
    if (!node->outputs.count)
        onnx_fail(l, "it has no outputs");
    Use use = {node,
               frame,
               NEW(arena, Value *, node->inputs.count + SPARE_INPUTS),
               resolve_attributes(l, frame, node),
               NEW(permanent, const char *, node->outputs.count),
               NEW(arena, Value *, node->outputs.count)};
    for (int i = 0; i < node->inputs.count; i++)
        use.inputs[i] =
            *node->inputs.items[i] ? onnx_lookup(l, frame, node->inputs.items[i]) : NULL;
    for (int i = 0; i < node->outputs.count; i++)
        use.names[i] = name_in(l, frame, node->outputs.items[i]);

    const OnnxFunction *function = find_function(l, node);
    Resolver *resolver = onnx_resolver(node->op);
    if (function)
        onnx_call(l, &use, function);
    else
        (resolver ? resolver : lower_plain)(l, &use);
    for (int i = 0; i < node->outputs.count; i++)
        onnx_define(l, frame, node->outputs.items[i], use.outputs[i]);
    if (!frame->prefix) {
        record_cut(l, name);
        record_cut(l, first);
    }
}

void onnx_lower_nodes(Lowering *l, Frame *frame, OnnxNodes nodes)
{
    ModelNode outer = l->current;
    EACH (node, nodes)
        lower_node(l, frame, node);
    l->current = outer;
}
