/* The contents of ONNX's tensors and attributes. All floats become float32. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/lowering.h"
#include "rtlib/tensors/array.h"

/* By TensorProto.DataType. */
static const struct {
    const char *name;
    const char *format; /* as safetensors names it; NULL if it is not supported */
    Element element;
} data_types[] = {{"undefined", NULL, F32},  {"float", "F32", F32},    {"uint8", "U8", I32},
                  {"int8", "I8", I32},       {"uint16", "U16", I32},   {"int16", "I16", I32},
                  {"int32", "I32", I32},     {"int64", "I64", I64},    {"string", NULL, F32},
                  {"bool", "BOOL", BOOL},    {"float16", "F16", F32},  {"double", "F64", F32},
                  {"uint32", NULL, F32},     {"uint64", NULL, F32},    {"complex64", NULL, F32},
                  {"complex128", NULL, F32}, {"bfloat16", "BF16", F32}};

static bool is_supported(int64_t data_type)
{
    return data_type >= 0 && data_type < LENGTH(data_types) && data_types[data_type].format;
}

bool onnx_is_float(int64_t data_type)
{
    return is_supported(data_type) && data_types[data_type].element == F32;
}

Element onnx_element(Lowering *l, const char *place, int64_t data_type, bool *narrow)
{
    if (!is_supported(data_type))
        fail(place, "the element type %s is not supported",
             data_type >= 0 && data_type < LENGTH(data_types)
                 ? data_types[data_type].name
                 : format("numbered %" PRId64, data_type));
    Element element = data_types[data_type].element;
    *narrow = element == I32 && data_type != elements[I32].onnx;
    if (l)
        l->widens |= element == F32 && data_type != elements[F32].onnx;
    return element;
}

static const char *place_of(const Lowering *l, const OnnxTensor *tensor)
{
    return *tensor->name ? format("%s: tensor %s", l->path, quoted(tensor->name))
                         : l->current.place;
}

Type onnx_tensor_type(Lowering *l, const OnnxTensor *tensor)
{
    bool narrow;
    Type type = {.element = onnx_element(NULL, place_of(l, tensor), tensor->data_type, &narrow)};
    EACH (size, tensor->dims) {
        if (type.rank == MAX_RANK || *size < 0)
            fail(place_of(l, tensor), "it has a negative size, or more than %d axes", MAX_RANK);
        type.dims[type.rank++] = *size;
    }
    if (type_too_large(type))
        fail(place_of(l, tensor), "it has more than 2^40 elements");
    return type;
}

static bool is_within(const char *real_path, const char *folder)
{
    char *real = realpath(folder, NULL);
    size_t length = real ? strlen(real) : 0;
    bool within =
        real && strncmp(real_path, real, length) == 0 && (real_path[length] == '/' || length == 1);
    free(real);
    return within;
}

/* A model from elsewhere must not be able to copy just any file into its weights. The model itself
 * may be a link, with its data beside what it points to, as in a download cache. */
static Bytes external_file(Lowering *l, const char *place, const char *location)
{
    const Bytes *known = table_get(&l->files, location);
    if (known)
        return *known;
    const char *path = path_beside(l->path, location);
    char real[PATH_MAX], model[PATH_MAX];
    if (!realpath(path, real) || !realpath(l->path, model))
        fail(place, "cannot open its external data, %s: %m", quoted(path));
    if (!is_within(real, path_beside(l->path, ".")) && !is_within(real, dirname(model)))
        fail(place, "its external data, %s, is outside the model's folder", quoted(location));
    Bytes bytes = map_file(path);
    table_set(&l->files, location, arena_copy(&l->graph.arena, &bytes, 1, sizeof bytes));
    return bytes;
}

static uint64_t external_number(const char *place, const OnnxTensor *tensor, const char *key,
                                uint64_t otherwise)
{
    const char *text = onnx_entry(tensor->external, key);
    char *end;
    uint64_t number = text ? strtoull(text, &end, 10) : otherwise;
    if (text && (end == text || *end))
        fail(place, "the %s of its external data is %s", key, quoted(text));
    return number;
}

static Bytes external_bytes(Lowering *l, const OnnxTensor *tensor, size_t needed)
{
    const char *place = place_of(l, tensor), *location = onnx_entry(tensor->external, "location");
    if (!location)
        fail(place, "its external data has no location");
    Bytes file = external_file(l, place, location);
    uint64_t offset = external_number(place, tensor, "offset", 0),
             size = external_number(place, tensor, "length", needed);
    if (offset > file.size || size > file.size - offset)
        fail(place,
             "its data lies past the end of %s, which has %zu bytes; that file may be cut short",
             quoted(location), file.size);
    return (Bytes){file.data + offset, size};
}

