/* The readers end the process at the first error and free nothing. So the linker sends their
 * failures here, and what a run allocated, mapped, opened or set is undone after it. */
#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <sanitizer/allocator_interface.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_HELD = 1 << 22, SEARCHED = 1 << 12, MOST_OPEN = 32 };

/* An allocation, or else a mapping of `length` bytes. */
typedef struct {
    void *start;
    size_t length;
} Held;

static Held held[MOST_HELD];
static int n_held;
static thread_local bool running;
static jmp_buf refusal;

/* The linker's bounds of the sections that globals.h names. These two keep them from being empty.
 */
__attribute__((used, section("tested_data"))) static char some_data = 1;
#pragma clang section bss = "tested_bss"
__attribute__((used)) static char some_zero;
#pragma clang section bss = ""
extern char __start_tested_data[], __stop_tested_data[], __start_tested_bss[], __stop_tested_bss[];
static char *first_data, *first_bss;

void *__real_mmap(void *at, size_t length, int protection, int flags, int file, off_t offset);
int __real_munmap(void *start, size_t length);

static void hold(const volatile void *start, size_t length)
{
    if (running && n_held < MOST_HELD)
        held[n_held++] = (Held){(void *)start, length};
}

static void on_malloc(const volatile void *start, size_t size)
{
    hold(start, 0);
}

static void on_free(const volatile void *start)
{
    for (int i = n_held - 1; running && i >= 0 && i >= n_held - SEARCHED; i--) {
        if (held[i].start == start) {
            held[i] = held[--n_held];
            return;
        }
    }
}

void *__wrap_mmap(void *at, size_t length, int protection, int flags, int file, off_t offset)
{
    void *start = __real_mmap(at, length, protection, flags, file, offset);
    if (start != MAP_FAILED)
        hold(start, length);
    return start;
}

/* A run's mappings stay until it ends. */
int __wrap_munmap(void *start, size_t length)
{
    return running ? 0 : __real_munmap(start, length);
}

[[noreturn]] static void refuse(const char *pattern, va_list arguments)
{
    char message[1024];
    vsnprintf(message, sizeof message, pattern, arguments);
    if (strncmp(pattern, "internal", strlen("internal")) == 0) {
        dprintf(STDOUT_FILENO, "%s\n", message);
        abort();
    }
    longjmp(refusal, 1);
}

[[noreturn]] void __wrap_fail(const char *place, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    refuse(pattern, arguments);
}

[[noreturn]] void __wrap_rt_fail(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    refuse(pattern, arguments);
}

void __wrap_warn(const char *place, const char *pattern, ...)
{
}

/* Nothing is held for later, and waiting for the disk would take most of the time. */
int __wrap_fsync(int descriptor)
{
    return 0;
}

/* Not memcpy, which the sanitizer would stop at the gaps that it leaves between variables. */
__attribute__((no_sanitize("address"))) static void copy(volatile char *to, const char *from,
                                                         const char *end)
{
    for (; from < end; from++)
        *to++ = *from;
}

static void undo_run(int first_descriptor)
{
    for (const Held *item = held; item < held + n_held; item++) {
        if (item->length)
            __real_munmap(item->start, item->length);
        else if (__sanitizer_get_ownership(item->start)) /* on_free looks only so far back */
            free(item->start);
    }
    n_held = 0;
    for (int i = 0; i < MOST_OPEN; i++)
        close(first_descriptor + i);
    copy(__start_tested_data, first_data, first_data + (__stop_tested_data - __start_tested_data));
    copy(__start_tested_bss, first_bss, first_bss + (__stop_tested_bss - __start_tested_bss));
}

static char *snapshot(const char *start, const char *end)
{
    char *bytes = malloc((uintptr_t)end - (uintptr_t)start);
    copy(bytes, start, end);
    return bytes;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    first_data = snapshot(__start_tested_data, __stop_tested_data);
    first_bss = snapshot(__start_tested_bss, __stop_tested_bss);
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int file = open(fuzz_file, O_WRONLY | O_CREAT, 0600);
    if (write(file, bytes, size) != (ssize_t)size || ftruncate(file, size) != 0)
        abort();
    running = true;
    if (setjmp(refusal) == 0)
        fuzz_read((const char *)bytes, size);
    running = false;
    undo_run(file);
    return 0;
}
