/* The IDX reader: two zero bytes, a type, a rank, the dims, then the values, all big-endian. */
#include "rtlib/data/idx.h"

#include <endian.h>
#include <stdlib.h>
#include <zlib.h>

#define FEWEST_BYTES (1 << 16) /* in one read */
#define MOST_BYTES (1 << 30)

static const char *const type_names[256] = {
    [0x08] = "U8", [0x09] = "I8", [0x0b] = "I16", [0x0c] = "I32", [0x0d] = "F32", [0x0e] = "F64",
};

/* Returns fewer bytes than `size` only at the end of the file. */
static int read_some(gzFile file, void *bytes, int size)
{
    int got = gzread(file, bytes, size), status;
    const char *path_and_cause = gzerror(file, &status);
    if (status != Z_OK)
        rt_fail("%s", path_and_cause);
    return got;
}

static void read_header(gzFile file, const RtMapping *mapping, RtArray *array)
{
    unsigned char magic[4];
    if (read_some(file, magic, sizeof magic) != sizeof magic || magic[0] || magic[1] ||
        !type_names[magic[2]] || magic[3] > RT_MAX_FILE_RANK)
        rt_fail("%s: is not safetensors, .npy, .npz or IDX%s\n"
                "  note: give a file of bare integers with their type, as in %s=%s:uint16",
                array->file, rt_mapping_hint(mapping->bytes, mapping->size), array->name,
                array->file);
    array->format = rt_format_named(type_names[magic[2]]);
    array->rank = magic[3];
    for (int axis = 0; axis < array->rank; axis++) {
        uint32_t size;
        if (read_some(file, &size, sizeof size) != sizeof size)
            rt_fail("%s: is cut short within its IDX header", array->file);
        array->dims[axis] = be32toh(size);
    }
}

/* Grows as it reads, so that a damaged header cannot claim the machine's memory. */
static char *read_values(gzFile file, const RtArray *array, int64_t size)
{
    char *bytes = NULL;
    int64_t length = 0;
    for (int got = 0, asked = 0; got == asked && length <= rt_most(size, 0); length += got) {
        asked = rt_least(FEWEST_BYTES + length, MOST_BYTES);
        bytes = realloc(bytes, length + asked); /* NOLINT: a failure ends the process */
        if (!bytes)
            rt_fail("%s: reading it needs %s of memory", array->file, rt_bytes_text(size).text);
        got = read_some(file, bytes + length, asked);
    }
    rt_array_check_size(array, length);
    return bytes;
}

char *rt_idx_read(const RtMapping *mapping, RtArray *array)
{
    gzFile file = gzopen(mapping->path, "rbe");
    if (!file)
        rt_fail("%s: cannot read it: %m", mapping->path);
    read_header(file, mapping, array);
    int64_t size = rt_extent(array->rank, array->dims, rt_format_size(array->format));
    char *bytes = read_values(file, array, size);
    gzclose(file);
    rt_format_reverse(array->format, bytes, size);
    array->bytes = bytes;
    return bytes;
}
