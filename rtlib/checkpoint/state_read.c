/* Resumes from a checkpoint. Hosts may share no files, so rank 0 reads it all, lays each array out
 * as this plan has it, and hands it to the members of its group. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zlib.h>

#include "rtlib/checkpoint/folder.h"
#include "rtlib/checkpoint/state.h"
#include "rtlib/device.h"
#include "rtlib/tensors/strided.h"
#include "rtlib/transport/aside.h"

#define CHUNK_BYTES (RT_MOST_MANIFEST_BYTES + 1) /* which shows a manifest that is too large */
#define OTHER_MODEL_NOTE "\n  note: choose another --checkpoint folder; --init takes weights alone"

typedef struct {
    const RtPlan *plan;
    RtPath path;
    RtManifest manifest;
    RtPath *paths;        /* by layer */
    RtSafetensors *files; /* by layer; zeros for a stashed version that the checkpoint lacks */
} Reading;

/* ---- Checks ---- */

static FILE *open_part(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        rt_fail("%s: the checkpoint is damaged: this is not a plain file", path);
    FILE *file = fopen(path, "re");
    if (!file)
        rt_fail("%s: cannot read this part of the checkpoint: %m", path);
    return file;
}

static int64_t read_chunk(const char *path, FILE *file, char *chunk)
{
    int64_t size = feof(file) ? 0 : fread(chunk, 1, CHUNK_BYTES, file);
    if (ferror(file))
        rt_fail("%s: cannot read this part of the checkpoint: %m", path);
    return size;
}

static void check_sum(const Reading *reading, const RtManifestFile *listed, char *chunk)
{
    RtPath path = rt_checkpoint_file(&reading->path, listed->name);
    FILE *file = open_part(path.text);
    int64_t bytes = 0;
    uint32_t crc = 0;
    for (int64_t size; (size = read_chunk(path.text, file, chunk)) > 0; bytes += size)
        crc = crc32_z(crc, (const Bytef *)chunk, size);
    fclose(file);
    if (bytes != listed->bytes)
        rt_fail("%s: the checkpoint is damaged: this file has %" PRId64 " bytes, not %" PRId64,
                path.text, bytes, listed->bytes);
    if (crc != listed->crc)
        rt_fail("%s: the checkpoint is damaged: this file does not match its checksum", path.text);
}

static void read_manifest(Reading *reading, int64_t step)
{
    RtPath path = rt_files_join(reading->path.text, RT_MANIFEST_NAME);
    char *chunk = rt_allocate(CHUNK_BYTES, 1);
    FILE *file = open_part(path.text);
    reading->manifest = rt_manifest_parse(path.text, chunk, read_chunk(path.text, file, chunk));
    fclose(file);
    if (reading->manifest.step != step)
        rt_fail("%s: the checkpoint is of step %" PRId64 ", and its folder must be named for that",
                reading->path.text, reading->manifest.step);
    for (int i = 0; i < reading->manifest.n_files; i++)
        check_sum(reading, &reading->manifest.files[i], chunk);
    free(chunk);
}

static bool lists(const RtManifest *manifest, const char *name)
{
    for (int i = 0; i < manifest->n_files; i++)
        if (strcmp(manifest->files[i].name, name) == 0)
            return true;
    return false;
}

static void open_layers(Reading *reading)
{
    const RtPlan *plan = reading->plan;
    reading->paths = rt_allocate(rt_state_layers(plan), sizeof *reading->paths);
    reading->files = rt_allocate(rt_state_layers(plan), sizeof *reading->files);
    for (int layer = 0; layer < rt_state_layers(plan); layer++) {
        RtText name = rt_state_layer_name(plan, layer);
        reading->paths[layer] = rt_checkpoint_file(&reading->path, name.text);
        if (lists(&reading->manifest, name.text))
            reading->files[layer] = rt_safetensors_open(reading->paths[layer].text);
    }
}

[[noreturn]] static void fail_for_model(const Reading *reading, const char *difference)
{
    rt_fail("%s: the checkpoint is of another model, '%s': %s" OTHER_MODEL_NOTE, reading->path.text,
            reading->manifest.model, difference);
}

/* Where this run's delay is longer than that of the run that saved it, the oldest version there
 * stands in for older ones. Returns the layer that has the tensor. */
static int find_tensor(const Reading *reading, int layer, const RtTensor *tensor, RtArray *array)
{
    const RtType *type = &tensor->type;
    bool moment = layer >= rt_state_versions(reading->plan);
    RtText difference = {""};
    for (; !rt_safetensors_find(&reading->files[layer], tensor->name, array); layer--) {
        if (moment)
            rt_fail("%s: the checkpoint has no %s for '%s', so it comes from another optimizer, or "
                    "that parameter was frozen" OTHER_MODEL_NOTE,
                    reading->path.text, rt_state_layer_name(reading->plan, layer).text,
                    tensor->name);
        if (layer == 0) {
            rt_text_append(&difference, "it has no tensor '%s'", tensor->name);
            fail_for_model(reading, difference.text);
        }
    }
    if (!rt_array_has_shape(array, type)) {
        rt_text_append(&difference, "its '%s' is %s, not %s", tensor->name,
                       rt_array_text(array).text, rt_type_text(type, NULL).text);
        fail_for_model(reading, difference.text);
    }
    return layer;
}

