/* The runtime's public header: how emitted code describes a stage, and what it may call.
 * The runtime knows no operator and no schedule by name. It walks the tables described here. */
#ifndef PIPECC_RT_H
#define PIPECC_RT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RT_DESCRIPTOR_VERSION 2
#define RT_MAX_RANK 8
#define RT_ALIGNMENT 64 /* of every address that the runtime hands out */
#define RT_NONE (-1)

/* ---- The plan: what all stages agree on ---- */

typedef enum { RT_F32, RT_I32, RT_I64, RT_BOOL /* one byte, 0 or 1 */ } RtElement;

typedef struct {
    RtElement element;
    int rank;
    int64_t dims[RT_MAX_RANK];
} RtType;

typedef struct {
    const char *name;
    RtType type;  /* of one microbatch */
    bool batched; /* the first axis counts rows; otherwise every microbatch gets the whole tensor */
} RtInput;

#define RT_MIXED_ROWS (-2)

typedef struct {
    const char *name;
    RtType type; /* of one microbatch */
    /* The axis that rows divide evenly among them, in order. RT_NONE: the value depends on no row.
     * RT_MIXED_ROWS: it blends rows, so only one whole microbatch can be predicted. */
    int row_axis;
} RtOutput;

/* In the stages' folder, with the values of the tensors that are RT_INIT_STORED. */
#define RT_INITIAL_WEIGHTS "initial.safetensors"

typedef enum { RT_INIT_CONSTANT, RT_INIT_NORMAL, RT_INIT_UNIFORM, RT_INIT_STORED } RtInitKind;

/* A parameter or a buffer. */
typedef struct {
    const char *name;
    RtType type; /* f32, in the model's own shape */
    int group;   /* its values are at `offset` floats into each version there */
    int64_t offset;
    int64_t strides[RT_MAX_RANK]; /* a dense order of the compiler's choice */
    RtInitKind init;
    double init_value; /* the constant, the standard deviation or the bound */
    bool init_stated;  /* by the model file, so --init may leave the tensor out */
} RtTensor;

/* Another name under which a tensor is saved, and may be loaded. */
typedef struct {
    const char *name;
    int tensor;
} RtAlias;

/* A flat array of floats that every process of some stages holds: its members, in rank order.
 * Tied weights, replicas, running statistics and totals such as the loss are all groups. */
typedef struct {
    const char *name;
    int n_stages;
    const int *stages; /* ascending */
    int64_t size;
    /* Copies of the values; 0 for a group of totals. The values after v updates are in copy
     * v % versions, and step t reads those after max(0, t - (versions - 1)). */
    int versions;
    int sum_versions; /* accumulators, which start as zeros; step t adds to t % sum_versions */
    /* Member i updates only the i-th of as many equal shards as there are members.
     * Otherwise each member's shard is the whole array. */
    bool sharded;
    int moments; /* arrays of optimizer state, each the size of a shard; they start as zeros */
    /* Each version has a bf16 twin, with the same offsets in elements. A task starts with the
     * twins filled, and RT_NARROW renews them. */
    bool narrowed;
} RtGroup;

/* Carries one message for each microbatch, from the replica of one stage that runs it to the
 * replica of another (or the same) stage that does. Each such pair has its own queue. */
typedef struct {
    int from_stage, to_stage;
    int64_t bytes; /* a multiple of RT_ALIGNMENT; may be 0 */
    int slots;     /* messages that a queue holds, those being written or read included */
} RtChannel;

typedef enum { RT_TRAIN, RT_EVALUATE, RT_PREDICT, RT_TASKS } RtTask;

/* The entries of a task's group of totals: sums over microbatches, times RtFrame.weight. */
enum { RT_TOTAL_LOSS, RT_TOTAL_CORRECT, RT_TOTAL_LABELS, RT_TOTALS };

typedef struct {
    bool available;   /* false if the model lacks the loss or the outputs that the task needs */
    int microbatches; /* in one step of its tables */
    int n_inputs;
    const int *inputs; /* the inputs that it reads */
    int n_channels;
    const RtChannel *channels;
    int totals; /* a group, or RT_NONE */
} RtTaskPlan;

#define RT_MOST_MOMENTS 3

typedef struct {
    double rate, decay; /* the learning rate and the weight decay, unless a run gives its own */
    int n_moments;
    const char *moments[RT_MOST_MOMENTS]; /* the names of a group's, in a checkpoint */
    /* Each step, so many ranks from 0 report a second group of totals. Its first entries add up to
     * the square of the gradient's norm. */
    int norm_reporters;
} RtOptimizer;

typedef struct {
    int version; /* RT_DESCRIPTOR_VERSION */
    const char *model;
    uint64_t fingerprint; /* differs between plans whose stages cannot work together */
    uint64_t graph;       /* a hash of the model's operators, whatever the layout */
    int64_t microbatch;   /* rows */
    int n_stages;
    const int *replicas; /* ranks count through stage 0's replicas, then stage 1's, and so on */
    int n_inputs;
    const RtInput *inputs;
    int n_outputs;
    const RtOutput *outputs;
    int n_tensors;
    const RtTensor *tensors;
    int n_aliases;
    const RtAlias *aliases;
    int n_groups;
    const RtGroup *groups;
    RtTaskPlan tasks[RT_TASKS];
    RtOptimizer optimizer;
    double step_seconds, idle_share; /* as predicted */
} RtPlan;

