/* Meets --memory by compiling again, with more recomputation or another layout. */
#include <inttypes.h>

#include "passes/plan.h"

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
            int64_t stashed = stage_footprint(program, main_task(program), stage).bytes[FOR_STASH];
            *saving = excess > stashed / 3 * 2 ? SAVE_BY_REPLAY : *saving + 1;
            raised = true;
        }
        program = raised ? run_again(program, NULL) : program;
    }
    return program;
}

/* The planner only estimates memory, which is known after the last pass. So a limit is met by
 * compiling again, with a budget that is lower each time, and at last with the smallest layout. */
Program *meet_memory_limit(Model *model)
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
        free_graphs(program);
        budget = MAX((int64_t)((double)budget * MIN((double)limit / (double)needed, 0.9)), 1);
    }
}