static void check_no_other_moments(const Reading *reading)
{
    const RtPlan *plan = reading->plan;
    for (int i = 0; i < reading->manifest.n_files; i++) {
        const char *name = reading->manifest.files[i].name;
        bool known = strncmp(name, RT_STASHED, strlen(RT_STASHED)) == 0;
        for (int layer = 0; layer < rt_state_layers(plan); layer++)
            known |= strcmp(name, rt_state_layer_name(plan, layer).text) == 0;
        if (!known)
            rt_fail(
                "%s: the checkpoint has %s, so it comes from another optimizer" OTHER_MODEL_NOTE,
                reading->path.text, name);
    }
}

static void check_model(const Reading *reading)
{
    const RtPlan *plan = reading->plan;
    bool stands_in = false;
    RtArray array;
    for (int layer = 0; layer < rt_state_layers(plan); layer++)
        for (int i = 0; i < plan->n_tensors; i++)
            if (rt_state_has(plan, layer, plan->tensors[i].group))
                stands_in |= find_tensor(reading, layer, &plan->tensors[i], &array) != layer;
    if ((int64_t)json_object_size(reading->files[0].tensors) != plan->n_tensors)
        fail_for_model(reading, "it has more tensors than this one");
    if (reading->manifest.graph != plan->graph)
        fail_for_model(reading, "its tensors are the same, but not its operators");
    check_no_other_moments(reading);
    if (stands_in)
        printf("%s: this schedule's delay is longer than the checkpoint's, so it starts on the "
               "oldest weights there\n",
               reading->path.text);
}

/* Any of these would repeat some rows of the epoch and skip others. */
static void check_position(const Reading *reading, const RtOptions *options, const RtData *data)
{
    const RtManifest *manifest = &reading->manifest;
    const char *path = reading->path.text;
    if (manifest->batch != data->batch)
        rt_fail("%s: the checkpoint was made with --batch %" PRId64 ", not %" PRId64, path,
                manifest->batch, data->batch);
    if (manifest->seed != options->seed)
        rt_fail("%s: the checkpoint was made with --seed %" PRIu64 ", not %" PRIu64, path,
                manifest->seed, options->seed);
    if (!manifest->rows || !data->rows)
        return;
    if (manifest->shuffled != data->shuffled)
        rt_fail("%s: the checkpoint was made %s --no-shuffle, so resume it likewise", path,
                manifest->shuffled ? "without" : "with");
    if (manifest->rows != data->rows)
        printf("%s: the data had %" PRId64 " rows and now has %" PRId64
               ", so epochs are counted anew\n",
               path, manifest->rows, data->rows);
}

/* ---- Loading ---- */

static void lay_out(const Reading *reading, int layer, int group, float *strided)
{
    const RtPlan *plan = reading->plan;
    memset(strided, 0, plan->groups[group].size * sizeof(float));
    for (int i = 0; i < plan->n_tensors; i++) {
        if (plan->tensors[i].group != group)
            continue;
        RtArray array;
        int found = find_tensor(reading, layer, &plan->tensors[i], &array);
        rt_strided_store_array(&plan->tensors[i], strided, &array);
        rt_safetensors_evict(&reading->files[found]);
    }
}

/* `strided` is the whole array in rank 0, and NULL elsewhere. */
static void hand_out(RtProcess *process, int layer, int group, const float *strided)
{
    const RtTeam *team = &process->groups[group].team;
    int shards = layer < rt_state_versions(process->plan) ? 1 : rt_state_shards(process, group);
    int64_t size = process->plan->groups[group].size / shards, bytes = size * sizeof(float);
    for (int member = 0; strided && member < team->size; member++)
        if (member != team->self)
            rt_aside_send(process->transport, RT_STATE_LINE, team->ranks[member],
                          strided + member % shards * size, bytes);
    if (team->self == RT_NONE)
        return;
    float *array = rt_state_array(process, layer, group, process->updates);
    void *borrowed = rt_device_borrow(process, array, bytes);
    if (strided)
        memcpy(borrowed, strided, bytes);
    else
        rt_aside_receive(process->transport, RT_STATE_LINE, 0, borrowed, bytes);
    rt_device_give_back(process, array, bytes, borrowed, true);
}

static void load(RtProcess *process, const Reading *reading, float *strided)
{
    for (int layer = 0; layer < rt_state_layers(process->plan); layer++) {
        for (int group = 0; group < process->plan->n_groups; group++) {
            if (!rt_state_has(process->plan, layer, group))
                continue;
            if (reading)
                lay_out(reading, layer, group, strided);
            hand_out(process, layer, group, strided);
        }
    }
}

static void check_and_load(RtProcess *process, const RtData *data)
{
    const RtPlan *plan = process->plan;
    Reading reading = {
        plan, .path = rt_checkpoint_path(process->options->checkpoint, process->updates, false)};
    read_manifest(&reading, process->updates);
    open_layers(&reading);
    check_model(&reading);
    if (data->plan)
        check_position(&reading, process->options, data);

    float *strided = rt_map(rt_state_largest_bytes(plan), "a checkpoint");
    load(process, &reading, strided);
    rt_unmap(strided, rt_state_largest_bytes(plan));
    process->best_loss = reading.manifest.best_loss;
    printf("resuming after step %" PRId64 ", from %s\n", process->updates, reading.path.text);

    for (int layer = 0; layer < rt_state_layers(plan); layer++)
        rt_safetensors_close(&reading.files[layer]);
    free(reading.files);
    free(reading.paths);
    rt_manifest_free(&reading.manifest);
}

void rt_state_read(RtProcess *process, int64_t step, const RtData *data)
{
    process->updates = step;
    if (process->place.rank == 0)
        check_and_load(process, data);
    else
        load(process, NULL, NULL);
    rt_process_tell(process, &process->best_loss, sizeof process->best_loss);
}
