/* Gives every temporary its place: in the stash slot if the backward reads it, and otherwise in the
 * lowest gap of the scratch space that is free for its lifetime. Nothing is allocated in a step. */
#include <string.h>

#include "passes/list.h"

typedef struct {
    int count;
    Buffer **buffers; /* by offset */
    int64_t floor;    /* below it are the copies of exposed values */
} Live;

static int64_t room(const Buffer *buffer)
{
    return round_up(type_bytes(buffer->type), ALIGNMENT);
}

static void place_in_scratch(Arena *arena, Worker *worker, Live *live, Buffer *buffer)
{
    int at = 0;
    buffer->offset = live->floor;
    for (; at < live->count && buffer->offset + room(buffer) > live->buffers[at]->offset; at++)
        buffer->offset = live->buffers[at]->offset + room(live->buffers[at]);
    PUSH(arena, live->buffers, live->count, buffer);
    memmove(live->buffers + at + 1, live->buffers + at,
            (size_t)(live->count - 1 - at) * sizeof buffer);
    live->buffers[at] = buffer;
    worker->scratch_bytes = MAX(worker->scratch_bytes, buffer->offset + room(buffer));
}

static void release(Live *live, int step)
{
    int kept = 0;
    for (int i = 0; i < live->count; i++)
        if (live->buffers[i]->last_step > step)
            live->buffers[kept++] = live->buffers[i];
    live->count = kept;
}

static void append(Buffer *buffer, int64_t *bytes)
{
    buffer->offset = *bytes;
    *bytes += room(buffer);
}

static void place_in_cache(Worker *worker, Buffer *buffer)
{
    if (!buffer->placed)
        append(buffer, &worker->cache_bytes);
    buffer->placed = true;
}

static void plan_routine(Arena *arena, Worker *worker, Piece *piece, const Routine *routine,
                         int64_t floor)
{
    Live live = {.floor = floor};
    for (int index = 0; index < routine->n_steps; index++) {
        const Step *step = &routine->steps[index];
        if (step->call && step->call->cache)
            place_in_cache(worker, step->call->cache);
        if (step->kernel && step->kernel->partials)
            place_in_scratch(arena, worker, &live, step->kernel->partials);
        for (int i = 0; i < step->n_touches; i++) {
            Buffer *buffer = step->touches[i].node->access.buffer;
            if (buffer->home == IN_CACHE)
                place_in_cache(worker, buffer);
            if (buffer->home != IN_TEMPORARY || buffer->placed)
                continue;
            REQUIRE(step->touches[i].writes);
            buffer->placed = true;
            if (!buffer->stashed) {
                place_in_scratch(arena, worker, &live, buffer);
                continue;
            }
            append(buffer, &piece->stash_bytes);
            PUSH(arena, piece->stashed, piece->n_stashed, buffer);
        }
        release(&live, index);
    }
}

void plan_memory(Program *program, Task *task)
{
    for (int stage = 0; stage < program->n_stages; stage++) {
        Worker *worker = &task->workers[stage];
        int64_t floor = worker->scratch_bytes;
        for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
            Piece *piece = &task->pieces[piece_in(program, stage, which)];
            for (Phase phase = 0; phase < N_PHASES; phase++)
                plan_routine(&task->graph.arena, worker, piece, &piece->routines[phase], floor);
        }
    }
}
