/* Runs mpiexec, and passes on requests to stop. It would wait without end for a host that is cut
 * off, so its errors are read on their way out, and it gets a deadline once a stage has failed. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "rtlib/host.h"
#include "rtlib/launcher/launcher.h"

#define ENDING_SECONDS 10

typedef struct {
    size_t matched; /* letters just read */
    bool found;
} Search;

typedef struct {
    pid_t child;
    int errors;            /* its standard error; -1 once that has closed */
    Search error, silence; /* for a stage's error, and for one about a process that hangs */
    int stop, kill;        /* the first signal, and the second */
    double stop_time;
    double deadline; /* 0 for none */
} Job;

static bool streams(char *const *line)
{
    for (; *line; line++)
        if (strcmp(*line, "-") == 0 || strcmp(*line, "--data=-") == 0)
            return true;
    return false;
}

/* It gets a session of its own: Open MPI's would answer a terminal's SIGINT by killing the stages
 * before they had saved. */
[[noreturn]] static void become_mpiexec(char *const *line, int errors, const sigset_t *mask)
{
    setsid();
    int nothing = streams(line) ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    dup2(errors, STDERR_FILENO);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execv(line[0], line);
    rt_complain("%s: cannot start it: %m", line[0]);
    _exit(1);
}

static void set_deadline(Job *job)
{
    if (job->deadline == 0)
        job->deadline = rt_seconds() + ENDING_SECONDS;
}

static void search(Search *state, const char *wanted, const char *text, ssize_t length)
{
    for (ssize_t i = 0; i < length && !state->found; i++) {
        state->matched =
            text[i] == wanted[state->matched] ? state->matched + 1 : text[i] == *wanted;
        state->found = !wanted[state->matched];
    }
}

static void pass_on_errors(Job *job)
{
    char text[4096];
    ssize_t length;
    while ((length = read(job->errors, text, sizeof text)) > 0) {
        fwrite(text, 1, length, stderr);
        search(&job->error, RT_ERROR_MARK, text, length);
        search(&job->silence, RT_TIMEOUT_NOTE, text, length);
    }
    if (job->error.found)
        set_deadline(job);
    if (length == 0) {
        close(job->errors);
        job->errors = -1;
    }
}

/* Both kinds of mpiexec pass SIGUSR1 on, and then leave the stages to end in their own time. */
static void take_signal(Job *job, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal ||
        (signal.ssi_signo != SIGINT && signal.ssi_signo != SIGTERM))
        return;
    if (!job->stop) {
        job->stop = signal.ssi_signo;
        job->stop_time = rt_seconds();
        kill(job->child, SIGUSR1);
    } else if (!job->kill && rt_seconds() - job->stop_time > RT_SIGNAL_ECHO_SECONDS) {
        job->kill = signal.ssi_signo;
        kill(job->child, SIGTERM);
        set_deadline(job);
    }
}

static int exit_status(const Job *job, int status)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (job->kill)
        return 128 + job->kill;
    if (job->error.found)
        return job->silence.found && !job->stop ? RT_STAGE_LOST : 1;
    if (code == 128 + SIGUSR1 && job->stop)
        return 128 + job->stop;
    if (code == 0 || code == 128 + SIGINT || code == 128 + SIGTERM || code == 128 + SIGUSR1)
        return code;
    rt_complain("mpiexec ended with status %d: a stage could not start or was killed, or a host "
                "was lost",
                code);
    return job->stop ? 1 : RT_STAGE_LOST;
}

static int watch(Job *job, int signals)
{
    int status;
    while (waitpid(job->child, &status, WNOHANG) != job->child) {
        struct pollfd sources[] = {{signals, .events = POLLIN}, {job->errors, .events = POLLIN}};
        poll(sources, 2, job->deadline == 0 ? -1 : 100);
        take_signal(job, signals);
        pass_on_errors(job);
        if (job->deadline != 0 && rt_seconds() > job->deadline)
            kill(-job->child, SIGKILL);
    }
    pass_on_errors(job);
    return exit_status(job, status);
}

int rt_mpiexec_watch(char *const *line)
{
    sigset_t wanted, earlier;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGINT);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGPIPE); /* a closed pipe must not cost the training */
    sigprocmask(SIG_BLOCK, &wanted, &earlier);
    int signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK), ends[2];
    pid_t child = signals < 0 || pipe2(ends, O_CLOEXEC) != 0 ? -1 : rt_fork_dependent(SIGTERM);
    if (child < 0)
        return !rt_complain("cannot start mpiexec: %m");
    if (child == 0)
        become_mpiexec(line, ends[1], &earlier);
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    Job job = {child, .errors = ends[0]};
    int status = watch(&job, signals);
    if (job.errors >= 0)
        close(job.errors);
    close(signals);
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    return status;
}
