/* The functions of a model's `sources`, and how they become nodes. */
#ifndef FRONTEND_C_FUNCTION_H
#define FRONTEND_C_FUNCTION_H

#include "frontend/c/syntax.h"
#include "ir/builder.h"

typedef struct Function Function;
struct Function {
    Op op; /* first, so that a node's operator leads back here */
    const Syntax *syntax;
    const Table *own_file, *all_files; /* of functions by name */
    const Function *namesake;          /* defined elsewhere */
    bool running;
};

static inline int parameter_count(const Function *function)
{
    return function->syntax->n_parts - 1;
}

static inline const Syntax *function_body(const Function *function)
{
    return function->syntax->parts[parameter_count(function)];
}

/* parse.c */

/* The syntax of each function in the file, and then NULL. `place` is that of what names it. */
const Syntax **parse_c_file(const char *place, const char *path);

/* sources.c */

/* What the name means in the caller's file, or NULL. */
Function *find_function(const Function *caller, const char *name);
/* The function that gives the gradient of that parameter, or NULL if it is to be derived. */
Function *gradient_override(const Function *function, int parameter);

/* evaluate.c */

/* Adds the nodes of one call, and returns its result in the shape that the arguments broadcast to.
 */
Node *evaluate_function(Builder *b, Function *function, int count, Node *const *arguments);
/* Fails at a place in a C file, on behalf of the builder's node. */
[[noreturn]] void fail_in_c(const Builder *b, const Syntax *at, const char *message);

#endif
