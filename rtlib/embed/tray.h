/* Shared memory that carries a request's arrays between the caller's process and the others. */
#ifndef RTLIB_EMBED_TRAY_H
#define RTLIB_EMBED_TRAY_H

#include "rtlib/support.h"

/* Start with only `memory` set. */
typedef struct {
    int memory; /* a memory file */
    char *mapping;
    int64_t bytes;
} RtTray;

/* In rank 0: makes room for arrays of these sizes, leaving out those of size RT_NONE. */
void rt_tray_lay(RtTray *tray, int n_arrays, const int64_t *sizes);
/* In any process: says where each array is, or NULL. `bytes` is rank 0's. */
void rt_tray_find(RtTray *tray, int64_t bytes, int n_arrays, void **arrays);
void rt_tray_unmap(RtTray *tray);

#endif
