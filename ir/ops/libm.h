/* C's operators and the functions of math.h, as nodes. */
#ifndef IR_OPS_LIBM_H
#define IR_OPS_LIBM_H

#include "ir/builder.h"

typedef struct {
    const char *name;
    int n_arguments;
    const Op *map; /* if it is just that */
    Node *(*build)(Builder *b, Node *const *x);
} MathFunction;

/* By the name of its float or its double form; NULL if it is not supported. */
const MathFunction *math_function(const char *name);
/* "a, b, c" */
const char *math_function_names(void);
/* One that has no side effect and does not branch, by its symbol. */
const MathFunction *c_operator(const char *symbol, int n_operands);
/* The arguments are of the types that C converts them to, and are followed by NULL. A truth value
 * comes back as bool. */
Node *ir_math(Builder *b, const MathFunction *function, Node *const *arguments);

#endif
