/* The passes, in running order, and the few helpers that they share. */
#ifndef PASSES_LIST_H
#define PASSES_LIST_H

#include "ir/ops/ops.h"
#include "ir/program.h"
#include "ir/rewrite.h"

void import_model(Program *program);
void differentiate(Program *program, Task *task);
void expand_composites(Program *program, Task *task);
void partition(Program *program);
void count_labels(Program *program, Task *task);
void track_statistics(Program *program, Task *task);
void prepare_constants(Program *program, Task *task);
void pass_through(Program *program, Task *task);
void simplify(Program *program, Task *task);
void add_epilogues(Program *program, Task *task);
void choose_stash(Program *program, Task *task);
void split_backward(Program *program, Task *task);
void form_groups(Program *program);
void add_update(Program *program, Task *task);
void choose_precision(Program *program, Task *task);
void lay_out(Program *program, Task *task);
void deliver(Program *program, Task *task);
void pack_weights(Program *program, Task *task);
void fuse(Program *program, Task *task);
void set_aside(Program *program, Task *task);
void reuse_in_place(Program *program, Task *task);
void expose(Program *program, Task *task);
void choose_loops(Program *program, Task *task);
void plan_memory(Program *program, Task *task);
void make_schedule(Program *program, Task *task);

/* All of the above, from the settings and any layout in `pattern`. `dump` is as for compile(). */
Program *run_passes(Program pattern, const char *dump);
/* The same on a program's own layout, without warnings. It frees the earlier graphs. */
Program *run_again(Program *program, const char *dump);
void free_graphs(Program *program);
Program *meet_memory_limit(Model *model);

/* What stands for the model's value from now on: itself, unless `pipecc verify` dumps it. */
Node *tap_if_dumped(Builder *b, const Model *model, const char *name, Node *value);
/* Warns of operators that mix rows, and finds the axis of each output's rows. */
void trace_rows(Program *program);
/* Whether any stage can make the value for itself. */
bool is_everywhere(const Node *node);
/* The values that a call or a message depends on. */
bool *find_awaited(Graph *graph);
/* The calls of the backward that only make a weight's gradient, and what follows from them. */
bool *find_weight_gradients(Graph *graph);

/* A sum over a step that belongs to the compiler. */
Tensor *new_total(const char *name, Type type);
Group *new_totals_group(Program *program, const char *name, int first_stage, int n_stages);
void group_add(Group *group, Tensor *tensor);

Buffer *new_buffer(Home home, Type type, const char *name);
bool layout_fits(const Target *target, Layout layout, Type type, Access access);

/* Divides a kernel's nodes into blocks, and lists the memory that the step touches. */
void plan_step(Arena *arena, Step *step);
/* Divide a kernel whose loops are in order: `outer` rows, apart from lanes, of `row` elements. */
void share_on_cpu(const Step *step, int64_t outer, int64_t row);
void share_on_cuda(const Step *step, int64_t outer, int64_t row);
/* Sets a stage's stash slots, kept messages and peak bytes from its schedule. */
void measure_stage(const Program *program, Task *task, int stage);
/* Runs the schedules, widening each channel that would stall them. */
void simulate(const Program *program, Task *task);

#endif
