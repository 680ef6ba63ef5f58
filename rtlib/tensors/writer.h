/* One safetensors file that all processes write their parts of. Until it is committed, an earlier
 * file of that name stays as it is. */
#ifndef RTLIB_WRITER_H
#define RTLIB_WRITER_H

#include "rtlib/process.h"
#include "rtlib/tensors/header.h"

/* Every process calls these together. With no path, the file gets a new name in the folder of the
 * stages. Closing with `keep` says on standard output that `contents` are in the file. */
RtWriter *rt_writer_open(RtProcess *process, const char *path, int n_entries,
                         const RtEntry *entries);
void rt_writer_close(RtWriter *writer, bool keep, const char *contents);

/* Writes bytes at `offset` into an entry's row-major values. */
void rt_writer_put(const RtWriter *writer, int entry, int64_t offset, const void *bytes,
                   int64_t size);

#endif
