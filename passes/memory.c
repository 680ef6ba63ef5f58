/* Gives every temporary its place: in the stash slot if the backward reads it, and otherwise in the
 * lowest gap of the scratch space that is free for its lifetime. Nothing is allocated in a step. */
#include <string.h>

#include "passes/list.h"

typedef struct {
    int64_t start, end;
} Gap;

typedef struct {
    int count;
    Buffer **buffers;
} Dying;

/* It lists the gaps, which are few even when very many buffers are alive. */
typedef struct {
    Arena *arena;
    int n_gaps, capacity;
    Gap *gaps;    /* ascending and apart; the last has no end */
    Dying *dying; /* by step */
} Scratch;

static int64_t room(const Buffer *buffer)
{
    return round_up(type_bytes(buffer->type), ALIGNMENT);
}

static void remove_gap(Scratch *scratch, Gap *gap)
{
    scratch->n_gaps--;
    memmove(gap, gap + 1, (size_t)(scratch->gaps + scratch->n_gaps - gap) * sizeof *gap);
}

static void insert_gap(Scratch *scratch, int at, Gap gap)
{
    if (scratch->n_gaps == scratch->capacity)
        PUSH(scratch->arena, scratch->gaps, scratch->capacity, gap);
    memmove(scratch->gaps + at + 1, scratch->gaps + at,
            (size_t)(scratch->n_gaps++ - at) * sizeof gap);
    scratch->gaps[at] = gap;
}

static void place_in_scratch(Scratch *scratch, Worker *worker, Buffer *buffer, int step)
{
    int64_t size = room(buffer);
    Gap *gap = scratch->gaps;
    while (gap->end - gap->start < size)
        gap++;
    buffer->offset = gap->start;
    gap->start += size;
    if (gap->start == gap->end)
        remove_gap(scratch, gap);
    worker->scratch_bytes = MAX(worker->scratch_bytes, buffer->offset + size);
    Dying *dying = &scratch->dying[MAX(buffer->last_step, step)];
    PUSH(scratch->arena, dying->buffers, dying->count, buffer);
}

static void release(Scratch *scratch, const Buffer *buffer)
{
    Gap freed = {buffer->offset, buffer->offset + room(buffer)};
    int above = 0;
    for (int high = scratch->n_gaps - 1; above < high;) {
        int middle = (above + high) / 2;
        if (scratch->gaps[middle].start < freed.end)
            above = middle + 1;
        else
            high = middle;
    }
    if (scratch->gaps[above].start == freed.end)
        scratch->gaps[above].start = freed.start;
    else
        insert_gap(scratch, above, freed);
    if (above > 0 && scratch->gaps[above - 1].end == freed.start) {
        scratch->gaps[above - 1].end = scratch->gaps[above].end;
        remove_gap(scratch, &scratch->gaps[above]);
    }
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

/* Below `floor` are the copies of exposed values. */
static void plan_routine(Arena *arena, Worker *worker, Piece *piece, const Routine *routine,
                         int64_t floor)
{
    Scratch scratch = {arena, .dying = NEW(arena, Dying, routine->n_steps + 1)};
    insert_gap(&scratch, 0, (Gap){floor, INT64_MAX});
    for (int index = 0; index < routine->n_steps; index++) {
        const Step *step = &routine->steps[index];
        if (step->call && step->call->cache)
            place_in_cache(worker, step->call->cache);
        if (step->kernel && step->kernel->partials)
            place_in_scratch(&scratch, worker, step->kernel->partials,
                             MAX(index, step->awaited_by));
        for (int i = 0; i < step->n_touches; i++) {
            Buffer *buffer = step->touches[i].node->access.buffer;
            if (buffer->home == IN_CACHE)
                place_in_cache(worker, buffer);
            if (buffer->home != IN_TEMPORARY || buffer->placed)
                continue;
            REQUIRE(step->touches[i].writes);
            buffer->placed = true;
            if (!buffer->stashed) {
                place_in_scratch(&scratch, worker, buffer, index);
                continue;
            }
            append(buffer, &piece->stash_bytes);
            PUSH(arena, piece->stashed, piece->n_stashed, buffer);
        }
        for (int i = 0; i < scratch.dying[index].count; i++)
            release(&scratch, scratch.dying[index].buffers[i]);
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
