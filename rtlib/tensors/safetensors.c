/* The safetensors reader: eight bytes of length, a JSON header, then the tensors' bytes. */
#include "rtlib/tensors/safetensors.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <string.h>
#include <sys/mman.h>

#include "rtlib/attempt.h"

#define LENGTH_BYTES 8
#define MAX_HEADER_BYTES 100000000 /* the format's own limit */

static const char *format_hint(const RtSafetensors *file)
{
    const char *start = file->bytes;
    bool gzip = memcmp(start, "\x1f\x8b", 2) == 0;
    bool idx = !start[0] && !start[1] && start[2] >= 0x08 && start[2] <= 0x0e;
    return gzip || idx ? "\n  note: give an IDX file as NAME=FILE, where NAME is the model's input"
                       : rt_mapping_hint(start, file->size);
}

static uint64_t header_length(const char *bytes)
{
    uint64_t length;
    memcpy(&length, bytes, sizeof length);
    return length;
}

static json_t *parse_header(const char *bytes, json_error_t *error)
{
    json_t *header =
        json_loadb(bytes + LENGTH_BYTES, header_length(bytes), JSON_REJECT_DUPLICATES, error);
    json_object_del(header, RT_METADATA_KEY);
    return header;
}

static void read_header(RtSafetensors *file)
{
    if (file->size <= LENGTH_BYTES)
        rt_fail("%s: is not a safetensors file: it has only %" PRId64 " bytes", file->path,
                file->size);
    uint64_t length = header_length(file->bytes);
    if (length > MAX_HEADER_BYTES || (int64_t)length > file->size - LENGTH_BYTES)
        rt_fail("%s: is not a safetensors file, or is cut short: it has %" PRId64
                " bytes and claims a header of %" PRIu64 "%s",
                file->path, file->size, length, format_hint(file));
    file->data_start = LENGTH_BYTES + length;

    json_error_t error;
    file->tensors = parse_header(file->bytes, &error);
    if (!json_is_object(file->tensors))
        rt_fail("%s: is not a safetensors file: its header is not a JSON object (%s)%s", file->path,
                file->tensors ? "it is an array" : error.text, format_hint(file));
}

static void read_shape(const json_t *shape, RtArray *array)
{
    if (!json_is_array(shape) || json_array_size(shape) > RT_MAX_FILE_RANK)
        rt_fail("%s: tensor '%s': its shape must be a list of at most %d sizes", array->file,
                array->name, RT_MAX_FILE_RANK);
    array->rank = json_array_size(shape);
    for (int axis = 0; axis < array->rank; axis++) {
        const json_t *size = json_array_get(shape, axis);
        array->dims[axis] = json_integer_value(size);
        if (!json_is_integer(size) || array->dims[axis] < 0)
            rt_fail("%s: tensor '%s': axis %d of its shape must be a whole number, 0 or more",
                    array->file, array->name, axis);
    }
}

/* An unknown dtype leaves the format NULL: it does no harm unless the model wants that tensor. */
static RtArray read_entry(const RtSafetensors *file, const char *name, json_t *entry)
{
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
    json_error_t error;
    if (json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape,
                       "data_offsets", &begin, &end) != 0)
        rt_fail("%s: tensor '%s' needs a dtype, a shape and two data_offsets: %s", file->path, name,
                error.text);

    RtArray array = {.file = file->path, .name = name, .format = rt_format_named(dtype)};
    read_shape(shape, &array);
    int64_t available = file->size - file->data_start;
    if (begin < 0 || end < begin || end > available)
        rt_fail("%s: tensor '%s' lies at bytes %lld to %lld, but the file has %" PRId64
                " bytes of data; it is damaged or cut short",
                file->path, name, begin, end, available);
    if (array.format &&
        rt_extent(array.rank, array.dims, rt_format_size(array.format)) != end - begin)
        rt_fail("%s: tensor '%s' is %s, which does not match the %lld bytes it has", file->path,
                name, rt_array_text(&array).text, end - begin);
    array.bytes = file->bytes + file->data_start + begin;
    return array;
}

bool rt_safetensors_recognize(const char *bytes, int64_t size)
{
    return size >= RT_SAFETENSORS_START && bytes[LENGTH_BYTES] == '{' &&
           bytes[LENGTH_BYTES + 1] != '\0' && header_length(bytes) <= MAX_HEADER_BYTES;
}

int64_t rt_safetensors_header_end(const char *bytes)
{
    return LENGTH_BYTES + header_length(bytes);
}

int64_t rt_safetensors_end(const char *bytes)
{
    json_t *header = parse_header(bytes, NULL), *entry;
    int64_t last = 0, end;
    const char *name;
    json_object_foreach (header, name, entry) {
        json_t *offset = json_array_get(json_object_get(entry, "data_offsets"), 1);
        last = rt_most(last, json_integer_value(offset));
    }
    bool sound =
        json_object_size(header) > 0 && !ckd_add(&end, last, rt_safetensors_header_end(bytes));
    json_decref(header);
    return sound ? end : -1;
}

static void close_file(void *file)
{
    rt_safetensors_close(file);
}

static RtSafetensors read_file(RtSafetensors file)
{
    RT_ON_FAILURE(close_file, &file);
    read_header(&file);
    const char *name;
    json_t *entry;
    json_object_foreach (file.tensors, name, entry) {
        read_entry(&file, name, entry);
    }
    return file;
}

RtSafetensors rt_safetensors_read(const char *path, const char *bytes, int64_t size)
{
    return read_file((RtSafetensors){path, bytes, .size = size});
}

RtSafetensors rt_safetensors_open(const char *path)
{
    RtMapping *mapping = rt_mapping_open(path);
    return read_file((RtSafetensors){path, mapping->bytes, mapping->size, .mapping = mapping});
}

void rt_safetensors_close(RtSafetensors *file)
{
    json_decref(file->tensors);
    if (file->mapping)
        rt_mapping_close(file->mapping);
}

bool rt_safetensors_find(const RtSafetensors *file, const char *name, RtArray *array)
{
    json_t *entry = json_object_get(file->tensors, name);
    if (!entry)
        return false;
    *array = read_entry(file, name, entry);
    if (!array->format)
        rt_fail("%s: tensor '%s' has dtype %s; it must be an integer type, BOOL, F16, BF16, F32 "
                "or F64",
                file->path, name, json_string_value(json_object_get(entry, "dtype")));
    return true;
}

void rt_safetensors_evict(const RtSafetensors *file)
{
    rt_mapping_check(file->mapping);
    madvise(file->mapping->bytes, file->size, MADV_DONTNEED);
}
