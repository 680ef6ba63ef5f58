/* The CPU as a device: it does everything at once, in the host's memory. */
#include "rtlib/device.h"

#include <string.h>

#include "rtlib/bf16/convert.h"
#include "rtlib/cpu/work.h"
#include "rtlib/host.h"

void rt_device_open(RtProcess *process)
{
}

void rt_device_close(RtProcess *process)
{
    rt_rooms_free();
}

void rt_device_begin_task(RtProcess *process)
{
    rt_queues_open(process->transport, &process->plan->tasks[process->data->task], 0);
}

void rt_device_end_task(RtProcess *process)
{
    rt_queues_close(process->transport);
}

int64_t rt_device_aligned(int64_t bytes)
{
    return rt_aligned(bytes);
}

void *rt_device_allocate(RtProcess *process, int64_t bytes, const char *purpose)
{
    return rt_map(bytes, purpose);
}

void rt_device_free(RtProcess *process, void *memory, int64_t bytes)
{
    rt_unmap(memory, bytes);
}

void *rt_device_borrow(RtProcess *process, void *memory, int64_t bytes)
{
    return memory;
}

void rt_device_give_back(RtProcess *process, void *memory, int64_t bytes, void *borrowed,
                         bool changed)
{
}

void rt_device_clear(RtProcess *process, void *memory, int64_t bytes)
{
    memset(memory, 0, bytes);
}

void rt_device_copy(RtProcess *process, void *to, const void *from, int64_t bytes)
{
    memcpy(to, from, bytes);
}

void rt_device_divide(RtProcess *process, float *values, int64_t count, float divisor)
{
    for (int64_t i = 0; i < count; i++)
        values[i] /= divisor;
}

void rt_device_narrow(RtProcess *process, uint16_t *to, const float *from, int64_t count)
{
    rt_narrow(to, from, count);
}

void rt_device_run(RtProcess *process, int routine, RtFrame *frame)
{
    RtScalars scalars = rt_frame_scalars(frame);
    frame->scalars = &scalars;
    process->stage->programs[process->data->task].routines[routine].run(frame);
    frame->scalars = NULL;
}

void rt_device_interlude(const RtFrame *frame, RtInterlude interlude)
{
    interlude.run(frame, &interlude);
}

void rt_device_read_input(const RtFrame *frame, int input, void *values)
{
    rt_data_read(frame->process->data, frame->step, frame->microbatch, input, values);
}

void rt_device_download(RtProcess *process, RtDownload download)
{
    download.deliver(&download, download.from, rt_seconds());
}

bool rt_device_lags(void)
{
    return false;
}

void *rt_device_send_begin(RtProcess *process, int channel, int peer)
{
    return rt_send_begin(process->transport, channel, peer);
}

void rt_device_send_end(RtProcess *process, int channel, int peer)
{
    rt_send_end(process->transport, channel, peer);
}

const void *rt_device_receive_begin(RtProcess *process, int channel, int peer)
{
    return rt_receive_begin(process->transport, channel, peer);
}

void rt_device_receive_end(RtProcess *process, int channel, int peer)
{
    rt_receive_end(process->transport, channel, peer);
}

void rt_device_all_reduce(RtProcess *process, const RtTeam *team, float *values, int64_t count)
{
    rt_all_reduce(process->transport, team, values, count);
}

void rt_device_reduce_scatter(RtProcess *process, const RtTeam *team, float *values, int64_t shard)
{
    rt_reduce_scatter(process->transport, team, values, shard);
}

void rt_device_all_gather(RtProcess *process, const RtTeam *team, float *values, int64_t shard)
{
    rt_all_gather(process->transport, team, values, shard * sizeof *values);
}
