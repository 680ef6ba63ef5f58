/* Loads and saves weights by the model's names. A default is a function of the seed, the name and
 * the element's row-major index, so no layout changes it. */
#include "rtlib/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/device.h"
#include "rtlib/nearest.h"
#include "rtlib/objection.h"
#include "rtlib/tensors/strided.h"
#include "rtlib/tensors/writer.h"

#define NAMES_SHOWN 8

typedef struct {
    uint64_t key;
    float scale;
} Draw;

static void draw_constant(const void *context, int64_t first, int64_t count, float *values)
{
    const Draw *draw = context;
    for (int64_t i = 0; i < count; i++)
        values[i] = draw->scale;
}

/* Strictly between 0 and 1, and symmetric about a half. */
static float unit_interval(uint32_t bits)
{
    return ((bits >> 9) + 0.5f) * 0x1p-23f;
}

static void draw_uniform(const void *context, int64_t first, int64_t count, float *values)
{
    const Draw *draw = context;
    for (int64_t i = 0; i < count; i++)
        values[i] = draw->scale * (2 * unit_interval(rt_splitmix(draw->key, first + i)) - 1);
}

/* The Box-Muller transform, which gives two elements at a time. */
static void draw_normal(const void *context, int64_t first, int64_t count, float *values)
{
    const Draw *draw = context;
    for (int64_t i = -(first % 2); i < count; i += 2) {
        uint64_t bits = rt_splitmix(draw->key, (first + i) / 2);
        float radius = draw->scale * sqrtf(-2 * logf(unit_interval(bits >> 32)));
        float sine, cosine;
        sincosf(2 * (float)M_PI * unit_interval(bits), &sine, &cosine);
        if (i >= 0)
            values[i] = radius * cosine;
        if (i + 1 < count)
            values[i + 1] = radius * sine;
    }
}

static void store_default(const RtProcess *process, const RtTensor *tensor, float *group)
{
    static RtSource *const sources[] = {
        [RT_INIT_CONSTANT] = draw_constant,
        [RT_INIT_NORMAL] = draw_normal,
        [RT_INIT_UNIFORM] = draw_uniform,
    };
    Draw draw = {rt_splitmix(process->options->seed, 0), tensor->init_value};
    for (const char *letter = tensor->name; *letter; letter++)
        draw.key = rt_splitmix(draw.key, (unsigned char)*letter);
    rt_strided_store(tensor, group, sources[tensor->init], &draw);
}

typedef struct {
    int count;
    RtText text;
} Names;

static void add_name(Names *names, const char *name)
{
    if (names->count < NAMES_SHOWN)
        rt_text_append(&names->text, "%s%s", names->count ? ", " : "", name);
    else if (names->count == NAMES_SHOWN)
        rt_text_append(&names->text, ", ...");
    names->count++;
}

static void print_names(const char *path, const char *verb, const Names *names, const char *remark)
{
    if (names->count)
        printf("%s: %s %d tensor%s %s: %s\n", path, verb, names->count,
               names->count == 1 ? "" : "s", remark, names->text.text);
}

/* `nearest` considers each of them. */
static Names unknown_names(const RtPlan *plan, const RtSafetensors *file, RtNearest *nearest)
{
    json_t *unknown = json_copy(file->tensors), *entry;
    for (int i = 0; i < plan->n_tensors; i++)
        json_object_del(unknown, plan->tensors[i].name);
    for (int i = 0; i < plan->n_aliases; i++)
        json_object_del(unknown, plan->aliases[i].name);
    Names names = {0};
    const char *name;
    json_object_foreach (unknown, name, entry) {
        add_name(&names, name);
        if (nearest) /* the file's own copy of the name outlasts `unknown` */
            rt_nearest_consider(nearest,
                                json_object_iter_key(json_object_iter_at(file->tensors, name)));
    }
    json_decref(unknown);
    return names;
}

