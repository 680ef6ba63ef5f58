/* Binds a task's inputs to tensors in files, and says which rows each microbatch gets.
 *
 * Training drops an epoch's short last batch. The other tasks pad a short last microbatch with
 * row 0, and evaluation then subtracts the padding with one more microbatch made of row 0 alone. */
#include "rtlib/data.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "rtlib/data/origin.h"
#include "rtlib/shuffle.h"

#define STANDARD_INPUT "-"
#define PREFETCH_ROWS 1024 /* enough requests at once to keep a disk busy */
#define CACHE_LINE 64
#define WARMED_BYTES 256 /* of the next row, after which the processor follows by itself */

/* Asking for rows ahead costs a system call each, so it is done only while the disk is in use. */
struct RtPrefetch {
    int64_t steps_ahead, last_look;
    long disk_use; /* at the step of the last look */
    bool has_looked, wanted;
};

bool rt_data_uses(const RtPlan *plan, const char *origin, const char *path)
{
    struct stat target, status;
    if (strcmp(origin, STANDARD_INPUT) == 0 || stat(path, &target) != 0)
        return false;
    RtOrigin parsed = rt_origin_parse(plan, origin);
    bool found = false;
    for (int i = 0; i < parsed.n_paths && !found; i++)
        found = stat(parsed.paths[i], &status) == 0 && S_ISREG(status.st_mode) &&
                status.st_dev == target.st_dev && status.st_ino == target.st_ino;
    rt_origin_free(&parsed);
    return found;
}

[[noreturn]] static void fail_missing(const RtData *data, const RtWords *origins,
                                      const RtInput *input)
{
    RtText where = {""};
    for (int i = 0; i < origins->count; i++)
        rt_text_append(&where, "%s%s", i ? ", " : "", origins->items[i]);
    json_t *names = json_object();
    for (int i = 0; i < data->files->n_shelves; i++)
        json_object_update(names, data->files->shelves[i].names);
    RtText advice = {""};
    rt_text_append(&advice, "\n  note: for a tensor of another name, give %s=FILE:TENSOR",
                   input->name);
    rt_input_fail_missing(input, where.text, input->name, names, advice.text);
}

/* One shard's file, or else the folder or the pattern. */
static const char *place_of(const RtColumn *column)
{
    return column->n_shards == 1 ? column->shards[0].taken.array.file : column->origin;
}

static const char *name_of(const RtColumn *column)
{
    return column->shards[0].taken.array.name;
}

/* Returns an input that has rows in files, or NULL if none does. */
static const RtColumn *check_inputs(const RtData *data, const RtWords *origins)
{
    const RtTaskPlan *task = &data->plan->tasks[data->task];
    const RtColumn *first = NULL;
    for (int i = 0; i < task->n_inputs; i++) {
        const RtInput *input = &data->plan->inputs[task->inputs[i]];
        const RtColumn *column = &data->files->columns[task->inputs[i]];
        bool streamed = data->stream && input->batched;
        if (streamed && column->origin)
            rt_fail("%s: input '%s' has rows, so it must come on standard input with the others",
                    place_of(column), input->name);
        if (data->stream && !streamed && !column->origin)
            rt_fail("input '%s' has no batch axis, so it cannot come on standard input\n"
                    "  note: give it in a file, with another --data",
                    input->name);
        if (!streamed && !column->origin)
            fail_missing(data, origins, input);
        if (streamed || !input->batched)
            continue;
        first = first ? first : column;
        if (column->rows != first->rows)
            rt_fail("%s: tensor '%s' has %" PRId64 " rows, but '%s' in %s has %" PRId64,
                    place_of(column), name_of(column), column->rows, name_of(first),
                    place_of(first), first->rows);
    }
    return first;
}

static void open_stream(RtData *data, const RtOptions *options)
{
    const RtTaskPlan *task = &data->plan->tasks[data->task];
    bool has_rows = false;
    for (int i = 0; i < task->n_inputs; i++)
        has_rows |= data->plan->inputs[task->inputs[i]].batched;
    if (data->task != RT_TRAIN)
        rt_fail("standard input can only feed training; give %s a file",
                data->task == RT_PREDICT ? "--predict's --data" : "--eval-data");
    if (!has_rows)
        rt_fail("the model has no input with a batch axis, so standard input has nothing to feed");
    if (options->epochs != RT_UNSET)
        rt_fail("standard input is read once, so it has no epochs\n"
                "  note: give --steps, or neither to train until it ends");
    data->stream = rt_stream_open();
}

