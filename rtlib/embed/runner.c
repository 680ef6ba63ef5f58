/* The runner's whole life is one attempt. However that ends, it ends the other processes and frees
 * everything. Only a failure within a parallel region has no way back, and strands its threads. */
#include "rtlib/embed/runner.h"

#include <errno.h>
#include <fenv.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>

#include "rtlib/embed/crew.h"
#include "rtlib/objection.h"
#include "rtlib/transport/aside.h"

struct RtRunner {
    RtText seed, threads;
    char *flags[5]; /* of every process */
    const RtStage *stage;
    const char *folder;
    RtOptions options;
    RtProcess process;
    RtServer server;
    RtCrew crew;
    RtTray tray;
    void **arrays; /* as rank 0 uses them */

    pthread_t thread;
    sem_t asked, answered;
    RtJob *job; /* NULL asks it to stop */
    bool refused;
    RtMessage refusal;
    atomic_bool broken;
    RtMessage failure; /* once it is broken */
};

/* Stranded threads still use the runtime's global state, so no other runner can follow. */
static atomic_bool stranded;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR) {
    }
}

/* ---- In the runner's thread ---- */

static bool mind_crew(void *context)
{
    RtRunner *runner = context;
    return rt_crew_mind(&runner->crew);
}

static void strand(void *context, const char *message)
{
    RtRunner *runner = context;
    if (atomic_exchange(&stranded, true))
        return;
    rt_crew_end(&runner->crew);
    snprintf(runner->failure.text, sizeof runner->failure.text, "%s", message);
    runner->broken = true;
    sem_post(&runner->answered);
}

static void start_processes(RtRunner *runner)
{
    RtProcess *process = &runner->process;
    const RtStage *stage = runner->stage;
    RtPlace place = rt_control_embed(stage, runner->folder, (RtHost){mind_crew, strand, runner});
    runner->tray.memory = memfd_create("pipecc arrays", MFD_CLOEXEC);
    if (runner->tray.memory < 0)
        rt_fail("cannot make the run's shared memory: %m");
    runner->arrays = rt_allocate(rt_array_count(stage->plan), sizeof *runner->arrays);
    rt_crew_start(&runner->crew, stage->plan, &place, runner->tray.memory, runner->flags);
    rt_process_open(process, stage, &runner->options, place);
    rt_barrier(process->transport); /* as in rt_main: all have room for their weights */
}

/* Rank 0 still reads the caller's own inputs. Outputs come from any process, so all use the tray.
 */
static void fill_tray(void *context)
{
    RtRunner *runner = context;
    RtJob *job = runner->job;
    const RtPlan *plan = runner->process.plan;
    rt_tray_lay(&runner->tray, rt_array_count(plan), job->sizes);
    job->request.tray_bytes = runner->tray.bytes;
    rt_tray_find(&runner->tray, runner->tray.bytes, rt_array_count(plan), runner->arrays);
    for (int i = 0; i < plan->n_inputs; i++) {
        if (job->sizes[i] > 0)
            memcpy(runner->arrays[i], job->arrays[i], job->sizes[i]);
        runner->arrays[i] = job->arrays[i];
    }
}

static void empty_tray(const RtRunner *runner)
{
    const RtJob *job = runner->job;
    const RtPlan *plan = runner->process.plan;
    for (int i = plan->n_inputs; i < rt_array_count(plan); i++)
        if (job->sizes[i] > 0)
            memcpy(job->arrays[i], runner->arrays[i], job->sizes[i]);
}

/* Returns false if it is refused. */
static bool do_job(RtRunner *runner)
{
    RtJob *job = runner->job;
    const RtProcess *process = &runner->process;
    bool uses_tray = job->arrays && process->place.n_ranks > 1;
    if (uses_tray && !rt_attempt(fill_tray, runner, &runner->refusal))
        return false;
    for (int rank = 1; rank < process->place.n_ranks; rank++)
        rt_aside_send(process->transport, RT_STEP_LINE, rank, &job->request, sizeof job->request);
    if (!rt_server_answer(&runner->server, &job->request,
                          uses_tray ? runner->arrays : job->arrays)) {
        snprintf(runner->refusal.text, sizeof runner->refusal.text, "%s", rt_objection());
        return false;
    }
    if (uses_tray)
        empty_tray(runner);
    job->loss = runner->server.loss;
    return true;
}

