/* Writes a checkpoint. Rank 0 puts one group together at a time, so it needs room for no more. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "rtlib/checkpoint/folder.h"
#include "rtlib/checkpoint/state.h"
#include "rtlib/device.h"
#include "rtlib/tensors/header.h"
#include "rtlib/tensors/strided.h"
#include "rtlib/transport/aside.h"
#include "rtlib/weights.h"

/* ---- Snapshots ---- */

/* The floats of an array that this process saves. */
static int64_t own_size(const RtProcess *process, int layer, int group)
{
    const RtHolding *holding = &process->groups[group];
    bool saves = rt_state_has(process->plan, layer, group) && rt_process_holds(process, group) &&
                 holding->team.self < rt_state_shards(process, group);
    return saves ? holding->shard_size : 0;
}

static void make_room(const RtProcess *process, RtSnapshot *snapshot)
{
    int64_t size = 0;
    for (int layer = 0; layer < rt_state_layers(process->plan); layer++)
        for (int group = 0; group < process->plan->n_groups; group++)
            size += own_size(process, layer, group);
    snapshot->size = size;
    snapshot->values = rt_map(size * sizeof(float), "a checkpoint");
}

void rt_snapshot_take(RtProcess *process, int64_t step, RtSnapshot *snapshot)
{
    const RtPlan *plan = process->plan;
    if (!snapshot->values)
        make_room(process, snapshot);
    float *next = snapshot->values;
    for (int layer = 0; layer < rt_state_layers(plan); layer++) {
        for (int group = 0; group < plan->n_groups; group++) {
            int64_t bytes = own_size(process, layer, group) * sizeof(float);
            if (bytes == 0)
                continue;
            float *shard = rt_state_array(process, layer, group, step);
            shard += layer < rt_state_versions(plan) ? process->groups[group].shard_start : 0;
            void *borrowed = rt_device_borrow(process, shard, bytes);
            next = mempcpy(next, borrowed, bytes);
            rt_device_give_back(process, shard, bytes, borrowed, false);
        }
    }
}

void rt_snapshot_free(RtSnapshot *snapshot)
{
    if (snapshot->values)
        rt_unmap(snapshot->values, snapshot->size * sizeof(float));
}

void rt_state_send(const RtProcess *process, const RtSnapshot *snapshot)
{
    const float *next = snapshot->values;
    for (int layer = 0; layer < rt_state_layers(process->plan); layer++) {
        for (int group = 0; group < process->plan->n_groups; group++) {
            int64_t size = own_size(process, layer, group);
            if (size > 0)
                rt_aside_send(process->transport, RT_STATE_LINE, 0, next, size * sizeof(float));
            next += size;
        }
    }
}

/* ---- Rank 0 ---- */

typedef struct {
    const RtProcess *process;
    const char *folder;
    int64_t step;
    const float *own; /* the rest of rank 0's snapshot */
    float *strided;
    const RtTensor *tensor; /* that is being written */

    RtPath path;
    FILE *file;
    RtManifestFile written;
} Writing;

/* What is partial goes first, since the disk may well be full. */
static void check(const Writing *writing, bool succeeded)
{
    if (succeeded)
        return;
    int cause = errno;
    rt_checkpoint_tidy(writing->folder);
    int64_t newest = rt_checkpoint_newest(writing->folder);
    RtText note = {""};
    if (newest)
        rt_text_append(&note, "\n  note: --resume goes on from the checkpoint of step %" PRId64,
                       newest);
    errno = cause;
    rt_fail("%s: cannot write it: %m%s", writing->path.text, note.text);
}

static void begin_file(Writing *writing, RtPath path)
{
    writing->path = path;
    writing->written = (RtManifestFile){0};
    writing->file = fopen(path.text, "wxe");
    check(writing, writing->file != NULL);
}

static void append(Writing *writing, const void *bytes, int64_t size)
{
    check(writing, (int64_t)fwrite(bytes, 1, size, writing->file) == size);
    writing->written.crc = crc32_z(writing->written.crc, bytes, size);
    writing->written.bytes += size;
}

