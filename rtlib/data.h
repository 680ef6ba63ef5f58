/* The inputs of one task: found in the user's files or memory, checked, and dealt out as
 * microbatches. */
#ifndef RTLIB_DATA_H
#define RTLIB_DATA_H

#include "rtlib/data/columns.h"
#include "rtlib/data/stream.h"
#include "rtlib/options.h"

typedef struct RtPrefetch RtPrefetch;

typedef struct {
    const RtPlan *plan;
    RtTask task;
    bool shuffled;
    uint64_t seed;
    int64_t rows;  /* 0 for a stream */
    int64_t batch; /* the rows of a step */
    /* Of one pass over the rows. Evaluation's include the microbatch that cancels padding.
     * A stream's length is not known, so it claims RT_MAX_STEPS steps. */
    int64_t steps, microbatches;
    float total_weight;

    RtColumns *files;
    RtPrefetch *prefetch;
    RtStream *stream;    /* NULL unless the rows come from standard input */
    void *const *arrays; /* by input; NULL unless they are in memory */
} RtData;

/* Whether a value of --data takes rows from the file at `path`. */
bool rt_data_uses(const RtPlan *plan, const char *origin, const char *path);

/* Ends the run unless the files that the options give for the task suit its inputs. */
RtData rt_data_open(const RtPlan *plan, RtTask task, const RtOptions *options);
/* For inputs that have the model's own types, and `rows` rows: in training, those of one step.
 * It needs no closing. */
RtData rt_data_of_arrays(const RtPlan *plan, RtTask task, int64_t rows, void *const *arrays);
/* Call it once the weights are saved: it fails the run if a stream ended too soon. */
void rt_data_close(RtData *data);

/* Every process calls it together, before the first step that this run trains. */
void rt_data_start(const RtData *data, RtProcess *process, int64_t first_step);
/* Waits until `wanted` steps have their rows, and gives up those of the steps before `oldest`.
 * Returns `wanted`, or the lower count at which a stream ended, which is the same in every process.
 * A request to stop ends the wait, so ask rt_control_admit afterwards. */
int64_t rt_data_admit(const RtData *data, int64_t wanted, int64_t oldest);
/* Whether rt_data_admit would return without waiting. */
bool rt_data_is_ready(const RtData *data, int64_t wanted);

/* RtFrame.weight for a microbatch of a step; 0 if it is past the end of the data. */
float rt_data_weight(const RtData *data, int64_t step, int64_t microbatch);
/* Outside training, where the microbatch's rows start. */
int64_t rt_data_first_row(const RtData *data, int64_t step, int64_t microbatch);
void rt_data_read(const RtData *data, int64_t step, int64_t microbatch, int input, void *values);

#endif
