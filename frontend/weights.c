/* What a model's tensors start as, and which of them train. */
#include <fnmatch.h>
#include <stdarg.h>
#include <string.h>

#include "frontend/reader.h"
#include "ir/diagnostic.h"
#include "rtlib/tensors/safetensors.h"

/* The runtime's reader of safetensors ends with this. */
void rt_fail(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fail("pipecc", "%s", message);
}

static _Noreturn void fail_missing(const RtSafetensors *file, const char *name)
{
    Suggestion suggestion = {.word = name};
    const char *key;
    json_t *entry;
    json_object_foreach (file->tensors, key, entry)
        suggestion_consider(&suggestion, key);
    fail(file->path,
         "there is no tensor %s%s" NOTE "only a tensor with an \"init\" may be left out",
         quoted(name), suggestion_text(&suggestion));
}

void read_weights(Model *model, const char *path)
{
    RtSafetensors file = rt_safetensors_open(path);
    for (int i = 0; i < model->n_tensors; i++) {
        Tensor *tensor = model->tensors[i];
        RtArray array;
        bool found = rt_safetensors_find(&file, tensor->name, &array);
        for (int j = 0; !found && j < tensor->n_aliases; j++)
            found = rt_safetensors_find(&file, tensor->aliases[j], &array);
        if (!found && !tensor->init_stated)
            fail_missing(&file, tensor->name);
        if (!found)
            continue;
        if (array.rank != tensor->type.rank ||
            memcmp(array.dims, tensor->type.dims, (size_t)array.rank * sizeof *array.dims) != 0)
            fail(path, "tensor %s is %s, but the model needs %s", quoted(tensor->name),
                 rt_array_text(&array).text, type_text(tensor->type));
        rt_array_check_values(&array, RT_F32);
        Stored stored = {rt_format_name(array.format), array.bytes,
                         type_count(tensor->type) * rt_format_size(array.format)};
        tensor->init = (Init){INIT_STORED, .stored = stored};
        tensor->init_stated = true;
    }
    json_decref(file.tensors); /* the mapping stays */
}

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
