/* Lets the steps of a backward that only add to gradients run beside the rest. Nothing in the
 * backward waits for what they write, so they fill the parts of a GPU that its chain leaves idle.
 * What they read must stay until they are awaited, so that is never many steps later. */
#include "passes/list.h"

enum { MOST_STEPS_PASSED = 6 };

static bool only_adds_to_sums(const Step *step)
{
    bool writes = false;
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        if (touch->writes && touch->node->access.buffer->home != IN_SUMS)
            return false;
        writes |= touch->writes;
    }
    return writes;
}

static bool conflict(const Step *first, const Step *second)
{
    for (const Touch *a = first->touches; a < first->touches + first->n_touches; a++)
        for (const Touch *b = second->touches; b < second->touches + second->n_touches; b++)
            if (a->node->access.buffer == b->node->access.buffer && (a->writes || b->writes))
                return true;
    return false;
}

/* `chain` has the later steps that do not run aside, the nearest last. Returns 0 if none of them
 * could run meanwhile. */
static int find_waiter(const Routine *routine, const Step *step, const int *chain, int count)
{
    int passed = 0;
    while (passed < MIN(count, MOST_STEPS_PASSED) &&
           !conflict(step, &routine->steps[chain[count - 1 - passed]]))
        passed++;
    if (passed == 0)
        return 0;
    return passed == count ? routine->n_steps : chain[count - 1 - passed];
}

void set_aside(Program *program, Task *task)
{
    /* Checks wait for each step, and take a buffer for dead after the last that touches it. */
    if (!program->target->has_streams || program->model->settings.exposes)
        return;
    for (Piece *piece = task->pieces; piece < task->pieces + program->n_pieces; piece++) {
        const Routine *routine = &piece->routines[PHASE_BACKWARD];
        int count = 0, *chain = NEW(&task->graph.arena, int, routine->n_steps);
        for (int index = routine->n_steps - 1; index >= 0; index--) {
            Step *step = &routine->steps[index];
            if (only_adds_to_sums(step))
                step->awaited_by = find_waiter(routine, step, chain, count);
            if (!step->awaited_by)
                chain[count++] = index;
        }
    }
}
