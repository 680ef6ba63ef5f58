/* The flags that are not a run's. The parser, the help, the man page and the completion all read
 * this one table. */
#ifndef FRONTEND_FLAGS_H
#define FRONTEND_FLAGS_H

typedef enum {
    FLAG_DUMPED,
    FLAG_TOLERANCE,
    FLAG_FOLDER,
    FLAG_STAGES,
    FLAG_CUTS,
    FLAG_REPLICAS,
    FLAG_SCHEDULE,
    FLAG_RECOMPUTE,
    FLAG_MEMORY,
    FLAG_BATCH,
    FLAG_MICROBATCH,
    FLAG_CHANNEL_SLOTS,
    FLAG_TARGET,
    FLAG_PRECISION,
    FLAG_WORKERS,
    FLAG_CLUSTER,
    FLAG_DUMP_FORMAT,
    FLAG_FREEZE,
    FLAG_TRAIN,
    FLAG_NO_DECAY,
    FLAG_DIM,
    FLAG_LOSS,
    FLAG_LOSS_OUTPUT,
    FLAG_LABEL,
    FLAG_CLASS_AXIS,
    FLAG_IGNORE_INDEX,
    FLAG_LABEL_SMOOTHING,
    FLAG_CLIP_NORM,
    FLAG_OPTIMIZER,
    FLAG_LR,
    FLAG_MOMENTUM,
    FLAG_BETAS,
    FLAG_EPS,
    FLAG_WEIGHT_DECAY,
    FLAG_DUMP,
    FLAG_SYNC_BATCHNORM,
    FLAG_DEFERRED_BATCHNORM,
    FLAG_TRAINING_MODE,
    N_FLAGS
} Flag;

typedef enum { TOPIC_OWN, TOPIC_LAYOUT, TOPIC_CODE, TOPIC_TRAINING, TOPIC_ONNX, N_TOPICS } Topic;

typedef struct {
    const char *name;
    Topic topic;       /* what is a command's own is described with that command */
    const char *value; /* NULL for a switch */
    const char *meaning;
} FlagEntry;

extern const FlagEntry flag_table[N_FLAGS];

/* Or -1. */
int find_flag(const char *name);
/* The names that the flag takes, ending in NULL; or NULL if it has no such list. */
const char *const *flag_choices(Flag flag);

#endif
