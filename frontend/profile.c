/* The stages are written, built and run by a child process, so that however that ends, this one is
 * there to remove their folder. */
#include "frontend/profile.h"

#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "codegen/codegen.h"
#include "codegen/profile.h"
#include "passes/passes.h"
#include "rtlib/host.h"
#include "rtlib/launch.h"
#include "rtlib/launcher/launcher.h"
#include "rtlib/tally.h"

#define USUAL_STEPS "12"
enum { OPEN_FOLDERS = 16 };

/* Every core is kept busy, so that they contend for memory as they will in training. */
static int count_replicas(const Settings *settings)
{
    int microbatches = (int)(settings->batch / settings->microbatch);
    int stages = MAX(settings->n_stages, settings->n_cuts + 1);
    int replicas = settings->target == TARGET_CPU ? MAX(rt_core_count() / stages, 1) : 1;
    replicas = MIN(replicas, microbatches);
    while (settings->sync_batchnorm && microbatches % replicas)
        replicas--;
    return replicas;
}

/* The file's layout is for training. Only flags change this one. */
static void choose_layout(Settings *settings, const Settings *flags)
{
    settings->memory = flags->memory;
    if (flags->recompute == N_RECOMPUTE_MODES)
        settings->recompute = RECOMPUTE_AUTO;
    if (flags->workers)
        return;
    if (!flags->schedule)
        settings->schedule = "1f1b";
    if (!flags->n_stages && !flags->n_cuts) {
        settings->n_stages = MAX(flags->n_replicas, 1);
        settings->n_cuts = 0;
    }
    if (!flags->n_replicas) {
        settings->n_replicas = 1;
        settings->replicas = NEW(permanent, int, 1);
        settings->replicas[0] = count_replicas(settings);
    }
}

static bool has_data(const Options *options)
{
    for (int i = 0; i < options->n_run_words; i++)
        if (strncmp(options->run_words[i], "--data", strlen("--data")) == 0)
            return true;
    return false;
}

/* The user's flags come after the defaults, and so override them. */
static int run_stages(const Options *options, const Program *program, const char *folder)
{
    char **words = NULL;
    int count = 0;
    PUSH(permanent, words, count, "--threads=1");
    PUSH(permanent, words, count, "--steps=" USUAL_STEPS);
    for (int i = 0; i < options->n_run_words; i++)
        PUSH(permanent, words, count, options->run_words[i]);
    const char *data = format("%s/data.safetensors", folder);
    if (!has_data(options)) {
        emit_made_up_data(program->model, data);
        PUSH(permanent, words, count, format("--data=%s", data));
    }
    rt_options_check(count, words);
    emit_folder(program, folder);
    if (!freopen("/dev/null", "w", stdout)) /* the loss means nothing here */
        fail("/dev/null", "cannot write it: %m");
    return rt_launch(folder, count, words);
}

/* Hands the child any request to stop. */
static int wait_for(pid_t child, const sigset_t *signals)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int signal = sigwaitinfo(signals, NULL);
        if (signal == SIGINT || signal == SIGTERM)
            kill(child, signal);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    remove(path);
    return 0;
}

/* Opens the tally, if the run got as far as to write one. */
static int measure(const Options *options, const Program *program, FILE **tally)
{
    sigset_t signals, earlier;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &earlier);

    const char *temporary = getenv("TMPDIR");
    char *folder = format("%s/pipecc-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder))
        fail(folder, "cannot make the folder: %m");
    const char *path = format("%s/tally", folder);
    pid_t child = rt_fork_dependent(SIGTERM);
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &earlier, NULL);
        setenv(RT_ENV_TALLY, path, 1);
        _exit(run_stages(options, program, folder));
    }
    int status = child > 0 ? wait_for(child, &signals) : !rt_complain("cannot start a run: %m");
    *tally = status == 0 ? fopen(path, "re") : NULL;
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    return status;
}

int profile_model(const Options *options)
{
    check_profile_path(options->folder);
    Model *model = read_model_file(options->model, &options->overrides);
    if (!model->loss)
        fail(model->path, "the model has no \"loss\", so there is no training to profile");
    choose_layout(&model->settings, &options->overrides.settings);
    const Program *program = compile(model, options->dump);
    FILE *tally;
    int status = measure(options, program, &tally);
    if (status != 0)
        return status;
    if (!tally)
        fail("pipecc", "the run took no steps, so there is nothing to write");
    emit_profile(program, tally, options->folder);
    fclose(tally);
    return 0;
}
