/* A recursive-descent parser. Whole numbers stay whole unless `/` leaves a remainder; `//` rounds
 * down. */
#include "frontend/formula.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "ir/arena.h"
#include "ir/diagnostic.h"

enum { DEEPEST_NESTING = 32 };

typedef struct {
    bool is_whole;
    int64_t whole;
    double real; /* always set */
} Number;

typedef struct {
    const char *next;
    json_t *arguments;
    int depth;
    const char *problem; /* the first one */
} Parser;

static Number whole_number(int64_t whole)
{
    return (Number){true, whole, (double)whole};
}

/* Skipping the rest of the text lets every caller unwind without a check of its own. */
static Number give_up(Parser *parser, const char *problem)
{
    if (!parser->problem)
        parser->problem = problem;
    parser->next = "";
    return whole_number(1);
}

static Number expected(Parser *parser, const char *what)
{
    return give_up(parser, format("expected %s at %s", what,
                                  *parser->next ? quoted(parser->next) : "the end"));
}

static char peek(Parser *parser)
{
    parser->next += strspn(parser->next, " ");
    return *parser->next;
}

static bool take(Parser *parser, char symbol)
{
    bool found = peek(parser) == symbol;
    parser->next += found;
    return found;
}

static size_t identifier_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return isdigit((unsigned char)*text) ? 0 : length;
}

bool is_identifier(const char *text)
{
    return *text && !text[identifier_length(text)];
}

static bool take_word(Parser *parser, const char *word)
{
    size_t length = strlen(word);
    bool found = peek(parser) && identifier_length(parser->next) == length &&
                 strncmp(parser->next, word, length) == 0;
    parser->next += found ? length : 0;
    return found;
}

static Number real_number(Parser *parser, double real)
{
    return isfinite(real) ? (Number){.real = real} : give_up(parser, "its value is not finite");
}

static Number apply(Parser *parser, char symbol, Number a, Number b)
{
    if (!a.is_whole || !b.is_whole)
        return real_number(parser, symbol == '+'   ? a.real + b.real
                                   : symbol == '-' ? a.real - b.real
                                                   : a.real * b.real);
    int64_t whole;
    bool overflows = symbol == '+'   ? ckd_add(&whole, a.whole, b.whole)
                     : symbol == '-' ? ckd_sub(&whole, a.whole, b.whole)
                                     : ckd_mul(&whole, a.whole, b.whole);
    return overflows ? give_up(parser, "a number is too large") : whole_number(whole);
}

static Number divide(Parser *parser, Number a, Number b, bool rounds_down)
{
    if (b.real == 0)
        return give_up(parser, "division by zero");
    double real = a.real / b.real;
    if (!a.is_whole || !b.is_whole)
        return real_number(parser, rounds_down ? floor(real) : real);
    if (b.whole == -1) /* the one divisor that can overflow */
        return apply(parser, '*', a, b);
    if (a.whole % b.whole == 0)
        return whole_number(a.whole / b.whole);
    return rounds_down ? whole_number(a.whole / b.whole - (real < 0)) : real_number(parser, real);
}

static Number parse_digits(Parser *parser)
{
    char *end;
    errno = 0;
    Number number = whole_number(strtoll(parser->next, &end, 10));
    if (*end == '.' || *end == 'e') {
        errno = 0;
        number = (Number){.real = strtod(parser->next, &end)};
    }
    parser->next = end;
    return errno ? give_up(parser, "a number is out of range") : number;
}

static Number parse_argument(Parser *parser)
{
    size_t length = identifier_length(parser->next);
    if (!length)
        return expected(parser, "a number");
    char name[64] = "";
    memcpy(name, parser->next, MIN(length, sizeof name - 1));
    json_t *value = length < sizeof name ? json_object_get(parser->arguments, name) : NULL;
    parser->next += length;
    if (json_is_integer(value))
        return whole_number(json_integer_value(value));
    if (value)
        return (Number){.real = json_real_value(value)};
    if (strcmp(name, "batch") == 0)
        return give_up(parser, "'batch' can only be the first axis of one of the model's inputs");

    Suggestion suggestion = {.word = name};
    if (!parser->arguments)
        suggestion_consider(&suggestion, "batch");
    const char *key;
    json_object_foreach (parser->arguments, key, value)
        suggestion_consider(&suggestion, key);
    return give_up(parser, format("'%s' is not %s%s", name,
                                  parser->arguments ? "an argument here" : "a number",
                                  suggestion_text(&suggestion)));
}

