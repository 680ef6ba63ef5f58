/* Messages between rank 0 and each other process, apart from those of the tables. A line keeps its
 * messages in order each way, and both ends know their sizes. One thread uses it at a time. */
#ifndef RTLIB_TRANSPORT_ASIDE_H
#define RTLIB_TRANSPORT_ASIDE_H

#include "rtlib/transport/transport.h"

typedef enum {
    /* The main thread's, which does its chores while it waits. Sending does not wait unless
     * RT_STEP_LINE_BYTES are still unread. */
    RT_STEP_LINE,
    RT_STATE_LINE, /* for bulk, in any thread */
    RT_LINES
} RtLine;

#define RT_STEP_LINE_BYTES (32 * 1024)

/* `peer` is a rank. It or this process is rank 0. */
void rt_aside_send(RtTransport *transport, RtLine line, int peer, const void *bytes, int64_t size);
void rt_aside_receive(RtTransport *transport, RtLine line, int peer, void *bytes, int64_t size);
/* Receives on the step line, if that takes no waiting. After false, the next call for this peer
 * must be for the same bytes. */
bool rt_aside_poll(RtTransport *transport, int peer, void *bytes, int64_t size);

#endif
