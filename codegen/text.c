/* Lines, identifiers and literals of C. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/emit.h"

enum { INDENT = 4, WIDTH = 100, LONGEST_SYMBOL = 48, USUAL_NAME = 30 };

void text_open(Text *text)
{
    *text = (Text){0};
    text->out = open_memstream(&text->bytes, &text->length);
    if (!text->out)
        fail("pipecc", "out of memory");
}

const char *text_close(Text *text)
{
    if (fclose(text->out) != 0)
        fail("pipecc", "out of memory");
    const char *bytes = arena_copy(permanent, text->bytes, text->length + 1, 1);
    free(text->bytes);
    return bytes;
}

void line(Text *text, const char *pattern, ...)
{
    size_t length = strlen(pattern);
    text->depth -= pattern[0] == '}';
    fprintf(text->out, "%*s", pattern[0] == '#' ? 0 : INDENT * text->depth, "");
    va_list arguments;
    va_start(arguments, pattern);
    vfprintf(text->out, pattern, arguments);
    va_end(arguments);
    fputc('\n', text->out);
    text->depth += length && pattern[length - 1] == '{';
}

void call_line(Text *text, const char *head, int count, const char *const *arguments,
               const char *tail)
{
    int margin = INDENT * text->depth;
    int column = fprintf(text->out, "%*s%s(", margin, "", head) + (*head ? 0 : USUAL_NAME);
    for (int i = 0; i < count; i++) {
        if (i > 0)
            column += fprintf(text->out, ",");
        if (i > 0 && column + (int)strlen(arguments[i]) + 3 > WIDTH)
            column = fprintf(text->out, "\n%*s", margin + 2 * INDENT - 1, "");
        column += fprintf(text->out, "%s%s", i ? " " : "", arguments[i]);
    }
    fprintf(text->out, ")%s\n", tail);
}

const char *seconds_text(double seconds)
{
    double number = seconds < 1 ? seconds * 1e3 : seconds;
    return format("%.*f %s", (number < 100) + (number < 10) + (number < 1), number,
                  seconds < 1 ? "ms" : "s");
}

const char *json_text(json_t *value, size_t flags)
{
    char *dumped = json_dumps(value, flags | JSON_ENCODE_ANY);
    REQUIRE(dumped);
    const char *text = arena_copy(permanent, dumped, strlen(dumped) + 1, 1);
    free(dumped);
    json_decref(value);
    return text;
}

/* The keywords of C and C++, the lower-case macros of their headers, and a routine's own names. */
static bool is_reserved(const char *symbol)
{
    static const char words[] =
        " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class "
        "co_await "
        "co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
        "decltype default delete do double dynamic_cast else enum errno explicit export extern "
        "false "
        "float for frame friend goto i386 if inline int launch linux long main math_errhandling "
        "mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected "
        "public "
        "register reinterpret_cast requires restrict return short signed sizeof static "
        "static_assert "
        "static_cast stderr stdin stdout struct switch template this thread_local throw true try "
        "typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void "
        "volatile while xor xor_eq ";
    size_t length = strlen(symbol);
    return strstr(words, format(" %s ", symbol)) || strncmp(symbol, "rt_", 3) == 0 ||
           (length > 2 && strcmp(symbol + length - 2, "_t") == 0);
}

const char *new_symbol(Table *scope, const Table *other, const char *name)
{
    char plain[LONGEST_SYMBOL + 1] = "";
    int length = 0;
    /* The end of a long name says the most. */
    for (const char *c = name + MAX((int64_t)strlen(name) - LONGEST_SYMBOL, 0); *c; c++) {
        if (isalnum((unsigned char)*c))
            plain[length++] = (char)tolower((unsigned char)*c);
        else if (length && plain[length - 1] != '_')
            plain[length++] = '_';
    }
    const char *stem =
        format("%s%s", isalpha((unsigned char)*plain) && !is_reserved(plain) ? "" : "v_", plain);
    const char *symbol = stem;
    int *uses = table_get(scope, stem);
    uses = uses ? uses : NEW(scope->arena, int, 1);
    while (table_get(scope, symbol) || (other && table_get(other, symbol)))
        symbol = format("%s_%d", stem, ++*uses + 1);
    table_set(scope, symbol, symbol == stem ? uses : NEW(scope->arena, int, 1));
    return symbol;
}

const char **symbol_of(Table *symbols, const void *object)
{
    return (const char **)table_slot(symbols, &object, sizeof object);
}

/* Keeps a name from ending the comment, opening another, or forming a trigraph. */
const char *in_comment(const char *text)
{
    text = printable(text);
    char *safe = NEW(permanent, char, 2 * strlen(text) + 1), *end = safe;
    for (const char *c = text; *c; c++) {
        *end++ = *c;
        if (!strncmp(c, "*/", 2) || !strncmp(c, "/*", 2) || !strncmp(c, "??", 2))
            *end++ = ' ';
    }
    return safe;
}

/* With the fewest digits that give the value back. */
static const char *c_float(float value)
{
    if (!isfinite(value))
        return isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY";
    char digits[32];
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtof(digits, NULL) == value)
            break;
    }
    return format("%s%sF", digits, strpbrk(digits, ".e") ? "" : ".0");
}

const char *c_scalar(Element element, Scalar value)
{
    if (element == F32)
        return c_float(value.real);
    if (value.whole == (element == I32 ? INT32_MIN : INT64_MIN))
        return element == I32 ? "INT32_MIN" : "INT64_MIN";
    return format("%" PRId64, value.whole);
}

const char *c_numbers(int count, const int64_t *values)
{
    return count ? list_text(count, values, ", ") : "0";
}

const char *message_type(const Task *task, int channel)
{
    const char *name = task_names[task->kind];
    return format("%c%s%dTo%d", toupper((unsigned char)*name), name + 1,
                  task->channels[channel].from, task->channels[channel].to);
}

void print_member(Text *text, Table *scope, const char **symbol, const char *name, Type type,
                  bool aligned)
{
    *symbol = new_symbol(scope, NULL, name);
    line(text, "%s%s %s[%" PRId64 "]; /* %s %s */", aligned ? "alignas(RT_ALIGNMENT) " : "",
         elements[type.element].stored, *symbol, type_count(type), in_comment(name),
         shape_text(type));
}
