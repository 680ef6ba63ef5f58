/* Arrays are matched by name. Their type and length must be exact, as nothing else would show that
 * a pointer leads to the wrong thing. */
#include "rtlib/embed/arguments.h"

#include <inttypes.h>
#include <math.h>

#include "rtlib/nearest.h"
#include "rtlib/tasks.h"

#define MOST_BYTES (INT64_C(1) << 48) /* of an array, so that no sum of them overflows */

static_assert(PIPECC_MAX_RANK == RT_MAX_RANK && (int)PIPECC_F32 == RT_F32 &&
                  (int)PIPECC_I32 == RT_I32 && (int)PIPECC_I64 == RT_I64 &&
                  (int)PIPECC_BOOL == RT_BOOL,
              "the caller's types must be the runtime's");

/* One of a request's arrays. An input is described as an output is. */
static RtOutput array_at(const RtPlan *plan, int index)
{
    if (index >= plan->n_inputs)
        return plan->outputs[index - plan->n_inputs];
    const RtInput *input = &plan->inputs[index];
    return (RtOutput){input->name, input->type, input->batched ? 0 : RT_NONE};
}

/* ---- Describing ---- */

static PipeccTensor describe(const RtPlan *plan, int index)
{
    RtOutput array = array_at(plan, index);
    PipeccTensor tensor = {array.name, (PipeccType)array.type.element,
                           (int)rt_most(array.row_axis, -1), .rank = array.type.rank};
    memcpy(tensor.dims, array.type.dims, sizeof tensor.dims);
    if (array.row_axis >= 0)
        tensor.dims[array.row_axis] /= plan->microbatch;
    tensor.count = rt_extent(tensor.rank, tensor.dims, 1);
    return tensor;
}

PipeccModel rt_model_describe(const RtPlan *plan)
{
    const RtTaskPlan *train = &plan->tasks[RT_TRAIN], *predict = &plan->tasks[RT_PREDICT];
    PipeccTensor *all =
        rt_allocate(train->n_inputs + predict->n_inputs + plan->n_outputs, sizeof *all);
    PipeccTensor *next = all;
    for (int i = 0; i < train->n_inputs; i++)
        *next++ = describe(plan, train->inputs[i]);
    for (int i = 0; i < predict->n_inputs; i++)
        *next++ = describe(plan, predict->inputs[i]);
    for (int i = 0; i < plan->n_outputs; i++)
        *next++ = describe(plan, plan->n_inputs + i);
    return (PipeccModel){
        .name = plan->model,
        .batch = train->available ? train->microbatches * plan->microbatch : 0,
        .learning_rate = plan->optimizer.rate,
        .n_step_inputs = train->n_inputs,
        .n_predict_inputs = predict->n_inputs,
        .n_outputs = plan->n_outputs,
        .step_inputs = all,
        .predict_inputs = all + train->n_inputs,
        .outputs = all + train->n_inputs + predict->n_inputs,
    };
}

void rt_model_free(PipeccModel *model)
{
    free((void *)model->step_inputs);
}

/* ---- Checking ---- */

/* The plan's inputs or its outputs. */
typedef struct {
    const char *noun;
    int first, end;
} Side;

static int find_array(const RtPlan *plan, Side side, const char *name)
{
    if (!name)
        rt_fail("an %s has no name", side.noun);
    for (int i = side.first; i < side.end; i++)
        if (strcmp(array_at(plan, i).name, name) == 0)
            return i;
    RtNearest nearest = {.word = name};
    for (int i = side.first; i < side.end; i++)
        rt_nearest_consider(&nearest, array_at(plan, i).name);
    rt_fail("the model has no %s '%s'%s", side.noun, name, rt_nearest_hint(&nearest).text);
}

static void check_bools(const PipeccInput *input)
{
    const uint8_t *bytes = input->values;
    for (int64_t i = 0; i < input->count; i++)
        if (bytes[i] > 1)
            rt_fail("input '%s' is bool, but its element %" PRId64 " is %d", input->name, i,
                    bytes[i]);
}

