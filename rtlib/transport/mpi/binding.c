/* Every call of MPI. This file is built once for each implementation that is installed. */
#include "rtlib/transport/mpi/binding.h"

#include <mpi.h>
#include <stddef.h>

static_assert(sizeof(MPI_Request) <= sizeof(RtRequest), "a request outgrew its room");

static const char *explain(int status)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    if (status == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(status, text, &length) == MPI_SUCCESS ? text : "unknown error";
}

static const char *start(int *rank, int *n_ranks)
{
    int level;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
        return "it could not start";
    if (level < MPI_THREAD_SERIALIZED)
        return "it was built without MPI_THREAD_SERIALIZED";
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, n_ranks);
    return explain(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
}

static const char *send(int to, int tag, const void *bytes, int size, RtRequest *request)
{
    return explain(
        MPI_Isend(bytes, size, MPI_BYTE, to, tag, MPI_COMM_WORLD, (MPI_Request *)request));
}

static const char *receive(int from, int tag, void *bytes, int size, RtRequest *request)
{
    return explain(MPI_Irecv(bytes, size, MPI_BYTE, from == RT_ANY_RANK ? MPI_ANY_SOURCE : from,
                             tag, MPI_COMM_WORLD, (MPI_Request *)request));
}

static const char *test(RtRequest *request, bool *done)
{
    int flag = 0, status = MPI_Test((MPI_Request *)request, &flag, MPI_STATUS_IGNORE);
    *done = flag;
    return explain(status);
}

static const char *cancel(RtRequest *request)
{
    return explain(MPI_Cancel((MPI_Request *)request));
}

static const char *finish(void)
{
    return MPI_Finalize() == MPI_SUCCESS ? NULL : "it could not finish";
}

static void abort_job(int status)
{
    MPI_Abort(MPI_COMM_WORLD, status);
}

const RtBinding rt_mpi_binding_1 = {start, send, receive, test, cancel, finish, abort_job};
