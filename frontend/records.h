/* Reads back the tensors that one run of `pipecc verify` recorded or saved. */
#ifndef FRONTEND_RECORDS_H
#define FRONTEND_RECORDS_H

#include "ir/table.h"
#include "rtlib/pipecc_watch.h"
#include "rtlib/tensors/safetensors.h"

typedef struct {
    RtRecord head;
    const char *name;
    char *values;
} Record;

typedef struct {
    const char *records; /* the folder that has them */
    const char *results; /* the weights, or the predictions of a model without a loss */
    /* From read_records on. Gradients are summed over the processes. */
    int count;
    Record **in_order;
    Table by_key;
} Run;

void read_records(Run *run);
Record read_saved(const RtSafetensors *file, const char *name);
/* `place` is a value's position or a dump's microbatch, and otherwise 0. The slot may hold NULL. */
Record **record_slot(Run *run, RtWatchRole role, const char *name, int place);
/* That of another run's record. */
Record **record_slot_like(Run *run, const Record *record);
int64_t record_count(const Record *record);

#endif
