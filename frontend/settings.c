#include "frontend/settings.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/model_file.h"
#include "ir/arena.h"
#include "ir/diagnostic.h"
#include "passes/passes.h"

int64_t parse_byte_size(const char *text)
{
    static const char prefixes[] = "KMGT";
    char *unit;
    double bytes = strtod(text, &unit);
    if (!isdigit((unsigned char)*text) || unit != text + strspn(text, "0123456789."))
        return 0;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        unit++;
        bytes *= pow(strcmp(unit, "B") == 0 ? 1000 : 1024, (double)(prefix - prefixes + 1));
    }
    bool known = !*unit || strcmp(unit, "B") == 0 || (prefix && strcmp(unit, "iB") == 0);
    return known && bytes < 0x1p62 ? (int64_t)bytes : 0;
}

const char *const *recompute_choices(void)
{
    const char **choices = NEW(permanent, const char *, N_RECOMPUTE_MODES + 1);
    return memcpy(choices, recompute_names, sizeof recompute_names);
}

static double optional_amount(const char *place, const json_t *holder, const char *key,
                              double otherwise)
{
    return optional_real(place, holder, key, 0, FLT_MAX, otherwise);
}

static void read_sgd(const char *place, json_t *entry, Optimizer *optimizer)
{
    check_keys(
        place, entry,
        WORDS("type", "lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize"));
    optimizer->momentum = optional_amount(place, entry, "momentum", 0);
    optimizer->dampening = optional_real(place, entry, "dampening", -FLT_MAX, FLT_MAX, 0);
    optimizer->nesterov = optional_switch(place, entry, "nesterov");
    if (optimizer->nesterov && (optimizer->momentum == 0 || optimizer->dampening != 0))
        fail(place, "'nesterov' needs a 'momentum' above 0 and no 'dampening'");
}

static void read_adam(const char *place, json_t *entry, Optimizer *optimizer)
{
    check_keys(place, entry,
               WORDS("type", "lr", "betas", "eps", "weight_decay", "amsgrad", "maximize"));
    optimizer->eps = optional_amount(place, entry, "eps", 1e-8);
    optimizer->amsgrad = optional_switch(place, entry, "amsgrad");
    optimizer->betas[0] = 0.9;
    optimizer->betas[1] = 0.999;
    const json_t *betas = json_object_get(entry, "betas");
    if (!betas)
        return;
    if (json_array_size(betas) != 2)
        fail_expected(place, "betas", "a list of two numbers", betas);
    for (size_t i = 0; i < 2; i++) {
        const json_t *beta = json_array_get(betas, i);
        optimizer->betas[i] = json_number_value(beta);
        if (!json_is_number(beta) || optimizer->betas[i] < 0 || optimizer->betas[i] >= 1)
            fail_expected(place, format("betas[%zu]", i), "at least 0 and below 1", beta);
    }
}

/* The names, the defaults and the rules are PyTorch's. */
static Optimizer read_optimizer(const char *place, json_t *entry)
{
    Optimizer optimizer = {.kind = OPTIMIZER_SGD};
    if (entry)
        optimizer.kind = (OptimizerKind)read_choice(place, "type", json_object_get(entry, "type"),
                                                    OPTIMIZER_NAMES);
    (optimizer.kind == OPTIMIZER_SGD ? read_sgd : read_adam)(place, entry, &optimizer);
    optimizer.lr = optional_amount(place, entry, "lr", 1e-3);
    optimizer.weight_decay =
        optional_amount(place, entry, "weight_decay", optimizer.kind == OPTIMIZER_ADAMW ? 1e-2 : 0);
    optimizer.maximize = optional_switch(place, entry, "maximize");
    return optimizer;
}

static void add_parameter_group(Settings *settings, const char *place, const char *key,
                                const json_t *patterns, Tuning tuning)
{
    if (!json_array_size(patterns))
        fail_expected(place, key, "a list of at least one pattern", patterns);
    PUSH(permanent, settings->parameter_groups, settings->n_parameter_groups,
         (ParameterGroup){place, (int)json_array_size(patterns), read_names(place, key, patterns),
                          tuning});
}

