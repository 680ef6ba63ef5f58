/* Starts the stage processes and waits for them. The first to end early ends them all. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "rtlib/host.h"
#include "rtlib/launcher/launcher.h"
#include "rtlib/options.h"

#define NOTICE_SECONDS 2 /* so that suspending the whole run goes unremarked */

typedef struct {
    const RtLayout *layout;
    RtControl *control;
    int memory;
    pid_t children[RT_MAX_PROCESSES]; /* by rank; 0 once it has been waited for */
    int running;
    /* By rank: seconds for which it has been stopped, or 0. They are counted and not read from a
     * clock, so that time in which the launcher was stopped too is left out. */
    long stopped[RT_MAX_PROCESSES];
} Run;

static void set_number(const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(name, text, 1);
}

/* SIGINT and SIGTERM stay blocked until the stage is ready for them. */
[[noreturn]] static void become_stage(const Run *run, int rank, int n_words, char *const *words)
{
    const RtLayout *layout = run->layout;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/build/stage%d", layout->folder, layout->roles[rank].stage);
    set_number(RT_ENV_MEMORY, run->memory);
    set_number(RT_ENV_RANK, rank);
    setenv(RT_ENV_FOLDER, layout->folder, 1);
    /* Spinning OpenMP threads would take the cores from the processes that have work. */
    uint64_t threads = rt_options_parse(n_words, words).threads;
    if (threads != RT_UNSET && (int)threads * layout->n_processes > rt_core_count())
        setenv("OMP_WAIT_POLICY", "passive", 0);

    char **arguments = calloc(n_words + 2, sizeof *arguments);
    if (arguments) {
        arguments[0] = path;
        memcpy(arguments + 1, words, n_words * sizeof *words);
        execv(path, arguments);
    }
    if (!atomic_exchange(&run->control->failing, true)) {
        rt_complain("%s: cannot start it: %m", path);
        run->control->explained = true;
        _exit(1);
    }
    for (;;)
        pause(); /* as in rt_fail, so that the first to fail gets to speak */
}

static void kill_all(Run *run)
{
    for (int rank = 0; rank < run->layout->n_processes; rank++)
        if (run->children[rank] > 0)
            kill(run->children[rank], SIGKILL);
    for (int rank = 0; rank < run->layout->n_processes; rank++)
        if (run->children[rank] > 0)
            waitpid(run->children[rank], NULL, 0);
    rt_control_remove_temporary(run->control);
}

static bool ended_well(const RtControl *control, int status)
{
    return control->finished && WIFEXITED(status) &&
           (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == 128 + control->signal);
}

/* Waits for the children that have ended. If one failed, ends the run and returns false. */
static bool reap(Run *run)
{
    for (int rank = 0, status; rank < run->layout->n_processes; rank++) {
        if (run->children[rank] <= 0 ||
            waitpid(run->children[rank], &status, WNOHANG | WUNTRACED | WCONTINUED) <= 0)
            continue;
        run->stopped[rank] = WIFSTOPPED(status);
        if (WIFSTOPPED(status) || WIFCONTINUED(status))
            continue;
        run->children[rank] = 0;
        run->running--;
        if (ended_well(run->control, status))
            continue;
        kill_all(run);
        if (!run->control->explained)
            rt_complain("%s", rt_role_ending(&run->layout->roles[rank], status).text);
        return false;
    }
    return true;
}

/* Call it after a second. If a stage has been stopped too long, ends the run and returns false. */
static bool mind_stopped(Run *run)
{
    long timeout = rt_control_read_timeout();
    for (int rank = 0; rank < run->layout->n_processes; rank++) {
        long seconds = run->stopped[rank] ? run->stopped[rank]++ : 0;
        RtRoleName who = rt_role_name(&run->layout->roles[rank]);
        if (seconds && seconds >= timeout) {
            kill_all(run);
            return rt_complain("%s has been stopped for %ld s" RT_TIMEOUT_NOTE, who.text, seconds);
        }
        if (seconds == NOTICE_SECONDS)
            fprintf(stderr,
                    "pipecc: %s is stopped; the run waits up to %ld s for 'kill -CONT %d'\n",
                    who.text, timeout, (int)run->children[rank]);
    }
    return true;
}

static int watch(Run *run, const sigset_t *signals)
{
    double stop_time = -1;
    while (run->running > 0) {
        int signal = sigtimedwait(signals, NULL, &(struct timespec){.tv_sec = 1});
        if (signal == SIGCHLD ? !reap(run) : signal < 0 && errno == EAGAIN && !mind_stopped(run))
            return run->control->explained || run->control->signal ? 1 : RT_STAGE_LOST;
        if (signal != SIGINT && signal != SIGTERM)
            continue;
        if (stop_time < 0) {
            stop_time = rt_seconds();
            rt_control_request_stop(run->control, signal);
        } else if (rt_seconds() - stop_time > RT_SIGNAL_ECHO_SECONDS) {
            kill_all(run);
            return 128 + signal;
        }
    }
    return run->control->signal ? 128 + run->control->signal : 0;
}

static bool start(Run *run, int n_words, char *const *words)
{
    for (int rank = 0; rank < run->layout->n_processes; rank++) {
        run->children[rank] = rt_fork_dependent(SIGKILL);
        if (run->children[rank] == 0)
            become_stage(run, rank, n_words, words);
        if (run->children[rank] < 0) {
            rt_complain("cannot start %d processes: %m", run->layout->n_processes);
            kill_all(run);
            return false;
        }
        run->running++;
    }
    return true;
}

int rt_supervise(const RtLayout *layout, int n_words, char *const *words)
{
    Run run = {.layout = layout};
    run.control = rt_control_create(layout->n_processes, &run.memory);
    if (!run.control) {
        rt_complain("cannot make the run's shared memory: %m");
        return 1;
    }
    sigset_t signals, earlier;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &earlier);
    int status = start(&run, n_words, words) ? watch(&run, &signals) : 1;
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    munmap(run.control, RT_CONTROL_BYTES);
    close(run.memory);
    return status;
}
