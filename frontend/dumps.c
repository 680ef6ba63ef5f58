/* `pipecc verify --dump`: saves what a run recorded of the values that the user named. */
#include <string.h>

#include "codegen/emit.h"
#include "frontend/compare.h"

/* With `count` records, they are stacked along a new first axis. */
static void add_dump(Model *file, const char *name, const Record *first, int count, char *values)
{
    const RtType *own = &first->head.type;
    Tensor *tensor = NEW(permanent, Tensor, 1);
    *tensor = (Tensor){name, .type.rank = own->rank + (count > 0)};
    if (tensor->type.rank > MAX_RANK)
        fail("pipecc", "%s has too many axes to add one for the microbatches", quoted(name));
    tensor->type.dims[0] = count;
    memcpy(tensor->type.dims + (count > 0), own->dims, (size_t)own->rank * sizeof *own->dims);
    tensor->init = (Init){INIT_STORED, .stored = {rt_format_name(rt_format_of(own->element)),
                                                  values, MAX(count, 1) * rt_type_bytes(own)}};
    PUSH(permanent, file->tensors, file->n_tensors, tensor);
}

static void add_microbatches(Model *file, Run *run, const char *name)
{
    const Record *first = *record_slot(run, RT_WATCH_DUMP, printable(name), 0);
    if (!first)
        return;
    int count = 1;
    while (*record_slot(run, RT_WATCH_DUMP, first->name, count))
        count++;
    int64_t bytes = rt_type_bytes(&first->head.type);
    char *values = NEW(permanent, char, count *bytes);
    for (int i = 0; i < count; i++)
        memcpy(values + i * bytes, (*record_slot(run, RT_WATCH_DUMP, first->name, i))->values,
               (size_t)bytes);
    add_dump(file, name, first, count, values);
}

void save_dumps(Comparison *comparison, const char *path)
{
    const Settings *settings = &comparison->model->settings;
    Run *run = &comparison->layout;
    RtSafetensors start = rt_safetensors_open(comparison->start);
    Model file = {0};
    for (int i = 0; i < settings->n_dumped; i++) {
        const char *name = settings->dumped[i], *gradient_name = format("d.%s", name);
        RtArray array;
        if (rt_safetensors_find(&start, name, &array)) {
            Record weight = read_saved(&start, name);
            add_dump(&file, name, &weight, 0, weight.values);
        }
        const Record *gradient = *record_slot(run, RT_WATCH_GRADIENT, printable(name), 0);
        if (gradient)
            add_dump(&file, gradient_name, gradient, 0, gradient->values);
        add_microbatches(&file, run, name);
        add_microbatches(&file, run, gradient_name);
    }
    rt_safetensors_close(&start);
    replace_files(1, &(File){.path = path, .weights = &file});
    printf("saved %d tensor%s to %s\n", file.n_tensors, file.n_tensors == 1 ? "" : "s", path);
}
