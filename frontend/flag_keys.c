#include "frontend/flag_keys.h"

#include <string.h>

#include "frontend/flag_values.h"
#include "frontend/help.h"
#include "frontend/json.h"
#include "frontend/model_file.h"
#include "ir/arena.h"
#include "ir/diagnostic.h"

/* What the holder has under the key, which is made empty if it is not there. */
static json_t *member(json_t *holder, const char *key, json_type type)
{
    json_t *found = json_object_get(holder, key);
    if (!found || json_typeof(found) != type)
        json_object_set_new(holder, key, type == JSON_ARRAY ? json_array() : json_object());
    return json_object_get(holder, key);
}

/* "--clip-norm" gives "clip_norm". */
static const char *key_named_after(const char *flag)
{
    char *key = format("%s", flag + 2);
    for (char *dash; (dash = strchr(key, '-'));)
        *dash = '_';
    return key;
}

static void set_dim(json_t *dims, const char *flag, const char *value)
{
    const char *equals = strrchr(value, '=');
    if (!equals || equals == value)
        usage_error("%s needs NAME=SIZE, not %s", flag, quoted(value));
    json_object_set_new_nocheck(dims, format("%.*s", (int)(equals - value), value),
                                json_integer(parse_count(flag, equals + 1, MAX_ELEMENTS)));
}

static json_t *parse_numbers(const char *flag, const char *value)
{
    int count;
    const char **items = parse_list(flag, value, &count);
    json_t *numbers = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(numbers, parse_number(flag, items[i]));
    return numbers;
}

static json_t *loss_of(json_t *keys)
{
    return member(keys, "loss", JSON_OBJECT);
}

static json_t *train_of(json_t *keys)
{
    return member(keys, "train", JSON_OBJECT);
}

static json_t *optimizer_of(json_t *keys)
{
    return member(train_of(keys), "optimizer", JSON_OBJECT);
}

void set_key(json_t *keys, Flag flag, const char *value)
{
    const char *name = flag_table[flag].name, *key = key_named_after(name);
    switch (flag) {
    case FLAG_DIM:
        set_dim(member(keys, "dims", JSON_OBJECT), name, value);
        break;
    case FLAG_NO_DECAY:
        json_array_append_new(member(train_of(keys), key, JSON_ARRAY), parse_name(name, value));
        break;
    case FLAG_LOSS:
        if (find_word(value, LOSS_NAMES) < 0) /* an output that is the loss */
            json_object_set_new(keys, "loss", parse_name(name, value));
        else
            json_object_set_new(loss_of(keys), "type", json_string(value));
        break;
    case FLAG_LOSS_OUTPUT:
        json_object_set_new(loss_of(keys), "output", parse_name(name, value));
        break;
    case FLAG_LABEL:
        json_object_set_new(loss_of(keys), key, parse_name(name, value));
        break;
    case FLAG_CLASS_AXIS:
    case FLAG_IGNORE_INDEX:
    case FLAG_LABEL_SMOOTHING:
        json_object_set_new(loss_of(keys), key, parse_number(name, value));
        break;
    case FLAG_CLIP_NORM:
        json_object_set_new(train_of(keys), key, parse_number(name, value));
        break;
    case FLAG_OPTIMIZER:
        parse_choice(name, value, flag_choices(flag));
        json_object_set_new(optimizer_of(keys), "type", json_string(value));
        break;
    case FLAG_BETAS:
        json_object_set_new(optimizer_of(keys), key, parse_numbers(name, value));
        break;
    default: /* one number of the optimizer's */
        json_object_set_new(optimizer_of(keys), key, parse_number(name, value));
    }
}
