/* Time marks: one after each kernel and call that training or prediction repeats. A stage numbers
 * those of a task from 0 in the order of its source, so no other stage affects them. */
#ifndef CODEGEN_MARKS_H
#define CODEGEN_MARKS_H

#include "ir/program.h"

typedef struct {
    const Routine *routine;
    const Step *step;
} Mark;

typedef struct {
    int count;
    Mark *items;
} Marks;

static inline bool is_marked(const Task *task, const Routine *routine)
{
    return task->kind != RT_EVALUATE && routine->phase != PHASE_PREPARE;
}

Marks list_marks(const Program *program, const Task *task, int stage);
/* The text of RT_MARKS_FILE. */
const char *print_marks(const Program *program, uint64_t fingerprint);

#endif
