/* A tensor's error is the root mean square of its differences, over that of the plain tensor. A
 * gradient that is zero but for rounding has no size to go by, so a share of the largest of its
 * kind is added to each size. */
#include "frontend/compare.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/diagnostic.h"

enum { MOST_LISTED = 20 };
#define FLOOR_SHARE 0.01
#define ROUNDING (2 * FLT_EPSILON) /* of a weight, which hides any smaller change */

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
    int64_t count = record_count(plain);
    REQUIRE(count == record_count(layout));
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
        const Record *layout = *record_slot_like(&comparison->layout, plain);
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
            update.gradient =
                *record_slot(&comparison->plain, RT_WATCH_GRADIENT, gradient->name, 0);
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
