/* Decides which initializers train. The model file has the last word, then what tools/export.py or
 * the dynamo exporter noted. Failing those, names and uses decide. */
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/lowering.h"

enum { NAMES_SHOWN = 6 };

#define ROLE_NAMES WORDS("parameter", "frozen", "buffer", "constant")
#define KIND_KEY "pkg.torch.export.graph_signature.InputSpec."

static bool ends_in_word(const char *name, const char *const *words)
{
    const char *dot = strrchr(name, '.');
    return find_word(dot ? dot + 1 : name, words) >= 0;
}

/* PyTorch's exporters leave plain numbers out of the initializers, unless they optimize. */
static Role guess_role(const Lowering *l, const Tensor *tensor)
{
    if (ends_in_word(tensor->name, WORDS("running_mean", "running_var", "inv_freq", "pe", "mask",
                                         "attn_mask", "causal_mask", "masked_bias")))
        return ROLE_BUFFER;
    bool named =
        is_pytorch(l->onnx) ? !pytorch_signature(l->onnx) : strchr(tensor->name, '.') != NULL;
    return tensor->type.rank == 0 && !named ? ROLE_CONSTANT : ROLE_PARAMETER;
}

static void choose_role(const Lowering *l, Initializer *own, const OnnxValue *noted, json_t *roles)
{
    const char *kind = noted ? onnx_entry(noted->metadata, KIND_KEY "kind") : NULL;
    const char *lasts = noted ? onnx_entry(noted->metadata, KIND_KEY "persistent") : NULL;
    const char *stated = onnx_entry(own->source->metadata, "pipecc.role"), *pattern;
    int role = stated ? find_word(stated, ROLE_NAMES) : -1;
    if (role < 0 && kind)
        role = strcmp(kind, "PARAMETER") == 0        ? ROLE_PARAMETER
               : lasts && strcmp(lasts, "True") == 0 ? ROLE_BUFFER
                                                     : ROLE_CONSTANT;
    json_t *choice;
    json_object_foreach (roles, pattern, choice)
        if (strcmp(pattern, "doc") != 0 && name_matches(pattern, own->tensor.name))
            role = read_choice(l->reader->model->path, pattern, choice, ROLE_NAMES);
    own->guessed = role < 0;
    own->role = own->guessed ? guess_role(l, &own->tensor) : (Role)role;
}

static void add_aliases(Lowering *l, Initializer *own)
{
    const char *listed = onnx_entry(own->source->metadata, "pipecc.aliases");
    for (char *rest = listed ? format("%s", listed) : NULL; rest;)
        PUSH(permanent, own->tensor.aliases, own->tensor.n_aliases, strsep(&rest, "\n"));
}

static Value *add_initializer(Lowering *l, const char *name, const OnnxTensor *source,
                              const OnnxValue *noted, json_t *roles)
{
    Type type = onnx_tensor_type(l, source);
    if (!onnx_is_float(source->data_type) || type_count(type) == 0)
        return onnx_constant(l, name, source);
    l->widens |= source->data_type != elements[F32].onnx;
    Initializer *own = NEW(permanent, Initializer, 1);
    own->source = source;
    own->tensor = (Tensor){.name = name,
                           .type = type,
                           .init = {INIT_STORED, .stored = onnx_stored(l, source)},
                           .init_stated = true};
    choose_role(l, own, noted, roles);
    add_aliases(l, own);
    PUSH(&l->graph.arena, l->initializers.items, l->initializers.count, own);
    Value *value = own->role == ROLE_CONSTANT
                       ? onnx_constant(l, name, source)
                       : onnx_value(l, name, ir_read(&l->b, &op_tensor, &own->tensor));
    value->initializer = own;
    return value;
}

/* TorchScript keeps one of several equal tensors, and gives the others' names to Identity nodes. */
static const Initializer *merged_into(const Lowering *l, const Frame *frame, const OnnxNode *node)
{
    if (strcmp(node->op, "Identity") != 0 || node->inputs.count != 1 || node->outputs.count != 1 ||
        pytorch_signature(l->onnx))
        return NULL;
    const char *name = node->outputs.items[0];
    EACH (output, l->onnx->graph->outputs)
        if (strcmp(output->name, name) == 0)
            return NULL;
    const Value *source = table_get(&frame->values, node->inputs.items[0]);
    bool like_a_parameter = *name != '/' && (is_pytorch(l->onnx) || strchr(name, '.'));
    return source && like_a_parameter ? source->initializer : NULL;
}

