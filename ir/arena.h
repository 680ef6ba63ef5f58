/* Memory that is freed all at once. Allocations are zeroed, and failure ends the program. */
#ifndef IR_ARENA_H
#define IR_ARENA_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

typedef struct ArenaBlock ArenaBlock;
typedef struct {
    ArenaBlock *blocks;
} Arena;

/* Lives until the compiler exits: the model, names, and whatever outlasts one graph. */
extern Arena *const permanent;

void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);
void arena_free(Arena *arena);
void arena_swap(Arena *a, Arena *b);
/* Returns `items`, or a larger copy, with room for one more than `count`. */
void *arena_grow(Arena *arena, void *items, int count, size_t size);

/* A permanent string, formatted as by printf. */
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

#define NEW(arena, Item, count) ((Item *)arena_alloc(arena, (size_t)(count), sizeof(Item)))
#define PUSH(arena, items, count, ...)                                                             \
    do {                                                                                           \
        (items) = arena_grow(arena, items, count, sizeof(typeof(*(items))));                       \
        (items)[count] = (__VA_ARGS__);                                                            \
        (count)++;                                                                                 \
    } while (0)

#define LENGTH(array) ((int)(sizeof(array) / sizeof(typeof((array)[0]))))

static inline int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

#endif
