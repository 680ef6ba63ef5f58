/* Values and gradients come from watched copies of the layout and of one plain stage. Weights and
 * predictions come from the folder's own stages, so what is verified is what the user runs. */
#include "frontend/verify.h"

#include <string.h>

#include "codegen/codegen.h"
#include "codegen/emit.h"
#include "frontend/compare.h"
#include "frontend/recipe.h"
#include "frontend/temporary.h"
#include "passes/passes.h"
#include "rtlib/launch.h"

int run_with_checks(const Options *options)
{
    const char *folder = format("%s/debug", options->folder);
    emit_folder(compile_with_checks(compile_again(options->folder)), folder);
    return rt_launch(folder, options->run_words.count, options->run_words.items);
}

static bool is_dumpable(const Model *model, const char *name, Suggestion *suggestion)
{
    for (int i = 0; i < model->n_tensors; i++) {
        if (strcmp(model->tensors[i]->name, name) == 0)
            return true;
        suggestion_consider(suggestion, model->tensors[i]->name);
    }
    for (const ModelNode *node = model->nodes; node < model->nodes + model->n_nodes; node++) {
        for (int i = 0; i < node->n_outputs; i++) {
            if (strcmp(node->outputs[i], name) == 0)
                return true;
            suggestion_consider(suggestion, node->outputs[i]);
        }
    }
    return false;
}

static void ask_for_dumps(const Options *options, Model *model)
{
    for (int i = 0; i < options->dumped.count; i++) {
        Suggestion suggestion = {.word = options->dumped.items[i]};
        if (!is_dumpable(model, suggestion.word, &suggestion))
            fail(model->path,
                 "%s is no parameter, buffer or output of a node%s" NOTE
                 "--dump NAME gives the gradient too, as d.NAME",
                 quoted(suggestion.word), suggestion_text(&suggestion));
    }
    model->settings.n_dumped = options->dumped.count;
    model->settings.dumped = (const char **)options->dumped.items;
}

/* A synchronized batch norm's result depends on the number of replicas, so that stays. */
static Program *compile_plain(const char *folder, const Program *layout)
{
    Model *model = read_model_again(folder);
    Settings *settings = &model->settings;
    settings->n_stages = settings->n_replicas = 1;
    settings->replicas = arena_copy(permanent, &layout->n_synced, 1, sizeof(int));
    settings->n_cuts = settings->workers = settings->channel_slots = 0;
    settings->memory = 0;
    settings->schedule = "1f1b";
    settings->recompute = RECOMPUTE_NEVER;
    settings->exposes = true;
    return compile_quietly(model);
}

/* The user's flags override the one step. Returns the file of the results. */
static const char *run(const Options *options, const Model *model, const char *stages,
                       const char *results, const char *records, const char *last_flag)
{
    Words words = {0};
    if (model->loss)
        add_word(&words, "--steps=1");
    for (int i = 0; i < options->run_words.count; i++)
        add_word(&words, options->run_words.items[i]);
    if (last_flag)
        add_word(&words, last_flag);
    add_word(&words, format("%s=%s", model->loss ? "--save" : "--predict", results));
    run_apart(stages, words, records ? format(RT_ENV_RECORDS "=%s", records) : NULL);
    return results;
}

/* It takes no data, which a model without a loss would refuse. */
static const char *save_start(const Options *options, const char *stages)
{
    const char *path = format("%s/start", stages);
    Words given = options->run_words, words = {0};
    for (int i = 0, length; i < given.count; i += length) {
        length = rt_option_length(given.count - i, given.items + i);
        for (int j = 0; j < length && strncmp(given.items[i], "--data", strlen("--data")) != 0; j++)
            add_word(&words, given.items[i + j]);
    }
    add_word(&words, "--steps=0");
    add_word(&words, format("--save=%s", path));
    run_apart(stages, words, NULL);
    return path;
}

static bool delays_weights(const Program *program)
{
    for (int stage = 0; stage < program->n_stages; stage++)
        if (program->stages[stage].delay)
            return true;
    return false;
}

int verify_folder(const Options *options)
{
    static const double tolerances[] = {
        [PRECISION_F32] = 1e-3, [PRECISION_TF32] = 1e-2, [PRECISION_BF16] = 5e-2};
    Program *layout = compile_again(options->folder);
    const Model *model = layout->model;
    ask_for_dumps(options, layout->model);
    const char *dump_path =
        options->dump_path ? options->dump_path : format("%s/dump.safetensors", options->folder);
    if (options->dumped.count)
        check_replaceable(dump_path);
    bool one_step = model->loss && delays_weights(layout);
    if (one_step)
        printf("%s does not flush, so only its first step is compared: later ones use older "
               "weights\n",
               layout->schedule->name);
    if (layout->n_synced > 1)
        printf("batch norm is synchronized, so the plain stage has %d replicas too\n",
               layout->n_synced);

    const char *temporary = temporary_folder(), *limit = one_step ? "--steps=1" : NULL;
    Comparison comparison = {.model = model,
                             .tolerance = options->tolerance > 0
                                              ? options->tolerance
                                              : tolerances[model->settings.precision],
                             .layout.records = format("%s/layout", temporary),
                             .plain.records = format("%s/plain", temporary)};
    const char *watched = comparison.layout.records, *plain = comparison.plain.records;
    comparison.layout.results =
        run(options, model, options->folder, format("%s/results", temporary), NULL, limit);
    emit_folder(compile_plain(options->folder, layout), plain);
    emit_folder(compile_with_checks(layout), watched);
    run(options, model, watched, format("%s/results", watched), watched,
        model->loss ? "--steps=1" : NULL);
    comparison.plain.results =
        run(options, model, plain, format("%s/results", plain), plain, limit);
    comparison.start = save_start(options, plain);

    bool same = compare_runs(&comparison);
    if (options->dumped.count)
        save_dumps(&comparison, dump_path);
    return !same;
}
