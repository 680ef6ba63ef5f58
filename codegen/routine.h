/* One routine while it is printed. */
#ifndef CODEGEN_ROUTINE_H
#define CODEGEN_ROUTINE_H

#include "codegen/emit.h"

typedef struct {
    StageSource *source;
    const Task *task;
    const Routine *routine;
    Arena arena;
    Table scope;    /* the routine's symbols */
    Table declared; /* from a pointer's initialiser, or its buffer, to its symbol */
    Table born;     /* the temporaries that have been touched, if they are watched */
    Text head, body;
    const ModelNode *origin; /* of the step being printed */
    const char *frame;       /* that it takes */
    const char *aside;       /* the frame of the steps that run aside, once there is one */
    int n_aside;
    int *awaited; /* by step: how many of those must have ended first */
} Printer;

/* These declare what the expression needs. */
const char *pointer_to_buffer(Printer *printer, const Buffer *buffer, bool writes);
const char *pointer_to(Printer *printer, const Node *node, bool writes);

/* The checks of --debug and `pipecc verify`. */
void print_checks_before(Printer *printer, const Step *step);
void print_checks_after(Printer *printer, const Step *step);

#endif
