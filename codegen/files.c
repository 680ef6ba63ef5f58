/* Replaces a set of files. Everything is written first and renamed into place last, so that a
 * failure leaves the earlier output whole. A file that is unchanged keeps its time. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codegen/codegen.h"
#include "codegen/emit.h"

enum { SIGNED_WITHIN = 256 }; /* bytes */

/* Returns how many bytes there were, or -1 if there is no such file. */
static int64_t read_start(const char *path, char *bytes, size_t most)
{
    FILE *file = fopen(path, "re");
    if (!file && errno == ENOENT)
        return -1;
    size_t count = file ? fread(bytes, 1, most, file) : 0;
    if (!file || ferror(file))
        fail(path, "cannot read it: %m");
    fclose(file);
    return (int64_t)count;
}

Ownership file_ownership(const char *path)
{
    char start[SIGNED_WITHIN];
    int64_t count = read_start(path, start, sizeof start);
    if (count <= 0)
        return FILE_ABSENT;
    return memmem(start, (size_t)count, SIGNATURE, strlen(SIGNATURE)) ? FILE_OURS : FILE_FOREIGN;
}

void check_replaceable(const char *path)
{
    if (file_ownership(path) == FILE_FOREIGN)
        fail(path, "pipecc did not write this file, and will not replace it" NOTE
                   "choose another place with -o");
}

static void make_folders_above(const char *file)
{
    char *path = format("%s", file);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            fail(path, "cannot make the folder: %m");
        *slash = '/';
    }
}

bool has_stored_weights(const Model *model)
{
    for (int i = 0; i < model->n_tensors; i++)
        if (model->tensors[i]->init.kind == INIT_STORED)
            return true;
    return false;
}

static const char *weights_header(const Model *model)
{
    json_t *header = json_pack("{s:{s:s, s:s}}", "__metadata__", "doc", SIGNATURE, "format", "pt");
    json_int_t end = 0;
    for (int i = 0; i < model->n_tensors; i++) {
        const Tensor *tensor = model->tensors[i];
        Stored stored = tensor->init.stored;
        if (tensor->init.kind != INIT_STORED)
            continue;
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->type.rank; axis++)
            json_array_append_new(shape, json_integer(tensor->type.dims[axis]));
        json_object_set_new(header, tensor->name,
                            json_pack("{s:s, s:o, s:[II]}", "dtype", stored.format, "shape", shape,
                                      "data_offsets", end, end + stored.size));
        end += stored.size;
    }
    const char *text = json_text(header, JSON_COMPACT);
    return format("%-*s", (int)round_up((int64_t)strlen(text), 8), text);
}

typedef struct {
    const void *bytes;
    size_t size;
} Part;

/* A file's bytes, where they already are in memory. */
typedef struct {
    int count;
    Part *parts;
} Contents;

static void add_part(Contents *contents, const void *bytes, size_t size)
{
    PUSH(permanent, contents->parts, contents->count, (Part){bytes, size});
}

static Contents contents_of(const File *file)
{
    Contents contents = {0};
    if (file->text) {
        add_part(&contents, file->text, file->length ? file->length : strlen(file->text));
        return contents;
    }
    const char *header = weights_header(file->weights);
    uint64_t length = strlen(header);
    add_part(&contents, arena_copy(permanent, &length, 1, sizeof length), sizeof length);
    add_part(&contents, header, length);
    for (int i = 0; i < file->weights->n_tensors; i++) {
        const Init *init = &file->weights->tensors[i]->init;
        if (init->kind == INIT_STORED && init->stored.size > 0)
            add_part(&contents, init->stored.bytes, (size_t)init->stored.size);
    }
    return contents;
}

static bool comes_next(FILE *file, Part part)
{
    char block[1 << 16];
    for (size_t done = 0; done < part.size; done += sizeof block) {
        size_t size = MIN(part.size - done, sizeof block);
        if (fread(block, 1, size, file) != size ||
            memcmp(block, (const char *)part.bytes + done, size) != 0)
            return false;
    }
    return true;
}

static bool holds(const char *path, Contents contents)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool same = true;
    for (int i = 0; same && i < contents.count; i++)
        same = comes_next(file, contents.parts[i]);
    same = same && fgetc(file) == EOF;
    fclose(file);
    return same;
}

bool file_is_current(const File *file)
{
    return holds(file->path, contents_of(file));
}

static bool write_draft(const char *path, Contents contents)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return false;
    for (int i = 0; i < contents.count; i++)
        fwrite(contents.parts[i].bytes, 1, contents.parts[i].size, out);
    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}

void replace_files(int count, File *files)
{
    make_folders_above(files[0].path);
    Contents *contents = NEW(permanent, Contents, count);
    for (File *file = files; file < files + count; file++) {
        check_replaceable(file->path);
        contents[file - files] = contents_of(file);
        if (!holds(file->path, contents[file - files]))
            file->draft = format("%s.%d.tmp", file->path, getpid());
    }
    for (int i = 0; i < count; i++) {
        if (!files[i].draft || write_draft(files[i].draft, contents[i]))
            continue;
        const char *cause = strerror(errno);
        for (int j = 0; j <= i; j++)
            if (files[j].draft)
                unlink(files[j].draft);
        fail(files[i].path, "cannot write it: %s", cause);
    }
    for (const File *file = files; file < files + count; file++)
        if (file->draft && rename(file->draft, file->path) != 0)
            fail(file->path, "cannot replace it: %m");
}