static RtData start_data(const RtPlan *plan, RtTask task)
{
    int microbatches = plan->tasks[task].microbatches;
    return (RtData){plan, task, .batch = microbatches * plan->microbatch,
                    .total_weight = microbatches};
}

static int64_t count_rows(const RtData *data, const RtColumn *with_rows)
{
    bool training = data->task == RT_TRAIN;
    if (!with_rows)
        return training ? data->batch : data->plan->microbatch;
    if (with_rows->rows == 0)
        rt_fail("%s: tensor '%s' has no rows", place_of(with_rows), name_of(with_rows));
    if (training && with_rows->rows < data->batch)
        rt_fail("%s: tensor '%s' has %" PRId64 " rows, fewer than one batch of %" PRId64 "\n"
                "  note: compile with a smaller --batch",
                place_of(with_rows), name_of(with_rows), with_rows->rows, data->batch);
    return with_rows->rows;
}

static void divide_into_steps(RtData *data, int64_t rows)
{
    int64_t microbatch = data->plan->microbatch;
    int64_t per_step = data->plan->tasks[data->task].microbatches;
    bool training = data->task == RT_TRAIN;
    bool cancels = data->task == RT_EVALUATE && rows % microbatch != 0;
    data->rows = rows;
    data->microbatches =
        training ? rows / data->batch * per_step : rt_divide_up(rows, microbatch) + cancels;
    data->steps = rt_divide_up(data->microbatches, per_step);
    if (!training)
        data->total_weight = (double)rows / microbatch;
}

RtData rt_data_of_arrays(const RtPlan *plan, RtTask task, int64_t rows, void *const *arrays)
{
    RtData data = start_data(plan, task);
    data.arrays = arrays;
    divide_into_steps(&data, rows);
    return data;
}

RtData rt_data_open(const RtPlan *plan, RtTask task, const RtOptions *options)
{
    const RtWords *origins = task == RT_EVALUATE ? &options->eval_data : &options->data;
    RtData data = start_data(plan, task);
    data.shuffled = task == RT_TRAIN && !options->no_shuffle;
    data.seed = options->seed;
    data.files = rt_columns_open(plan, task);
    data.prefetch = rt_allocate(1, sizeof *data.prefetch);
    for (int i = 0; i < origins->count; i++) {
        if (strcmp(origins->items[i], STANDARD_INPUT) == 0)
            open_stream(&data, options);
        else
            rt_columns_add(data.files, origins->items[i]);
    }
    const RtColumn *with_rows = check_inputs(&data, origins);
    if (data.stream)
        data.steps = RT_MAX_STEPS;
    else
        divide_into_steps(&data, count_rows(&data, with_rows));
    data.prefetch->steps_ahead = 1 + rt_divide_up(PREFETCH_ROWS, data.batch);
    return data;
}

void rt_data_close(RtData *data)
{
    if (data->stream)
        rt_stream_close(data->stream);
    if (data->files)
        rt_columns_close(data->files);
    free(data->prefetch);
}

void rt_data_start(const RtData *data, RtProcess *process, int64_t first_step)
{
    if (data->stream)
        rt_stream_start(data->stream, process, first_step);
}

int64_t rt_data_admit(const RtData *data, int64_t wanted, int64_t oldest)
{
    return data->stream ? rt_stream_admit(data->stream, wanted, oldest) : wanted;
}

bool rt_data_is_ready(const RtData *data, int64_t wanted)
{
    return !data->stream || rt_stream_is_ready(data->stream, wanted);
}

int64_t rt_data_first_row(const RtData *data, int64_t step, int64_t microbatch)
{
    return step % data->steps * data->batch + microbatch * data->plan->microbatch;
}

float rt_data_weight(const RtData *data, int64_t step, int64_t microbatch)
{
    int64_t first = rt_data_first_row(data, step, microbatch), size = data->plan->microbatch;
    if (data->stream || first < data->rows)
        return 1;
    return first / size < data->microbatches ? (double)(data->rows - first) / size : 0;
}

/* Rows that lie one after another in a shard. */
typedef struct {
    const RtTaken *taken;
    int64_t element, rows;
} Run;

