/* Reads JSON values of an expected form, and fails at `place` with what it found instead. */
#ifndef FRONTEND_JSON_H
#define FRONTEND_JSON_H

#include <jansson.h>
#include <stdint.h>

/* A list of words that ends in NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

json_t *load_json(const char *path);

/* `what` is the key that holds the value, which is NULL if that key is missing. */
[[noreturn]] void fail_expected(const char *place, const char *what, const char *needed,
                                const json_t *value);

/* The value must be an object with no keys but these and "doc". */
void check_keys(const char *place, json_t *object, const char *const *keys);
/* Where the keys are the user's own names, "doc" is free text only if it holds a string. */
bool is_doc(const char *key, const json_t *value);

/* These three accept a missing key, as NULL or false. Jansson takes NULL for an empty container. */
json_t *optional_object(const char *place, const json_t *holder, const char *key);
json_t *optional_list(const char *place, const json_t *holder, const char *key);
bool optional_switch(const char *place, const json_t *holder, const char *key);

/* Strings are permanent copies. */
const char *read_text(const char *place, const char *what, const json_t *value);
const char *read_name(const char *place, const char *what, const json_t *value);
const char **read_names(const char *place, const char *what, const json_t *list);
int64_t read_whole(const char *place, const char *what, const json_t *value, int64_t least,
                   int64_t most);
double read_real(const char *place, const char *what, const json_t *value, double least,
                 double most);
/* The same for a key that may be missing. */
int64_t optional_whole(const char *place, const json_t *holder, const char *key, int64_t least,
                       int64_t most, int64_t otherwise);
double optional_real(const char *place, const json_t *holder, const char *key, double least,
                     double most, double otherwise);
/* The index of the word among the choices. */
int read_choice(const char *place, const char *what, const json_t *value,
                const char *const *choices);

/* "a, b, c" */
const char *words_text(const char *const *words);
/* Asks whether the nearest of the words was meant, or is empty if none is near. */
const char *suggest_word(const char *word, const char *const *words);
/* The index of the word, or -1. */
int find_word(const char *word, const char *const *words);

#endif
