/* Trains and runs a compiled model from a program in C or C++. Link with the target pipecc_model of
 * the model's folder of stages.
 *
 * Stage 0 runs in the calling process, on threads of its own. The library starts and supervises the
 * layout's other processes. No call prints or ends the process. Any thread may call. */
#ifndef PIPECC_H
#define PIPECC_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIPECC_MAX_RANK 8

typedef struct Pipecc Pipecc;

typedef enum {
    PIPECC_OK,
    PIPECC_REFUSED, /* the weights and the optimizer are as they were, and the handle works */
    PIPECC_BROKEN,  /* the handle is lost, and only pipecc_destroy is of use */
} PipeccStatus;

typedef enum {
    PIPECC_F32,
    PIPECC_I32,
    PIPECC_I64,
    PIPECC_BOOL, /* one byte, 0 or 1 */
} PipeccType;

/* An input or an output, as it is for one row. With more rows, dims[row_axis] and `count` are so
 * many times as large. */
typedef struct {
    const char *name;
    PipeccType type;
    int row_axis; /* -1 if it has the same shape for any number of rows */
    int rank;
    int64_t dims[PIPECC_MAX_RANK];
    int64_t count; /* of elements */
} PipeccTensor;

typedef struct {
    const char *name;
    int64_t batch;        /* the rows of a step; 0 if the model has no loss */
    double learning_rate; /* the one compiled in */
    int n_step_inputs, n_predict_inputs, n_outputs;
    const PipeccTensor *step_inputs, *predict_inputs, *outputs;
} PipeccModel;

/* The caller's arrays: `count` elements in row-major order. A call keeps no pointer to them. */
typedef struct {
    const char *name;
    PipeccType type;
    const void *values;
    int64_t count;
} PipeccInput;

typedef struct {
    const char *name;
    PipeccType type;
    void *values;
    int64_t count;
} PipeccOutput;

/* `seed` decides the starting weights and dropout. `threads` is for each process; with 0 they share
 * out the cores. Returns NULL on failure. A library has one handle at a time. */
Pipecc *pipecc_create(uint64_t seed, int threads);
/* Takes NULL too. No other call on the handle may be under way. */
void pipecc_destroy(Pipecc *pipecc);

/* It lasts as long as the handle. */
const PipeccModel *pipecc_model(const Pipecc *pipecc);

/* Starts training afresh, from a safetensors file: the optimizer's state and the count of steps go
 * back to zero. With NULL, or without this call, the weights are the model's initial ones. */
PipeccStatus pipecc_load(Pipecc *pipecc, const char *path);
/* Writes every parameter and buffer as safetensors. A file is replaced only by a complete one. */
PipeccStatus pipecc_save(Pipecc *pipecc, const char *path);

/* For all later steps. */
PipeccStatus pipecc_set_learning_rate(Pipecc *pipecc, double rate);
/* Trains on one batch. `loss` may be NULL. A batch with an index out of range, or whose loss or
 * gradient is not finite, is refused. */
PipeccStatus pipecc_step(Pipecc *pipecc, const PipeccInput *inputs, int n_inputs, float *loss);
/* Fills any of the model's outputs for one row or more, in evaluation mode. */
PipeccStatus pipecc_predict(Pipecc *pipecc, int64_t rows, const PipeccInput *inputs, int n_inputs,
                            const PipeccOutput *outputs, int n_outputs);

/* Why this thread's latest failing call failed; "" if none has. It lasts until the next does. */
const char *pipecc_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
