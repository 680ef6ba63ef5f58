/* Takes the starting values of a model's tensors from a file. */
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

[[noreturn]] static void fail_missing(const RtSafetensors *file, const char *name)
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
