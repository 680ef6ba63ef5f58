/* The zip reader. It goes by the central directory, since a writer that cannot seek leaves the
 * sizes out of a member's own header. Every read is checked against the file's size. */
#include "rtlib/data/zip.h"

#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

/* Each record's signature and fixed size, and where its fields lie. */
enum { END = 0x06054b50, END_SIZE = 22, END_COUNT = 10, END_DIRECTORY = 16 };
enum { LOCATOR = 0x07064b50, LOCATOR_SIZE = 20, LOCATOR_END = 8 };
enum { END64 = 0x06064b50, END64_COUNT = 32, END64_DIRECTORY = 48 };
enum { LOCAL = 0x04034b50, LOCAL_SIZE = 30, LOCAL_NAME = 26, LOCAL_EXTRA = 28 };
enum {
    ENTRY = 0x02014b50,
    ENTRY_SIZE = 46,
    ENTRY_FLAGS = 8,
    ENTRY_METHOD = 10,
    ENTRY_CRC = 16,
    ENTRY_PACKED_SIZE = 20,
    ENTRY_FULL_SIZE = 24,
    ENTRY_NAME = 28,
    ENTRY_EXTRA = 30,
    ENTRY_COMMENT = 32,
    ENTRY_LOCAL = 42,
};
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, ZIP64_EXTRA = 1 };
enum { LONGEST_COMMENT = 65535, BEST_RATIO = 1032 /* of deflate */, CHUNK_BYTES = 1 << 30 };

[[noreturn]] static void fail_damaged(const RtMapping *file)
{
    rt_fail("%s: this zip archive is damaged or cut short", file->path);
}

static const char *span(const RtMapping *file, int64_t at, int64_t size)
{
    if (at < 0 || at > file->size || size > file->size - at)
        fail_damaged(file);
    return file->bytes + at;
}

/* Below 2^62, so that a few can be added. */
static int64_t number(const RtMapping *file, int64_t at, int width)
{
    uint64_t value = 0;
    memcpy(&value, span(file, at, width), width);
    if (value >> 62)
        fail_damaged(file);
    return value;
}

static void expect(const RtMapping *file, int64_t at, int signature)
{
    if (number(file, at, 4) != signature)
        fail_damaged(file);
}

bool rt_zip_recognize(const RtMapping *file)
{
    return file->size >= 4 && (number(file, 0, 4) == LOCAL || number(file, 0, 4) == END);
}

/* Returns where the first entry is. */
static int64_t find_directory(const RtMapping *file, int64_t *count)
{
    int64_t end = file->size - END_SIZE;
    while (number(file, end, 4) != END)
        if (file->size - END_SIZE - --end > LONGEST_COMMENT)
            fail_damaged(file);
    if (end < LOCATOR_SIZE || number(file, end - LOCATOR_SIZE, 4) != LOCATOR) {
        *count = number(file, end + END_COUNT, 2);
        return number(file, end + END_DIRECTORY, 4);
    }
    end = number(file, end - LOCATOR_SIZE + LOCATOR_END, 8);
    expect(file, end, END64);
    *count = number(file, end + END64_COUNT, 8);
    return number(file, end + END64_DIRECTORY, 8);
}

json_t *rt_zip_list(const RtMapping *file, const char *suffix)
{
    json_t *members = json_object();
    int64_t count, at = find_directory(file, &count), suffix_length = strlen(suffix);
    for (int64_t i = 0; i < count; i++) {
        expect(file, at, ENTRY);
        int64_t length = number(file, at + ENTRY_NAME, 2), stem = length - suffix_length;
        const char *name = span(file, at + ENTRY_SIZE, length);
        if (stem >= 0 && memcmp(name + stem, suffix, suffix_length) == 0) {
            char *key = rt_print("%.*s", (int)stem, name);
            json_object_set_new_nocheck(members, key, json_integer(at));
            free(key);
        }
        at += ENTRY_SIZE + length + number(file, at + ENTRY_EXTRA, 2) +
              number(file, at + ENTRY_COMMENT, 2);
    }
    return members;
}

typedef struct {
    int64_t full_size, packed_size, local;
} Extent;

/* A field that is all ones has its true value among the entry's extras, in this order. */
static Extent read_extent(const RtMapping *file, int64_t entry)
{
    Extent extent = {number(file, entry + ENTRY_FULL_SIZE, 4),
                     number(file, entry + ENTRY_PACKED_SIZE, 4),
                     number(file, entry + ENTRY_LOCAL, 4)};
    int64_t *fields[] = {&extent.full_size, &extent.packed_size, &extent.local};
    int64_t at = entry + ENTRY_SIZE + number(file, entry + ENTRY_NAME, 2);
    int64_t end = at + number(file, entry + ENTRY_EXTRA, 2);
    while (at + 4 <= end && number(file, at, 2) != ZIP64_EXTRA)
        at += 4 + number(file, at + 2, 2);
    at += 4;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (*fields[i] == UINT32_MAX && at + 8 <= end) {
            *fields[i] = number(file, at, 8);
            at += 8;
        }
    }
    return extent;
}

/* zlib counts in 32 bits, so it is given a chunk at a time. */
static bool inflate_all(const char *packed, const Extent *extent, char *bytes)
{
    z_stream stream = {.next_in = (const Bytef *)packed, .next_out = (Bytef *)bytes};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = rt_least(extent->packed_size - stream.total_in, CHUNK_BYTES);
        stream.avail_out = rt_least(extent->full_size - stream.total_out, CHUNK_BYTES);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END && (int64_t)stream.total_out == extent->full_size;
}

RtMember rt_zip_read(const RtMapping *file, const json_t *entry, const char *name)
{
    int64_t at = json_integer_value(entry), method = number(file, at + ENTRY_METHOD, 2);
    if (number(file, at + ENTRY_FLAGS, 2) & ENCRYPTED || (method != STORED && method != DEFLATED))
        rt_fail("%s: tensor '%s' is encrypted, or compressed with something other than deflate",
                file->path, name);
    Extent extent = read_extent(file, at);
    expect(file, extent.local, LOCAL);
    int64_t start = extent.local + LOCAL_SIZE + number(file, extent.local + LOCAL_NAME, 2) +
                    number(file, extent.local + LOCAL_EXTRA, 2);
    const char *packed = span(file, start, extent.packed_size);
    if (method == STORED)
        return (RtMember){packed, .size = extent.packed_size};

    if (extent.full_size / BEST_RATIO > extent.packed_size)
        fail_damaged(file);
    char *bytes = malloc(extent.full_size + 1);
    if (!bytes)
        rt_fail("%s: inflating tensor '%s' needs %s of memory\n"
                "  note: what numpy.savez writes is not compressed, and is read in place",
                file->path, name, rt_bytes_text(extent.full_size).text);
    if (!inflate_all(packed, &extent, bytes) ||
        (int64_t)crc32_z(0, (const Bytef *)bytes, extent.full_size) !=
            number(file, at + ENTRY_CRC, 4))
        rt_fail("%s: tensor '%s' is damaged: it does not inflate to what was saved", file->path,
                name);
    return (RtMember){bytes, extent.full_size, bytes};
}
