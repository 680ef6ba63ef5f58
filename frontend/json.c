#include "frontend/json.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ir/arena.h"
#include "ir/diagnostic.h"

/* Some editors write one, and Jansson refuses it. Any other start with that byte is no JSON. */
static void skip_byte_order_mark(FILE *file)
{
    int first = getc(file);
    bool is_mark = first == 0xef && getc(file) == 0xbb && getc(file) == 0xbf;
    if (!is_mark && !ferror(file))
        ungetc(first, file);
}

/* For what other languages allow, by the token at which Jansson stopped. */
static const char *syntax_note(const json_error_t *error)
{
    static const char *const notes[][2] = {
        {"near '/'", "JSON has no comments; any object may have a \"doc\" instead"},
        {"near '#'", "JSON has no comments; any object may have a \"doc\" instead"},
        {"'}' expected near '}'", "JSON allows no comma after the last item"},
        {"token near ']'", "JSON allows no comma after the last item"},
        {"near '\''", "JSON's strings are in plain double quotes"},
        {"near '“'", "JSON's strings are in plain double quotes"},
        {"near 'True'", "JSON spells it true"},
        {"near 'False'", "JSON spells it false"},
        {"near 'None'", "JSON spells it null"},
        {"near 'NaN'", "write it as a string: \"nan\""},
        {"near 'Infinity'", "write it as a string: \"inf\""},
        {"near '-'", "write -Infinity as a string: \"-inf\""},
        {"invalid escape", "a backslash in a string is written twice"},
        {"near 'version'", "if this is a Git LFS pointer, 'git lfs pull' fetches the file"},
    };
    if (json_error_code(error) == json_error_invalid_utf8)
        return NOTE "save the file as UTF-8";
    if (json_error_code(error) == json_error_stack_overflow)
        return format(NOTE "lists and objects may be nested %d deep", JSON_PARSER_MAX_DEPTH);
    for (int i = 0; i < LENGTH(notes); i++)
        if (strstr(error->text, notes[i][0]))
            return format(NOTE "%s", notes[i][1]);
    return "";
}

json_t *load_json(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(path, "cannot open it: %s", strerror(errno));
    skip_byte_order_mark(file);
    json_error_t error;
    json_t *root = json_loadf(file, JSON_REJECT_DUPLICATES, &error);
    const char *cause = ferror(file) ? strerror(errno) : NULL;
    fclose(file);
    if (cause)
        fail(path, "cannot read it: %s", cause);
    if (!root)
        fail(format("%s:%d:%d", path, error.line, error.column), "bad JSON: %s%s",
             printable(error.text), syntax_note(&error));
    return root;
}

static const char *describe(const json_t *value)
{
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return "an object";
    case JSON_ARRAY:
        return format("a list of %zu", json_array_size(value));
    case JSON_STRING:
        return format("\"%s\"", printable(json_string_value(value)));
    case JSON_INTEGER:
        return format("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    case JSON_REAL: {
        const char *text = format("%.15g", json_real_value(value));
        return strpbrk(text, ".e") ? text : format("%s.0", text);
    }
    case JSON_TRUE:
        return "true";
    case JSON_FALSE:
        return "false";
    default:
        return "null";
    }
}

void fail_expected(const char *place, const char *what, const char *needed, const json_t *value)
{
    if (!value)
        fail(place, "%s is missing; it must be %s", quoted(what), needed);
    fail(place, "%s must be %s, not %s", quoted(what), needed, describe(value));
}

const char *words_text(const char *const *words)
{
    const char *text = "";
    for (int i = 0; words[i]; i++)
        text = format("%s%s%s", text, i ? ", " : "", words[i]);
    return text;
}

int find_word(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(word, words[i]) == 0)
            return i;
    return -1;
}

const char *suggest_word(const char *word, const char *const *words)
{
    Suggestion suggestion = {.word = word};
    for (int i = 0; words[i]; i++)
        suggestion_consider(&suggestion, words[i]);
    return suggestion_text(&suggestion);
}

