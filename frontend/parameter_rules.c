/* Settings that choose parameters by pattern: which train, and at what rate and decay. */
#include <fnmatch.h>
#include <string.h>

#include "frontend/reader.h"
#include "ir/diagnostic.h"

bool name_matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);
    if (strncmp(pattern, name, length) == 0 && (!name[length] || name[length] == '.'))
        return true;
    return fnmatch(pattern, name, 0) == 0 || fnmatch(format("%s.*", pattern), name, 0) == 0;
}

static bool tensor_matches(const char *pattern, const Tensor *tensor)
{
    for (int i = 0; i < tensor->n_aliases; i++)
        if (name_matches(pattern, tensor->aliases[i]))
            return true;
    return name_matches(pattern, tensor->name);
}

/* The last rule that matches holds. If the first says what trains, the rest starts frozen. */
void apply_freezing(Model *model, int n_rules, const FreezeRule *rules)
{
    for (int rule = 0; rule < n_rules; rule++) {
        Suggestion suggestion = {.word = rules[rule].pattern};
        bool matched = false;
        for (int i = 0; i < model->n_tensors; i++) {
            Tensor *tensor = model->tensors[i];
            if (tensor->role != TENSOR_PARAMETER)
                continue;
            bool matches = tensor_matches(suggestion.word, tensor);
            tensor->frozen =
                matches ? rules[rule].freezes : tensor->frozen || (rule == 0 && !rules[0].freezes);
            matched |= matches;
            suggestion_consider(&suggestion, tensor->name);
        }
        if (!matched)
            fail(model->path, "%s %s matches no parameter%s",
                 rules[rule].freezes ? "--freeze" : "--train", quoted(suggestion.word),
                 suggestion_text(&suggestion));
    }
}

static void apply_pattern(Model *model, const ParameterGroup *group, const char *pattern)
{
    Suggestion suggestion = {.word = pattern};
    bool matched = false;
    for (int i = 0; i < model->n_tensors; i++) {
        Tensor *tensor = model->tensors[i];
        if (tensor->role != TENSOR_PARAMETER)
            continue;
        suggestion_consider(&suggestion, tensor->name);
        if (!tensor_matches(pattern, tensor))
            continue;
        matched = true;
        if (group->tuning.scales_rate) {
            tensor->tuning.scales_rate = true;
            tensor->tuning.rate_scale = group->tuning.rate_scale;
        }
        if (group->tuning.sets_decay) {
            tensor->tuning.sets_decay = true;
            tensor->tuning.decay = group->tuning.decay;
        }
    }
    if (!matched)
        fail(group->place, "%s matches no parameter%s", quoted(pattern),
             suggestion_text(&suggestion));
}

/* For each setting, the last group that matches and states it holds. */
void apply_parameter_groups(Model *model)
{
    const Settings *settings = &model->settings;
    for (int i = 0; i < settings->n_parameter_groups; i++) {
        const ParameterGroup *group = &settings->parameter_groups[i];
        for (int j = 0; j < group->n_patterns; j++)
            apply_pattern(model, group, group->patterns[j]);
    }
}
