/* The element formats of files, and conversion from each by value. */
#include "rtlib/tensors/array.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read in place");

#define EXACT_IN(element) (1u << (element))
#define EXACT_IN_NUMBERS (EXACT_IN(RT_F32) | EXACT_IN(RT_I32) | EXACT_IN(RT_I64))

struct RtFormat {
    const char *name;
    int size;
    unsigned unchecked; /* the elements to which every value may be converted */
    void (*read)(const char *bytes, int64_t count, RtElement element, void *values);
    /* True only if all are sure to convert exactly. Quick, and misses only the very large. */
    bool (*small)(const char *bytes, int64_t count, RtElement element);
    long double (*value)(const char *bytes); /* wide enough for any 64-bit integer */
};

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Has no branches, so that it vectorises, and no subnormal floats, which stages flush to zero. */
static float from_half(uint16_t half)
{
    uint32_t size = half & 0x7fff, rebias = (127 - 15) << 23, tiny_bits;
    uint32_t bits = (size << 13) + (size >= 0x7c00 ? 2 * rebias : rebias);
    float tiny = (float)(int32_t)size * 0x1p-24f;
    memcpy(&tiny_bits, &tiny, sizeof tiny_bits);
    uint32_t is_tiny = -(uint32_t)(size < 0x400);
    return from_bits((tiny_bits & is_tiny) | (bits & ~is_tiny) | (uint32_t)(half & 0x8000) << 16);
}

/* Every whole number in this range, both ends included, is exact in the element. */
static const struct {
    int32_t least, most;
} small_range[] = {
    [RT_F32] = {-(1 << 24), 1 << 24},
    [RT_I32] = {-(1 << 30), 1 << 30},
    [RT_I64] = {-(1 << 30), 1 << 30},
    [RT_BOOL] = {0, 1},
};

#define CONVERT(id, Target)                                                                        \
    for (int64_t i = 0; i < count; i++)                                                            \
        ((Target *)values)[i] = (Target)load_##id(bytes, i);                                       \
    break

/* `meaning` is the value of type Value that the bits in `stored` stand for. */
#define DEFINE_FORMAT(id, Stored, Value, meaning)                                                  \
    static Value load_##id(const char *bytes, int64_t index)                                       \
    {                                                                                              \
        Stored stored;                                                                             \
        memcpy(&stored, bytes + index * sizeof stored, sizeof stored);                             \
        return meaning;                                                                            \
    }                                                                                              \
    static long double value_##id(const char *bytes)                                               \
    {                                                                                              \
        return load_##id(bytes, 0);                                                                \
    }                                                                                              \
    static bool small_##id(const char *bytes, int64_t count, RtElement element)                    \
    {                                                                                              \
        Value least = (Value) - 1 < 1 ? small_range[element].least : 0;                            \
        Value most = small_range[element].most;                                                    \
        int misfits = 0;                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            Value value = load_##id(bytes, i);                                                     \
            Value within = value >= least ? (value <= most ? value : most) : least;                \
            misfits |= (Value)(int32_t)within != value;                                            \
        }                                                                                          \
        return !misfits;                                                                           \
    }                                                                                              \
    static void read_##id(const char *restrict bytes, int64_t count, RtElement element,            \
                          void *restrict values)                                                   \
    {                                                                                              \
        switch (element) {                                                                         \
        case RT_F32:                                                                               \
            CONVERT(id, float);                                                                    \
        case RT_I32:                                                                               \
            CONVERT(id, int32_t);                                                                  \
        case RT_I64:                                                                               \
            CONVERT(id, int64_t);                                                                  \
        case RT_BOOL:                                                                              \
            CONVERT(id, bool);                                                                     \
        }                                                                                          \
    }

DEFINE_FORMAT(f32, float, float, stored)
DEFINE_FORMAT(f64, double, double, stored)
DEFINE_FORMAT(f16, uint16_t, float, from_half(stored))
DEFINE_FORMAT(bf16, uint16_t, float, from_bits((uint32_t)stored << 16))
DEFINE_FORMAT(i8, int8_t, int, (int)stored)
DEFINE_FORMAT(i16, int16_t, int, stored)
DEFINE_FORMAT(i32, int32_t, int32_t, stored)
DEFINE_FORMAT(i64, int64_t, int64_t, stored)
DEFINE_FORMAT(u8, uint8_t, int, stored)
DEFINE_FORMAT(u16, uint16_t, int, stored)
DEFINE_FORMAT(u32, uint32_t, uint32_t, stored)
DEFINE_FORMAT(u64, uint64_t, uint64_t, stored)
DEFINE_FORMAT(truth, uint8_t, int, stored != 0)

