/* Curves for TensorBoard: a new file of events in a folder, for each run and each resumption. */
#ifndef RTLIB_REPORT_EVENTS_H
#define RTLIB_REPORT_EVENTS_H

#include <stdint.h>

typedef struct RtEvents RtEvents;

/* Makes the folder if need be. The file hides earlier files' points from `first_step` on. */
RtEvents *rt_events_open(const char *folder, int64_t first_step);
void rt_events_add(RtEvents *events, int64_t step, const char *name, float value);
void rt_events_flush(RtEvents *events);
void rt_events_close(RtEvents *events);

#endif
