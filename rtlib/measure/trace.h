/* The file of --trace, in the JSON format that Perfetto and Chrome read. Each process keeps its
 * first slices, up to a bound, and rank 0 writes them all at the end. */
#ifndef RTLIB_MEASURE_TRACE_H
#define RTLIB_MEASURE_TRACE_H

#include "rtlib/measure/timing.h"

typedef struct RtTrace RtTrace;

/* Every process calls these together. NULL without --trace. */
RtTrace *rt_trace_open(const RtProcess *process);
void rt_trace_close(RtTrace *trace);

void rt_trace_add(RtTrace *trace, RtSlice slice);

#endif