void check_keys(const char *place, json_t *object, const char *const *keys)
{
    if (object && !json_is_object(object))
        fail(place, "expected an object, not %s", describe(object));
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (strcmp(key, "doc") == 0 || find_word(key, keys) >= 0)
            continue;
        fail(place, "unknown key %s%s" NOTE "the keys here are %s", quoted(key),
             suggest_word(key, keys), words_text(keys));
    }
}

bool is_doc(const char *key, const json_t *value)
{
    return json_is_string(value) && strcmp(key, "doc") == 0;
}

json_t *optional_object(const char *place, const json_t *holder, const char *key)
{
    json_t *value = json_object_get(holder, key);
    if (value && !json_is_object(value))
        fail_expected(place, key, "an object", value);
    return value;
}

json_t *optional_list(const char *place, const json_t *holder, const char *key)
{
    json_t *value = json_object_get(holder, key);
    if (value && !json_is_array(value))
        fail_expected(place, key, "a list", value);
    return value;
}

bool optional_switch(const char *place, const json_t *holder, const char *key)
{
    const json_t *value = json_object_get(holder, key);
    if (value && !json_is_boolean(value))
        fail_expected(place, key, "true or false", value);
    return json_is_true(value);
}

const char *read_text(const char *place, const char *what, const json_t *value)
{
    if (!json_is_string(value))
        fail_expected(place, what, "a string", value);
    return arena_copy(permanent, json_string_value(value), json_string_length(value) + 1, 1);
}

const char *read_name(const char *place, const char *what, const json_t *value)
{
    if (!json_string_length(value))
        fail_expected(place, what, "a name", value);
    return read_text(place, what, value);
}

const char **read_names(const char *place, const char *what, const json_t *list)
{
    const char **names = NEW(permanent, const char *, json_array_size(list));
    size_t i;
    json_t *item;
    json_array_foreach (list, i, item) {
        if (!json_string_length(item))
            fail_expected(place, format("%s[%zu]", what, i), "a name", item);
        names[i] = read_text(place, what, item);
    }
    return names;
}

int64_t read_whole(const char *place, const char *what, const json_t *value, int64_t least,
                   int64_t most)
{
    /* A script that divides writes 64.0, which JSON counts as whole. */
    double real = json_real_value(value);
    bool has_point = json_is_real(value) && real == trunc(real) && fabs(real) < 0x1p53;
    int64_t whole = has_point ? (int64_t)real : json_integer_value(value);
    if (!(has_point || json_is_integer(value)) || whole < least || whole > most)
        fail_expected(place, what,
                      format("a whole number from %" PRId64 " to %" PRId64, least, most), value);
    return whole;
}

double read_real(const char *place, const char *what, const json_t *value, double least,
                 double most)
{
    double real = json_number_value(value);
    if (!json_is_number(value) || real < least || real > most)
        fail_expected(place, what,
                      most < FLT_MAX || real > most ? format("a number from %g to %g", least, most)
                                                    : format("a number of at least %g", least),
                      value);
    return real;
}

int64_t optional_whole(const char *place, const json_t *holder, const char *key, int64_t least,
                       int64_t most, int64_t otherwise)
{
    const json_t *value = json_object_get(holder, key);
    return value ? read_whole(place, key, value, least, most) : otherwise;
}

double optional_real(const char *place, const json_t *holder, const char *key, double least,
                     double most, double otherwise)
{
    const json_t *value = json_object_get(holder, key);
    return value ? read_real(place, key, value, least, most) : otherwise;
}

int read_choice(const char *place, const char *what, const json_t *value,
                const char *const *choices)
{
    int index = json_is_string(value) ? find_word(json_string_value(value), choices) : -1;
    if (index >= 0)
        return index;
    if (!json_is_string(value))
        fail_expected(place, what, format("one of %s", words_text(choices)), value);
    fail(place, "%s must be one of %s, not %s%s", quoted(what), words_text(choices),
         describe(value), suggest_word(json_string_value(value), choices));
}
