/* One safetensors file that all processes write their parts of. Until it is committed, an earlier
 * file of that name stays as it is. */
#ifndef RTLIB_TENSORS_WRITER_H
#define RTLIB_TENSORS_WRITER_H

#include "rtlib/process.h"
#include "rtlib/tensors/header.h"

typedef struct RtWriter RtWriter;

/* Every process calls these together. With no path, the file gets a new name in the folder of the
 * stages. A write that fails is an objection. Closing ends any hearing and, with `keep` and no
 * objection, commits the file and says on standard output that `contents` are in it. */
RtWriter *rt_writer_open(RtProcess *process, const char *path, int n_entries,
                         const RtEntry *entries);
void rt_writer_close(RtWriter *writer, bool keep, const char *contents);
/* For RT_ON_FAILURE, up to the end of closing. The context is the writer. */
void rt_writer_free(void *context);

/* Writes bytes at `offset` into an entry's row-major values. */
void rt_writer_put(const RtWriter *writer, int entry, int64_t offset, const void *bytes,
                   int64_t size);

#endif