/* Under any of its names. False for a file that is not open. */
static bool find_tensor(const RtPlan *plan, const RtSafetensors *file, int index, RtArray *array)
{
    const RtTensor *tensor = &plan->tensors[index];
    const RtType *type = &tensor->type;
    bool found = rt_safetensors_find(file, tensor->name, array);
    for (int i = 0; !found && i < plan->n_aliases; i++)
        found = plan->aliases[i].tensor == index &&
                rt_safetensors_find(file, plan->aliases[i].name, array);
    if (found && !rt_array_has_shape(array, type))
        rt_fail("%s: tensor '%s' is %s, but the model needs %s", file->path, array->name,
                rt_array_text(array).text, rt_type_text(type, NULL).text);
    return found;
}

/* Every process checks every tensor, so that the same error is named whichever is first. */
static void check_file(const RtProcess *process, const RtSafetensors *file)
{
    const RtPlan *plan = process->plan;
    Names defaulted = {0}, unknown = unknown_names(plan, file, NULL);
    for (int i = 0; i < plan->n_tensors; i++) {
        const RtTensor *tensor = &plan->tensors[i];
        const RtType *type = &tensor->type;
        RtArray array;
        if (find_tensor(plan, file, i, &array)) {
            rt_array_check_values(&array, RT_F32);
        } else if (tensor->init_stated) {
            add_name(&defaulted, tensor->name);
        } else {
            RtNearest nearest = {.word = tensor->name};
            unknown_names(plan, file, &nearest);
            if (nearest.nearest)
                unknown = (Names){0};
            rt_fail("%s: there is no tensor '%s', which the model needs as %s%s\n"
                    "  note: only a tensor with an \"init\" in the model file may be left out%s%s",
                    file->path, tensor->name, rt_type_text(type, NULL).text,
                    rt_nearest_hint(&nearest).text,
                    unknown.count ? "\n  note: the model has no use for " : "", unknown.text.text);
        }
    }
    if (process->place.rank == 0 && !process->place.embedded) {
        print_names(file->path, "using the model's own init for", &defaulted, "not in this file");
        print_names(file->path, "ignoring", &unknown, "not in the model");
    }
}

static void check_stored(const RtPlan *plan, RtWeightFiles *files, int index)
{
    RtArray array;
    if (!files->stored.mapping)
        files->stored = rt_safetensors_open(files->stored_path.text);
    if (!find_tensor(plan, &files->stored, index, &array))
        rt_fail("%s: there is no tensor '%s'\n  note: compile the model again", files->stored.path,
                plan->tensors[index].name);
}

void rt_weights_open(const RtProcess *process, const char *path, RtWeightFiles *files)
{
    const RtPlan *plan = process->plan;
    files->stored_path = rt_files_join(process->place.folder, RT_INITIAL_WEIGHTS);
    if (path) {
        files->given = rt_safetensors_open(path);
        check_file(process, &files->given);
    }
    for (int i = 0; i < plan->n_tensors; i++) {
        const RtTensor *tensor = &plan->tensors[i];
        RtArray array;
        if (strcmp(tensor->name, RT_METADATA_KEY) == 0)
            rt_fail("safetensors reserves the name '%s'; rename that tensor", RT_METADATA_KEY);
        if (tensor->init == RT_INIT_STORED && rt_process_holds(process, tensor->group) &&
            !find_tensor(plan, &files->given, i, &array))
            check_stored(plan, files, i);
    }
}

static void fill_tensor(const RtProcess *process, const RtWeightFiles *files, int index,
                        float *group)
{
    const RtTensor *tensor = &process->plan->tensors[index];
    const RtSafetensors *file = &files->given;
    RtArray array;
    if (!find_tensor(process->plan, file, index, &array)) {
        if (tensor->init != RT_INIT_STORED) {
            store_default(process, tensor, group);
            return;
        }
        file = &files->stored;
        find_tensor(process->plan, file, index, &array);
    }
    rt_strided_store_array(tensor, group, &array);
    rt_safetensors_evict(file);
}

