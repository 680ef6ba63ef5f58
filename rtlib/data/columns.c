/* Binds tensors to inputs, and cuts runs of tokens into sequences. No sequence spans two shards. */
#include "rtlib/data/columns.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/data/origin.h"
#include "rtlib/nearest.h"

/* Values are checked as they are read. This much of an input is also checked before the first
 * step, which finds a wrong type early without reading a large file whole. */
#define EARLY_CHECK_BYTES (64 << 20)

RtText rt_input_text(const RtInput *input)
{
    return rt_type_text(&input->type, input->batched ? "rows" : NULL);
}

int64_t rt_input_row_size(const RtInput *input)
{
    return rt_extent(input->type.rank - input->batched, input->type.dims + input->batched, 1);
}

int64_t rt_input_row_bytes(const RtInput *input)
{
    return rt_input_row_size(input) * rt_element_size(input->type.element);
}

/* Axes of size 1 do not change where any element lies. */
static bool shape_fits(const RtArray *array, const RtInput *input)
{
    const RtType *type = &input->type;
    if (array->rank < input->batched)
        return false;
    for (int found = input->batched, needed = input->batched;; found++, needed++) {
        while (found < array->rank && array->dims[found] == 1)
            found++;
        while (needed < type->rank && type->dims[needed] == 1)
            needed++;
        if (found == array->rank || needed == type->rank)
            return found == array->rank && needed == type->rank;
        if (array->dims[found] != type->dims[needed])
            return false;
    }
}

/* A flat row takes any shape of its size. Other shapes must agree, or channels could be misread. */
void rt_input_check_shape(const RtInput *input, const RtArray *array)
{
    bool flattens = input->batched && input->type.rank == 2 && array->rank > 2 &&
                    rt_extent(array->rank - 1, array->dims + 1, 1) == input->type.dims[1];
    if (!flattens && !shape_fits(array, input))
        rt_fail("%s: tensor '%s' is %s, but the model needs %s", array->file, array->name,
                rt_array_text(array).text, rt_input_text(input).text);
}

void rt_input_fail_missing(const RtInput *input, const char *where, const char *key, json_t *names,
                           const char *advice)
{
    RtNearest search = {.word = key};
    RtText found = {""};
    const char *name;
    json_t *entry;
    json_object_foreach (names, name, entry) {
        rt_nearest_consider(&search, name);
        rt_text_append(&found, "%s'%s'", *found.text ? ", " : "\n  note: found ", name);
    }
    rt_fail("%s: there is no tensor '%s', which the model needs as %s%s%s%s", where, key,
            rt_input_text(input).text, rt_nearest_hint(&search).text, found.text, advice);
}

/* Each sequence needs one token more than it holds, which is its last label. */
static void cut_with_labels(const RtInput *input, RtShard *shard)
{
    const RtArray *array = &shard->taken.array;
    int64_t length = shard->stride;
    if (array->rank == 1) {
        shard->rows = rt_most(array->dims[0] - 1, 0) / length;
    } else if (array->rank == 2 && array->dims[1] == length + 1) {
        shard->rows = array->dims[0];
        shard->stride = length + 1;
    } else {
        rt_fail("%s: tensor '%s' is %s, but sequences of %s with their next tokens need one flat "
                "run of tokens, or rows of %" PRId64,
                array->file, array->name, rt_array_text(array).text, rt_input_text(input).text,
                length + 1);
    }
}

static RtShard cut_rows(const RtPlan *plan, const RtOrigin *origin, int index, RtTaken taken)
{
    const RtInput *input = &plan->inputs[index];
    const RtArray *array = &taken.array;
    RtShard shard = {taken, .start = index == origin->next, .stride = rt_input_row_size(input)};
    bool takes_tokens = origin->input != RT_NONE && input->batched && shard.stride > 0 &&
                        (input->type.element == RT_I32 || input->type.element == RT_I64);
    if (origin->next != RT_NONE) {
        cut_with_labels(input, &shard);
    } else if (takes_tokens && array->rank == 1) {
        shard.rows = array->dims[0] / shard.stride;
    } else {
        rt_input_check_shape(input, array);
        shard.rows = input->batched ? array->dims[0] : 1;
    }
    return shard;
}

