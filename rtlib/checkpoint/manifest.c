/* The manifest's last member is the CRC-32 of all the bytes before that member. Numbers that JSON
 * readers might round are strings. */
#include "rtlib/checkpoint/manifest.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "rtlib/options.h"
#include "rtlib/support.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"
#define LONGEST_NAME 64

static RtText ending_for(const char *bytes, int64_t size)
{
    RtText ending = {""};
    rt_text_append(&ending, ",\n  \"crc32\": \"%08lx\"\n}\n",
                   crc32_z(0, (const Bytef *)bytes, size));
    return ending;
}

[[noreturn]] static void fail_damaged(const char *path, const char *why)
{
    rt_fail("%s: the checkpoint is damaged: %s", path, why);
}

static uint64_t read_digits(const char *path, const char *text, int base)
{
    char *end;
    uint64_t number = strtoull(text, &end, base);
    if (end == text || *end)
        fail_damaged(path, "a number in its manifest is misspelt");
    return number;
}

static void read_files(const char *path, json_t *files, RtManifest *manifest)
{
    if (json_object_size(files) == 0)
        fail_damaged(path, "its manifest lists no files");
    manifest->files = rt_allocate(json_object_size(files), sizeof *manifest->files);
    const char *name, *crc;
    json_t *entry;
    json_object_foreach (files, name, entry) {
        json_int_t bytes;
        if (name[strspn(name, NAME_LETTERS)] || strlen(name) > LONGEST_NAME ||
            json_unpack(entry, "{s:I, s:s}", "bytes", &bytes, "crc32", &crc) != 0)
            fail_damaged(path, "each file in its manifest needs a plain name, a size and a crc32");
        manifest->files[manifest->n_files++] =
            (RtManifestFile){name, bytes, (uint32_t)read_digits(path, crc, 16)};
    }
}

static void read_members(const char *path, RtManifest *manifest)
{
    json_int_t step, batch, rows;
    const char *graph, *seed;
    int shuffled;
    json_t *best, *files;
    json_error_t error;
    if (json_unpack_ex(manifest->owner, &error, 0,
                       "{s:s, s:s, s:I, s:{s:I, s:I, s:s, s:b}, s:o, s:o}", "model",
                       &manifest->model, "graph", &graph, "step", &step, "data", "batch", &batch,
                       "rows", &rows, "seed", &seed, "shuffled", &shuffled, "best_eval_loss", &best,
                       "files", &files) != 0)
        fail_damaged(path, error.text);
    if (step < 1 || step > RT_MAX_STEPS || batch < 1 || rows < 0)
        fail_damaged(path, "a count in its manifest is out of range");
    manifest->graph = read_digits(path, graph, 16);
    manifest->step = step;
    manifest->batch = batch;
    manifest->rows = rows;
    manifest->seed = read_digits(path, seed, 10);
    manifest->shuffled = shuffled;
    manifest->best_loss = json_is_number(best) ? json_number_value(best) : INFINITY;
    read_files(path, files, manifest);
}

RtManifest rt_manifest_parse(const char *path, const char *bytes, int64_t size)
{
    if (size > RT_MOST_MANIFEST_BYTES)
        fail_damaged(path, "its manifest is far too large");
    json_error_t error;
    RtManifest manifest = {.owner = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &error)};
    if (!manifest.owner)
        fail_damaged(path, error.text);
    json_int_t format = json_integer_value(json_object_get(manifest.owner, "format"));
    if (format > RT_MANIFEST_FORMAT)
        rt_fail("%s: the checkpoint has format %lld, but this pipecc reads only up to %d", path,
                format, RT_MANIFEST_FORMAT);
    if (format < 1)
        fail_damaged(path, "its manifest has no format");
    read_members(path, &manifest);

    int64_t body = rt_most(size - (int64_t)strlen(ending_for("", 0).text), 0);
    if (memcmp(bytes + body, ending_for(bytes, body).text, size - body) != 0)
        fail_damaged(path, "its manifest does not match its own checksum");
    return manifest;
}

void rt_manifest_free(RtManifest *manifest)
{
    json_decref(manifest->owner);
    free(manifest->files);
}

char *rt_manifest_text(const RtManifest *manifest)
{
    json_t *files = json_object();
    for (const RtManifestFile *file = manifest->files; file < manifest->files + manifest->n_files;
         file++)
        json_object_set_new(files, file->name,
                            json_pack("{s:I, s:o}", "bytes", (json_int_t)file->bytes, "crc32",
                                      json_sprintf("%08" PRIx32, file->crc)));
    /* A model may be named after a file, whose name need not be UTF-8. */
    json_t *model = json_string(manifest->model);
    json_t *root = json_pack(
        "{s:i, s:o, s:o, s:I, s:{s:I, s:I, s:o, s:b}, s:o, s:o}", "format", RT_MANIFEST_FORMAT,
        "model", model ? model : json_string(""), "graph",
        json_sprintf("%016" PRIx64, manifest->graph), "step", (json_int_t)manifest->step, "data",
        "batch", (json_int_t)manifest->batch, "rows", (json_int_t)manifest->rows, "seed",
        json_sprintf("%" PRIu64, manifest->seed), "shuffled", manifest->shuffled, "best_eval_loss",
        isfinite(manifest->best_loss) ? json_real(manifest->best_loss) : json_null(), "files",
        files);
    char *open = json_dumps(root, JSON_INDENT(2));
    if (!open)
        rt_fail("out of memory");
    int body = strlen(open) - strlen("\n}");
    char *text = rt_print("%.*s%s", body, open, ending_for(open, body).text);
    free(open);
    json_decref(root);
    return text;
}
