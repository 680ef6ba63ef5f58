/* A tray holds the offset of each array, and then the arrays. */
#include "rtlib/embed/tray.h"

#include <sys/mman.h>
#include <unistd.h>

[[noreturn]] static void fail_for_memory(int64_t bytes)
{
    rt_fail("the arrays need %s of shared memory: %m", rt_bytes_text(bytes).text);
}

void rt_tray_unmap(RtTray *tray)
{
    if (tray->mapping)
        munmap(tray->mapping, tray->bytes);
    *tray = (RtTray){.memory = tray->memory};
}

static void map(RtTray *tray, int64_t bytes)
{
    rt_tray_unmap(tray);
    char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, tray->memory, 0);
    if (mapping == MAP_FAILED)
        fail_for_memory(bytes);
    *tray = (RtTray){tray->memory, mapping, bytes};
}

/* Returns the bytes that they take. `offsets` may be NULL. */
static int64_t place_arrays(int n_arrays, const int64_t *sizes, int64_t *offsets)
{
    int64_t end = rt_aligned((n_arrays + 1) * sizeof *offsets); /* no mapping may be empty */
    for (int i = 0; i < n_arrays; i++) {
        if (offsets)
            offsets[i] = sizes[i] == RT_NONE ? RT_NONE : end;
        end += sizes[i] == RT_NONE ? 0 : rt_aligned(sizes[i]);
    }
    return end;
}

void rt_tray_lay(RtTray *tray, int n_arrays, const int64_t *sizes)
{
    int64_t bytes = place_arrays(n_arrays, sizes, NULL);
    if (bytes > tray->bytes || bytes < tray->bytes / 2) {
        rt_tray_unmap(tray);
        if (ftruncate(tray->memory, bytes) != 0)
            fail_for_memory(bytes);
        map(tray, bytes);
    }
    place_arrays(n_arrays, sizes, (int64_t *)tray->mapping);
}

void rt_tray_find(RtTray *tray, int64_t bytes, int n_arrays, void **arrays)
{
    if (bytes != tray->bytes)
        map(tray, bytes);
    const int64_t *offsets = (const int64_t *)tray->mapping;
    for (int i = 0; i < n_arrays; i++)
        arrays[i] = offsets[i] == RT_NONE ? NULL : tray->mapping + offsets[i];
}