static const RtFormat formats[] = {
    [RT_F32] = {"F32", 4, EXACT_IN(RT_F32), read_f32, small_f32, value_f32},
    [RT_I32] = {"I32", 4, EXACT_IN(RT_I32) | EXACT_IN(RT_I64), read_i32, small_i32, value_i32},
    [RT_I64] = {"I64", 8, EXACT_IN(RT_I64), read_i64, small_i64, value_i64},
    [RT_BOOL] = {"BOOL", 1, EXACT_IN_NUMBERS | EXACT_IN(RT_BOOL), read_truth, small_truth,
                 value_truth},
    /* Not exact, but rounding a real number is ordinary. */
    {"F64", 8, EXACT_IN(RT_F32), read_f64, small_f64, value_f64},
    {"F16", 2, EXACT_IN(RT_F32), read_f16, small_f16, value_f16},
    {"BF16", 2, EXACT_IN(RT_F32), read_bf16, small_bf16, value_bf16},
    {"I8", 1, EXACT_IN_NUMBERS, read_i8, small_i8, value_i8},
    {"I16", 2, EXACT_IN_NUMBERS, read_i16, small_i16, value_i16},
    {"U8", 1, EXACT_IN_NUMBERS, read_u8, small_u8, value_u8},
    {"U16", 2, EXACT_IN_NUMBERS, read_u16, small_u16, value_u16},
    {"U32", 4, EXACT_IN(RT_I64), read_u32, small_u32, value_u32},
    {"U64", 8, 0, read_u64, small_u64, value_u64},
};

const RtFormat *rt_format_named(const char *name)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

const RtFormat *rt_format_of(RtElement element)
{
    return &formats[element];
}

const char *rt_format_name(const RtFormat *format)
{
    return format->name;
}

int rt_format_size(const RtFormat *format)
{
    return format->size;
}

void rt_format_reverse(const RtFormat *format, char *bytes, int64_t size)
{
    int width = format->size;
    for (char *value = bytes; width > 1 && value < bytes + size; value += width) {
        for (int low = 0, high = width - 1; low < high; low++, high--) {
            char byte = value[low];
            value[low] = value[high];
            value[high] = byte;
        }
    }
}

int64_t rt_extent(int rank, const int64_t *dims, int64_t unit)
{
    for (int axis = 0; axis < rank; axis++)
        if (ckd_mul(&unit, unit, dims[axis]))
            return -1;
    return unit;
}

static RtText format_text(const RtFormat *format)
{
    RtText text = {""};
    for (int i = 0; format->name[i]; i++)
        text.text[i] = tolower((unsigned char)format->name[i]);
    return text;
}

static RtText shape_text(const RtFormat *format, int rank, const int64_t *dims,
                         const char *first_axis)
{
    RtText text = format_text(format);
    rt_text_append(&text, "[");
    for (int axis = 0; axis < rank; axis++) {
        if (axis == 0 && first_axis)
            rt_text_append(&text, "%s", first_axis);
        else
            rt_text_append(&text, "%s%" PRId64, axis ? "," : "", dims[axis]);
    }
    rt_text_append(&text, "]");
    return text;
}

RtText rt_type_text(const RtType *type, const char *first_axis)
{
    return shape_text(rt_format_of(type->element), type->rank, type->dims, first_axis);
}

RtText rt_array_text(const RtArray *array)
{
    return shape_text(array->format, array->rank, array->dims, NULL);
}

static bool holds_exactly(RtElement element, long double value)
{
    switch (element) {
    case RT_F32:
        return (float)value == value;
    case RT_I32:
        return value >= INT32_MIN && value <= INT32_MAX && (int32_t)value == value;
    case RT_I64:
        return value >= INT64_MIN && value <= INT64_MAX && (int64_t)value == value;
    default:
        return value == 0 || value == 1;
    }
}

bool rt_array_has_shape(const RtArray *array, const RtType *type)
{
    return array->rank == type->rank &&
           memcmp(array->dims, type->dims, type->rank * sizeof *type->dims) == 0;
}

void rt_array_check_size(const RtArray *array, int64_t size)
{
    int64_t needed = rt_extent(array->rank, array->dims, array->format->size);
    if (needed < 0)
        rt_fail("%s: tensor '%s' is %s, which is too large to be real", array->file, array->name,
                rt_array_text(array).text);
    if (size != needed)
        rt_fail("%s: tensor '%s' is %s, which takes %" PRId64 " bytes, but the file has %s",
                array->file, array->name, rt_array_text(array).text, needed,
                size < needed ? "fewer; it is cut short" : "more");
}

void rt_array_check_values(const RtArray *array, RtElement element)
{
    rt_array_check_range(array, 0, rt_extent(array->rank, array->dims, 1), element);
}

void rt_array_check_range(const RtArray *array, int64_t first, int64_t count, RtElement element)
{
    const RtFormat *format = array->format;
    if (format->unchecked & EXACT_IN(element) ||
        format->small(array->bytes + first * format->size, count, element))
        return;
    for (int64_t i = first; i < first + count; i++) {
        long double value = format->value(array->bytes + i * format->size);
        if (!holds_exactly(element, value))
            rt_fail("%s: tensor '%s' is %s and the model needs %s, which cannot hold its "
                    "element %" PRId64 ", %.20Lg",
                    array->file, array->name, rt_array_text(array).text,
                    format_text(rt_format_of(element)).text, i, value);
    }
}

void rt_array_read(const RtArray *array, int64_t first, int64_t count, RtElement element,
                   void *values)
{
    array->format->read(array->bytes + first * array->format->size, count, element, values);
}