static void end_file(Writing *writing)
{
    check(writing, fflush(writing->file) == 0 && fsync(fileno(writing->file)) == 0 &&
                       fclose(writing->file) == 0);
}

static void append_header(Writing *writing, int layer)
{
    const RtPlan *plan = writing->process->plan;
    RtEntry *entries = rt_allocate(plan->n_tensors, sizeof *entries);
    int n_entries = 0;
    for (int group = 0; group < plan->n_groups; group++)
        for (int i = 0; i < plan->n_tensors; i++)
            if (plan->tensors[i].group == group && rt_state_has(plan, layer, group))
                entries[n_entries++] = (RtEntry){plan->tensors[i].name, plan->tensors[i].type};
    RtHeader header = rt_header_make(writing->path.text, n_entries, entries);
    append(writing, header.bytes, header.size);
    rt_header_free(&header);
    free(entries);
}

static void assemble(Writing *writing, int group)
{
    const RtProcess *process = writing->process;
    int shards = rt_state_shards(process, group);
    int64_t size = process->plan->groups[group].size / shards;
    for (int member = 0; size > 0 && member < shards; member++) {
        int rank = process->groups[group].team.ranks[member];
        float *shard = writing->strided + member * size;
        if (rank == 0) {
            memcpy(shard, writing->own, size * sizeof(float));
            writing->own += size;
        } else {
            rt_aside_receive(process->transport, RT_STATE_LINE, rank, shard, size * sizeof(float));
        }
    }
}

static void append_piece(void *context, int64_t first, int64_t count, const float *values)
{
    Writing *writing = context;
    rt_weights_check(writing->process->plan, writing->tensor, values, count, writing->step);
    append(writing, values, count * sizeof *values);
}

static void append_group(Writing *writing, int group)
{
    const RtPlan *plan = writing->process->plan;
    assemble(writing, group);
    for (const RtTensor *tensor = plan->tensors; tensor < plan->tensors + plan->n_tensors;
         tensor++) {
        if (tensor->group != group)
            continue;
        writing->tensor = tensor;
        rt_strided_load(tensor, writing->strided, append_piece, writing);
    }
}

static void write_layers(Writing *writing, const RtPath *partial, RtManifest manifest)
{
    const RtPlan *plan = writing->process->plan;
    manifest.n_files = rt_state_layers(plan);
    manifest.files = rt_allocate(manifest.n_files, sizeof *manifest.files);
    RtText *names = rt_allocate(manifest.n_files, sizeof *names);
    for (int layer = 0; layer < manifest.n_files; layer++) {
        names[layer] = rt_state_layer_name(plan, layer);
        begin_file(writing, rt_checkpoint_file(partial, names[layer].text));
        append_header(writing, layer);
        for (int group = 0; group < plan->n_groups; group++)
            if (rt_state_has(plan, layer, group))
                append_group(writing, group);
        end_file(writing);
        manifest.files[layer] = writing->written;
        manifest.files[layer].name = names[layer].text;
    }
    char *text = rt_manifest_text(&manifest);
    begin_file(writing, rt_files_join(partial->text, RT_MANIFEST_NAME));
    append(writing, text, strlen(text));
    end_file(writing);
    free(text);
    free(names);
    free(manifest.files);
}

void rt_state_write(const RtProcess *process, const RtSnapshot *snapshot, RtManifest manifest)
{
    int64_t room = rt_state_largest_bytes(process->plan);
    Writing writing = {process, process->options->checkpoint, manifest.step, snapshot->values,
                       .strided = rt_map(room, "a checkpoint")};
    RtPath partial = rt_checkpoint_begin(writing.folder, manifest.step);
    write_layers(&writing, &partial, manifest);
    rt_checkpoint_commit(writing.folder, manifest.step);
    rt_unmap(writing.strided, room);
}
