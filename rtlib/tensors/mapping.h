/* A file that is mapped for reading. If it shrinks while it is in use, the run ends with a message
 * that names it, rather than with SIGBUS or with zeros in place of its bytes. */
#ifndef RTLIB_TENSORS_MAPPING_H
#define RTLIB_TENSORS_MAPPING_H

#include <sys/queue.h>

#include "rtlib/support.h"

typedef struct RtMapping {
    char *path, *bytes;
    int64_t size;
    int64_t witness; /* where a byte lies that no shorter file would still have */
    char witness_value;
    LIST_ENTRY(RtMapping) links;
} RtMapping;

/* Ends the run unless the path names a regular file that can be read. */
RtMapping *rt_mapping_open(const char *path);
void rt_mapping_close(RtMapping *mapping);

/* Call it after reading: what is cut from a file's last page reads as zeros, with no signal. */
void rt_mapping_check(const RtMapping *mapping);
/* Has the system start to read these bytes from the disk, and does not wait for them. */
void rt_mapping_prefetch(const char *bytes, int64_t size);

/* For a message about a file that cannot be read: a note on what it seems to be instead, or "". */
const char *rt_mapping_hint(const char *bytes, int64_t size);

#endif
