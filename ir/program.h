/* Everything that the passes work out: the layout, the state, and each task's code and tables.
 * The model is cut into pieces. A stage runs one or two, and stage s's first is piece s. */
#ifndef IR_PROGRAM_H
#define IR_PROGRAM_H

#include "ir/kernel.h"
#include "ir/target.h"
#include "rtlib/pipecc_rt.h"

typedef enum { GROUP_FIXED, GROUP_TRAINED, GROUP_TRACKED, GROUP_ASSIGNED, GROUP_TOTALS } GroupKind;

/* Tensors that the same stages hold and that change in the same way, in one flat array. */
struct Group {
    int index;
    const char *name;
    GroupKind kind;
    int n_stages;
    const int *stages;
    int members; /* processes */
    int delay;   /* in steps */
    int sum_versions, moments;
    bool narrowed; /* each version has a twin in bf16 */
    int64_t size;  /* floats */
    int n_tensors;
    Tensor **tensors;
};

/* Carries a microbatch's message between two neighbouring pieces. */
typedef struct {
    int from, to;
    int n_fields;
    Field **fields; /* in wire order */
    int slots;
} Channel;

typedef struct {
    int piece;
    Phase phase;
    int n_steps;
    Step *steps;
    int receives, sends; /* channels, or RT_NONE */
} Routine;

/* The target of RT_RUN is a routine_index(). */
typedef struct {
    int n_actions;
    RtAction *actions;
} Schedule;

static inline int piece_of(RtAction action)
{
    return action.target / N_PHASES;
}

static inline Phase phase_of(RtAction action)
{
    return (Phase)(action.target % N_PHASES);
}

/* What one piece needs for one task. */
typedef struct {
    Routine routines[N_PHASES];
    Group *counts; /* the totals of the count phase, if it has any */
    int n_stashed;
    Buffer **stashed;
    int64_t stash_bytes;
    int stash_slots, kept_messages;
    int replays; /* microbatches of a step whose forward runs twice */
} Piece;

/* What each process of one stage needs for one task. */
typedef struct {
    int64_t scratch_bytes, cache_bytes, peak_bytes;
    Schedule preparation, survey, schedule;
    int before_update; /* as in RtProgram */
} Worker;

typedef struct {
    RtTask kind;
    bool available;
    Graph graph;
    bool separated; /* no value crosses a cut but in a message */
    int microbatches;
    Tensor *totals[RT_TOTALS];
    int n_channels; /* those that lead forward, then those that lead back */
    Channel *channels;
    Piece *pieces;
    Worker *workers; /* by stage */
} Task;

/* How much a stage recomputes to save memory. Each level includes those before it. */
typedef enum { SAVE_WHAT_IS_FREE, SAVE_CHEAP_MAPS, SAVE_ALL_MAPS, SAVE_BY_REPLAY } Saving;

typedef enum { ALL_FORWARDS_FIRST, ALTERNATING, INTERLEAVED, ZERO_BUBBLE_V, DUAL_PIPE_V } Pattern;

typedef struct {
    const char *name;
    Pattern pattern;
    int depth;   /* of an alternating one: 2 keeps twice as many microbatches in flight */
    bool splits; /* the backward, from its weights' gradients */
    enum { DELAY_NONE, DELAY_OWN, DELAY_OF_FIRST, DELAY_ONE } delay;
} ScheduleKind;

typedef struct {
    int replicas;
    int delay;
    Saving saving;
} Stage;

/* A piece's positions among the model's nodes, and the stage that runs it. */
typedef struct {
    int first, end, stage;
} Extent;

/* An action of one process, in seconds from the start of a step. RT_REDUCE stands for all that
 * happens once a step. */
typedef struct {
    int stage, replica;
    RtAction action;
    double start, end;
} Span;

/* One step of the main task, as the cost model predicts it. */
typedef struct {
    double step_seconds, idle_share;
    double *busy_seconds; /* by stage, for its busiest replica */
    int n_spans;
    Span *spans;
} Timeline;

typedef struct Costs Costs;

typedef struct Program {
    Model *model;
    const Target *target;
    ModelNode whole; /* the origin of what belongs to no node */
    int microbatches;
    int n_synced; /* microbatches that batch norm takes as one */
    const ScheduleKind *schedule;

    bool quiet;     /* an earlier attempt gave the warnings */
    int64_t budget; /* the planner's for each process, by its own estimate; 0 for none */
    int n_stages, n_pieces;
    Stage *stages;
    Extent *extents; /* by piece */
    const Costs *costs;
    Timeline timeline;
    int n_groups;
    Group **groups;
    Group *norm; /* the square of the gradient's norm, if the model trains */
    Graph after_step;
    Task tasks[RT_TASKS];
    int *row_axes; /* of the outputs */
} Program;

extern const char *const task_names[RT_TASKS];

/* Training, unless the model only predicts. */
const Task *main_task(const Program *program);
int piece_at(const Program *program, int position);
int stage_of(const Program *program, int piece);
/* A stage's pieces are those for `which` from 0 up to pieces_per_stage(). */
int pieces_per_stage(const ScheduleKind *kind);
int piece_in(const Program *program, int stage, int which);
bool group_is_held(const Group *group, int stage);
int group_versions(const Group *group);
/* The floats that one member updates. */
int64_t group_shard(const Group *group);
int64_t channel_bytes(const Channel *channel);
/* The most copies of any weights that a stage keeps. */
int stage_weight_versions(const Program *program, int stage);
int64_t stage_peak_bytes(const Program *program, int stage);
/* Whether the tables have reason to run it. */
bool routine_is_used(const Routine *routine);

void program_print(Program *program, const char *pass, FILE *out);
void program_print_dot(const Program *program, const char *pass, FILE *out);
/* Ends the compiler if a pass has broken one of the IR's rules. */
void program_verify(const Program *program, const char *pass);

#endif
