#include "frontend/records.h"

#include <dirent.h>
#include <string.h>

#include "ir/diagnostic.h"

Record **record_slot(Run *run, RtWatchRole role, const char *name, int place)
{
    const char *key = format("%d %d %s", role, place, name);
    return (Record **)table_slot(&run->by_key, key, strlen(key));
}

/* Nodes that work in place give several values one name. */
Record **record_slot_like(Run *run, const Record *record)
{
    RtWatchRole role = record->head.role;
    return record_slot(run, role, record->name,
                       role == RT_WATCH_VALUE  ? record->head.position
                       : role == RT_WATCH_DUMP ? record->head.microbatch
                                               : 0);
}

int64_t record_count(const Record *record)
{
    return rt_extent(record->head.type.rank, record->head.type.dims, 1);
}

static void add_record(Run *run, Record *record)
{
    Record **slot = record_slot_like(run, record);
    if (!*slot)
        PUSH(permanent, run->in_order, run->count, *slot = record);
    else if (record->head.role == RT_WATCH_DUMP)
        **slot = *record;
    else if (record->head.role == RT_WATCH_GRADIENT)
        for (int64_t i = 0; i < record_count(record); i++)
            ((float *)(*slot)->values)[i] += ((const float *)record->values)[i];
}

static void *read_bytes(FILE *file, int64_t size)
{
    void *bytes = NEW(permanent, char, size);
    REQUIRE(fread(bytes, 1, (size_t)size, file) == (size_t)size);
    return bytes;
}

void read_records(Run *run)
{
    run->by_key.arena = permanent;
    DIR *folder = opendir(run->records);
    REQUIRE(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!strstr(entry->d_name, ".records"))
            continue;
        FILE *file = fopen(format("%s/%s", run->records, entry->d_name), "re");
        REQUIRE(file);
        for (Record record; fread(&record.head, sizeof record.head, 1, file) == 1;) {
            record.name = read_bytes(file, record.head.name_bytes);
            record.values = read_bytes(file, rt_type_bytes(&record.head.type));
            add_record(run, arena_copy(permanent, &record, 1, sizeof record));
        }
        fclose(file);
    }
    closedir(folder);
}

Record read_saved(const RtSafetensors *file, const char *name)
{
    RtArray array;
    REQUIRE(rt_safetensors_find(file, name, &array) && array.rank <= RT_MAX_RANK);
    Record record = {.head.type.rank = array.rank, .name = name};
    while (rt_format_of(record.head.type.element) != array.format)
        REQUIRE(record.head.type.element++ < RT_BOOL);
    memcpy(record.head.type.dims, array.dims, (size_t)array.rank * sizeof *array.dims);
    record.values = arena_copy(permanent, array.bytes, (size_t)rt_type_bytes(&record.head.type), 1);
    return record;
}
