/* Prediction: each process writes its microbatches' outputs straight to their place in a sink. */
#include <stdlib.h>
#include <string.h>

#include "rtlib/device.h"
#include "rtlib/executor.h"
#include "rtlib/measure/timing.h"
#include "rtlib/tasks.h"
#include "rtlib/tensors/writer.h"

RtType rt_output_type(const RtPlan *plan, const RtOutput *output, int64_t rows)
{
    if (output->row_axis == RT_MIXED_ROWS && rows != plan->microbatch)
        rt_fail("output '%s' blends the rows of a microbatch, so it has no value for each row\n"
                "  note: take it out of the model's \"outputs\", or give exactly one microbatch",
                output->name);
    RtType type = output->type;
    if (output->row_axis >= 0)
        type.dims[output->row_axis] =
            rt_extent(1, &rows, type.dims[output->row_axis] / plan->microbatch);
    return type;
}

static RtEntry entry_for(const RtOutput *output, const RtData *data)
{
    RtEntry entry = {output->name, rt_output_type(data->plan, output, data->rows)};
    if (strcmp(output->name, RT_METADATA_KEY) == 0)
        rt_fail("safetensors reserves the name '%s'; rename that output", output->name);
    return entry;
}

static void put_in_file(void *writer, int output, int64_t offset, const void *bytes, int64_t size)
{
    rt_writer_put(writer, output, offset, bytes, size);
}

void rt_predict(RtProcess *process, const RtData *data)
{
    const RtPlan *plan = process->plan;
    RtEntry *entries = rt_allocate(plan->n_outputs, sizeof *entries);
    for (int i = 0; i < plan->n_outputs; i++)
        entries[i] = entry_for(&plan->outputs[i], data);
    RtWriter *writer = rt_writer_open(process, process->options->predict, plan->n_outputs, entries);
    process->predictions = (RtOutputSink){put_in_file, writer};
    free(entries);
    rt_timing_start(process);
    bool complete = rt_execute(process, data, &(RtStretch){.end = data->steps}) == data->steps;
    rt_timing_finish();
    rt_writer_close(writer, complete, "the predictions");
    process->predictions = (RtOutputSink){0};
    if (process->place.rank == 0 && !complete)
        puts("stopped by a signal; no predictions were saved");
}

static void write_output(const RtDownload *download, const void *values, double time)
{
    const RtProcess *process = download->context;
    const RtData *data = process->data;
    RtOutputSink sink = process->predictions;
    int output = download->index;
    const RtType *type = &process->plan->outputs[output].type;
    int axis = process->plan->outputs[output].row_axis;
    int width = rt_element_size(type->element);
    int64_t first = rt_data_first_row(data, download->step, download->microbatch);
    if (axis < 0) {
        if (first == 0)
            sink.put(sink.context, output, 0, values, download->bytes);
        return;
    }
    /* The axes before the rows' make separate blocks, each with a run of this microbatch's rows. */
    int64_t microbatch = process->plan->microbatch;
    int64_t blocks = rt_extent(axis, type->dims, 1);
    int64_t row_bytes = rt_extent(type->rank - axis, type->dims + axis, width) / microbatch;
    int64_t real_rows = rt_least(microbatch, data->rows - first);
    for (int64_t block = 0; block < blocks; block++)
        sink.put(sink.context, output, (block * data->rows + first) * row_bytes,
                 (const char *)values + block * microbatch * row_bytes, real_rows * row_bytes);
}

static void download_output(const RtFrame *frame, const RtInterlude *call)
{
    RtProcess *process = frame->process;
    int64_t bytes = rt_type_bytes(&process->plan->outputs[call->number].type);
    rt_device_download(process, (RtDownload){call->from, bytes, write_output, process,
                                             (int)call->number, frame->step, frame->microbatch});
}

void rt_output(const RtFrame *frame, int output, const void *values)
{
    if (frame->process->predictions.put)
        rt_device_interlude(frame, (RtInterlude){download_output, output, .from = values});
}
