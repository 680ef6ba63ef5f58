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

const char *printable(const char *text)
{
    size_t controls = 0;
    for (const char *c = text; *c; c++)
        controls += iscntrl((unsigned char)*c) != 0;
    if (!controls)
        return text;
    char *escaped = NEW(permanent, char, strlen(text) + 3 * controls + 1);
    char *end = escaped;
    for (const char *c = text; *c; c++)
        end += sprintf(end, iscntrl((unsigned char)*c) ? "\\x%02x" : "%c", (unsigned char)*c);
    return escaped;
}

const char *quoted(const char *text)
{
    return format("'%s'", printable(text));
}

void suggestion_consider(Suggestion *suggestion, const char *candidate)
{
    rt_nearest_consider(suggestion, candidate);
}

const char *suggestion_text(const Suggestion *suggestion)
{
    return suggestion->nearest ? format("; did you mean %s?", quoted(suggestion->nearest)) : "";
}
