/* A node is its numbers, two strings that end in a zero, and then its parts. */
#include "frontend/c/syntax.h"

#include <stdlib.h>

#include "ir/diagnostic.h"

void syntax_write(const Syntax *syntax, FILE *out)
{
    fprintf(out, "%d %d %d %d:%s%c%s%c", syntax->kind, syntax->element, syntax->slot,
            syntax->n_parts, syntax->text ? syntax->text : "", '\0', syntax->place, '\0');
    for (int i = 0; i < syntax->n_parts; i++)
        syntax_write(syntax->parts[i], out);
}

static const char *read_string(FILE *in)
{
    char *line = NULL;
    size_t room = 0;
    REQUIRE(getdelim(&line, &room, '\0', in) > 0);
    const char *text = format("%s", line);
    free(line);
    return text;
}

const Syntax *syntax_read(FILE *in)
{
    int kind, element, slot, n_parts;
    if (fscanf(in, "%d %d %d %d:", &kind, &element, &slot, &n_parts) != 4)
        return NULL;
    Syntax *syntax = NEW(permanent, Syntax, 1);
    *syntax = (Syntax){kind, element, slot, .n_parts = n_parts};
    syntax->text = read_string(in);
    syntax->place = read_string(in);
    syntax->parts = NEW(permanent, const Syntax *, n_parts);
    for (int i = 0; i < n_parts; i++) {
        syntax->parts[i] = syntax_read(in);
        REQUIRE(syntax->parts[i]);
    }
    return syntax;
}
