/* The flags that stand for a key of the model file. */
#ifndef FRONTEND_FLAG_KEYS_H
#define FRONTEND_FLAG_KEYS_H

#include <jansson.h>

#include "frontend/flags.h"

/* Puts the flag's value where a model file would have it, in `keys`. */
void set_key(json_t *keys, Flag flag, const char *value);

#endif