static void read_parameter_groups(const char *place, const json_t *train, Settings *settings)
{
    const json_t *groups = optional_list(place, train, "groups");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const char *own = format("%s.groups[%zu]", place, i);
        json_t *entry = json_array_get(groups, i);
        check_keys(own, entry, WORDS("match", "lr_scale", "weight_decay"));
        add_parameter_group(settings, own, "match", json_object_get(entry, "match"),
                            (Tuning){json_object_get(entry, "lr_scale") != NULL,
                                     json_object_get(entry, "weight_decay") != NULL,
                                     optional_amount(own, entry, "lr_scale", 0),
                                     optional_amount(own, entry, "weight_decay", 0)});
    }
    const json_t *spared = json_object_get(train, "no_decay");
    if (spared)
        add_parameter_group(settings, format("%s.no_decay", place), "no_decay", spared,
                            (Tuning){.sets_decay = true});
}

static void read_train(const char *place, json_t *train, Settings *settings)
{
    check_keys(place, train,
               WORDS("batch", "microbatch", "fixed_microbatch", "clip_norm", "optimizer", "groups",
                     "no_decay"));
    settings->fixed_microbatch = optional_switch(place, train, "fixed_microbatch");
    settings->batch = optional_whole(place, train, "batch", 1, MAX_BATCH, 0);
    settings->microbatch = optional_whole(place, train, "microbatch", 1, MAX_BATCH, 0);
    settings->clip_norm = optional_amount(place, train, "clip_norm", 0);
    if (json_object_get(train, "clip_norm") && settings->clip_norm == 0)
        fail(place, "'clip_norm' must be above 0; leave it out for no clipping");
    settings->optimizer =
        read_optimizer(format("%s.optimizer", place), optional_object(place, train, "optimizer"));
    read_parameter_groups(place, train, settings);
}

static void read_replicas(const char *place, const json_t *value, Settings *settings)
{
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (count < 1 || count > MAX_PROCESSES)
        fail_expected(place, "replicas", "a number, or a list with one for each stage", value);
    settings->n_replicas = (int)count;
    settings->replicas = NEW(permanent, int, count);
    for (size_t i = 0; i < count; i++)
        settings->replicas[i] = (int)read_whole(
            place, "replicas", json_is_array(value) ? json_array_get(value, i) : value, 1,
            MAX_PROCESSES);
}

static int64_t read_memory(const char *place, const json_t *value)
{
    int64_t bytes = json_is_string(value) ? parse_byte_size(json_string_value(value))
                                          : json_integer_value(value);
    if (bytes <= 0)
        fail_expected(place, "memory", "a number of bytes, or " SIZE_EXAMPLE, value);
    return bytes;
}

static void read_pipeline(const char *place, json_t *pipeline, Settings *settings)
{
    check_keys(place, pipeline,
               WORDS("stages", "cuts", "replicas", "schedule", "recompute", "memory",
                     "sync_batchnorm", "deferred_batchnorm"));
    settings->n_stages = (int)optional_whole(place, pipeline, "stages", 1, MAX_PROCESSES, 0);
    const json_t *value = optional_list(place, pipeline, "cuts");
    if (value) {
        if (settings->n_stages)
            fail(place, "give 'stages' or 'cuts', not both");
        if (json_array_size(value) >= MAX_PROCESSES)
            fail(place, "the cuts make more than %d stages", MAX_PROCESSES);
        settings->n_cuts = (int)json_array_size(value);
        settings->cuts = read_names(place, "cuts", value);
        settings->n_stages = settings->n_cuts ? 0 : 1;
    }
    if ((value = json_object_get(pipeline, "replicas")))
        read_replicas(place, value, settings);
    if ((value = json_object_get(pipeline, "schedule")))
        settings->schedule = read_name(place, "schedule", value);
    if ((value = json_object_get(pipeline, "recompute")))
        settings->recompute =
            (RecomputeMode)read_choice(place, "recompute", value, recompute_choices());
    if ((value = json_object_get(pipeline, "memory")))
        settings->memory = read_memory(place, value);
    settings->sync_batchnorm = optional_switch(place, pipeline, "sync_batchnorm");
    settings->deferred_batchnorm = optional_switch(place, pipeline, "deferred_batchnorm");
}

