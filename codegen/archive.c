#include "codegen/archive.h"

#include <string.h>

enum { GZIP_HEADER = 10 }; /* bytes: see RFC 1952 */

/* The build packs it. */
static const unsigned char packed[] = {
#embed PIPECC_ARCHIVE_PATH /* NOLINT(bugprone-string-literal-with-embedded-nul): not a text */
};

/* Its header gives way to one that has no time, and has the signature as its comment. */
File runtime_archive(void)
{
    static const char header[] = "\x1f\x8b\x08\x10\0\0\0\0\0\x03" SIGNATURE;
    size_t body = sizeof packed - GZIP_HEADER;
    char *bytes = NEW(permanent, char, sizeof header + body);
    memcpy(mempcpy(bytes, header, sizeof header), packed + GZIP_HEADER, body);
    return (File){ARCHIVE_FILE, .text = bytes, .length = sizeof header + body};
}
