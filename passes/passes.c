/* The whole compiler, in order. */
#include "passes/passes.h"

#include <inttypes.h>
#include <string.h>

#include "passes/list.h"

/* A larger model is verified after the last pass alone, which saves a tenth of its time. */
enum { MOST_NODES_VERIFIED_OFTEN = 10000 };

static const struct {
    const char *name;
    void (*on_task)(Program *program, Task *task);
    void (*on_program)(Program *program);
} passes[] = {
    {"import", NULL, import_model},
    {"differentiate", differentiate, NULL},
    {"expand", expand_composites, NULL},
    {"partition", NULL, partition},
    {"count", count_labels, NULL},
    {"statistics", track_statistics, NULL},
    {"prepare", prepare_constants, NULL},
    {"passthrough", pass_through, NULL},
    {"simplify", simplify, NULL},
    {"epilogue", add_epilogues, NULL},
    {"stash", choose_stash, NULL},
    {"split", split_backward, NULL},
    {"groups", NULL, form_groups},
    {"update", add_update, NULL},
    {"precision", choose_precision, NULL},
    {"layout", lay_out, NULL},
    {"deliver", deliver, NULL},
    {"pack", pack_weights, NULL},
    {"fuse", fuse, NULL},
    {"inplace", reuse_in_place, NULL},
    {"expose", expose, NULL},
    {"loops", choose_loops, NULL},
    {"memory", plan_memory, NULL},
    {"schedule", make_schedule, NULL},
};

const char *pass_name(int index)
{
    return index < LENGTH(passes) ? passes[index].name : NULL;
}

/* Starts from the settings and any layout in `pattern`. */
static Program *run_passes(Program pattern, const char *dump)
{
    Program *program = NEW(permanent, Program, 1);
    *program = (Program){pattern.model,
                         &targets[pattern.model->settings.target],
                         .schedule = pattern.schedule,
                         .quiet = pattern.quiet,
                         .budget = pattern.budget,
                         .n_stages = pattern.n_stages,
                         .n_pieces = pattern.n_pieces,
                         .stages = pattern.stages,
                         .extents = pattern.extents,
                         .costs = pattern.costs};
    for (int i = 0; i < LENGTH(passes); i++) {
        if (passes[i].on_program)
            passes[i].on_program(program);
        for (RtTask kind = 0; passes[i].on_task && kind < RT_TASKS; kind++)
            if (program->tasks[kind].available)
                passes[i].on_task(program, &program->tasks[kind]);
        if (dump && (!*dump || strcmp(dump, passes[i].name) == 0))
            program_print(program, passes[i].name, stdout);
        if (dump || i == LENGTH(passes) - 1 || program->model->n_nodes <= MOST_NODES_VERIFIED_OFTEN)
            program_verify(program, passes[i].name);
    }
    return program;
}

static Program *run_again(Program *program, const char *dump)
{
    for (Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
        arena_free(&task->graph.arena);
    program->quiet = true;
    return run_passes(*program, dump);
}

static int fullest_stage(const Program *program)
{
    int fullest = 0;
    for (int stage = 1; stage < program->n_stages; stage++)
        if (stage_peak_bytes(program, stage) > stage_peak_bytes(program, fullest))
            fullest = stage;
    return fullest;
}

static int64_t stashed_bytes(const Program *program, int stage)
{
    int64_t bytes = 0;
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        const Piece *piece = &main_task(program)->pieces[piece_in(program, stage, which)];
        bytes += piece->stash_slots * piece->stash_bytes;
    }
    return bytes;
}

/* Takes each stage that is over the limit up the ladder of savings, as far as it needs or can go.
 * Maps alone do not save two thirds of a stash, so one that needs as much goes straight to the top.
 */
static Program *save_memory(Program *program)
{
    const Settings *settings = &program->model->settings;
    for (bool raised = settings->recompute == RECOMPUTE_AUTO; raised;) {
        raised = false;
        for (int stage = 0; stage < program->n_stages; stage++) {
            Saving *saving = &program->stages[stage].saving;
            int64_t excess = stage_peak_bytes(program, stage) - settings->memory;
            if (excess <= 0 || *saving == SAVE_BY_REPLAY)
                continue;
            *saving = excess > stashed_bytes(program, stage) / 3 * 2 ? SAVE_BY_REPLAY : *saving + 1;
            raised = true;
        }
        program = raised ? run_again(program, NULL) : program;
    }
    return program;
}

/* The planner only estimates memory, which is known after the last pass. So a limit is met by
 * compiling again, with a budget that is lower each time, and at last with the smallest layout. */
static Program *meet_limit(Model *model)
{
    enum { ATTEMPTS = 4 };
    int64_t limit = model->settings.memory, budget = limit;
    for (int attempt = 1;; attempt++) {
        Program *program = save_memory(run_passes(
            (Program){model, .quiet = attempt > 1, .budget = attempt < ATTEMPTS ? budget : 1},
            NULL));
        int64_t needed = stage_peak_bytes(program, fullest_stage(program));
        if (needed <= limit)
            return program;
        if (attempt == ATTEMPTS)
            fail(model->path,
                 "stage %d needs %s for each process, but the memory limit is %s" NOTE
                 "the smallest layout found fits --memory %" PRId64
                 "M; for less, try %smore stages or workers, or a smaller microbatch",
                 fullest_stage(program), bytes_text(needed), bytes_text(limit),
                 divide_up(needed, 1 << 20),
                 model->settings.recompute == RECOMPUTE_AUTO ? "" : "--recompute auto, ");
        for (Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
            arena_free(&task->graph.arena);
        budget = MAX((int64_t)((double)budget * MIN((double)limit / (double)needed, 0.9)), 1);
    }
}

Program *compile(Model *model, const char *dump)
{
    const Target *target = &targets[model->settings.target];
    if (model->settings.precision == PRECISION_TF32 && !target->has_tf32)
        fail("pipecc", "the %s target supports only --precision f32 and bf16", target->name);
    if (!model->settings.memory)
        return run_passes((Program){.model = model}, dump);
    Program *program = meet_limit(model);
    return dump ? run_again(program, dump) : program;
}

Program *compile_quietly(Model *model)
{
    return run_passes((Program){.model = model, .quiet = true}, NULL);
}

Program *compile_with_checks(Program *program)
{
    program->model->settings.exposes = true;
    return run_again(program, NULL);
}
