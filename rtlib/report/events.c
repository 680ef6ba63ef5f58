/* The file is TensorFlow's row of records, each an Event in protobuf's encoding. Every message here
 * is under 128 bytes, so that its length is one byte. */
#include "rtlib/report/events.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "rtlib/files.h"
#include "rtlib/support.h"

/* The first byte of a field: its number in event.proto or summary.proto, and how it is encoded. */
enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 };
enum {
    EVENT_WALL_TIME = 1 << 3 | FIXED64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | SIZED,
    EVENT_SUMMARY = 5 << 3 | SIZED,
    EVENT_SESSION_LOG = 7 << 3 | SIZED,
    SESSION_STATUS = 1 << 3 | VARINT,
    SUMMARY_VALUE = 1 << 3 | SIZED,
    VALUE_TAG = 1 << 3 | SIZED,
    VALUE_SIMPLE = 2 << 3 | FIXED32,
};
enum { STATUS_START = 1 };
#define FILE_VERSION "brain.Event:2"

struct RtEvents {
    RtPath path;
    FILE *file;
};

typedef struct {
    uint8_t size;
    uint8_t bytes[127];
} Message;

static void put(Message *message, const void *bytes, size_t size)
{
    assert(message->size + size <= sizeof message->bytes);
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void put_field(Message *message, uint8_t field, const void *bytes, uint8_t size)
{
    put(message, &field, 1);
    if ((field & 7) == SIZED)
        put(message, &size, 1);
    put(message, bytes, size);
}

static void put_number(Message *message, uint8_t field, uint64_t number)
{
    put(message, &field, 1);
    for (; number >= 0x80; number >>= 7)
        put(message, &(uint8_t){number | 0x80}, 1);
    put(message, &(uint8_t){number}, 1);
}

/* Each part of a record is followed by its CRC-32C, rotated and offset. */
static void write_part(FILE *file, const void *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
    }
    uint32_t masked = (~crc >> 15 | ~crc << 17) + 0xa282ead8;
    fwrite(bytes, 1, size, file);
    fwrite(&masked, sizeof masked, 1, file);
}

static void write_event(RtEvents *events, int64_t step, uint8_t field, const void *bytes,
                        uint8_t size)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double seconds = now.tv_sec + now.tv_nsec * 1e-9;
    Message event = {0};
    put_field(&event, EVENT_WALL_TIME, &seconds, sizeof seconds);
    put_number(&event, EVENT_STEP, step);
    put_field(&event, field, bytes, size);
    write_part(events->file, &(uint64_t){event.size}, sizeof(uint64_t));
    write_part(events->file, event.bytes, event.size);
}

RtEvents *rt_events_open(const char *folder, int64_t first_step)
{
    /* TensorBoard reads a folder's files in the order of their names. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    RtText name = {""};
    rt_text_append(&name, "events.out.tfevents.%010lld.%09ld.pipecc", (long long)now.tv_sec,
                   now.tv_nsec);
    RtEvents *events = rt_allocate(1, sizeof *events);
    events->path = rt_files_join(folder, name.text);
    if (!rt_files_make_folder(folder) || !(events->file = fopen(events->path.text, "wxe")))
        rt_fail("%s: cannot write curves there: %m", folder);

    Message start = {0};
    put_number(&start, SESSION_STATUS, STATUS_START);
    write_event(events, 0, EVENT_FILE_VERSION, FILE_VERSION, strlen(FILE_VERSION));
    write_event(events, first_step, EVENT_SESSION_LOG, start.bytes, start.size);
    rt_events_flush(events);
    return events;
}

void rt_events_add(RtEvents *events, int64_t step, const char *name, float value)
{
    Message point = {0}, summary = {0};
    put_field(&point, VALUE_TAG, name, strlen(name));
    put_field(&point, VALUE_SIMPLE, &value, sizeof value);
    put_field(&summary, SUMMARY_VALUE, point.bytes, point.size);
    write_event(events, step, EVENT_SUMMARY, summary.bytes, summary.size);
}

void rt_events_flush(RtEvents *events)
{
    if (fflush(events->file) != 0 || ferror(events->file))
        rt_fail("%s: cannot write it: %m", events->path.text);
}

void rt_events_close(RtEvents *events)
{
    if (fclose(events->file) != 0)
        rt_fail("%s: cannot write it: %m", events->path.text);
    free(events);
}
