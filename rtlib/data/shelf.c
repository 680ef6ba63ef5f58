/* Hands a data file to the reader of its format, and reads files of bare integers itself. */
#include "rtlib/data/shelf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/data/idx.h"
#include "rtlib/data/npy.h"
#include "rtlib/data/zip.h"

/* The token files of llm.c start with 256 int32s: a mark, a version and the count. */
enum { GPT2_MARK = 20240520, LLAMA_MARK = 20240801, TOKEN_HEADER_BYTES = 1024 };

RtShelf rt_shelf_open(const char *path, bool any_format)
{
    RtShelf shelf = {RT_SHELF_OTHER, .file = rt_mapping_open(path)};
    const RtMapping *file = shelf.file;
    if (rt_npy_recognize(file->bytes, file->size)) {
        shelf.kind = RT_SHELF_NPY;
    } else if (rt_zip_recognize(file)) {
        shelf.kind = RT_SHELF_NPZ;
        shelf.names = rt_zip_list(file, ".npy");
        if (json_object_size(shelf.names) == 0)
            rt_fail("%s: it holds no NumPy arrays%s", path,
                    rt_mapping_hint(file->bytes, file->size));
    } else if (!any_format || rt_safetensors_recognize(file->bytes, file->size)) {
        shelf.kind = RT_SHELF_SAFETENSORS;
        shelf.safetensors = rt_safetensors_read(file->path, file->bytes, file->size);
        shelf.names = shelf.safetensors.tensors;
    }
    return shelf;
}

void rt_shelf_close(RtShelf *shelf)
{
    json_decref(shelf->names);
    rt_mapping_close(shelf->file);
}

static void take_npy(RtTaken *taken, RtMember member)
{
    char *copy = rt_npy_read(member.bytes, member.size, &taken->array);
    taken->owned = copy ? copy : member.owned;
    if (copy)
        free(member.owned);
}

static const RtFormat *integers_named(const char *path, const char *key)
{
    static const char *const names[][2] = {
        {"uint8", "U8"}, {"uint16", "U16"}, {"uint32", "U32"}, {"uint64", "U64"},
        {"int8", "I8"},  {"int16", "I16"},  {"int32", "I32"},  {"int64", "I64"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(key, names[i][0]) == 0)
            return rt_format_named(names[i][1]);
    rt_fail("%s: it has no header, so ':%s' must be the type of its integers, from uint8 to uint64 "
            "or int8 to int64",
            path, key);
}

static void take_integers(const RtMapping *file, const char *key, RtArray *array)
{
    int32_t header[3] = {0};
    if (file->size >= TOKEN_HEADER_BYTES)
        memcpy(header, file->bytes, sizeof header);
    bool has_header = header[0] == GPT2_MARK || header[0] == LLAMA_MARK;
    int64_t start = has_header ? TOKEN_HEADER_BYTES : 0, size = file->size - start;
    array->format = integers_named(file->path, key);
    array->rank = 1;
    array->dims[0] = size / rt_format_size(array->format);
    array->bytes = file->bytes + start;
    if (size % rt_format_size(array->format) != 0 || (has_header && header[2] != array->dims[0]))
        rt_fail("%s: its %" PRId64 " bytes are not %s of %s; it has another type, or is cut short",
                file->path, size, has_header ? "the stated number" : "a whole number", key);
}

RtTaken rt_shelf_take(const RtShelf *shelf, const char *key, const char *name)
{
    const RtMapping *file = shelf->file;
    RtTaken taken = {.array = {.file = file->path, .name = shelf->names ? key : name}};
    switch (shelf->kind) {
    case RT_SHELF_SAFETENSORS:
        rt_safetensors_find(&shelf->safetensors, key, &taken.array);
        break;
    case RT_SHELF_NPZ:
        take_npy(&taken, rt_zip_read(file, json_object_get(shelf->names, key), key));
        break;
    case RT_SHELF_NPY:
        if (key)
            rt_fail("%s: a .npy file has one tensor and states its type; leave out ':%s'",
                    file->path, key);
        take_npy(&taken, (RtMember){file->bytes, .size = file->size});
        break;
    case RT_SHELF_OTHER:
        if (key)
            take_integers(file, key, &taken.array);
        else
            taken.owned = rt_idx_read(file, &taken.array);
    }
    taken.file = taken.owned ? NULL : file;
    return taken;
}