/* ---- One stage ---- */

/* A group as one step sees it. Outside training, `read` is the newest version. */
typedef struct {
    const void *read; /* the version that the step's microbatches use */
    void *current;    /* after `step` updates */
    void *next;       /* after one more; the same memory if there is one version */
    void *sums;
    float *moments;
    int64_t shard;      /* where this process's shard starts, in floats */
    const void *narrow; /* the bf16 twin of `read`, if the group is narrowed */
} RtGroupView;

/* The numbers of a frame that change from one run of a routine to the next. */
typedef struct {
    uint64_t seed;
    int64_t step, microbatch;
    float weight, total_weight;
    float rate, decay;
} RtScalars;

typedef struct RtProcess RtProcess;

typedef struct {
    RtProcess *process;
    uint64_t seed;
    int64_t step;       /* from 0 */
    int64_t microbatch; /* within the step */
    /* Totals are means over microbatches: each adds its value times `weight`, and `total_weight`
     * is the sum of the weights. A weight is 1, except where evaluation cancels padding rows. */
    float weight, total_weight;
    float rate, decay;         /* the step's learning rate and weight decay */
    const RtGroupView *groups; /* indexed like RtPlan.groups; zeros for groups held elsewhere */
    void *stash;               /* this microbatch's slot of the routine's piece */
    const void *received;
    void *sent;
    char *scratch; /* dead between routines */
    char *cache;   /* zeros when the task starts, then kept: prepared values and packed weights */
    void *stream;  /* on a GPU, the cudaStream_t that takes all of the routine's work */
    /* In the device's memory, and right whenever the routine's kernels run. On a GPU the work of
     * one call is replayed for others, so it must take these numbers from here alone. */
    const RtScalars *scalars;
} RtFrame;

typedef struct {
    const char *name;
    void (*run)(const RtFrame *frame);
    int piece;           /* an index into RtProgram.pieces, or RT_NONE if it uses no stash */
    int receives, sends; /* channels, or RT_NONE */
} RtRoutine;

typedef struct {
    int64_t stash_bytes; /* of one slot; a multiple of RT_ALIGNMENT */
    int stash_slots;
    int kept_messages; /* the most that RT_KEEP holds at once */
} RtPiece;

typedef enum {
    RT_RUN,    /* routine: wait for its message and for room to send, run it, pass both on */
    RT_CLEAR,  /* group: zero the step's sums */
    RT_REDUCE, /* group: each member's shard of the sums becomes the total over members, added in
                  a fixed order, and the rest of its sums become zero */
    RT_GATHER, /* group: each member gets the others' shards of the next version */
    RT_REPORT, /* group: take its first RT_TOTALS totals, and zero them */
    RT_NARROW, /* group: round the whole of the next version into its bf16 twin */
} RtVerb;

enum {
    RT_TAKE = 1,      /* the microbatch takes a stash slot first */
    RT_FREE = 2,      /* and gives it back afterwards */
    RT_KEEP = 4,      /* keep a copy of the message received */
    RT_REPLAY = 8,    /* run on the kept message, and throw away what is sent */
    RT_EVERYONE = 16, /* every replica runs it, not only replica `microbatch % replicas` */
};

typedef struct {
    RtVerb verb;
    int target;     /* the routine or the group */
    int ahead;      /* in round t of the table, the action belongs to step t + ahead */
    int microbatch; /* 0, with RT_EVERYONE, for an action on the whole step */
    unsigned flags;
} RtAction;

/* A process repeats its table in rounds, from round -(largest `ahead`). It skips actions of steps
 * that the run does not have, which fills and drains the pipeline, and RT_RUN actions of
 * microbatches past the end of the data. */
typedef struct {
    int n_actions;
    const RtAction *actions;
} RtTable;

typedef struct {
    int n_routines;
    const RtRoutine *routines;
    int n_pieces;
    const RtPiece *pieces;
    int64_t scratch_bytes, cache_bytes;
    RtTable preparation; /* runs first, for one step */
    RtTable survey;      /* runs over all steps before `table` starts */
    RtTable table;
    /* In training, the table's first so many actions change neither weights nor moments, and leave
     * the totals that it reports complete. The rest are the step's update, and none is ahead. */
    int before_update;
} RtProgram;

typedef struct {
    const RtPlan *plan;
    int index;
    RtProgram programs[RT_TASKS];
} RtStage;

/* Emitted code defines it. */
const RtStage *rt_this_stage(void);
/* The whole life of a stage process. Returns its exit status. */
int rt_main(const RtStage *stage, int argc, char **argv);

/* ---- Calls from routines, whose arrays are in the device's memory ---- */

/* Copies the microbatch's rows of an input, in row-major order. */
void rt_input(const RtFrame *frame, int input, void *values);
/* Hands over the microbatch's rows of an output, in row-major order. */
void rt_output(const RtFrame *frame, int output, const void *values);
/* The mean over the stage's replicas, which all call it together and get the same bits. */
void rt_replica_mean(const RtFrame *frame, int64_t count, const float *values, float *mean);
/* For a profile: the time since the last mark, or the routine's start, is this mark's. */
void rt_mark(const RtFrame *frame, int mark);
/* Ends the run with status 1, or else the thread's attempt: see attempt.h. Only the first failure
 * among the processes is printed. */
void rt_fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#ifdef __cplusplus
}
#endif

#endif
