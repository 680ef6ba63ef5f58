/* Loads MPI, and takes turns at it. MPI's own waits spin and have no deadline, so none is used. */
#include "rtlib/transport/network.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/host.h"
#include "rtlib/support.h"

#define PART_BYTES (1 << 30) /* MPI counts in ints */
#define SPIN_SECONDS 50e-6
#define LONGEST_NAP_SECONDS 500e-6
#define ABORT_SECONDS 5
#define FINISH_SECONDS 60
#define SETTLING_MICROSECONDS 200000

struct RtTransfer {
    int peer;
    int n_parts, n_done;
    void *owned;      /* of a send that was handed over */
    RtTransfer *next; /* of those sends */
    RtRequest parts[];
};

static const RtBinding *mpi;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* at `mpi` and `handed_over` */
static RtTransfer *handed_over;
static const char *_Atomic overdue;
static _Atomic int64_t progress;
static atomic_int awaited = RT_NONE;

/* ---- Starting and ending ---- */

/* Zero if no launcher says. An mpiexec within a Slurm job sets Slurm's variable too. */
static int launched_processes(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *count = getenv(names[i]);
        if (count)
            return atoi(count);
    }
    return 0;
}

bool rt_network_wanted(void)
{
    return launched_processes() > 1;
}

/* By name: a stage's RPATH has pipecc's folder. Global, since the modules that MPI itself loads may
 * look for its symbols. */
static void *open_binding(const char *name)
{
    RtText file = {""};
    rt_text_append(&file, "libpipecc_%s.so", name);
    return dlopen(file.text, RTLD_NOW | RTLD_GLOBAL);
}

/* An mpiexec starts only its own kind. Slurm starts either, if that speaks PMIx or PMI as asked. */
static const char *choose_binding(void)
{
    const char *chosen = getenv(RT_ENV_MPI);
    if (chosen)
        return chosen;
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return "openmpi";
    if (getenv("MPI_LOCALNRANKS"))
        return "mpich";
    bool pmi = getenv("PMI_SIZE");
    const char *likely = pmi ? "mpich" : "openmpi", *other = pmi ? "openmpi" : "mpich";
    return !open_binding(likely) && open_binding(other) ? other : likely;
}

static void load_binding(void)
{
    const char *name = choose_binding();
    if (strcmp(name, "openmpi") != 0 && strcmp(name, "mpich") != 0)
        rt_fail(RT_ENV_MPI " needs openmpi or mpich, not '%s'", name);
    void *library = open_binding(name);
    mpi = library ? dlsym(library, RT_BINDING_SYMBOL) : NULL;
    if (!mpi)
        rt_fail("this stage was started under MPI, but cannot load pipecc's library for %s: %s\n"
                "  note: every host needs that MPI, and a pipecc that make built with its mpicc "
                "(on Debian, lib%s-dev)\n"
                "  note: on one machine, 'pipecc run FOLDER' needs no MPI",
                name, dlerror(), name);
}

static void give_up(int signal)
{
    (void)!write(STDERR_FILENO, overdue, strlen(overdue));
    _exit(1);
}

/* For the calls of MPI that block. */
static void set_deadline(long seconds, const char *message)
{
    overdue = message;
    signal(SIGALRM, give_up);
    alarm(seconds);
}

static void check(const char *error)
{
    if (error)
        rt_fail("MPI failed: %s", error);
}

void rt_network_start(int *rank, int *n_ranks, long seconds)
{
    load_binding();
    int launched = launched_processes();
    set_deadline(seconds, RT_ERROR_MARK "MPI did not start in time: a host is not answering\n");
    check(mpi->start(rank, n_ranks));
    alarm(0);
    if (*n_ranks != launched)
        rt_fail("%d processes were started, but MPI joined %d\n"
                "  note: use the mpiexec of the MPI that pipecc was built with, or srun with "
                "--mpi=pmix for Open MPI or --mpi=pmi2 for MPICH",
                launched, *n_ranks);
}

void rt_network_finish(void)
{
    set_deadline(FINISH_SECONDS, RT_ERROR_MARK
                 "the run is complete and its files are saved, but MPI did not finish\n");
    for (double start = rt_seconds(); rt_network_tend();)
        rt_network_nap(start);
    /* In MPICH 4.0 over UCX's TCP, MPI_Finalize can hang if one process enters it while another is
     * still testing requests. */
    usleep(SETTLING_MICROSECONDS);
    check(mpi->finish());
    alarm(0);
}

