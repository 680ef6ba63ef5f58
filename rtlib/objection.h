/* Faults that a process can go on from, such as a label out of range or a full disk. They end an
 * ordinary run. During a hearing they only have the work thrown away, by all processes alike. */
#ifndef RTLIB_OBJECTION_H
#define RTLIB_OBJECTION_H

#include "rtlib/pipecc_rt.h"

void rt_hearing_open(void);
/* As rt_fail, except during a hearing: then it keeps this process's first message, and returns. */
void rt_object(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Every process calls it together, with or without a hearing. Returns whether none has objected.
 * Unless `sum` is NULL, it also adds up that number over them, which saves a second meeting. */
bool rt_hearing_close(RtProcess *process, float *sum);

/* After a hearing: the message of the lowest rank that objected, or NULL. */
const char *rt_objection(void);

#endif
