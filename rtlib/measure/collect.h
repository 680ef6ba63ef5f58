/* Brings lines of text from every process into a file that only rank 0 has, in bounded memory. */
#ifndef RTLIB_MEASURE_COLLECT_H
#define RTLIB_MEASURE_COLLECT_H

#include <stdio.h>

#include "rtlib/process.h"

/* It may leave the line empty. */
typedef void RtLinePrinter(const void *context, int64_t index, RtText *line);

/* Every process calls it together, with its own count. `out` is NULL but in rank 0. */
void rt_collect_lines(const RtProcess *process, FILE *out, int64_t count, RtLinePrinter *print,
                      const void *context);

#endif
