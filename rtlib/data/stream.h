/* Shares the batches of standard input among the processes of a run. A thread of rank 0 reads ahead
 * into a ring of steps, which the others map or, under MPI, ask for the rows that they need. */
#ifndef RTLIB_DATA_STREAM_H
#define RTLIB_DATA_STREAM_H

#include "rtlib/support.h"

typedef struct RtStream RtStream;

/* There is one, and it lasts as long as the process. */
RtStream *rt_stream_open(void);

/* As in data.h. */
void rt_stream_start(RtStream *stream, RtProcess *process, int64_t first_step);
int64_t rt_stream_admit(RtStream *stream, int64_t wanted, int64_t oldest);
bool rt_stream_is_ready(const RtStream *stream, int64_t wanted);
void rt_stream_read(const RtStream *stream, int64_t step, int64_t microbatch, int input,
                    void *values);
void rt_stream_close(RtStream *stream);

#endif
