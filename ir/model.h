/* A model as its file states it, before any checking of shapes. Readers fill it in. */
#ifndef IR_MODEL_H
#define IR_MODEL_H

#include "ir/table.h"
#include "ir/type.h"

typedef struct Group Group;

/* Numbers or text written in place: an attribute, an input such as [-1, 16], or a constant. */
typedef struct {
    const char *text; /* if it is a string */
    Type type;        /* otherwise F32, I64 or BOOL, as written */
    const double *reals;
    const int64_t *wholes; /* unless the type is F32 */
} Literal;

typedef struct {
    const char *name;
    Literal value;
} Attribute;

typedef struct {
    const char *name; /* "" for a skipped input; NULL for a literal */
    Literal literal;
} ModelOperand;

/* Every IR node has one of these as its origin, to name it by and to blame. */
typedef struct {
    const char *name, *op;
    const char *place; /* starts a diagnostic: "mlp.json: nodes[3] 'fc2' (MatMul)" */
    int position;      /* among the model's nodes, which is what cuts divide */
    int opset;
    int n_inputs, n_outputs, n_attributes;
    ModelOperand *inputs;
    const char **outputs;
    Attribute *attributes;
    bool inplace;
} ModelNode;

typedef struct {
    const char *name;
    Type type; /* of one microbatch, once it is known */
    bool batched;
} ModelInput;

typedef struct {
    const char *name;
    Type type;
    const Scalar *values;
} ModelConstant;

/* Values that came with the model, row-major and little-endian. */
typedef struct {
    const char *format; /* as safetensors names it */
    const char *bytes;
    int64_t size;
} Stored;

typedef enum { INIT_UNSET, INIT_CONSTANT, INIT_NORMAL, INIT_UNIFORM, INIT_STORED } InitKind;

typedef struct {
    InitKind kind;
    double value;
    Stored stored;
} Init;

typedef enum {
    TENSOR_PARAMETER,
    TENSOR_BUFFER,
    TENSOR_TOTAL, /* the compiler's own sum over a step, such as the loss */
    TENSOR_SHARD, /* one process's share of a whole group */
} TensorRole;

/* How the optimizer treats some parameters differently from the rest. */
typedef struct {
    bool scales_rate, sets_decay;
    double rate_scale, decay; /* 0 where the switch is off */
} Tuning;

/* State that outlasts a microbatch. */
typedef struct Tensor {
    const char *name;
    Type type;
    TensorRole role;
    Init init;
    bool init_stated, frozen;
    Tuning tuning;
    int n_aliases;
    const char **aliases; /* its other names in files of weights */

    /* Filled in by passes. */
    int first_reader; /* the earliest position that reads it on the way to the loss, or -1 */
    bool trained;     /* it gets a gradient */
    bool tracked;     /* it is a running statistic, */
    double decay;     /* of which this share outlasts a step */
    /* For a deferred variance: a chain of totals, one for each call, that hold the batch's mean.
     * The update takes off the square of each, times its `decay`. */
    struct Tensor *batch_mean;
    bool assigned; /* after_step writes it */
    int n_holders;
    int *holders; /* stages, ascending */
    Group *group;
    int64_t offset;
    bool laid_out;
    Strides strides;
} Tensor;

static inline Strides tensor_strides(const Tensor *tensor)
{
    return tensor->laid_out ? tensor->strides : strides_row_major(tensor->type);
}

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW } OptimizerKind;

typedef struct {
    OptimizerKind kind;
    double lr, weight_decay, momentum, dampening, betas[2], eps;
    bool nesterov, amsgrad, maximize;
} Optimizer;

typedef struct {
    const char *place;
    int n_patterns;
    const char **patterns;
    Tuning tuning;
} ParameterGroup;

typedef enum {
    RECOMPUTE_NEVER,
    RECOMPUTE_EXCEPT_LAST,
    RECOMPUTE_ALWAYS,
    RECOMPUTE_AUTO,
    N_RECOMPUTE_MODES
} RecomputeMode;

extern const char *const recompute_names[N_RECOMPUTE_MODES];

typedef enum { TARGET_CPU, TARGET_CUDA, N_TARGETS } TargetKind;
typedef enum { PRECISION_F32, PRECISION_TF32, PRECISION_BF16 } Precision;

typedef struct {
    double bandwidth, latency; /* bytes a second, and seconds */
} Link;

/* Seconds for one microbatch. If `weights` is negative, it is part of `backward`. */
typedef struct {
    const char *node;
    double forward, backward, weights;
} Measured;

/* What the stages will run on. A device is what one process has: a core, or a GPU. */
typedef struct {
    const char *path;                /* NULL for the target's usual one */
    double flops, bandwidth, launch; /* of a device, at the model's precision */
    int devices_per_host;
    Link within_host, between_hosts;
    double update; /* seconds for each parameter */
    int64_t measured_microbatch;
    int n_measured;
    Measured *measured;
} Cluster;

/* What the `train` and `pipeline` sections say, after the flags have overridden them. */
typedef struct {
    int64_t batch, microbatch; /* 0 if not given */
    bool fixed_microbatch;     /* the graph is right for no other size */
    double clip_norm;          /* 0 for none */
    Optimizer optimizer;
    int n_parameter_groups;
    ParameterGroup *parameter_groups;
    int n_stages; /* 0 if not given */
    int n_cuts;
    const char **cuts;
    int n_replicas; /* 0, 1 for all stages, or one for each */
    int *replicas;
    const char *schedule;
    RecomputeMode recompute;
    int64_t memory; /* bytes for each process; 0 for no limit */
    int workers;    /* 0 unless the planner is to choose stages and replicas for so many */
    Cluster cluster;
    int channel_slots; /* 0 lets the compiler choose */
    bool sync_batchnorm, deferred_batchnorm;
    TargetKind target;
    Precision precision;
    bool dumps_dot; /* rather than text */
    bool exposes;   /* every value of the model to --debug and verify: see passes/expose.c */
    int n_dumped;
    const char **dumped; /* the names of the values that `pipecc verify --dump` needs kept */
} Settings;

#define OLDEST_OPSET 11
#define DEFAULT_OPSET 23
#define NEWEST_OPSET 25
#define MAX_NODES 1000000
#define MAX_PROCESSES 4096
#define MAX_MICROBATCHES 65536

typedef struct {
    const char *name, *path;
    int opset;
    int n_inputs, n_tensors, n_constants, n_nodes, n_after_step, n_outputs;
    ModelInput *inputs;
    Tensor **tensors;
    ModelConstant *constants;
    ModelNode *nodes, *after_step;
    int n_sources;
    const char **sources; /* paths of C files */
    Table operators;      /* their functions, from name to Op */
    const char *loss;
    const char **outputs;
    Settings settings;
    const char *damage; /* why it may only predict, or NULL */
    int n_notes;
    const char **notes; /* for the summary */
} Model;

#endif
