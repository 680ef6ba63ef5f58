/* Reads the members of a zip archive, such as a .npz file: stored or deflated, zip64 included.
 * An archive that is not sound ends the run. */
#ifndef RTLIB_DATA_ZIP_H
#define RTLIB_DATA_ZIP_H

#include <jansson.h>

#include "rtlib/tensors/mapping.h"

bool rt_zip_recognize(const RtMapping *file);

/* The members whose names end in `suffix`: an object from each name, less that, to its entry. */
json_t *rt_zip_list(const RtMapping *file, const char *suffix);

typedef struct {
    const char *bytes;
    int64_t size;
    char *owned; /* `bytes` if they had to be inflated, to release with free; otherwise NULL */
} RtMember;

/* `name` is for messages. */
RtMember rt_zip_read(const RtMapping *file, const json_t *entry, const char *name);

#endif
