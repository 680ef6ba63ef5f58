/* Changes one value of a JSON input at a time. Changing bytes seldom gets past the parser. */
#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

typedef struct {
    json_t *holder, *value;
    const char *key; /* NULL in a list */
    size_t index;
    int seen;
} Place;

static unsigned state;

static size_t below(size_t count)
{
    return (size_t)rand_r(&state) % count;
}

/* Each value is as likely as any other to be the one that is left in `chosen`. */
static void choose(json_t *holder, Place *chosen)
{
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach (holder, key, value) {
        if (below(++chosen->seen) == 0)
            *chosen = (Place){holder, value, key, .seen = chosen->seen};
        choose(value, chosen);
    }
    json_array_foreach (holder, index, value) {
        if (below(++chosen->seen) == 0)
            *chosen = (Place){holder, value, NULL, index, chosen->seen};
        choose(value, chosen);
    }
}

static Place any_place(json_t *root)
{
    Place place = {0};
    choose(root, &place);
    return place;
}

/* Sizes and settings are few among the names, and go wrong in more ways. */
static Place likely_place(json_t *root)
{
    enum { TRIES = 12 };
    Place place = any_place(root);
    for (size_t tries = below(TRIES); tries > 0; tries--) {
        const char *text = json_string_value(place.value);
        if (json_is_number(place.value) || (text && strchr(text, '[')))
            break;
        place = any_place(root);
    }
    return place;
}

static json_int_t any_number(void)
{
    static const int powers[] = {8, 16, 20, 24, 31, 32, 40, 62, 63};
    uint64_t size = below(2)
                        ? below(9)
                        : (UINT64_C(1) << powers[below(sizeof powers / sizeof *powers)]) - below(2);
    return (json_int_t)(below(4) ? size : -size);
}

/* A type such as f32[2,3] gets another size, and other text any change. */
static json_t *changed_text(const char *text)
{
    size_t length = strlen(text), at = below(length + 1);
    at += strcspn(text + at, "[,");
    if (text[at] && below(4))
        return json_sprintf("%.*s%lld%s", (int)at + 1, text, any_number(),
                            text + at + 1 + strspn(text + at + 1, "0123456789"));
    char bytes[128];
    snprintf(bytes, sizeof bytes, "%s", text);
    return json_stringn(bytes, LLVMFuzzerMutate((uint8_t *)bytes, strlen(bytes), sizeof bytes));
}

static json_t *changed(json_t *root, json_t *value)
{
    if (below(8) == 0)
        return json_deep_copy(any_place(root).value);
    if (json_is_string(value))
        return changed_text(json_string_value(value));
    if (json_is_real(value) && below(2))
        return json_real(json_real_value(value) * (double)any_number() * 1e3);
    return json_is_boolean(value) ? json_boolean(!json_is_true(value)) : json_integer(any_number());
}

static void put(Place place, json_t *value)
{
    if (place.key)
        json_object_set_new(place.holder, place.key, value);
    else
        json_array_set_new(place.holder, place.index, value);
}

static void mutate(json_t *root, Place place)
{
    size_t choice = below(8);
    if (choice == 0 && place.key)
        json_object_del(place.holder, place.key);
    else if (choice == 0)
        json_array_remove(place.holder, place.index);
    else if (choice == 1 && !place.key)
        json_array_insert_new(place.holder, place.index, json_deep_copy(place.value));
    else
        put(place, changed(root, place.value));
}

static size_t write_out(json_t *root, uint8_t *bytes, size_t most)
{
    size_t size = json_dumpb(root, (char *)bytes, most, JSON_COMPACT);
    json_decref(root);
    return size <= most ? size : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed)
{
    state = seed;
    json_t *root = below(16) ? json_loadb((const char *)bytes, size, 0, NULL) : NULL;
    Place place = likely_place(root);
    if (!place.holder) {
        json_decref(root);
        return LLVMFuzzerMutate(bytes, size, most);
    }
    mutate(root, place);
    return write_out(root, bytes, most);
}

/* Carries a member over from another input, to the same place: an operator, a layout, and so on. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
                                 size_t other_size, uint8_t *bytes, size_t most, unsigned seed)
{
    enum { TRIES = 16 };
    state = seed;
    json_t *root = json_loadb((const char *)one, one_size, 0, NULL);
    json_t *donor = json_loadb((const char *)other, other_size, 0, NULL);
    Place given = any_place(donor);
    for (int i = 0; given.key && i < TRIES; i++) {
        json_t *holder = i ? any_place(root).holder : root;
        const char *first = json_object_iter_key(json_object_iter(given.holder));
        if (json_object_get(holder, given.key) || json_object_get(holder, first)) {
            json_object_set(holder, given.key, given.value);
            break;
        }
    }
    json_decref(donor);
    return write_out(root, bytes, most);
}