/* Narrow elements, and the bits of 16-bit floats, are listed as integers. */
static Bytes listed_bytes(const OnnxTensor *tensor, size_t width)
{
    if (tensor->floats.count)
        return (Bytes){(const char *)tensor->floats.items, tensor->floats.count * sizeof(float)};
    if (tensor->doubles.count)
        return (Bytes){(const char *)tensor->doubles.items, tensor->doubles.count * sizeof(double)};
    char *bytes = NEW(permanent, char, tensor->wholes.count *width);
    for (int i = 0; i < tensor->wholes.count; i++)
        memcpy(bytes + i * width, &tensor->wholes.items[i], width);
    return (Bytes){bytes, tensor->wholes.count * width};
}

Stored onnx_stored(Lowering *l, const OnnxTensor *tensor)
{
    Type type = onnx_tensor_type(l, tensor);
    const char *name = data_types[tensor->data_type].format;
    size_t width = (size_t)rt_format_size(rt_format_named(name)),
           needed = (size_t)type_count(type) * width;
    Bytes bytes = tensor->is_external ? external_bytes(l, tensor, needed)
                  : tensor->raw.size  ? tensor->raw
                                      : listed_bytes(tensor, width);
    if (bytes.size != needed)
        fail(place_of(l, tensor), "%s%s needs %zu bytes of data, but has %zu",
             data_types[tensor->data_type].name, shape_text(type), needed, bytes.size);
    return (Stored){name, bytes.data, (int64_t)needed};
}

Value *onnx_constant(Lowering *l, const char *name, const OnnxTensor *tensor)
{
    Type type = onnx_tensor_type(l, tensor);
    Stored stored = onnx_stored(l, tensor);
    RtArray array = {.format = rt_format_named(stored.format), .bytes = stored.bytes};
    Scalar *values = NEW(permanent, Scalar, type_count(type));
    onnx_spend(l, type_count(type) / 1024);
    for (int64_t i = 0; i < type_count(type); i++)
        rt_array_read(&array, i, 1, type.element == F32 ? RT_F32 : RT_I64, &values[i]);
    for (int64_t i = 0; type.element == BOOL && i < type_count(type); i++)
        values[i].whole = values[i].whole != 0;
    Value *value = onnx_value(l, name, ir_constant(&l->b, type, values));
    onnx_element(NULL, l->path, tensor->data_type, &value->narrow);
    return value;
}

static const char *attribute_text(Lowering *l, const OnnxAttribute *attribute, Bytes bytes)
{
    const char *text = onnx_text(bytes);
    if (!text)
        onnx_fail(l, "attribute %s is not text", quoted(attribute->name));
    return text;
}

Literal onnx_literal(Lowering *l, const OnnxAttribute *attribute)
{
    bool real = attribute->type == ONNX_FLOAT || attribute->type == ONNX_FLOATS;
    bool listed = attribute->type == ONNX_FLOATS || attribute->type == ONNX_INTS;
    if (real || listed || attribute->type == ONNX_INT) {
        int count = !listed ? 1 : real ? attribute->reals.count : attribute->wholes.count;
        Scalar *values = NEW(&l->graph.arena, Scalar, count);
        onnx_spend(l, count / 64);
        for (int i = 0; i < count; i++)
            values[i] =
                real ? scalar_from_real(F32, listed ? attribute->reals.items[i] : attribute->real)
                     : scalar_from_whole(I64,
                                         listed ? attribute->wholes.items[i] : attribute->whole);
        return literal_of((Type){real ? F32 : I64, listed, {listed ? count : 0}}, values);
    }
    if (attribute->type == ONNX_STRING)
        return (Literal){.text = attribute_text(l, attribute, attribute->text)};
    if (attribute->type != ONNX_STRINGS || attribute->texts.count > MAX_RANK)
        onnx_fail(l, "attribute %s is of a kind that is not supported here",
                  quoted(attribute->name));
    Literal literal = {.text = ""};
    EACH (text, attribute->texts)
        literal.text = format("%s%s%s", literal.text, *literal.text ? "," : "",
                              attribute_text(l, attribute, *text));
    return literal;
}
