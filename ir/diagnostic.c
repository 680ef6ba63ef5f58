#include "ir/diagnostic.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/arena.h"

static void report(const char *place, const char *severity, const char *pattern, va_list arguments)
{
    fprintf(stderr, "%s: %s: ", place, severity);
    vfprintf(stderr, pattern, arguments);
    fputc('\n', stderr);
}

void fail(const char *place, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    report(place, "error", pattern, arguments);
    va_end(arguments);
    fflush(NULL);
    _Exit(1);
}

void warn(const char *place, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    report(place, "warning", pattern, arguments);
    va_end(arguments);
}

/* The bytes of the control character that starts here, or 0. Those that set the direction of text,
 * U+202A to U+202E and U+2066 to U+2069, count: they can make a comment look like code. */
static int control_length(const char *text)
{
    const unsigned char *c = (const unsigned char *)text;
    if (c[0] == 0xe2 && ((c[1] == 0x80 && c[2] >= 0xaa && c[2] <= 0xae) ||
                         (c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9)))
        return 3;
    return iscntrl(*c) != 0;
}

const char *printable(const char *text)
{
    size_t controls = 0;
    for (const char *c = text; *c; c++)
        controls += (size_t)control_length(c);
    if (!controls)
        return text;
    char *escaped = NEW(permanent, char, strlen(text) + 3 * controls + 1);
    char *end = escaped;
    int hidden = 0;
    for (const char *c = text; *c; c++) {
        hidden = hidden > 1 ? hidden - 1 : control_length(c);
        end += sprintf(end, hidden ? "\\x%02x" : "%c", (unsigned char)*c);
    }
    return escaped;
}

const char *quoted(const char *text)
{
    return format("'%s'", printable(text));
}

const char *shell_word(const char *text)
{
    text = printable(text);
    bool plain = true;
    char *word = NEW(permanent, char, strlen("'\\''") * strlen(text) + 1), *end = word;
    for (const char *c = text; *c; c++) {
        plain &= isalnum((unsigned char)*c) || strchr("_-+./:,@", *c);
        end += sprintf(end, *c == '\'' ? "'\\''" : "%c", *c);
    }
    return plain ? word : format("'%s'", word);
}

/* Octal escapes end after three digits, and a question mark could start a trigraph. */
const char *c_string(const char *text)
{
    char *literal = NEW(permanent, char, 4 * strlen(text) + 3);
    char *end = literal;
    *end++ = '"';
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (strchr("\"\\?", *c))
            *end++ = '\\';
        end += sprintf(end, *c < 128 && isprint(*c) ? "%c" : "\\%03o", *c);
    }
    *end = '"';
    return literal;
}

void suggestion_consider(Suggestion *suggestion, const char *candidate)
{
    rt_nearest_consider(suggestion, candidate);
}

void suggestion_consider_keys(Suggestion *suggestion, const Table *table)
{
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].key)
            suggestion_consider(suggestion, table->entries[i].key);
}

const char *suggestion_text(const Suggestion *suggestion)
{
    return suggestion->nearest ? format("; did you mean %s?", quoted(suggestion->nearest)) : "";
}