void rt_weights_fill(RtProcess *process, const RtWeightFiles *files)
{
    const RtPlan *plan = process->plan;
    for (int group = 0; group < plan->n_groups; group++) {
        if (!rt_process_holds(process, group) || !plan->groups[group].versions)
            continue;
        float *version = rt_process_version(process, group, 0);
        int64_t bytes = plan->groups[group].size * sizeof(float);
        float *values = rt_device_borrow(process, version, bytes);
        for (int i = 0; i < plan->n_tensors; i++)
            if (plan->tensors[i].group == group)
                fill_tensor(process, files, i, values);
        rt_device_give_back(process, version, bytes, values, true);
    }
}

void rt_weights_close(RtWeightFiles *files)
{
    rt_safetensors_close(&files->given);
    rt_safetensors_close(&files->stored);
}

void rt_weights_load(RtProcess *process)
{
    RtWeightFiles files = {0};
    rt_weights_open(process, process->options->init, &files);
    rt_weights_fill(process, &files);
    rt_weights_close(&files);
}

/* A finite gradient can still overflow an update or a statistic. Minus infinity passes, since that
 * is what masks are made of. */
void rt_weights_check(const RtPlan *plan, const RtTensor *tensor, const float *values,
                      int64_t count, int64_t step)
{
    if (step == 0 || plan->groups[tensor->group].sum_versions == 0)
        return;
    int64_t sound = 0;
    for (int64_t i = 0; i < count; i++)
        sound += values[i] < INFINITY;
    if (sound < count)
        rt_object("tensor '%s' is not finite after step %" PRId64 ", so that state was not saved\n"
                  "  note: check the data and the starting weights, or lower the learning rate",
                  tensor->name, step);
}

typedef struct {
    const RtProcess *process;
    const RtWriter *writer;
    int tensor;
} Saving;

static void save_piece(void *context, int64_t first, int64_t count, const float *values)
{
    const Saving *saving = context;
    const RtPlan *plan = saving->process->plan;
    int64_t offset = first * sizeof *values, bytes = count * sizeof *values;
    rt_weights_check(plan, &plan->tensors[saving->tensor], values, count, saving->process->updates);
    rt_writer_put(saving->writer, saving->tensor, offset, values, bytes);
    for (int i = 0; i < plan->n_aliases; i++)
        if (plan->aliases[i].tensor == saving->tensor)
            rt_writer_put(saving->writer, plan->n_tensors + i, offset, values, bytes);
}

static void save_group(RtProcess *process, int group, const RtWriter *writer)
{
    const RtPlan *plan = process->plan;
    float *version = rt_process_version(process, group, process->updates);
    int64_t bytes = plan->groups[group].size * sizeof(float);
    float *values = rt_device_borrow(process, version, bytes);
    for (int i = 0; i < plan->n_tensors; i++)
        if (plan->tensors[i].group == group)
            rt_strided_load(&plan->tensors[i], values, save_piece, &(Saving){process, writer, i});
    rt_device_give_back(process, version, bytes, values, false);
}

static RtWriter *open_writer(RtProcess *process, const char *path)
{
    const RtPlan *plan = process->plan;
    int n_entries = plan->n_tensors + plan->n_aliases;
    RtEntry *entries = rt_allocate(n_entries, sizeof *entries);
    RT_ON_FAILURE(free, entries);
    for (int i = 0; i < plan->n_tensors; i++)
        entries[i] = (RtEntry){plan->tensors[i].name, plan->tensors[i].type};
    for (int i = 0; i < plan->n_aliases; i++)
        entries[plan->n_tensors + i] =
            (RtEntry){plan->aliases[i].name, plan->tensors[plan->aliases[i].tensor].type};
    RtWriter *writer = rt_writer_open(process, path, n_entries, entries);
    free(entries);
    return writer;
}

void rt_weights_save(RtProcess *process, const char *path, const char *contents)
{
    const RtPlan *plan = process->plan;
    RtWriter *writer = open_writer(process, path);
    RT_ON_FAILURE(rt_writer_free, writer);
    for (int i = 0; i < plan->n_groups; i++)
        if (process->groups[i].team.self == 0 && plan->groups[i].versions)
            save_group(process, i, writer);
    rt_writer_close(writer, true, contents);
}
