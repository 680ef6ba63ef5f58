#include "codegen/archive.h"

/* The build packs the archive. Its gzip header of 10 bytes (RFC 1952) gives way to one that has no
 * time, and has the signature as its comment. */
__asm__(".pushsection .rodata\n"
        "archive_start:\n"
        ".byte 0x1f, 0x8b, 8, 0x10, 0, 0, 0, 0, 0, 3\n"
        ".asciz \"" SIGNATURE "\"\n"
        ".incbin \"" PIPECC_ARCHIVE_PATH "\", 10\n"
        "archive_end:\n"
        ".popsection");
extern const char archive_start[], archive_end[];

File runtime_archive(void)
{
    return (File){ARCHIVE_FILE, .text = archive_start,
                  .length = (uintptr_t)archive_end - (uintptr_t)archive_start};
}
