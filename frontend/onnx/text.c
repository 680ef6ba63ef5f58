/* Reads ONNX's JSON form, whose keys may be spelt op_type or opType. */
#include <ctype.h>
#include <errno.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/onnx/proto.h"
#include "ir/arena.h"
#include "ir/diagnostic.h"

static bool spells(const char *key, const char *name)
{
    if (strcmp(key, name) == 0)
        return true;
    for (; *name; name++, key++) {
        bool capital = *name == '_';
        name += capital;
        if (*key != (capital ? toupper((unsigned char)*name) : *name))
            return false;
    }
    return !*key;
}

static Bytes read_base64(const char *path, const char *key, const json_t *value)
{
    size_t room = json_string_length(value) / 4 * 3 + 3;
    unsigned char *bytes = NEW(permanent, unsigned char, room);
    int size = json_is_string(value) && room < INT32_MAX
                   ? b64_pton(json_string_value(value), bytes, room)
                   : -1;
    if (size < 0)
        fail(path, "a '%s' is not base64 of less than 2 GiB", key);
    return (Bytes){(const char *)bytes, (size_t)size};
}

/* 64-bit integers, NaN and the infinities come as strings. */
static void read_number(const char *path, const SchemaField *field, const json_t *value, void *slot)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    errno = 0;
    if (text && field->choices) {
        *(int64_t *)slot = find_word(text, field->choices);
        return;
    }
    if (field->kind == FIELD_WHOLE)
        *(int64_t *)slot = text ? strtoll(text, &end, 10)
                                : read_whole(path, field->name, value, INT64_MIN, INT64_MAX);
    else if (field->kind == FIELD_FLOAT)
        *(float *)slot = text ? strtof(text, &end) : (float)json_number_value(value);
    else
        *(double *)slot = text ? strtod(text, &end) : json_number_value(value);
    bool whole = field->kind == FIELD_WHOLE;
    if (text ? end == text || *end || errno : !json_is_number(value))
        fail_expected(path, field->name, whole ? "a whole number" : "a number", value);
}

static void read_message(const char *path, json_t *object, const Schema *schema, void *message,
                         int depth);

static void read_value(const char *path, const SchemaField *field, json_t *value, void *message,
                       int depth)
{
    void *slot = schema_slot(field, message);
    if (field->kind == FIELD_MESSAGE && !json_is_object(value))
        fail_expected(path, field->name, "an object", value);
    if (field->kind == FIELD_MESSAGE)
        read_message(path, value, field->message, slot, depth + 1);
    else if (field->kind == FIELD_TEXT)
        *(const char **)slot = read_text(path, field->name, value);
    else if (field->kind == FIELD_BYTES)
        *(Bytes *)slot = read_base64(path, field->name, value);
    else
        read_number(path, field, value, slot);
}

static void read_message(const char *path, json_t *object, const Schema *schema, void *message,
                         int depth)
{
    if (depth > DEEPEST_MESSAGE)
        fail(path, "its messages are nested more than %d deep", DEEPEST_MESSAGE);
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const SchemaField *field = schema->fields;
        while (field->name && !spells(key, field->name))
            field++;
        if (!field->name || json_is_null(value))
            continue;
        bool listed = field->repeated && json_is_array(value);
        for (size_t i = 0; i < (listed ? json_array_size(value) : 1); i++)
            read_value(path, field, listed ? json_array_get(value, i) : value, message, depth);
    }
}

const OnnxModel *onnx_read_json(const char *path, json_t *root)
{
    OnnxModel *model = schema_new(&onnx_model_schema);
    read_message(path, root, &onnx_model_schema, model, 0);
    return model;
}
