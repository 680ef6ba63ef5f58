/* The compiler's middle: from a model as it was read to a program that is ready to print. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "ir/model.h"

typedef struct Program Program;

/* The index-th pass or schedule, or NULL past the last. */
const char *pass_name(int index);
const char *schedule_name(int index);
/* Whether it is the name of a schedule that does not flush. */
bool schedule_delays(const char *name);

/* Prints the IR to standard output after the pass named `dump`, after every pass if that is "",
 * and never if it is NULL. */
Program *compile(Model *model, const char *dump);
/* For a model that has been compiled before, and has no memory limit: gives no warnings. */
Program *compile_quietly(Model *model);
/* The same layout, with every value exposed. The earlier program's graphs are freed. */
Program *compile_with_checks(Program *program);

#endif