static Number parse_sum(Parser *parser);

static Number parse_factor(Parser *parser)
{
    if (parser->depth == DEEPEST_NESTING)
        return give_up(parser, "it is nested too deeply");
    parser->depth++;
    Number number;
    if (take(parser, '-')) {
        number = apply(parser, '-', whole_number(0), parse_factor(parser));
    } else if (take_word(parser, "sqrt")) {
        number = real_number(parser, sqrt(parse_factor(parser).real));
    } else if (take(parser, '(')) {
        number = parse_sum(parser);
        if (!take(parser, ')'))
            expected(parser, "')'");
    } else {
        number =
            isdigit((unsigned char)peek(parser)) ? parse_digits(parser) : parse_argument(parser);
    }
    parser->depth--;
    return number;
}

static Number parse_product(Parser *parser)
{
    Number number = parse_factor(parser);
    for (;;) {
        if (take(parser, '*')) {
            number = apply(parser, '*', number, parse_factor(parser));
        } else if (take(parser, '/')) {
            bool rounds_down = take(parser, '/');
            number = divide(parser, number, parse_factor(parser), rounds_down);
        } else {
            return number;
        }
    }
}

static Number parse_sum(Parser *parser)
{
    Number number = parse_product(parser);
    for (char symbol = peek(parser); take(parser, '+') || take(parser, '-'); symbol = peek(parser))
        number = apply(parser, symbol, number, parse_product(parser));
    return number;
}

bool is_formula(const json_t *value, const json_t *arguments)
{
    return arguments && json_is_string(value) && *json_string_value(value) == '=';
}

json_t *substitute_formulas(const char *place, json_t *value, json_t *arguments)
{
    if (arguments && json_is_array(value)) {
        json_t *list = json_array(), *item;
        size_t i;
        json_array_foreach (value, i, item)
            json_array_append_new(list, substitute_formulas(place, item, arguments));
        return list;
    }
    if (!is_formula(value, arguments))
        return json_incref(value);

    Parser parser = {.next = json_string_value(value) + 1, .arguments = arguments};
    Number number = parse_sum(&parser);
    if (peek(&parser))
        expected(&parser, "+, -, * or /");
    if (parser.problem)
        fail(place, "bad formula %s: %s", quoted(json_string_value(value)), parser.problem);
    return number.is_whole ? json_integer(number.whole) : json_real(number.real);
}

static int64_t parse_size(Parser *parser)
{
    Number size = parse_sum(parser);
    if (!size.is_whole || size.whole < 0)
        give_up(parser, format("a size must be whole and not negative, but one is %g", size.real));
    return size.whole;
}

static void parse_shape(Parser *parser, Type *type, bool *batched)
{
    if (!take(parser, '['))
        expected(parser, "'['");
    if (take(parser, ']'))
        return;
    do {
        if (type->rank == MAX_RANK) {
            give_up(parser, format("it has more than %d axes", MAX_RANK));
        } else if (batched && type->rank == 0 && take_word(parser, "batch")) {
            *batched = true;
            type->dims[type->rank++] = 1;
        } else {
            type->dims[type->rank++] = parse_size(parser);
        }
    } while (take(parser, ','));
    if (!take(parser, ']'))
        expected(parser, "',' or ']'");
}

const char *parse_type(const char *text, json_t *arguments, Type *type, bool *batched)
{
    Parser parser = {.next = text, .arguments = arguments};
    *type = (Type){0};
    while (!take_word(&parser, elements[type->element].name))
        if (++type->element == BF16)
            return "it must start with f32, i32, i64 or bool, as in f32[3,4]";
    parse_shape(&parser, type, batched);
    if (peek(&parser))
        expected(&parser, "nothing more");
    if (!parser.problem && type_too_large(*type))
        return format("it has more than %" PRId64 " elements", MAX_ELEMENTS);
    return parser.problem;
}