Settings read_settings(const char *path, json_t *root)
{
    Settings settings = {.schedule = "auto", .recompute = RECOMPUTE_AUTO};
    read_train(format("%s: train", path), optional_object(path, root, "train"), &settings);
    read_pipeline(format("%s: pipeline", path), optional_object(path, root, "pipeline"), &settings);
    return settings;
}

void override_settings(Model *model, const Settings *flags)
{
    Settings *settings = &model->settings;
    if (settings->fixed_microbatch && flags->microbatch &&
        flags->microbatch != settings->microbatch)
        fail(model->path, "the graph is right only for a microbatch of %" PRId64,
             settings->microbatch);
    settings->workers = flags->workers;
    settings->cluster = read_cluster(flags->cluster.path, flags->target, flags->precision);
    /* The planner's choices replace the file's, except a delay, which is part of the result. */
    if (flags->workers && !schedule_delays(settings->schedule))
        settings->schedule = "auto";
    if (flags->n_stages || flags->n_cuts || flags->workers) {
        settings->n_stages = flags->n_stages;
        settings->n_cuts = flags->n_cuts;
        settings->cuts = flags->cuts;
    }
    if (flags->n_replicas) {
        settings->n_replicas = flags->n_replicas;
        settings->replicas = flags->replicas;
    }
    if (flags->batch)
        settings->batch = flags->batch;
    if (flags->microbatch)
        settings->microbatch = flags->microbatch;
    if (flags->schedule)
        settings->schedule = flags->schedule;
    if (flags->recompute != N_RECOMPUTE_MODES)
        settings->recompute = flags->recompute;
    if (flags->memory)
        settings->memory = flags->memory;
    settings->channel_slots = flags->channel_slots;
    settings->dumps_dot = flags->dumps_dot;
    settings->target = flags->target;
    settings->precision = flags->precision;
    settings->sync_batchnorm |= flags->sync_batchnorm;
    settings->deferred_batchnorm |= flags->deferred_batchnorm;
}

static bool has_batched_input(const Model *model)
{
    for (int i = 0; i < model->n_inputs; i++)
        if (model->inputs[i].batched)
            return true;
    return false;
}

void resolve_batch(Model *model)
{
    Settings *settings = &model->settings;
    if (!settings->batch && !settings->microbatch && model->loss && has_batched_input(model))
        fail(model->path, "the batch size is not given" NOTE
                          "add \"train\": {\"batch\": 32} to the file, or pass --batch 32");
    if (!settings->batch)
        settings->batch = MAX(settings->microbatch, 1);
    if (!settings->microbatch)
        settings->microbatch = settings->batch;
    if (settings->batch % settings->microbatch)
        fail(model->path,
             "microbatch %" PRId64 " does not divide batch %" PRId64 NOTE
             "set them in 'train', or with --batch and --microbatch",
             settings->microbatch, settings->batch);
    if (settings->batch / settings->microbatch > MAX_MICROBATCHES)
        fail(model->path,
             "batch %" PRId64 " and microbatch %" PRId64 " make more than %d microbatches a step",
             settings->batch, settings->microbatch, MAX_MICROBATCHES);

    for (int i = 0; i < model->n_inputs; i++) {
        ModelInput *input = &model->inputs[i];
        if (input->batched)
            input->type.dims[0] = settings->microbatch;
        if (type_too_large(input->type))
            fail(format("%s: inputs %s", model->path, quoted(input->name)),
                 "a microbatch, %s, has more than %" PRId64 " elements", type_text(input->type),
                 MAX_ELEMENTS);
    }
}
