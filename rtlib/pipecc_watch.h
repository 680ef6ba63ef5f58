/* What the stages of --debug and `pipecc verify` call around each kernel and library call. Ordinary
 * stages call none of it. */
#ifndef PIPECC_WATCH_H
#define PIPECC_WATCH_H

#include "pipecc_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What dead memory holds: a NaN that no arithmetic starts, as a float and as two bf16. */
#define RT_POISON 0x7fde7fdeU

typedef enum {
    RT_WATCH_STEP, /* no memory: the next kernel or call, whose name is that of its node */
    /* Before it runs */
    RT_WATCH_FREE,      /* what it is about to take, which must be dead */
    RT_WATCH_TEMPORARY, /* what it reads */
    RT_WATCH_MESSAGE,
    RT_WATCH_CONSTANT,
    RT_WATCH_STATE,
    /* After it */
    RT_WATCH_INPUT,
    RT_WATCH_VALUE,
    RT_WATCH_LASTING, /* a sum, a weight or optimizer state */
    /* Only recorded */
    RT_WATCH_DUMP,
    RT_WATCH_GRADIENT, /* a parameter's, of which each process has a part and zeros */
} RtWatchRole;

typedef struct {
    RtWatchRole role;
    const char *name;  /* NULL if the model has none for it */
    const char *maker; /* such as "the forward of node 'act' (Tanh)" */
    int position;      /* of that node */
    bool narrow;       /* bf16 in place of the type's f32 */
    RtType type;
    int64_t strides[RT_MAX_RANK];
} RtWatched;

/* Ends the run at the first fault. */
void rt_watch(const RtFrame *frame, const RtWatched *watched, const void *values);
/* `poison` is RT_ALIGNMENT bytes of it on the device, and `bytes` a multiple of that. */
void rt_poison(const RtFrame *frame, const void *poison, void *memory, int64_t bytes);

/* With this folder in its environment, a process lets values be non-finite, and adds a file of
 * records: the named values of the first microbatch, and the dumps and gradients of the first step.
 */
#define RT_ENV_RECORDS "PIPECC_RECORDS"

/* Its name follows, with a zero, and then its values in row-major order. */
typedef struct {
    RtWatchRole role;
    int position, microbatch, name_bytes;
    RtType type;
} RtRecord;

#ifdef __cplusplus
}
#endif

#endif
