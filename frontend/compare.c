/* A tensor's error is the root mean square of its differences, over that of the plain tensor. A
 * gradient that is zero but for rounding has no size to go by, so a share of the largest of its
 * kind is added to each size. */
#include "frontend/compare.h"

#include <dirent.h>
#include <float.h>

#include <math.h>
#include <string.h>

#include "codegen/emit.h"
#include "rtlib/tensors/safetensors.h"

enum { MOST_LISTED = 20 };
#define FLOOR_SHARE 0.01
#define ROUNDING (2 * FLT_EPSILON) /* of a weight, which hides any smaller change */

static Record **slot_of(Run *run, RtWatchRole role, const char *name, int place)
{
    const char *key = format("%d %d %s", role, place, name);
    return (Record **)table_slot(&run->by_key, key, strlen(key));
}

/* Nodes that work in place give several values one name. */
static Record **slot_like(Run *run, const Record *record)
{
    RtWatchRole role = record->head.role;
    return slot_of(run, role, record->name,
                   role == RT_WATCH_VALUE  ? record->head.position
                   : role == RT_WATCH_DUMP ? record->head.microbatch
                                           : 0);
}

static int64_t count_of(const RtType *type)
{
    return rt_extent(type->rank, type->dims, 1);
}

static void add_record(Run *run, Record *record)
{
    Record **slot = slot_like(run, record);
    if (!*slot)
        PUSH(permanent, run->in_order, run->count, *slot = record);
    else if (record->head.role == RT_WATCH_DUMP)
        **slot = *record;
    else if (record->head.role == RT_WATCH_GRADIENT)
        for (int64_t i = 0; i < count_of(&record->head.type); i++)
            ((float *)(*slot)->values)[i] += ((const float *)record->values)[i];
}

static void *read_bytes(FILE *file, int64_t size)
{
    void *bytes = NEW(permanent, char, size);
    REQUIRE(fread(bytes, 1, (size_t)size, file) == (size_t)size);
    return bytes;
}

static void read_records(Run *run)
{
    run->by_key.arena = permanent;
    DIR *folder = opendir(run->records);
    REQUIRE(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!strstr(entry->d_name, ".records"))
            continue;
        FILE *file = fopen(format("%s/%s", run->records, entry->d_name), "re");
        REQUIRE(file);
        for (Record record; fread(&record.head, sizeof record.head, 1, file) == 1;) {
            record.name = read_bytes(file, record.head.name_bytes);
            record.values = read_bytes(file, rt_type_bytes(&record.head.type));
            add_record(run, arena_copy(permanent, &record, 1, sizeof record));
        }
        fclose(file);
    }
    closedir(folder);
}

static Record read_saved(const RtSafetensors *file, const char *name)
{
    RtArray array;
    REQUIRE(rt_safetensors_find(file, name, &array) && array.rank <= RT_MAX_RANK);
    Record record = {.head.type.rank = array.rank, .name = name};
    while (rt_format_of(record.head.type.element) != array.format)
        REQUIRE(record.head.type.element++ < RT_BOOL);
    memcpy(record.head.type.dims, array.dims, (size_t)array.rank * sizeof *array.dims);
    record.values = arena_copy(permanent, array.bytes, (size_t)rt_type_bytes(&record.head.type), 1);
    return record;
}

static double element_at(const Record *record, int64_t index)
{
    switch (record->head.type.element) {
    case RT_F32:
        return ((const float *)record->values)[index];
    case RT_I32:
        return ((const int32_t *)record->values)[index];
    case RT_I64:
        return (double)((const int64_t *)record->values)[index];
    default:
        return record->values[index];
    }
}

typedef struct {
    const char *name;
    double difference, size; /* root mean squares */
} Finding;

/* Tensors that are judged together. */
typedef struct {
    const char *title;
    bool has_floor;
    int count;
    Finding *findings;
} Kind;

/* A weight is judged by its change from `start`. Adam takes a full step on a gradient that is all
 * rounding, so the elements where `gradient` is within `noise` are left out. */
typedef struct {
    const Record *start, *gradient;
    double noise;
} Update;

static void measure(Kind *kind, const Record *layout, const Record *plain, Update update)
{
    int64_t count = count_of(&plain->head.type);
    REQUIRE(count == count_of(&layout->head.type));
    double differences = 0, sizes = 0;
    for (int64_t i = 0; i < count; i++) {
        double a = element_at(layout, i), b = element_at(plain, i);
        if (update.gradient && fabs(element_at(update.gradient, i)) < update.noise)
            continue;
        if (!isfinite(a) || !isfinite(b)) {
            differences += a == b || (isnan(a) && isnan(b)) ? 0 : INFINITY;
            continue;
        }
        double difference = fmax(fabs(a - b) - (update.start ? ROUNDING * fabs(b) : 0), 0);
        double size = b - (update.start ? element_at(update.start, i) : 0);
        differences += difference * difference;
        sizes += size * size;
    }
    PUSH(permanent, kind->findings, kind->count,
         (Finding){plain->name, sqrt(differences / (double)MAX(count, 1)),
                   sqrt(sizes / (double)MAX(count, 1))});
}

static double floor_of(const Kind *kind)
{
    double largest = 0;
    for (int i = 0; kind->has_floor && i < kind->count; i++)
        largest = fmax(largest, kind->findings[i].size);
    return FLOOR_SHARE * largest;
}

