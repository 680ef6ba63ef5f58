/* The stages are built and run by a child process, so that however that ends, this one is there to
 * remove their folder. */
#include "frontend/temporary.h"

#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "ir/arena.h"
#include "ir/diagnostic.h"
#include "rtlib/host.h"
#include "rtlib/launch.h"
#include "rtlib/launcher/launcher.h"

enum { OPEN_FOLDERS = 16 };

static char *temporary;
static pid_t owner;
static sigset_t awaited, earlier_mask;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    remove(path);
    return 0;
}

static void remove_folder(void)
{
    if (getpid() == owner)
        nftw(temporary, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *temporary_folder(void)
{
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &earlier_mask);

    const char *above = getenv("TMPDIR");
    temporary = format("%s/pipecc-XXXXXX", above && *above ? above : "/tmp");
    if (!mkdtemp(temporary))
        fail(temporary, "cannot make the folder: %m");
    owner = getpid();
    atexit(remove_folder);
    return temporary;
}

/* Hands the child any request to stop. */
static int wait_for(pid_t child)
{
    int status = 0, stop = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int signal = sigwaitinfo(&awaited, NULL);
        if (signal == SIGINT || signal == SIGTERM) {
            stop = signal;
            kill(child, signal);
        }
    }
    return stop ? 128 + stop : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void run_apart(const char *folder, Words words, char *setting)
{
    fflush(stdout);
    pid_t child = rt_fork_dependent(SIGTERM);
    if (child < 0)
        fail("pipecc", "cannot start a run: %m");
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &earlier_mask, NULL);
        if (setting)
            putenv(setting);
        if (!freopen("/dev/null", "w", stdout))
            fail("/dev/null", "cannot write it: %m");
        _exit(rt_launch(folder, words.count, words.items));
    }
    int status = wait_for(child);
    if (status != 0)
        exit(status);
}
