#include "ir/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ir/diagnostic.h"

/* Blocks are cut from slabs of one huge page each, since faults on small pages would take a third
 * of a large compile. What is too large to share a block gets memory of its own. */
enum { SLAB_BYTES = 1 << 21, BLOCK_BYTES = 1 << 18, MOST_SHARED = 1 << 16, FIRST_CAPACITY = 4 };

struct ArenaBlock {
    ArenaBlock *next;
    size_t used, capacity; /* which is 0 for memory of its own */
    alignas(max_align_t) char bytes[];
};

static Arena permanent_arena;
Arena *const permanent = &permanent_arena;
static ArenaBlock *spare_blocks; /* all zeros, and out of bounds to a sanitizer */

static void give_back(ArenaBlock *block)
{
    memset(block->bytes, 0, block->used);
    ASAN_POISON_MEMORY_REGION(block->bytes, block->capacity);
    block->used = 0;
    block->next = spare_blocks;
    spare_blocks = block;
}

static void add_slab(void)
{
    char *slab = aligned_alloc(SLAB_BYTES, SLAB_BYTES);
    if (!slab)
        fail("pipecc", "out of memory");
    madvise(slab, SLAB_BYTES, MADV_HUGEPAGE);
    for (size_t start = 0; start < SLAB_BYTES; start += BLOCK_BYTES) {
        ArenaBlock *block = (ArenaBlock *)(slab + start);
        block->used = block->capacity = BLOCK_BYTES - sizeof *block;
        give_back(block);
    }
}

static void *allocate_alone(Arena *arena, size_t bytes)
{
    ArenaBlock *block = calloc(1, sizeof *block + bytes);
    if (!block)
        fail("pipecc", "out of memory");
    if (bytes >= SLAB_BYTES) /* from the start of its first page */
        madvise((char *)block - (uintptr_t)block % (uintptr_t)getpagesize(), bytes, MADV_HUGEPAGE);
    ArenaBlock **link = arena->blocks ? &arena->blocks->next : &arena->blocks;
    block->next = *link;
    *link = block;
    return block->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (ckd_mul(&bytes, count, size) || bytes > PTRDIFF_MAX / 2)
        fail("pipecc", "out of memory");
    bytes = (size_t)round_up((int64_t)bytes, alignof(max_align_t));
    if (bytes > MOST_SHARED)
        return allocate_alone(arena, bytes);
    ArenaBlock *block = arena->blocks;
    if (!block || block->capacity - block->used <= bytes) {
        if (!spare_blocks)
            add_slab();
        block = spare_blocks;
        spare_blocks = block->next;
        block->next = arena->blocks;
        arena->blocks = block;
    }
    void *start = block->bytes + block->used;
    block->used += bytes;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    return start;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void arena_free(Arena *arena)
{
    while (arena->blocks) {
        ArenaBlock *next = arena->blocks->next;
        if (arena->blocks->capacity)
            give_back(arena->blocks);
        else
            free(arena->blocks);
        arena->blocks = next;
    }
}

/* Capacities are powers of two, so the count alone tells when an array is full. */
void *arena_grow(Arena *arena, void *items, int count, size_t size)
{
    if (!items)
        return arena_alloc(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1)))
        return items;
    return memcpy(arena_alloc(arena, 2 * (size_t)count, size), items, (size_t)count * size);
}

char *format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    char usual[256];
    int length = vsnprintf(usual, sizeof usual, pattern, arguments);
    va_end(arguments);
    if (length < 0)
        fail("pipecc", "out of memory");
    char *text = NEW(permanent, char, (size_t)length + 1);
    if (length < (int)sizeof usual)
        return memcpy(text, usual, (size_t)length);
    va_start(arguments, pattern);
    vsnprintf(text, (size_t)length + 1, pattern, arguments);
    va_end(arguments);
    return text;
}

void arena_swap(Arena *a, Arena *b)
{
    Arena first = *a;
    *a = *b;
    *b = first;
}
