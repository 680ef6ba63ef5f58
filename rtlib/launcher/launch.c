/* `pipecc run`: reads the folder's plan, builds the stages, and runs them. */
#include "rtlib/launch.h"

#include <inttypes.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/checkpoint/folder.h"
#include "rtlib/launcher/launcher.h"
#include "rtlib/options.h"
#include "rtlib/version.h"

static bool add_roles(RtLayout *layout, const char *path, const json_t *stages)
{
    if (json_array_size(stages) == 0)
        return rt_complain("%s: it lists no \"stages\"; compile the model again", path);
    for (size_t stage = 0; stage < json_array_size(stages); stage++) {
        json_int_t replicas =
            json_integer_value(json_object_get(json_array_get(stages, stage), "replicas"));
        if (replicas < 1)
            return rt_complain("%s: stages[%zu] needs \"replicas\" of 1 or more", path, stage);
        if (replicas > RT_MAX_PROCESSES - layout->n_processes)
            return rt_complain("%s: pipecc starts at most %d processes", path, RT_MAX_PROCESSES);
        for (int replica = 0; replica < replicas; replica++)
            layout->roles[layout->n_processes++] = (RtRole){stage, replica, replicas};
    }
    return true;
}

/* The launcher and the stages share memory, whose layout belongs to one version. */
static bool check_version(const char *path, const char *version)
{
    return !version || strcmp(version, PIPECC_VERSION) == 0 ||
           rt_complain("%s: pipecc %s wrote these stages, and this is " PIPECC_VERSION "\n"
                       "  note: compile the model again",
                       path, version);
}

static bool read_layout(RtLayout *layout)
{
    char path[PATH_MAX];
    if (strlen(layout->folder) > PATH_MAX / 2)
        return rt_complain("%s: the path is too long", layout->folder);
    snprintf(path, sizeof path, "%s/plan.json", layout->folder);
    if (access(path, R_OK) != 0)
        return rt_complain("%s: cannot read it: %m\n"
                           "  note: a run needs a folder made by 'pipecc MODEL -o FOLDER'",
                           path);
    json_error_t error;
    json_t *plan = json_load_file(path, 0, &error);
    if (!plan)
        return rt_complain("%s:%d: %s", path, error.line, error.text);
    bool sound = check_version(path, json_string_value(json_object_get(plan, "version"))) &&
                 add_roles(layout, path, json_object_get(plan, "stages"));
    json_decref(plan);
    return sound;
}

/* Until the stages start there is nothing to save. */
static void leave(int signal)
{
    _exit(128 + signal);
}

/* `hosts` is NULL for this machine. */
static int run_with_restarts(const RtLayout *layout, const char *hosts, const RtOptions *options,
                             int n_words, char *const *words)
{
    /* Without --resume, a checkpoint that is there already is not this run's to go on from. */
    bool may_restart =
        options->restarts && (options->resume || !rt_checkpoint_newest(options->checkpoint));
    char **resuming = calloc(n_words + 1, sizeof *resuming);
    if (!resuming)
        return !rt_complain("out of memory");
    memcpy(resuming, words, n_words * sizeof *words);
    resuming[n_words] = "--resume";
    int status;
    for (uint64_t restart = 0;; restart++) {
        int count = n_words + (restart > 0);
        status = hosts ? rt_mpiexec(layout, hosts, count, resuming)
                       : rt_supervise(layout, count, resuming);
        if (status != RT_STAGE_LOST || !may_restart || restart == options->restarts)
            break;
        printf("restart %" PRIu64 " of %" PRIu64 "\n", restart + 1, options->restarts);
    }
    free(resuming);
    return status == RT_STAGE_LOST ? 1 : status;
}

static int build_and_run(const RtLayout *layout, const RtOptions *options, int n_words,
                         char *const *words)
{
    const char *hostfile = options->hostfile;
    char *hosts = hostfile ? rt_place_on_hosts(hostfile, layout->n_processes) : NULL;
    bool ready = (!hostfile || (hosts && rt_mpiexec_check())) && rt_build(layout->folder);
    int status = ready ? run_with_restarts(layout, hosts, options, n_words, words) : 1;
    free(hosts);
    return status;
}

int rt_launch(const char *folder, int n_words, char *const *words)
{
    RtOptions options = rt_options_parse(n_words, words);
    signal(SIGINT, leave);
    signal(SIGTERM, leave);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no child could be waited for */
    RtLayout layout = {.folder = folder};
    int status = read_layout(&layout) ? build_and_run(&layout, &options, n_words, words) : 1;
    rt_options_free(&options);
    return status;
}
