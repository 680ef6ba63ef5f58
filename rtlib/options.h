/* The flags of a run, which the pipecc command and the stage binaries read alike. */
#ifndef RTLIB_OPTIONS_H
#define RTLIB_OPTIONS_H

#include <stdint.h>

/* Far above any real run, and low enough that sums of step counts cannot overflow. */
#define RT_MAX_STEPS (INT64_C(1) << 56)
#define RT_MAX_THREADS 1024
#define RT_UNSET UINT64_MAX

typedef struct {
    int count;
    const char **items;
} RtWords;

typedef enum { RT_DECAY_NONE, RT_DECAY_COSINE, RT_DECAY_LINEAR, RT_DECAY_STEP } RtDecayKind;

/* Strings point into the words that were parsed, and are NULL if their flag was not given. */
typedef struct {
    RtWords data, eval_data;
    const char *init, *save, *log, *trace, *predict;
    const char *checkpoint, *save_best, *tensorboard;
    const char *hostfile;            /* only the launcher acts on it */
    uint64_t steps, epochs, threads; /* or RT_UNSET */
    uint64_t seed;
    uint64_t checkpoint_every, eval_every, warmup, lr_decay_steps; /* or 0 */
    uint64_t restarts;                          /* only the launcher acts on it */
    double lr, weight_decay, min_lr, lr_factor; /* or NaN */
    RtDecayKind lr_decay;
    bool no_shuffle, resume, profile, debug;
} RtOptions;

/* Exits with status 2 and a message on bad usage. */
RtOptions rt_options_parse(int n_words, char *const *words);
void rt_options_free(RtOptions *options);

#endif
