/* The small language that a C file is reduced to. The program pipecc-clang writes it and pipecc
 * reads it, so pipecc never loads libclang, and no C file can crash it. */
#ifndef FRONTEND_C_SYNTAX_H
#define FRONTEND_C_SYNTAX_H

#include <stdio.h>

#include "ir/type.h"

typedef enum {
    SYNTAX_NUMBER,       /* text is its value */
    SYNTAX_VARIABLE,     /* slot; text is its name */
    SYNTAX_CONVERT,      /* its part, to `element` */
    SYNTAX_OPERATOR,     /* text is the symbol of one or two parts */
    SYNTAX_CALL,         /* text is the function */
    SYNTAX_CHOICE,       /* if part 0, then part 1, else part 2 */
    SYNTAX_ASSIGN,       /* slot gets its part, or becomes unset if there is none */
    SYNTAX_ASSIGN_AFTER, /* the same, but its own value is the old one */
    SYNTAX_SEQUENCE,     /* its value is the last part's */
    SYNTAX_LOOP,         /* repeats two parts until a break; a continue goes to the second */
    SYNTAX_BREAK,
    SYNTAX_CONTINUE,
    SYNTAX_RETURN,
    SYNTAX_REFUSED, /* an error if it is reached; text says why */
    /* Its parameters and then its body, which is a refusal if any of it is not supported. Text is
     * its name, and slot the number of its variables. */
    SYNTAX_FUNCTION,
    SYNTAX_STATIC_FUNCTION,
} SyntaxKind;

#define NO_VALUE N_ELEMENTS

typedef struct Syntax Syntax;
struct Syntax {
    SyntaxKind kind;
    Element element;
    int slot;
    const char *text;
    const char *place; /* FILE:LINE:COLUMN */
    int n_parts;
    const Syntax **parts;
};

void syntax_write(const Syntax *syntax, FILE *out);
/* NULL at the end. */
const Syntax *syntax_read(FILE *in);

#endif
