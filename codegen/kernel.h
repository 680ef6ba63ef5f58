/* Prints kernels. The statements are the same on every target, which supplies the loops around
 * them. A kernel's text names operators and not values, so that equal layers share one function. */
#ifndef CODEGEN_KERNEL_H
#define CODEGEN_KERNEL_H

#include "codegen/emit.h"

struct KernelPrinter {
    const Step *step;
    const Kernel *kernel;
    KernelCode code;
    Text text;

    Table names;
    int n_names;

    /* Set by the target. */
    int n_declarations;
    const char **declarations;     /* of parameters that come before the usual ones */
    const char *indices[MAX_RANK]; /* of each loop */
    Table staged;                  /* from `staging_key` to the register that stands for it */
    const char *store_guard;       /* a condition, or NULL */
};

const char *working_type(const Node *node);
bool is_reduce(const Node *node);
const char *pointer_of(KernelPrinter *printer, const Node *node, bool writes);
const char *position_of(const KernelPrinter *printer, const Node *node);
const char *staging_key(KernelPrinter *printer, const Node *node, bool writes);
const char *variable_of(KernelPrinter *printer, const Node *node);
/* With lanes, a row's values are arrays. */
const char *lane_array(const Kernel *kernel);
const char *in_lane(const Kernel *kernel, const char *name);
/* A reduction's expression for two values. */
const char *combined(const Node *reduce, const char *a, const char *b);

/* Declares the totals that a sweep adds to, with their starting values. */
void declare_totals(KernelPrinter *printer, const Block *block);
void declare_row_values(KernelPrinter *printer, const Block *between);
void print_block(KernelPrinter *printer, const Block *block, int sweep);
void close_to(Text *text, int depth);

#endif
