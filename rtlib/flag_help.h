/* How `--help` shows a flag, for the pipecc command and for a stage. */
#ifndef RTLIB_FLAG_HELP_H
#define RTLIB_FLAG_HELP_H

#include <stdio.h>
#include <string.h>

enum { RT_HELP_WIDTH = 80, RT_HELP_INDENT = 24 };

typedef struct {
    const char *name;
    const char *value; /* such as FILE, or [=PASS] if it is optional; NULL for a switch */
    const char *meaning;
} RtFlagHelp;

/* Ends the line that stands at `column`. Further lines start at `indent`. */
static inline void rt_print_wrapped(const char *text, int column, int indent)
{
    for (const char *space = ""; *text; space = " ") {
        int length = (int)strcspn(text, " ");
        if (length > 0 && text[length - 1] == ':' && text[length]) /* stays with its next word */
            length += 1 + (int)strcspn(text + length + 1, " ");
        if (*space && column + 1 + length > RT_HELP_WIDTH)
            column = printf("\n%*s%.*s", indent, "", length, text) - 1;
        else
            column += printf("%s%.*s", space, length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static inline void rt_print_flag(RtFlagHelp flag)
{
    const char *value = flag.value ? flag.value : "";
    int column = printf("  %s%s%s ", flag.name, *value == '[' ? "" : " ", value);
    if (column < RT_HELP_INDENT)
        column += printf("%*s", RT_HELP_INDENT - column, "");
    rt_print_wrapped(flag.meaning, column, RT_HELP_INDENT);
}

#endif
