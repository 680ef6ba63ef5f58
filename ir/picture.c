#include "ir/picture.h"

#include <string.h>

#include "ir/arena.h"
#include "ir/diagnostic.h"

enum { LONGEST_CHARACTER = 4 }; /* bytes */

const char *stage_colour(int stage)
{
    static const char *const colours[] = {"#a9cdf0", "#fbc98e", "#b3e0a6", "#f4b0b0", "#d2bdf0",
                                          "#9fe0dc", "#f0e28c", "#f3b9de", "#d8c3ad", "#cfd4da"};
    return colours[stage % LENGTH(colours)];
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static const char *skip_characters(const char *text, size_t count)
{
    for (; count > 0; count--) {
        text++;
        for (int i = 1; i < LONGEST_CHARACTER && continues_character(*text); i++)
            text++;
    }
    return text;
}

const char *abridged(const char *text, int most)
{
    text = printable(text);
    size_t count = 0, head = (size_t)(most - 1) / 2, tail = (size_t)most - 1 - head;
    for (const char *c = text; *c; c = skip_characters(c, 1))
        count++;
    if (count <= (size_t)most)
        return text;
    return format("%.*s…%s", (int)(skip_characters(text, head) - text), text,
                  skip_characters(text, count - tail));
}