static void bind_tensor(RtColumns *columns, const char *text, const RtOrigin *origin, int index,
                        const char *key)
{
    if (!rt_task_reads(columns->task, index))
        return;
    const RtInput *input = &columns->plan->inputs[index];
    const RtShelf *shelf = &columns->shelves[columns->n_shelves - 1];
    RtColumn *column = &columns->columns[index];
    if (column->origin && (column->origin != text || !input->batched))
        rt_fail("input '%s' is in both %s and %s; give it once", input->name,
                column->shards[0].taken.array.file, shelf->file->path);
    RtShard shard = cut_rows(columns->plan, origin, index, rt_shelf_take(shelf, key, input->name));
    shard.first_row = column->rows;
    if (ckd_add(&column->rows, column->rows, shard.rows) || column->rows > RT_MAX_ROWS)
        rt_fail("%s: input '%s' has more than 2^56 rows", shelf->file->path, input->name);

    const RtArray *array = &shard.taken.array;
    int width = rt_format_size(array->format);
    int64_t count = rt_least(rt_extent(array->rank, array->dims, 1),
                             (EARLY_CHECK_BYTES - column->checked_bytes) / width);
    rt_array_check_range(array, 0, count, input->type.element);
    column->checked_bytes += count * width;

    column->origin = text;
    column->row_size = rt_input_row_size(input);
    column->shards = rt_grow(column->shards, column->n_shards, sizeof *column->shards);
    column->shards[column->n_shards++] = shard;
}

/* Without a key, it is the tensor that has the input's name, or else the only one. */
static const char *choose_key(const RtShelf *shelf, const RtInput *input, const char *key)
{
    if (!shelf->names)
        return key;
    if (!key && json_object_size(shelf->names) == 1)
        return json_object_iter_key(json_object_iter(shelf->names));
    key = key ? key : input->name;
    if (!json_object_get(shelf->names, key))
        rt_input_fail_missing(input, shelf->file->path, key, shelf->names, "");
    return key;
}

static void add_file(RtColumns *columns, const char *text, const RtOrigin *origin, const char *path)
{
    const RtPlan *plan = columns->plan;
    columns->shelves = rt_grow(columns->shelves, columns->n_shelves, sizeof *columns->shelves);
    RtShelf *shelf = &columns->shelves[columns->n_shelves];
    *shelf = rt_shelf_open(path, origin->input != RT_NONE);
    columns->n_shelves++;
    if (origin->input != RT_NONE) {
        const char *key = choose_key(shelf, &plan->inputs[origin->input], origin->key);
        bind_tensor(columns, text, origin, origin->input, key);
        bind_tensor(columns, text, origin, origin->next, key);
    } else if (!shelf->names) {
        bind_tensor(columns, text, origin, rt_origin_input_of(plan, path), NULL);
    } else {
        int n_found = 0;
        for (int i = 0; i < plan->n_inputs; i++) {
            if (json_object_get(shelf->names, plan->inputs[i].name)) {
                bind_tensor(columns, text, origin, i, plan->inputs[i].name);
                n_found++;
            }
        }
        if (n_found == 0 && origin->n_paths > 1 && plan->n_inputs > 0)
            rt_input_fail_missing(plan->inputs, path, plan->inputs->name, shelf->names, "");
    }
}

static void check_pair(const RtInput *tokens, const RtInput *labels)
{
    if (tokens == labels || !tokens->batched || !labels->batched ||
        rt_input_row_size(tokens) != rt_input_row_size(labels) || rt_input_row_size(tokens) == 0)
        rt_fail("tokens and their labels need two inputs with rows of one length, but '%s' is %s "
                "and '%s' is %s",
                tokens->name, rt_input_text(tokens).text, labels->name, rt_input_text(labels).text);
}

void rt_columns_add(RtColumns *columns, const char *origin)
{
    RtOrigin parsed = rt_origin_parse(columns->plan, origin);
    if (parsed.next != RT_NONE)
        check_pair(&columns->plan->inputs[parsed.input], &columns->plan->inputs[parsed.next]);
    for (int i = 0; i < parsed.n_paths; i++)
        add_file(columns, origin, &parsed, parsed.paths[i]);
    rt_origin_free(&parsed);
}

RtColumns *rt_columns_open(const RtPlan *plan, RtTask task)
{
    RtColumns *columns = rt_allocate(1, sizeof *columns);
    *columns = (RtColumns){plan, &plan->tasks[task],
                           .columns = rt_allocate(plan->n_inputs, sizeof(RtColumn))};
    return columns;
}

void rt_columns_close(RtColumns *columns)
{
    for (int i = 0; i < columns->plan->n_inputs; i++) {
        for (int j = 0; j < columns->columns[i].n_shards; j++)
            free(columns->columns[i].shards[j].taken.owned);
        free(columns->columns[i].shards);
    }
    for (int i = 0; i < columns->n_shelves; i++)
        rt_shelf_close(&columns->shelves[i]);
    free(columns->shelves);
    free(columns->columns);
    free(columns);
}

const RtShard *rt_column_locate(const RtColumn *column, int64_t row, int64_t *element)
{
    int low = 0;
    for (int high = column->n_shards; high - low > 1;) {
        int middle = low + (high - low) / 2;
        *(column->shards[middle].first_row <= row ? &low : &high) = middle;
    }
    const RtShard *shard = &column->shards[low];
    *element = shard->start + (row - shard->first_row) * shard->stride;
    return shard;
}
