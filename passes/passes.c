/* The whole compiler, in order. */
#include "passes/passes.h"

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
    {"aside", set_aside, NULL},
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

Program *run_passes(Program pattern, const char *dump)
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

void free_graphs(Program *program)
{
    for (Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
        arena_free(&task->graph.arena);
}

Program *run_again(Program *program, const char *dump)
{
    free_graphs(program);
    program->quiet = true;
    return run_passes(*program, dump);
}

Program *compile(Model *model, const char *dump)
{
    const Target *target = &targets[model->settings.target];
    if (model->settings.precision == PRECISION_TF32 && !target->has_tf32)
        fail("pipecc", "the %s target supports only --precision f32 and bf16", target->name);
    if (!model->settings.memory)
        return run_passes((Program){.model = model}, dump);
    Program *program = meet_memory_limit(model);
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