static void check_patterns(const Lowering *l, json_t *roles)
{
    const char *pattern;
    json_t *choice;
    json_object_foreach (roles, pattern, choice) {
        bool matched = strcmp(pattern, "doc") == 0;
        Suggestion suggestion = {.word = pattern};
        EACH (own, l->initializers) {
            matched |= name_matches(pattern, (*own)->tensor.name);
            suggestion_consider(&suggestion, (*own)->tensor.name);
        }
        if (!matched)
            fail(l->reader->model->path, "%s in 'initializers' matches none that holds floats%s",
                 quoted(pattern), suggestion_text(&suggestion));
    }
}

OnnxNodes onnx_add_initializers(Lowering *l, Frame *frame, json_t *root)
{
    const OnnxGraph *graph = l->onnx->graph;
    json_t *roles = optional_object(l->reader->model->path, root, "initializers");
    Table noted = {.arena = &l->graph.arena};
    EACH (value, graph->values)
        table_set(&noted, value->name, value);
    EACH (tensor, graph->initializers)
        onnx_define(
            l, frame, tensor->name,
            add_initializer(l, tensor->name, tensor, table_get(&noted, tensor->name), roles));
    OnnxNodes rest = {0};
    EACH (node, graph->nodes) {
        const Initializer *twin = merged_into(l, frame, node);
        if (!twin) {
            PUSH(&l->graph.arena, rest.items, rest.count, *node);
            continue;
        }
        OnnxTensor *source = arena_copy(&l->graph.arena, twin->source, 1, sizeof *source);
        source->metadata = (OnnxEntries){0};
        onnx_define(l, frame, node->outputs.items[0],
                    add_initializer(l, node->outputs.items[0], source, NULL, roles));
    }
    check_patterns(l, roles);
    return rest;
}

Value *onnx_use_initializer(Lowering *l, Value *value, const char *op, int input)
{
    Initializer *own = value->initializer;
    if (strcmp(op, "BatchNormalization") == 0 && input >= 3 && own->role != ROLE_CONSTANT)
        own->role = ROLE_BUFFER;
    bool is_setting = strcmp(op, "Range") == 0 ||
                      (input > 0 && find_word(op, WORDS("Resize", "Dropout", "Clip", "Pad",
                                                        "OneHot", "Pow")) >= 0);
    bool is_table = (input == 1 || input == 2) && find_word(op, WORDS("RotaryEmbedding")) >= 0;
    bool is_weighting = input == 2 && find_word(op, WORDS("SoftmaxCrossEntropyLoss",
                                                          "NegativeLogLikelihoodLoss")) >= 0;
    if (!own->guessed || own->role == ROLE_CONSTANT)
        return value;
    if (is_table || is_weighting)
        own->role = ROLE_BUFFER;
    if (!is_setting || (is_pytorch(l->onnx) && strcmp(op, "Resize") != 0))
        return value;
    own->is_setting = true;
    return onnx_constant(l, NULL, own->source);
}

typedef struct {
    int count;
    const char *names;
} Listing;

static void list_name(Listing *listing, const char *name)
{
    if (listing->count < NAMES_SHOWN)
        listing->names = format("%s%s%s", listing->count ? listing->names : "",
                                listing->count ? ", " : "", printable(name));
    listing->count++;
}

static void note_listing(Model *model, Listing listing, const char *role)
{
    if (listing.count)
        add_note(model, format("%s: %s%s", role, listing.names,
                               listing.count > NAMES_SHOWN
                                   ? format(" and %d more", listing.count - NAMES_SHOWN)
                                   : ""));
}

void onnx_declare_initializers(Lowering *l)
{
    Model *model = l->reader->model;
    Listing statistics = {0}, buffers = {0}, constants = {0};
    EACH (item, l->initializers) {
        Initializer *own = *item;
        Tensor *tensor = &own->tensor;
        if (own->role == ROLE_CONSTANT || (own->is_setting && !own->readers)) {
            list_name(&constants, tensor->name);
            continue;
        }
        if (own->role == ROLE_BUFFER)
            list_name(ends_in_word(tensor->name, WORDS("running_mean", "running_var")) ? &statistics
                                                                                       : &buffers,
                      tensor->name);
        tensor->role = own->role == ROLE_BUFFER ? TENSOR_BUFFER : TENSOR_PARAMETER;
        tensor->frozen = own->role == ROLE_FROZEN;
        PUSH(permanent, model->tensors, model->n_tensors, tensor);
    }
    note_listing(model, statistics, "taken as running statistics");
    note_listing(model, buffers, "taken as buffers");
    note_listing(model, constants, "taken as constants");
}
