/* What `pipecc verify` makes of the files that its runs left. */
#ifndef FRONTEND_COMPARE_H
#define FRONTEND_COMPARE_H

#include "frontend/records.h"
#include "ir/model.h"

typedef struct {
    const Model *model;
    double tolerance;
    Run layout, plain;
    const char *start; /* the weights before the first step */
} Comparison;

/* Prints what it finds, and returns whether they agree. */
bool compare_runs(Comparison *comparison);
void save_dumps(Comparison *comparison, const char *path);

#endif
