/* All that the runtime asks of MPI. Open MPI and MPICH differ in their binary interfaces, so each
 * gets a small library, and a stage loads the one that suits whatever started it. */
#ifndef RTLIB_TRANSPORT_MPI_BINDING_H
#define RTLIB_TRANSPORT_MPI_BINDING_H

#define RT_BINDING_SYMBOL "rt_mpi_binding_1" /* the number changes with RtBinding */
#define RT_ANY_RANK (-1)
#define RT_MOST_TAG 32767 /* what every MPI must allow */

/* Room for an MPI_Request. */
typedef struct {
    void *room;
} RtRequest;

/* Any thread may call these, one at a time. They return NULL, or MPI's words for what failed. */
typedef struct {
    const char *(*start)(int *rank, int *n_ranks);
    const char *(*send)(int to, int tag, const void *bytes, int size, RtRequest *request);
    const char *(*receive)(int from, int tag, void *bytes, int size, RtRequest *request);
    const char *(*test)(RtRequest *request, bool *done);
    const char *(*cancel)(RtRequest *request); /* it must still be tested until it is done */
    const char *(*finish)(void);               /* from the thread that started */
    void (*abort)(int status);
} RtBinding;

#endif
