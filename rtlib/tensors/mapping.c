/* Maps files, and keeps a list of them so that a fault in one can be given its name.
 * SIGBUS is caught only while that list has any. */
#include "rtlib/tensors/mapping.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rtlib/attempt.h"

#define PREFETCH_BYTES (128 << 10) /* Linux may ignore what one request asks beyond this */

static LIST_HEAD(, RtMapping) mappings = LIST_HEAD_INITIALIZER(mappings);
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* at changing `mappings` */
static struct sigaction earlier_action;

[[noreturn]] static void fail_changed(const RtMapping *mapping)
{
    rt_fail("%s: it was cut short or rewritten while it was in use, or its disk failed\n"
            "  note: to replace a file during a run, write a new one and rename it",
            mapping->path);
}

/* The signal comes from a plain read of memory, in this thread, so it is safe to print. */
static void explain_fault(int signal, siginfo_t *fault, void *context)
{
    RtMapping *mapping;
    LIST_FOREACH(mapping, &mappings, links)
    if ((uintptr_t)fault->si_addr - (uintptr_t)mapping->bytes < (uint64_t)mapping->size)
        fail_changed(mapping);
    sigaction(SIGBUS, &earlier_action, NULL);
    raise(SIGBUS);
}

/* An attempt that ends in the handler must not leave the signal blocked. */
static void catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = explain_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGBUS, &action, &earlier_action);
}

/* The last byte of the last page that is not zero. Losing only zeros from that page does no harm.
 */
static void choose_witness(RtMapping *mapping)
{
    mapping->witness = rt_most(mapping->size - 1, 0);
    for (long page = sysconf(_SC_PAGESIZE); mapping->witness % page; mapping->witness--)
        if (mapping->bytes[mapping->witness])
            break;
    mapping->witness_value = mapping->size ? mapping->bytes[mapping->witness] : 0;
}

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

static RtMapping map_file(const char *path)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    RT_ON_FAILURE(close_descriptor, &descriptor);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        rt_fail("%s: cannot read it: %m", path);
    if (!S_ISREG(status.st_mode))
        rt_fail("%s: is not a regular file", path);
    char *bytes = mmap(NULL, rt_most(status.st_size, 1), PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        rt_fail("%s: cannot map it: %m", path);
    close(descriptor);
    return (RtMapping){.bytes = bytes, .size = status.st_size};
}

RtMapping *rt_mapping_open(const char *path)
{
    RtMapping mapped = map_file(path), *mapping = rt_copy(&mapped, sizeof mapped);
    mapping->path = rt_print("%s", path);
    pthread_mutex_lock(&turn);
    if (LIST_EMPTY(&mappings))
        catch_faults();
    LIST_INSERT_HEAD(&mappings, mapping, links);
    pthread_mutex_unlock(&turn);
    choose_witness(mapping);
    return mapping;
}

void rt_mapping_close(RtMapping *mapping)
{
    pthread_mutex_lock(&turn);
    LIST_REMOVE(mapping, links);
    if (LIST_EMPTY(&mappings))
        sigaction(SIGBUS, &earlier_action, NULL);
    pthread_mutex_unlock(&turn);
    munmap(mapping->bytes, rt_most(mapping->size, 1));
    free(mapping->path);
    free(mapping);
}

void rt_mapping_check(const RtMapping *mapping)
{
    const volatile char *bytes = mapping->bytes;
    if (bytes[mapping->witness] != mapping->witness_value)
        fail_changed(mapping);
}

void rt_mapping_prefetch(const char *bytes, int64_t size)
{
    int64_t slack = (uintptr_t)bytes % sysconf(_SC_PAGESIZE);
    for (int64_t done = -slack; done < size; done += PREFETCH_BYTES)
        madvise((char *)bytes + done, rt_least(size - done, PREFETCH_BYTES), MADV_WILLNEED);
}

const char *rt_mapping_hint(const char *bytes, int64_t size)
{
    static const char *const hints[][2] = {
        {"version https://git-lfs", "\n  note: it is a Git LFS pointer; run 'git lfs pull'"},
        {"PK\3\4", "\n  note: it is a zip archive, as torch.save writes; use "
                   "safetensors.torch.save_file"},
        {"\x89HDF", "\n  note: it is an HDF5 file; save its arrays as safetensors"},
        {"PAR1", "\n  note: it is a Parquet file; save its columns as safetensors"},
    };
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++)
        if (rt_starts_with(bytes, size, hints[i][0]))
            return hints[i][1];
    return "";
}
