/* Lets a thread outlive rt_fail, which otherwise ends the process. */
#ifndef RTLIB_ATTEMPT_H
#define RTLIB_ATTEMPT_H

#include <limits.h>

/* What went wrong, with room for a few paths. */
typedef struct {
    char text[3 * PATH_MAX];
} RtMessage;

/* Returns false, with the message in `failure`, if `work` called rt_fail in this thread and outside
 * any parallel region of its own. Attempts may nest. */
bool rt_attempt(void (*work)(void *context), void *context, RtMessage *failure);

/* Ends this thread's innermost attempt. Returns only if none can take the failure. */
void rt_attempt_escape(const char *message);

typedef struct RtUndo {
    void (*undo)(void *what);
    void *what;
    struct RtUndo *earlier;
} RtUndo;

/* Has `undo(what)` called if an attempt fails before the end of this block. Once to a block. */
#define RT_ON_FAILURE(undo, what)                                                                  \
    __attribute__((cleanup(rt_undo_forget))) RtUndo on_failure = {undo, what, NULL};               \
    rt_undo_remember(&on_failure)

void rt_undo_remember(RtUndo *undo);
void rt_undo_forget(RtUndo *undo);

#endif