/* Returns how many differ. */
static int report(const Kind *kind, double tolerance)
{
    double floor = floor_of(kind), worst = 0;
    const char *worst_name = NULL, *listed = "";
    int differing = 0;
    for (const Finding *own = kind->findings; own && own < kind->findings + kind->count; own++) {
        double error = own->difference > 0 ? own->difference / (own->size + floor) : 0;
        worst_name = error > worst ? own->name : worst_name;
        worst = fmax(worst, error);
        if (error > tolerance && differing++ < MOST_LISTED)
            listed = format("%s      %s differs by %.1e\n", listed, quoted(own->name), error);
    }
    if (kind->count)
        printf("%6d %-24s %s\n%s", kind->count, kind->title,
               worst_name ? format("largest error %.1e, in %s", worst, quoted(worst_name))
                          : "equal",
               listed);
    if (differing > MOST_LISTED)
        printf("      and %d more\n", differing - MOST_LISTED);
    return differing;
}

enum { VALUES, VALUE_GRADIENTS, GRADIENTS, RESULTS, N_KINDS };

static void measure_records(Comparison *comparison, Kind *kinds)
{
    for (int i = 0; i < comparison->plain.count; i++) {
        const Record *plain = comparison->plain.in_order[i];
        const Record *layout = *slot_like(&comparison->layout, plain);
        bool of_parameter = plain->head.role == RT_WATCH_GRADIENT;
        REQUIRE(layout || !of_parameter);
        if (layout) /* or it lives only inside a library call there */
            measure(&kinds[of_parameter                         ? GRADIENTS
                           : strncmp(plain->name, "d.", 2) == 0 ? VALUE_GRADIENTS
                                                                : VALUES],
                    layout, plain, (Update){0});
    }
}

static void measure_results(Comparison *comparison, Kind *kinds)
{
    const Model *model = comparison->model;
    RtSafetensors layout = rt_safetensors_open(comparison->layout.results),
                  plain = rt_safetensors_open(comparison->plain.results),
                  start = rt_safetensors_open(comparison->start);
    Table gradients = {.arena = permanent};
    for (int i = 0; i < kinds[GRADIENTS].count; i++)
        table_set(&gradients, kinds[GRADIENTS].findings[i].name, &kinds[GRADIENTS].findings[i]);
    double floor = floor_of(&kinds[GRADIENTS]);
    for (int i = 0; i < (model->loss ? model->n_tensors : model->n_outputs); i++) {
        const char *name = model->loss ? model->tensors[i]->name : model->outputs[i];
        Record ours = read_saved(&layout, name), theirs = read_saved(&plain, name);
        Record before = model->loss ? read_saved(&start, name) : theirs;
        Update update = {.start = model->loss ? &before : NULL};
        const Finding *gradient = table_get(&gradients, printable(name));
        if (gradient && model->settings.optimizer.kind != OPTIMIZER_SGD) {
            update.gradient = *slot_of(&comparison->plain, RT_WATCH_GRADIENT, gradient->name, 0);
            update.noise = comparison->tolerance * (gradient->size + floor);
        }
        measure(&kinds[RESULTS], &ours, &theirs, update);
    }
    rt_safetensors_close(&start);
    rt_safetensors_close(&plain);
    rt_safetensors_close(&layout);
}

bool compare_runs(Comparison *comparison)
{
    bool trains = comparison->model->loss != NULL;
    Kind kinds[N_KINDS] = {
        {.title = "values"},
        {"gradients of values", .has_floor = true},
        {"gradients of parameters", .has_floor = true},
        {trains ? "parameters and buffers" : "predictions", .has_floor = trains}};
    read_records(&comparison->layout);
    read_records(&comparison->plain);
    measure_records(comparison, kinds);
    measure_results(comparison, kinds);
    int differing = 0;
    for (int i = 0; i < N_KINDS; i++)
        differing += report(&kinds[i], comparison->tolerance);
    if (differing)
        printf("the layout differs from one plain stage in %d tensor%s, by more than %g\n",
               differing, differing > 1 ? "s" : "", comparison->tolerance);
    else
        printf("the layout agrees with one plain stage, to within %g\n", comparison->tolerance);
    return !differing;
}

/* ---- Dumps ---- */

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
    const Record *first = *slot_of(run, RT_WATCH_DUMP, printable(name), 0);
    if (!first)
        return;
    int count = 1;
    while (*slot_of(run, RT_WATCH_DUMP, first->name, count))
        count++;
    int64_t bytes = rt_type_bytes(&first->head.type);
    char *values = NEW(permanent, char, count *bytes);
    for (int i = 0; i < count; i++)
        memcpy(values + i * bytes, (*slot_of(run, RT_WATCH_DUMP, first->name, i))->values,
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
        const Record *gradient = *slot_of(run, RT_WATCH_GRADIENT, printable(name), 0);
        if (gradient)
            add_dump(&file, gradient_name, gradient, 0, gradient->values);
        add_microbatches(&file, run, name);
        add_microbatches(&file, run, gradient_name);
    }
    rt_safetensors_close(&start);
    replace_files(1, &(File){.path = path, .weights = &file});
    printf("saved %d tensor%s to %s\n", file.n_tensors, file.n_tensors == 1 ? "" : "s", path);
}
