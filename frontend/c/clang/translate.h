/* Reduces libclang's tree of a function to the language of syntax.h. */
#ifndef FRONTEND_C_CLANG_TRANSLATE_H
#define FRONTEND_C_CLANG_TRANSLATE_H

#include <clang-c/Index.h>

#include "frontend/c/syntax.h"

const Syntax *translate_function(CXCursor function);

/* cursor.c */

typedef struct {
    int count;
    CXCursor *items;
} Cursors;

Cursors children_of(CXCursor cursor);
/* Disposes of the string, and returns a permanent copy. */
const char *text_of(CXString string);
const char *name_of(CXCursor cursor);
const char *place_at(CXSourceLocation location);
/* NO_VALUE for a type that is not supported. */
Element element_of(CXType type);
/* The value of a constant expression or variable, as text; NULL if it has none. */
const char *constant_of(CXCursor cursor);
/* Spreads the children of a `for` over its start, condition, step and body, of which the first
 * three may be null. False if that cannot be told. */
bool split_for(CXCursor loop, CXCursor parts[4]);

#endif
