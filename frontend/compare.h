/* What `pipecc verify` makes of the files that its runs left. */
#ifndef FRONTEND_COMPARE_H
#define FRONTEND_COMPARE_H

#include "ir/model.h"
#include "ir/table.h"
#include "rtlib/pipecc_watch.h"

typedef struct {
    RtRecord head;
    const char *name;
    char *values;
} Record;

typedef struct {
    const char *records; /* the folder that has them */
    const char *results; /* the weights, or the predictions of a model without a loss */
    /* From compare_runs on. Gradients are summed over the processes. */
    int count;
    Record **in_order;
    Table by_key;
} Run;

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
