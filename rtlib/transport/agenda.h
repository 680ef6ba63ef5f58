/* For each process, a list of the operations that it is to issue. All of the lists
 * agree with one order of all operations. */
#ifndef RTLIB_TRANSPORT_AGENDA_H
#define RTLIB_TRANSPORT_AGENDA_H

#include <stdint.h>

typedef struct {
    void *board;  /* rt_agenda_bytes from rt_queues_open */
    int capacity; /* the most items that a list holds at once */
    int rank;
    bool networked; /* the board is this process's alone */
} RtAgenda;

int64_t rt_agenda_bytes(int n_ranks, int capacity);
/* Over the network, every process calls this before any posts. */
void rt_agenda_connect(RtAgenda *agenda);
/* By its return, the item is on the list of each of the ranks. */
void rt_agenda_post(const RtAgenda *agenda, int n_ranks, const int *ranks, int item);
/* Removes the first item of this process's list. False if there is none. */
bool rt_agenda_take(const RtAgenda *agenda, int *item);

#endif