static void bind_array(const RtPlan *plan, Side side, int index, PipeccInput given, RtJob *job)
{
    static const char *const types[] = {"PIPECC_F32", "PIPECC_I32", "PIPECC_I64", "PIPECC_BOOL"};
    RtOutput array = array_at(plan, index);
    RtType type = rt_output_type(plan, &array, job->request.rows);
    int64_t count = rt_extent(type.rank, type.dims, 1), bytes = rt_type_bytes(&type);
    if (job->sizes[index] != RT_NONE)
        rt_fail("%s '%s' is given twice", side.noun, given.name);
    if (given.type != (PipeccType)type.element)
        rt_fail("%s '%s' must be %s, not %s", side.noun, given.name, types[type.element],
                (unsigned)given.type <= PIPECC_BOOL ? types[given.type] : "an unknown type");
    if (count < 0 || bytes < 0 || bytes > MOST_BYTES)
        rt_fail("%s '%s' would be %s, which is too large to be real", side.noun, given.name,
                rt_type_text(&type, NULL).text);
    if (given.count != count)
        rt_fail("%s '%s' has %" PRId64 " elements, but for %" PRId64
                " rows it must be %s, which has %" PRId64,
                side.noun, given.name, given.count, job->request.rows,
                rt_type_text(&type, NULL).text, count);
    if (!given.values && count > 0)
        rt_fail("the values of %s '%s' are NULL", side.noun, given.name);
    job->arrays[index] = (void *)given.values;
    job->sizes[index] = bytes;
}

/* Those that only another task reads are passed over, so that one list can serve both. */
static void bind_inputs(const RtPlan *plan, const RtTaskPlan *task, const RtArguments *arguments,
                        RtJob *job)
{
    Side side = {"input", 0, plan->n_inputs};
    for (int i = 0; i < arguments->n_inputs; i++) {
        const PipeccInput *input = &arguments->inputs[i];
        int index = find_array(plan, side, input->name);
        if (!rt_task_reads(task, index))
            continue;
        bind_array(plan, side, index, *input, job);
        if (input->type == PIPECC_BOOL)
            check_bools(input);
    }
    for (int i = 0; i < task->n_inputs; i++) {
        const RtInput *input = &plan->inputs[task->inputs[i]];
        if (job->sizes[task->inputs[i]] == RT_NONE)
            rt_fail("input '%s' is missing, which the model needs as %s", input->name,
                    rt_input_text(input).text);
    }
}

static void bind_outputs(const RtPlan *plan, const RtArguments *arguments, RtJob *job)
{
    Side side = {"output", plan->n_inputs, rt_array_count(plan)};
    for (int i = 0; i < arguments->n_outputs; i++) {
        const PipeccOutput *output = &arguments->outputs[i];
        bind_array(plan, side, find_array(plan, side, output->name),
                   (PipeccInput){output->name, output->type, output->values, output->count}, job);
    }
}

static void check_list(const char *noun, const void *list, int count)
{
    if (count < 0)
        rt_fail("n_%s is %d", noun, count);
    if (count > 0 && !list)
        rt_fail("%s is NULL, but n_%s is %d", noun, noun, count);
}

void rt_arguments_bind(const RtPlan *plan, RtTask task, const RtArguments *arguments, RtJob *job)
{
    if (!plan->tasks[task].available)
        rt_fail("the model '%s' has no %s", plan->model,
                task == RT_TRAIN ? "\"loss\", so it cannot train"
                                 : "\"outputs\", so it has nothing to predict");
    if (job->request.rows < 1 || job->request.rows > RT_MAX_ROWS)
        rt_fail("rows must be from 1 to 2^56, not %" PRId64, job->request.rows);
    check_list("inputs", arguments->inputs, arguments->n_inputs);
    check_list("outputs", arguments->outputs, arguments->n_outputs);
    for (int i = 0; i < rt_array_count(plan); i++) {
        job->arrays[i] = NULL;
        job->sizes[i] = RT_NONE;
    }
    bind_inputs(plan, &plan->tasks[task], arguments, job);
    bind_outputs(plan, arguments, job);
}

RtText rt_arguments_hint(const RtPlan *plan, const RtJob *job)
{
    RtText hint = {""};
    for (int i = 0; i < plan->n_inputs; i++) {
        const float *values = job->arrays[i];
        int64_t count = plan->inputs[i].type.element == RT_F32 ? job->sizes[i] / 4 : 0;
        for (int64_t j = 0; j < count && !*hint.text; j++)
            if (isnan(values[j]))
                rt_text_append(&hint, "\n  note: element %" PRId64 " of input '%s' is NaN", j,
                               plan->inputs[i].name);
    }
    return hint;
}
