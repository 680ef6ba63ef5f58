/* Reads a safetensors file in place. A file that is not sound ends the run when it is opened. */
#ifndef RTLIB_TENSORS_SAFETENSORS_H
#define RTLIB_TENSORS_SAFETENSORS_H

#include <jansson.h>

#include "rtlib/tensors/array.h"
#include "rtlib/tensors/mapping.h"

#define RT_METADATA_KEY "__metadata__"

typedef struct {
    const char *path;
    const char *bytes;
    int64_t size, data_start;
    json_t *tensors;    /* the header, less its metadata */
    RtMapping *mapping; /* if it was opened by its path */
} RtSafetensors;

RtSafetensors rt_safetensors_open(const char *path);
/* Zeros stand for a file that is not open, which has no tensors and may be closed too. */
void rt_safetensors_close(RtSafetensors *file);

/* Whether the bytes start as such a file does. Its first RT_SAFETENSORS_START are enough to tell,
 * and to know where its header ends; its header is enough to know where it ends. */
#define RT_SAFETENSORS_START 10
bool rt_safetensors_recognize(const char *bytes, int64_t size);
int64_t rt_safetensors_header_end(const char *bytes);
/* Negative if the header is not sound, or lists no tensor. */
int64_t rt_safetensors_end(const char *bytes);
/* Reads one that is in memory. `path` is for messages. */
RtSafetensors rt_safetensors_read(const char *path, const char *bytes, int64_t size);

/* False if the file has no such tensor. The array lasts while the file is open. */
bool rt_safetensors_find(const RtSafetensors *file, const char *name, RtArray *array);

/* Takes what has been read out of resident memory. Arrays stay valid. */
void rt_safetensors_evict(const RtSafetensors *file);

#endif
