/* The .npy reader: a mark, a version, a length, a header that is a Python dict, then the values. */
#include "rtlib/data/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#define MARK "\x93NUMPY"
enum { VERSION_AT = 6, LENGTH_AT = 8 };

typedef struct {
    const char *at, *end;
    RtArray *array;
    bool big_endian, column_major;
} Header;

[[noreturn]] static void fail_damaged(const RtArray *array)
{
    rt_fail("%s: tensor '%s': its NumPy header is damaged or cut short", array->file, array->name);
}

static bool take(Header *header, const char *text)
{
    while (header->at < header->end && isspace((unsigned char)*header->at))
        header->at++;
    bool found = rt_starts_with(header->at, header->end - header->at, text);
    header->at += found ? strlen(text) : 0;
    return found;
}

static void expect(Header *header, const char *text)
{
    if (!take(header, text))
        fail_damaged(header->array);
}

static RtText take_string(Header *header)
{
    if (!take(header, "'"))
        expect(header, "\"");
    const char *end = memchr(header->at, header->at[-1], header->end - header->at);
    if (!end)
        fail_damaged(header->array);
    RtText text = {""};
    rt_text_append(&text, "%.*s", (int)rt_least(end - header->at, sizeof text.text), header->at);
    header->at = end + 1;
    return text;
}

static void take_format(Header *header)
{
    static const char *const names[][2] = {
        {"b1", "BOOL"}, {"i1", "I8"},  {"i2", "I16"}, {"i4", "I32"}, {"i8", "I64"}, {"u1", "U8"},
        {"u2", "U16"},  {"u4", "U32"}, {"u8", "U64"}, {"f2", "F16"}, {"f4", "F32"}, {"f8", "F64"},
    };
    RtArray *array = header->array;
    RtText dtype = take(header, "[") ? (RtText){"structured"} : take_string(header);
    const char *code = dtype.text + strspn(dtype.text, "<>|=");
    header->big_endian = dtype.text[0] == '>';
    array->format = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(code, names[i][0]) == 0)
            array->format = rt_format_named(names[i][1]);
    if (!array->format)
        rt_fail("%s: tensor '%s' has dtype '%s'; it must be bool, an integer type, float16, "
                "float32 or float64%s",
                array->file, array->name, dtype.text,
                *code == 'O' ? "\n  note: it holds Python objects; do its rows differ in length?"
                             : "");
}

static int64_t take_size(Header *header)
{
    const char *start = header->at;
    int64_t size = 0;
    for (; header->at < header->end && isdigit((unsigned char)*header->at); header->at++)
        if (ckd_mul(&size, size, 10) || ckd_add(&size, size, *header->at - '0'))
            fail_damaged(header->array);
    if (header->at == start)
        fail_damaged(header->array);
    take(header, "L"); /* as Python 2 wrote long integers */
    return size;
}

static void take_shape(Header *header)
{
    RtArray *array = header->array;
    expect(header, "(");
    for (array->rank = 0; !take(header, ")"); take(header, ",")) {
        if (array->rank == RT_MAX_FILE_RANK)
            rt_fail("%s: tensor '%s' has more than %d axes", array->file, array->name,
                    RT_MAX_FILE_RANK);
        array->dims[array->rank++] = take_size(header);
    }
}

static void take_dict(Header *header)
{
    header->array->format = NULL;
    header->array->rank = RT_NONE;
    for (expect(header, "{"); !take(header, "}"); take(header, ",")) {
        RtText key = take_string(header);
        expect(header, ":");
        if (strcmp(key.text, "descr") == 0)
            take_format(header);
        else if (strcmp(key.text, "shape") == 0)
            take_shape(header);
        else if (strcmp(key.text, "fortran_order") != 0)
            fail_damaged(header->array);
        else if (take(header, "True"))
            header->column_major = true;
        else
            expect(header, "False");
    }
    if (!header->array->format || header->array->rank == RT_NONE)
        fail_damaged(header->array);
}

/* Reads in the file's order, in which the first axis runs fastest. */
static void copy_transposed(const RtArray *array, int64_t size, char *copy)
{
    int width = rt_format_size(array->format);
    int64_t strides[RT_MAX_FILE_RANK], index[RT_MAX_FILE_RANK] = {0}, to = 0;
    for (int axis = 0; axis < array->rank; axis++)
        strides[axis] = rt_extent(array->rank - axis - 1, array->dims + axis + 1, width);
    for (int64_t from = 0; from < size; from += width) {
        memcpy(copy + to, array->bytes + from, width);
        for (int axis = 0; axis < array->rank; axis++) {
            to += strides[axis];
            if (++index[axis] < array->dims[axis])
                break;
            to -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
}

static char *rearrange(const Header *header, int64_t size)
{
    RtArray *array = header->array;
    char *copy = rt_allocate(size, 1);
    if (header->column_major)
        copy_transposed(array, size, copy);
    else
        memcpy(copy, array->bytes, size);
    if (header->big_endian)
        rt_format_reverse(array->format, copy, size);
    array->bytes = copy;
    return copy;
}

bool rt_npy_recognize(const char *bytes, int64_t size)
{
    return rt_starts_with(bytes, size, MARK);
}

char *rt_npy_read(const char *bytes, int64_t size, RtArray *array)
{
    uint32_t length = 0;
    if (!rt_npy_recognize(bytes, size) || size < LENGTH_AT + (int)sizeof length)
        fail_damaged(array);
    int version = (unsigned char)bytes[VERSION_AT], length_bytes = version == 1 ? 2 : 4;
    if (version < 1 || version > 3)
        rt_fail("%s: tensor '%s' is in version %d of NumPy's format; pipecc reads 1 to 3",
                array->file, array->name, version);
    memcpy(&length, bytes + LENGTH_AT, length_bytes);
    int64_t start = (int64_t)LENGTH_AT + length_bytes + length;
    if (start > size)
        fail_damaged(array);
    Header header = {bytes + LENGTH_AT + length_bytes, bytes + start, .array = array};
    take_dict(&header);
    rt_array_check_size(array, size - start);
    array->bytes = header.end;
    return header.big_endian || header.column_major ? rearrange(&header, size - start) : NULL;
}
