#include "frontend/flag_values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/help.h"
#include "ir/diagnostic.h"
#include "ir/model.h"

int64_t parse_count(const char *flag, const char *text, int64_t most)
{
    char *end;
    errno = 0;
    int64_t count = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || count < 1 || count > most)
        usage_error("%s needs a whole number from 1 to %" PRId64 ", not %s", flag, most,
                    quoted(text));
    return count;
}

int parse_choice(const char *flag, const char *text, const char *const *choices)
{
    int index = find_word(text, choices);
    if (index < 0)
        usage_error("%s needs one of %s, not %s%s", flag, words_text(choices), quoted(text),
                    suggest_word(text, choices));
    return index;
}

const char **parse_list(const char *flag, const char *text, int *count)
{
    const char **items = NULL;
    *count = 0;
    for (char *rest = format("%s", text); rest;) {
        const char *item = strsep(&rest, ",");
        if (!*item)
            usage_error("%s has an empty item in %s", flag, quoted(text));
        if (*count == MAX_PROCESSES - 1)
            usage_error("%s has more than %d items", flag, *count);
        PUSH(permanent, items, *count, item);
    }
    return items;
}

json_t *parse_number(const char *flag, const char *text)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !isfinite(number))
        usage_error("%s needs a number, not %s", flag, quoted(text));
    return json_real(number);
}

double parse_positive(const char *flag, const char *text)
{
    json_t *parsed = parse_number(flag, text);
    double number = json_real_value(parsed);
    json_decref(parsed);
    if (number <= 0)
        usage_error("%s needs a number above 0, not %s", flag, quoted(text));
    return number;
}

json_t *parse_name(const char *flag, const char *text)
{
    json_t *name = json_string(text);
    if (!name)
        usage_error("%s needs UTF-8 text", flag);
    return name;
}