static void do_jobs(void *context)
{
    RtRunner *runner = context;
    start_processes(runner);
    for (;;) {
        sem_post(&runner->answered);
        rt_server_catch_up(&runner->server);
        await(&runner->asked);
        if (!runner->job)
            return;
        runner->refused = !do_job(runner);
    }
}

/* Once the crew has ended, nothing waits for it. */
static void clear_away(void *context)
{
    RtRunner *runner = context;
    rt_crew_end(&runner->crew);
    rt_server_close(&runner->server);
    rt_process_close(&runner->process);
    rt_tray_unmap(&runner->tray);
    if (runner->tray.memory >= 0)
        close(runner->tray.memory);
    free(runner->arrays);
}

static void *live(void *context)
{
    RtRunner *runner = context;
    RtMessage ignored;
    fesetenv(FE_DFL_ENV); /* a thread starts with its maker's rounding and traps */
    bool sound = rt_attempt(do_jobs, runner, &runner->failure);
    rt_attempt(clear_away, runner, &ignored);
    rt_control_leave();
    runner->broken = !sound;
    sem_post(&runner->answered);
    return NULL;
}

/* ---- In the caller's thread ---- */

/* The thread takes no signal but its own faults. SIGXFSZ then leaves a write to fail. */
static int start_thread(RtRunner *runner)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int error = pthread_create(&runner->thread, NULL, live, runner);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return error;
}

static void write_flags(RtRunner *runner, uint64_t seed, int threads)
{
    int count = 0;
    rt_text_append(&runner->seed, "--seed=%" PRIu64, seed);
    rt_text_append(&runner->threads, "--threads=%d", threads);
    runner->flags[count++] = "--steps=0"; /* the one run that needs no --data */
    runner->flags[count++] = runner->seed.text;
    if (threads)
        runner->flags[count++] = runner->threads.text;
    runner->options = rt_options_parse(count, runner->flags);
}

RtRunner *rt_runner_start(const RtStage *stage, const char *folder, uint64_t seed, int threads)
{
    if (stranded)
        rt_fail("an earlier handle broke in a way that only a new process recovers from");
    if (threads < 0 || threads > RT_MAX_THREADS)
        rt_fail("threads must be from 0 to %d, not %d", RT_MAX_THREADS, threads);
    RtRunner *runner = rt_allocate(1, sizeof *runner);
    runner->folder = folder;
    runner->stage = stage;
    runner->server.process = &runner->process;
    runner->tray.memory = RT_NONE;
    write_flags(runner, seed, threads);
    sem_init(&runner->asked, 0, 0);
    sem_init(&runner->answered, 0, 0);
    errno = start_thread(runner);
    if (errno) {
        free(runner);
        rt_fail("cannot start a thread: %m");
    }
    await(&runner->answered);
    if (runner->broken) {
        RtMessage failure = runner->failure;
        rt_runner_stop(runner);
        rt_fail("%s", failure.text);
    }
    return runner;
}

static void ask(RtRunner *runner, RtJob *job)
{
    if (runner->broken)
        return;
    runner->job = job;
    sem_post(&runner->asked);
    await(&runner->answered);
}

PipeccStatus rt_runner_do(RtRunner *runner, RtJob *job, RtMessage *failure)
{
    ask(runner, job);
    PipeccStatus status = runner->broken    ? PIPECC_BROKEN
                          : runner->refused ? PIPECC_REFUSED
                                            : PIPECC_OK;
    if (status != PIPECC_OK)
        *failure = status == PIPECC_BROKEN ? runner->failure : runner->refusal;
    return status;
}

void rt_runner_stop(RtRunner *runner)
{
    ask(runner, NULL);
    if (stranded)
        return;
    pthread_join(runner->thread, NULL);
    sem_destroy(&runner->asked);
    sem_destroy(&runner->answered);
    free(runner);
}
