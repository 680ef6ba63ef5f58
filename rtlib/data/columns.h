/* Finds each input's rows in the user's files. Whatever does not suit the input ends the run. */
#ifndef RTLIB_DATA_COLUMNS_H
#define RTLIB_DATA_COLUMNS_H

#include "rtlib/data/shelf.h"

#define RT_MAX_ROWS (INT64_C(1) << 56) /* rows of no elements take no room in a file */

/* The rows that one tensor gives to an input. One that has no batch axis counts as one row. */
typedef struct {
    RtTaken taken;
    int64_t first_row, rows;
    int64_t start, stride; /* its row i begins at element start + i * stride */
} RtShard;

typedef struct {
    const char *origin; /* the value of --data that gave it, or NULL */
    int64_t rows, row_size;
    int64_t checked_bytes;
    int n_shards;
    RtShard *shards;
} RtColumn;

typedef struct {
    const RtPlan *plan;
    const RtTaskPlan *task;
    RtColumn *columns; /* indexed like RtPlan.inputs; those that the task lacks stay empty */
    int n_shelves;
    RtShelf *shelves;
} RtColumns;

RtColumns *rt_columns_open(const RtPlan *plan, RtTask task);
void rt_columns_add(RtColumns *columns, const char *origin);
void rt_columns_close(RtColumns *columns);

/* The shard that has the row. Sets `element` to where the row begins in it. */
const RtShard *rt_column_locate(const RtColumn *column, int64_t row, int64_t *element);

/* Such as "f32[rows,784]". */
RtText rt_input_text(const RtInput *input);
/* The elements in a row, or in all of an input that has no batch axis. */
int64_t rt_input_row_size(const RtInput *input);
int64_t rt_input_row_bytes(const RtInput *input);
void rt_input_check_shape(const RtInput *input, const RtArray *array);
/* `names` is an object whose keys are the tensors that `where` has, or NULL. */
[[noreturn]] void rt_input_fail_missing(const RtInput *input, const char *where, const char *key,
                                        json_t *names, const char *advice);

#endif
