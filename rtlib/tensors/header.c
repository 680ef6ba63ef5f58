/* Eight bytes of length, then JSON, padded with spaces so that the tensors after it are aligned. */
#include "rtlib/tensors/header.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/tensors/array.h"

static json_t *describe(const RtType *type, json_int_t begin, json_int_t end)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < type->rank; axis++)
        json_array_append_new(shape, json_integer(type->dims[axis]));
    return json_pack("{s:s, s:o, s:[II]}", "dtype", rt_format_name(rt_format_of(type->element)),
                     "shape", shape, "data_offsets", begin, end);
}

/* Wider elements come first, which aligns every tensor without gaps: the format allows none. */
static char *lay_out(const char *path, int n_entries, const RtEntry *entries, int64_t *starts)
{
    json_t *header = json_object();
    int64_t end = 0;
    for (int width = sizeof(int64_t); width > 0; width /= 2) {
        for (int i = 0; i < n_entries; i++) {
            const RtType *type = &entries[i].type;
            if (rt_element_size(type->element) != width)
                continue;
            starts[i] = end;
            end += rt_extent(type->rank, type->dims, width);
            if (json_object_set_new(header, entries[i].name, describe(type, starts[i], end)) != 0)
                rt_fail("%s: cannot name a tensor '%s'", path, entries[i].name);
        }
    }
    char *text = json_dumps(header, JSON_COMPACT);
    if (!text)
        rt_fail("out of memory");
    json_decref(header);
    return text;
}

RtHeader rt_header_make(const char *path, int n_entries, const RtEntry *entries)
{
    RtHeader header = {.starts = rt_allocate(n_entries, sizeof *header.starts)};
    char *text = lay_out(path, n_entries, entries, header.starts);
    int64_t length = strlen(text), padded = rt_divide_up(length, 8) * 8;
    header.size = sizeof padded + padded;
    header.bytes = memset(rt_allocate(header.size, 1), ' ', header.size);
    memcpy(mempcpy(header.bytes, &padded, sizeof padded), text, length);
    free(text);
    return header;
}

void rt_header_free(RtHeader *header)
{
    free(header->bytes);
    free(header->starts);
}
