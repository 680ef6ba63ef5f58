#include "frontend/model_file.h"

#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/onnx.h"
#include "frontend/settings.h"
#include "ir/diagnostic.h"

const char *file_stem(const char *path)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    return format("%.*s", (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)), name);
}

const char *path_beside(const char *path, const char *name)
{
    return *name == '/' ? name : format("%.*s%s", (int)(basename(path) - path), path, name);
}

void add_note(Model *model, const char *note)
{
    PUSH(permanent, model->notes, model->n_notes, note);
}

/* A model file, its ONNX graph, or both. */
typedef struct {
    json_t *root;
    const char *onnx_path;
    const OnnxModel *onnx;
} Source;

static Source load_file(const char *path)
{
    const char *extension = strrchr(basename(path), '.');
    if (extension && (strcasecmp(extension, ".onnx") == 0 || strcasecmp(extension, ".pb") == 0))
        return (Source){json_object(), path, onnx_read_binary(path)};
    json_t *root = load_json(path);
    if (!json_object_get(root, "graph"))
        return (Source){.root = root};
    Source source = {json_object(), path, onnx_read_json(path, root)};
    json_decref(root);
    return source;
}

/* An optimizer of another type takes none of the file's options. */
static void merge_flags(json_t *root, json_t *keys)
{
    json_t *train = json_object_get(root, "train");
    const json_t *ours = json_object_get(json_object_get(train, "optimizer"), "type");
    json_t *flags = json_object_get(json_object_get(keys, "train"), "optimizer");
    const json_t *theirs = json_object_get(flags, "type");
    if (theirs && !json_equal(ours, theirs))
        json_object_del(train, "optimizer");
    if (flags && !ours && !theirs)
        json_object_set_new(flags, "type", json_string("sgd"));
    json_object_update_recursive(root, keys);
}

static Source load_model(const char *path, json_t *keys)
{
    Source source = load_file(path);
    json_t *root = source.root;

    check_keys(path, root,
               WORDS("name", "opset", "onnx", "dims", "initializers", "training_mode", "weights",
                     "inputs", "parameters", "buffers", "constants", "blocks", "nodes", "loss",
                     "outputs", "after_step", "train", "pipeline", "damage", "sources", "$schema"));
    merge_flags(root, keys);
    const json_t *onnx = json_object_get(root, "onnx");
    if (onnx) {
        source = load_file(path_beside(path, read_name(path, "onnx", onnx)));
        json_decref(source.root);
        source.root = root;
        if (!source.onnx)
            fail(path, "'onnx' names a file that is not an ONNX model");
    }
    for (const char *const *key = WORDS("dims", "initializers", "training_mode");
         !source.onnx && *key; key++)
        if (json_object_get(root, *key))
            fail(path, "'%s', and its flag, are only for a graph that comes from ONNX", *key);
    return source;
}

static void read_graph(Reader *reader, Source source)
{
    Model *model = reader->model;
    json_t *root = source.root;
    Scope top = {.reader = reader, .place = model->path, .name = "", .prefix = ""};
    reader->blocks = optional_object(model->path, root, "blocks");
    check_blocks(reader);
    read_inputs(&top, root);
    if (source.onnx)
        onnx_add_inputs(model, source.onnx_path, source.onnx, root);
    resolve_batch(model);
    if (source.onnx)
        onnx_add_graph(reader, source.onnx_path, source.onnx, root);
    read_declarations(&top, root);

    const json_t *nodes = json_object_get(root, "nodes");
    if (!json_array_size(nodes) && !source.onnx)
        fail_expected(model->path, "nodes", "a list of at least one node", nodes);
    read_nodes(&top, root, "nodes");
    model->n_nodes = reader->nodes.count;
    model->nodes = reader->nodes.items;

    reader->nodes = (NodeList){0};
    read_nodes(&top, root, "after_step");
    add_average_updates(reader);
    model->n_after_step = reader->nodes.count;
    model->after_step = reader->nodes.items;
}

static void read_results(Model *model, Source source)
{
    const json_t *loss = json_object_get(source.root, "loss");
    const json_t *outputs = optional_list(model->path, source.root, "outputs");
    if (json_is_object(loss) && !source.onnx)
        fail(model->path,
             "a standard loss can be attached only to a graph that comes from ONNX" NOTE
             "here, 'loss' is the name of a value");
    if (loss)
        model->loss = json_is_object(loss) ? "loss" : read_name(model->path, "loss", loss);
    model->n_outputs = (int)json_array_size(outputs);
    model->outputs = outputs ? read_names(model->path, "outputs", outputs) : NULL;
    if (!loss && !model->n_outputs && (outputs || !source.onnx))
        fail(model->path, "the model needs a 'loss' to train on or 'outputs' to predict");
}

/* A cut that names a call means the call's last node. */
static void resolve_cuts(const Reader *reader)
{
    Settings *settings = &reader->model->settings;
    for (int i = 0; i < settings->n_cuts; i++) {
        const char *last_node = table_get(&reader->calls, settings->cuts[i]);
        if (last_node)
            settings->cuts[i] = last_node;
    }
}

/* A file's name need not be UTF-8, as all that pipecc writes is. */
static const char *as_text(const char *bytes)
{
    if (onnx_text((Bytes){bytes, strlen(bytes)}))
        return bytes;
    char *text = format("%s", bytes);
    for (char *c = text; *c; c++)
        *c = *c & 0x80 ? '_' : *c;
    return text;
}

Model *read_model_file(const char *path, const Overrides *flags)
{
    Source source = load_model(path, flags->keys);
    json_t *root = source.root;
    const json_t *name = json_object_get(root, "name");
    const json_t *weights = json_object_get(root, "weights"),
                 *damage = json_object_get(root, "damage");
    Model *model = NEW(permanent, Model, 1);
    model->path = path;
    model->name = name ? read_text(path, "name", name) : as_text(file_stem(path));
    model->opset =
        (int)optional_whole(path, root, "opset", OLDEST_OPSET, NEWEST_OPSET, DEFAULT_OPSET);
    read_results(model, source);
    model->settings = read_settings(path, root);
    override_settings(model, &flags->settings);

    read_sources(model, root);

    Arena scratch = {0};
    Reader reader = {.model = model, .tensors = {.arena = &scratch}, .calls = {.arena = &scratch}};
    read_graph(&reader, source);
    resolve_cuts(&reader);
    if (weights)
        read_weights(model, path_beside(path, read_name(path, "weights", weights)));
    apply_freezing(model, flags->n_rules, flags->rules);
    apply_parameter_groups(model);
    model->damage = damage ? read_text(path, "damage", damage) : model->damage;
    if (model->damage && model->loss)
        fail(source.onnx ? source.onnx_path : path,
             "this export can predict, but cannot be trained: %s", model->damage);
    arena_free(&scratch);
    json_decref(root);
    return model;
}
