/* Reads the text after a flag. Text that does not fit is bad usage, which ends the program. */
#ifndef FRONTEND_FLAG_VALUES_H
#define FRONTEND_FLAG_VALUES_H

#include "frontend/json.h"

int64_t parse_count(const char *flag, const char *text, int64_t most);
double parse_positive(const char *flag, const char *text);
/* The index among choices that end in NULL. */
int parse_choice(const char *flag, const char *text, const char *const *choices);
const char **parse_list(const char *flag, const char *text, int *count);
json_t *parse_number(const char *flag, const char *text);
json_t *parse_name(const char *flag, const char *text);

#endif
