/* `pipecc profile`: trains a layout of its own for a few steps, and writes down the times. */
#include "frontend/profile.h"

#include <string.h>

#include "codegen/codegen.h"
#include "codegen/profile.h"
#include "frontend/temporary.h"
#include "passes/passes.h"
#include "rtlib/host.h"
#include "rtlib/launch.h"
#include "rtlib/measure/tally.h"

#define USUAL_STEPS "12"

/* Every core is kept busy, so that they contend for memory as they will in training. */
static int count_replicas(const Settings *settings)
{
    int microbatches = (int)(settings->batch / settings->microbatch);
    int stages = MAX(settings->n_stages, settings->n_cuts + 1);
    int replicas = settings->target == TARGET_CPU ? MAX(rt_core_count() / stages, 1) : 1;
    replicas = MIN(replicas, microbatches);
    while (settings->sync_batchnorm && replicas > 1 && microbatches % replicas)
        replicas--;
    return replicas;
}

/* The file's layout is for training. Only flags change this one. */
static void choose_layout(Settings *settings, const Settings *flags)
{
    settings->memory = flags->memory;
    if (flags->recompute == N_RECOMPUTE_MODES)
        settings->recompute = RECOMPUTE_AUTO;
    if (flags->workers)
        return;
    if (!flags->schedule)
        settings->schedule = "1f1b";
    if (!flags->n_stages && !flags->n_cuts) {
        settings->n_stages = MAX(flags->n_replicas, 1);
        settings->n_cuts = 0;
    }
    if (!flags->n_replicas) {
        settings->n_replicas = 1;
        settings->replicas = NEW(permanent, int, 1);
        settings->replicas[0] = count_replicas(settings);
    }
}

static bool has_data(Words words)
{
    for (int i = 0; i < words.count; i++)
        if (strncmp(words.items[i], "--data", strlen("--data")) == 0)
            return true;
    return false;
}

/* The user's flags come after the defaults, and so override them. Returns the tally's path. */
static const char *measure(const Options *options, const Program *program)
{
    const char *folder = temporary_folder(), *tally = format("%s/tally", folder);
    Words words = {0};
    add_word(&words, "--threads=1");
    add_word(&words, "--steps=" USUAL_STEPS);
    for (int i = 0; i < options->run_words.count; i++)
        add_word(&words, options->run_words.items[i]);
    const char *data = format("%s/data.safetensors", folder);
    if (!has_data(words)) {
        emit_made_up_data(program->model, data);
        add_word(&words, format("--data=%s", data));
    }
    rt_options_check(words.count, words.items);
    emit_folder(program, folder);
    run_apart(folder, words, format(RT_ENV_TALLY "=%s", tally));
    return tally;
}

int profile_model(const Options *options)
{
    check_replaceable(options->folder);
    Model *model = read_model_file(options->model, &options->overrides);
    if (!model->loss)
        fail(model->path, "the model has no \"loss\", so there is no training to profile");
    choose_layout(&model->settings, &options->overrides.settings);
    const Program *program = compile(model, options->dump);
    FILE *tally = fopen(measure(options, program), "re");
    if (!tally)
        fail("pipecc", "the run took no steps, so there is nothing to write");
    emit_profile(program, tally, options->folder);
    fclose(tally);
    return 0;
}
