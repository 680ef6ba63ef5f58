#include "ir/table.h"

#include <string.h>

#include "ir/diagnostic.h"

/* FNV-1a. */
uint64_t hash_bytes(const void *bytes, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static uint32_t short_hash(const void *key, size_t length)
{
    uint64_t hash = hash_bytes(key, length);
    return (uint32_t)(hash ^ (hash >> 32));
}

/* Keys lie all over memory, so one is looked at only if its hash agrees. */
static TableEntry *probe(const Table *table, const void *key, size_t length, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        TableEntry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->length == length &&
                            memcmp(entry->key, key, length) == 0))
            return entry;
    }
}

static void enlarge(Table *table)
{
    Table old = *table;
    table->capacity = MAX(16, 2 * old.capacity);
    table->entries = NEW(table->arena, TableEntry, table->capacity);
    for (const TableEntry *entry = old.entries; old.capacity--; entry++)
        if (entry->key)
            *probe(table, entry->key, entry->length, entry->hash) = *entry;
}

void **table_slot(Table *table, const void *key, size_t length)
{
    if (length > UINT32_MAX)
        fail("pipecc", "a name or a constant takes more than 4 GiB");
    if (2 * table->count >= table->capacity)
        enlarge(table);
    uint32_t hash = short_hash(key, length);
    TableEntry *entry = probe(table, key, length, hash);
    if (!entry->key) {
        entry->key = memcpy(NEW(table->arena, char, length + 1), key, length);
        entry->length = (uint32_t)length;
        entry->hash = hash;
        table->count++;
    }
    return &entry->value;
}

void table_set(Table *table, const char *name, void *value)
{
    *table_slot(table, name, strlen(name)) = value;
}

void *table_get(const Table *table, const char *name)
{
    size_t length = strlen(name);
    return table->count ? probe(table, name, length, short_hash(name, length))->value : NULL;
}
