/* Each thread has a stack of attempts, and each attempt a stack of things to undo. */
#include "rtlib/attempt.h"

#include <setjmp.h>
#include <stdio.h>

#ifdef _OPENMP
#include <omp.h>
#define PARALLEL_DEPTH omp_get_level()
#else /* as in the compiler, which borrows the readers of tensors */
#define PARALLEL_DEPTH 0
#endif

typedef struct Attempt {
    jmp_buf start;
    RtMessage *failure;
    int parallel_depth; /* no jump may leave a parallel region */
    const RtUndo *undos_before;
    struct Attempt *outer;
} Attempt;

static thread_local Attempt *innermost;
static thread_local RtUndo *latest_undo;

bool rt_attempt(void (*work)(void *context), void *context, RtMessage *failure)
{
    Attempt attempt = {.failure = failure,
                       .parallel_depth = PARALLEL_DEPTH,
                       .undos_before = latest_undo,
                       .outer = innermost};
    innermost = &attempt;
    if (setjmp(attempt.start) != 0) {
        innermost = attempt.outer;
        return false;
    }
    work(context);
    innermost = attempt.outer;
    return true;
}

void rt_attempt_escape(const char *message)
{
    if (!innermost || innermost->parallel_depth != PARALLEL_DEPTH)
        return;
    snprintf(innermost->failure->text, sizeof innermost->failure->text, "%s", message);
    for (; latest_undo != innermost->undos_before; latest_undo = latest_undo->earlier)
        latest_undo->undo(latest_undo->what);
    longjmp(innermost->start, 1);
}

void rt_undo_remember(RtUndo *undo)
{
    undo->earlier = latest_undo;
    latest_undo = undo;
}

void rt_undo_forget(RtUndo *undo)
{
    latest_undo = undo->earlier;
}