void rt_network_send_last(int to, int tag, const void *bytes, int size, double seconds)
{
    RtRequest request;
    pthread_mutex_lock(&turn);
    bool done = mpi->send(to, tag, bytes, size, &request) != NULL;
    double start = rt_seconds();
    while (rt_seconds() - start < seconds) {
        if (!done && mpi->test(&request, &done) != NULL)
            done = true;
        rt_network_nap(start);
    }
    pthread_mutex_unlock(&turn);
}

/* Over a broken link, even this may never return. */
void rt_network_abort(void)
{
    set_deadline(ABORT_SECONDS, "");
    usleep(SETTLING_MICROSECONDS); /* or mpiexec may end before it has passed on the last message */
    pthread_mutex_lock(&turn);
    mpi->abort(1);
    _exit(1);
}

/* ---- Transfers ---- */

/* The turn is given up first, because a failure is reported through the network. */
static void end_turn(const char *error)
{
    pthread_mutex_unlock(&turn);
    check(error);
}

static RtTransfer *begin(bool sending, int peer, int tag, char *bytes, int64_t size)
{
    int n_parts = rt_most(rt_divide_up(size, PART_BYTES), 1);
    RtTransfer *transfer = rt_allocate(1, sizeof *transfer + n_parts * sizeof(RtRequest));
    transfer->peer = peer;
    transfer->n_parts = n_parts;
    const char *error = NULL;
    pthread_mutex_lock(&turn);
    for (int64_t i = 0; i < n_parts && !error; i++) {
        char *part = i ? bytes + i * PART_BYTES : bytes;
        int length = rt_least(PART_BYTES, size - i * PART_BYTES);
        error = sending ? mpi->send(peer, tag, part, length, &transfer->parts[i])
                        : mpi->receive(peer, tag, part, length, &transfer->parts[i]);
    }
    end_turn(error);
    return transfer;
}

RtTransfer *rt_network_send(int to, int tag, const void *bytes, int64_t size)
{
    return begin(true, to, tag, (char *)bytes, size);
}

RtTransfer *rt_network_receive(int from, int tag, void *bytes, int64_t size)
{
    return begin(false, from, tag, bytes, size);
}

void rt_network_cancel(RtTransfer *transfer)
{
    const char *error = NULL;
    pthread_mutex_lock(&turn);
    for (int i = transfer->n_done; i < transfer->n_parts && !error; i++)
        error = mpi->cancel(&transfer->parts[i]);
    end_turn(error);
}

/* The caller has the turn. */
static bool is_done(RtTransfer *transfer, const char **error)
{
    for (bool done; transfer->n_done < transfer->n_parts; transfer->n_done++) {
        *error = mpi->test(&transfer->parts[transfer->n_done], &done);
        if (*error || !done)
            return false;
    }
    return true;
}

bool rt_network_test(RtTransfer *transfer)
{
    const char *error = NULL;
    pthread_mutex_lock(&turn);
    bool done = is_done(transfer, &error);
    end_turn(error);
    if (done)
        free(transfer);
    return done;
}

/* A nap is a small share of the wait so far, which it therefore lengthens little. */
void rt_network_nap(double start)
{
    double seconds = fmin((rt_seconds() - start) / 16, LONGEST_NAP_SECONDS);
    nanosleep(&(struct timespec){.tv_nsec = 1000 + seconds * 1e9}, NULL);
}

void rt_network_wait(RtTransfer *transfer, const RtPatience *patience)
{
    if (!transfer)
        return;
    awaited = transfer->peer;
    for (double start = rt_seconds(); !rt_network_test(transfer);) {
        if (patience && patience->spin && rt_seconds() - start < SPIN_SECONDS)
            continue;
        if (patience && patience->chores)
            patience->chores(patience->context);
        rt_network_nap(start);
    }
    awaited = RT_NONE;
    progress++;
}

void rt_network_hand_over(int to, int tag, void *bytes, int64_t size)
{
    RtTransfer *transfer = rt_network_send(to, tag, bytes, size);
    transfer->owned = bytes;
    pthread_mutex_lock(&turn);
    transfer->next = handed_over;
    handed_over = transfer;
    pthread_mutex_unlock(&turn);
}

bool rt_network_tend(void)
{
    const char *error = NULL;
    pthread_mutex_lock(&turn);
    for (RtTransfer **link = &handed_over; *link && !error;) {
        RtTransfer *transfer = *link;
        if (is_done(transfer, &error)) {
            *link = transfer->next;
            free(transfer->owned);
            free(transfer);
        } else {
            link = &transfer->next;
        }
    }
    bool any_left = handed_over != NULL;
    end_turn(error);
    return any_left;
}

int64_t rt_network_progress(void)
{
    return progress;
}

int rt_network_awaited(void)
{
    return awaited;
}
