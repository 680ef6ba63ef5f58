/* Standard input as batches. It carries safetensors files end to end, each with any number of rows
 * of every input that has a batch axis. One thread reads it. */
#ifndef RTLIB_DATA_FEED_H
#define RTLIB_DATA_FEED_H

#include "rtlib/support.h"

typedef struct RtFeed RtFeed;

/* With `mid_way`, an earlier run may have read part of a file, whose rest is skipped. */
RtFeed *rt_feed_open(const RtPlan *plan, bool mid_way);
void rt_feed_close(RtFeed *feed);

/* Converts the next rows of each input to batch + offsets[input]. Returns how many there were,
 * which is fewer than `rows` only at the end. A file that does not suit the model is an end. */
int64_t rt_feed_read(RtFeed *feed, int64_t rows, char *batch, const int64_t *offsets);
/* From another thread: makes this the end. */
void rt_feed_interrupt(RtFeed *feed);
/* After the end: why it was not a clean one, or "". */
const char *rt_feed_fault(const RtFeed *feed);

#endif
