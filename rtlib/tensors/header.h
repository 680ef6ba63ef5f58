/* The start of a safetensors file that is to be written. */
#ifndef RTLIB_TENSORS_HEADER_H
#define RTLIB_TENSORS_HEADER_H

#include "rtlib/pipecc_rt.h"

typedef struct {
    const char *name;
    RtType type;
} RtEntry;

typedef struct {
    char *bytes;
    int64_t size;
    int64_t *starts; /* of each entry, from the header's end; those of one width are in order */
} RtHeader;

/* `path` is only for messages. */
RtHeader rt_header_make(const char *path, int n_entries, const RtEntry *entries);
void rt_header_free(RtHeader *header);

#endif
