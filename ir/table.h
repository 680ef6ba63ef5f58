/* A hash table from strings of bytes to pointers. Start one as `Table table = {.arena = a}`. */
#ifndef IR_TABLE_H
#define IR_TABLE_H

#include "ir/arena.h"

typedef struct {
    const char *key; /* a copy, ending in a zero byte; NULL in an empty entry */
    uint32_t length, hash;
    void *value;
} TableEntry;

typedef struct {
    Arena *arena;
    TableEntry *entries;
    size_t count, capacity;
} Table;

/* Where the key's value is kept, until the next insertion. A new key's value is NULL. */
void **table_slot(Table *table, const void *key, size_t length);
void table_set(Table *table, const char *name, void *value);
void *table_get(const Table *table, const char *name);

uint64_t hash_bytes(const void *bytes, size_t length);

#endif