/* The longest run that starts with row `index` of the microbatch, and stays within it. */
static Run find_run(const RtData *data, const RtColumn *column, int64_t step, int64_t microbatch,
                    int64_t index)
{
    int64_t position = rt_data_first_row(data, step, microbatch) + index;
    int64_t row = position < data->rows ? position : 0;
    if (data->shuffled)
        row = rt_shuffled_row(data->seed, step / data->steps, data->rows, row);
    Run run = {.rows = 1};
    const RtShard *shard = rt_column_locate(column, row, &run.element);
    run.taken = &shard->taken;
    if (!data->shuffled && row == position && shard->stride == column->row_size)
        run.rows = rt_least(data->plan->microbatch - index, shard->first_row + shard->rows - row);
    return run;
}

static const char *bytes_of(Run run)
{
    return run.taken->array.bytes + run.element * rt_format_size(run.taken->array.format);
}

static bool disk_is_in_use(RtPrefetch *prefetch, int64_t step)
{
    if (llabs(step - prefetch->last_look) >= prefetch->steps_ahead || !prefetch->has_looked) {
        struct rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        long use = usage.ru_inblock + usage.ru_majflt;
        prefetch->wanted = !prefetch->has_looked || use != prefetch->disk_use;
        prefetch->has_looked = true;
        prefetch->last_look = step;
        prefetch->disk_use = use;
    }
    return prefetch->wanted;
}

static void prefetch_rows(const RtData *data, const RtColumn *column, int64_t step,
                          int64_t microbatch)
{
    for (int64_t done = 0; done < data->plan->microbatch;) {
        Run run = find_run(data, column, step, microbatch, done);
        if (run.taken->file)
            rt_mapping_prefetch(bytes_of(run), run.rows * column->row_size *
                                                   rt_format_size(run.taken->array.format));
        done += run.rows;
    }
}

static void convert(const RtTaken *taken, int64_t first, int64_t count, RtElement element,
                    void *values)
{
    rt_array_check_range(&taken->array, first, count, element);
    rt_array_read(&taken->array, first, count, element, values);
    if (taken->file)
        rt_mapping_check(taken->file);
}

static void read_rows(const RtData *data, int64_t step, int64_t microbatch, int input, char *values)
{
    const RtColumn *column = &data->files->columns[input];
    const RtInput *declared = &data->plan->inputs[input];
    int64_t rows = data->plan->microbatch, row_bytes = rt_input_row_bytes(declared);
    if (disk_is_in_use(data->prefetch, step))
        prefetch_rows(data, column, step + data->prefetch->steps_ahead, microbatch);
    Run next = find_run(data, column, step, microbatch, 0);
    for (int64_t done = 0; done < rows;) {
        Run run = next;
        char *to = values + done * row_bytes;
        done += run.rows;
        if (done < rows) {
            next = find_run(data, column, step, microbatch, done);
            for (int line = 0; line < WARMED_BYTES; line += CACHE_LINE)
                __builtin_prefetch(bytes_of(next) + line);
        }
        convert(run.taken, run.element, run.rows * column->row_size, declared->type.element, to);
    }
}

static void read_from_files(const RtData *data, int64_t step, int64_t microbatch, int input,
                            void *values)
{
    const RtColumn *column = &data->files->columns[input];
    const RtInput *declared = &data->plan->inputs[input];
    if (!column->origin)
        rt_fail("internal: a routine reads input '%s', which its task lacks", declared->name);
    if (declared->batched)
        read_rows(data, step, microbatch, input, values);
    else
        convert(&column->shards[0].taken, 0, column->row_size, declared->type.element, values);
}

/* An input with no batch axis counts as one row. */
static void read_from_array(const RtData *data, int64_t step, int64_t microbatch, int input,
                            char *values)
{
    const RtInput *declared = &data->plan->inputs[input];
    const char *array = data->arrays[input];
    int64_t row_bytes = rt_input_row_bytes(declared);
    if (row_bytes == 0)
        return;
    int64_t first = declared->batched ? rt_data_first_row(data, step, microbatch) : 0;
    int64_t rows = declared->batched ? data->plan->microbatch : 1;
    int64_t real_rows = rt_least(rows, data->rows - first);
    memcpy(values, array + first * row_bytes, real_rows * row_bytes);
    for (int64_t row = real_rows; row < rows; row++)
        memcpy(values + row * row_bytes, array, row_bytes);
}

void rt_data_read(const RtData *data, int64_t step, int64_t microbatch, int input, void *values)
{
    if (data->arrays)
        read_from_array(data, step, microbatch, input, values);
    else if (data->stream && data->plan->inputs[input].batched)
        rt_stream_read(data->stream, step, microbatch, input, values);
    else
        read_from_files(data, step, microbatch, input, values);
}
