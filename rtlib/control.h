/* How a run starts and ends: the block of shared memory that the launcher and its stages all see.
 * It is the start of the run's memory file, whose rest belongs to the transport. Under MPI each
 * process has a block of its own, and transport/monitor.h keeps them in step. */
#ifndef RTLIB_CONTROL_H
#define RTLIB_CONTROL_H

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rtlib/attempt.h"
#include "rtlib/pipecc_rt.h"

/* What the launcher puts in a stage's environment. */
#define RT_ENV_MEMORY "PIPECC_MEMORY"
#define RT_ENV_RANK "PIPECC_RANK"
#define RT_ENV_FOLDER "PIPECC_FOLDER"

/* What a user may set. */
#define RT_ENV_MPI "PIPECC_MPI"
#define RT_ENV_TIMEOUT "PIPECC_TIMEOUT"

/* Ends the message about a process that has fallen silent. */
#define RT_TIMEOUT_NOTE "\n  note: " RT_ENV_TIMEOUT " sets how long to wait"
#define RT_USUAL_TIMEOUT_SECONDS 600
#define RT_MAX_PROCESSES 4096
#define RT_CONTROL_BYTES 65536 /* a whole number of pages on every Linux */

/* `timeout` and shells signal a process and then its group: that is one request, not two. */
#define RT_SIGNAL_ECHO_SECONDS 0.05

typedef struct {
    int n_processes;
    _Atomic uint64_t fingerprint;
    /* Twice the steps that any process has begun, plus 1 once no more may begin. */
    _Atomic int64_t gate;
    _Atomic int64_t progress; /* grows for as long as any process gets further */
    atomic_int signal;        /* the first that asked for a stop */
    atomic_bool failing;      /* a process has claimed the right to name the cause */
    atomic_bool explained;    /* and has named it */
    atomic_bool finished;     /* no process needs another any more */
    char temporary[PATH_MAX]; /* a half-written file, to remove if the run ends early */
    pid_t host;               /* the program that embeds rank 0, or 0 */
    RtMessage explanation;    /* left for that program, in place of being printed */
} RtControl;

static_assert(sizeof(RtControl) <= RT_CONTROL_BYTES, "the control block outgrew its pages");

/* NULL, with errno set, on failure. */
static inline RtControl *rt_control_map(int memory)
{
    void *block = mmap(NULL, RT_CONTROL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return block == MAP_FAILED ? NULL : block;
}

/* Makes a memory file that children inherit and that has no name to leave behind. */
static inline RtControl *rt_control_create(int n_processes, int *memory)
{
    *memory = memfd_create("pipecc", 0);
    if (*memory < 0 || ftruncate(*memory, RT_CONTROL_BYTES) != 0)
        return NULL;
    RtControl *control = rt_control_map(*memory);
    if (control)
        control->n_processes = n_processes;
    return control;
}

/* This and the next are safe in a signal handler. */
static inline void rt_control_request_stop(RtControl *control, int signal)
{
    int none = 0;
    atomic_compare_exchange_strong(&control->signal, &none, signal);
    atomic_fetch_or(&control->gate, 1);
}

static inline void rt_control_remove_temporary(const RtControl *control)
{
    if (control->temporary[0])
        unlink(control->temporary);
}

/* The seconds without progress that end a run; 0 if the user's setting is no such number. */
static inline long rt_control_read_timeout(void)
{
    const char *text = getenv(RT_ENV_TIMEOUT);
    if (!text)
        return RT_USUAL_TIMEOUT_SECONDS;
    char *end;
    long seconds = strtol(text, &end, 10);
    return *end || seconds < 1 ? 0 : seconds < INT_MAX ? seconds : INT_MAX;
}

/* ---- For stages ---- */

/* This process among those that share something. */
typedef struct {
    int index, count;
} RtShare;

typedef struct {
    int rank, n_ranks;
    int replica;
    RtShare host, cores; /* a host's processes have the same cores, unless MPI bound them */
    bool networked;      /* started by mpiexec or srun */
    bool embedded;       /* driven through pipecc.h, so it prints nothing */
    int memory;          /* the run's memory file, if it is not */
    const char *folder;  /* of the stages */
} RtPlace;

/* Joins the launcher's run or MPI's, or starts a run of one process. Takes over SIGINT and SIGTERM,
 * and under MPI SIGUSR1. */
RtPlace rt_control_join(const RtStage *stage);

/* What takes the launcher's place when a program embeds rank 0. */
typedef struct {
    /* As rt_control_mind_others. */
    bool (*mind_others)(void *context);
    /* Gets a failure that no attempt can take. The failing thread then sleeps for ever. */
    void (*strand)(void *context, const char *message);
    void *context;
} RtHost;

/* Starts a run whose rank 0 is in such a program, and leaves signals alone. */
RtPlace rt_control_embed(const RtStage *stage, const char *folder, RtHost host);
/* Call it once the other processes have ended. Another run may then start. */
void rt_control_leave(void);
/* Whether this process has to look after the others, as no launcher does. */
bool rt_control_is_host(void);
/* Call it often during a wait. In a host, it fails if another process is lost, and returns false
 * once the others have been ended, so that the wait must end too. */
bool rt_control_mind_others(void);
/* In a host: why another process failed, or NULL. */
const char *rt_control_explanation(void);

/* Asks to have begun `wanted` steps, counted over the whole run. Returns `wanted` or, after a
 * request to stop, the lower count at which every process ends. */
int64_t rt_control_admit(int64_t wanted);

/* Whether a stop has been asked for. */
bool rt_control_stopping(void);
/* Asks for one, as a signal does. */
void rt_control_stop(void);

/* As rt_control_read_timeout, but a bad setting ends the run. */
long rt_control_timeout(void);
void rt_control_note_progress(void);
int64_t rt_control_progress(void);

/* Names the file to remove if the run ends early; "" for none. */
void rt_control_set_temporary(const char *path);

/* Call once all processes have done their work. Returns the exit status. */
int rt_control_finish(void);

#endif
