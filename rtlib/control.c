/* A stage's side of the control block: joining a run, stopping on a signal, and failing once. */
#include "rtlib/control.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "rtlib/cluster.h"
#include "rtlib/files.h"
#include "rtlib/host.h"
#include "rtlib/support.h"
#include "rtlib/transport/monitor.h"
#include "rtlib/transport/network.h"

/* Global, because rt_fail and signal handlers take no context. */
static RtControl unshared;
static RtControl *control = &unshared;
static atomic_bool networked;
static RtHost host;
static int hosted_memory;

[[noreturn]] static void sleep_for_ever(void)
{
    for (;;)
        pause();
}

[[noreturn]] static void end_process(const RtMessage *message)
{
    /* Exiting here could get the first process killed before it has spoken. */
    if (atomic_exchange(&control->failing, true))
        sleep_for_ever();
    fflush(stdout);
    if (networked)
        rt_monitor_fail(message->text);
    if (control->host)
        control->explanation = *message;
    else
        rt_print_error(message->text);
    control->explained = true;
    rt_control_remove_temporary(control);
    _exit(1);
}

void rt_fail(const char *format, ...)
{
    RtMessage message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    rt_attempt_escape(message.text);
    if (!rt_control_is_host())
        end_process(&message);
    rt_control_remove_temporary(control);
    host.strand(host.context, message.text);
    sleep_for_ever();
}

/* The launcher counts signals; a stage may get the same one from it and from the terminal. */
static void stop_with_launcher(int signal)
{
    rt_control_request_stop(control, signal);
}

static void stop_alone(int signal)
{
    static _Atomic double first_time;
    double now = rt_seconds(); /* NOLINT(bugprone-signal-handler): only calls clock_gettime */
    if (first_time == 0) {
        first_time = now;
        rt_control_request_stop(control, signal);
    } else if (now - first_time > RT_SIGNAL_ECHO_SECONDS) {
        rt_control_remove_temporary(control);
        _exit(128 + signal);
    }
}

static void handle_signals(void (*stop)(int))
{
    struct sigaction action = {.sa_handler = stop, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, SIGINT);
    sigaddset(&action.sa_mask, SIGTERM);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* The one signal that every mpiexec passes on without killing the stages soon after. */
    if (networked)
        sigaction(SIGUSR1, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
    /* A closed pipe must not cost the training, and a file too large gets a message. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static void check_same_plan(const RtStage *stage, const RtPlace *place)
{
    uint64_t ours = stage->plan->fingerprint ? stage->plan->fingerprint : 1, theirs = 0;
    bool first = atomic_compare_exchange_strong(&control->fingerprint, &theirs, ours);
    if ((!first && theirs != ours) || control->n_processes != place->n_ranks ||
        place->replica < 0 || place->replica >= stage->plan->replicas[stage->index])
        rt_fail("%s: the stages and plan.json do not all come from one compilation\n"
                "  note: compile the model again",
                place->folder);
}

/* Stages are built in FOLDER/build. One that was taken from there works where it is started. */
static const char *own_folder(void)
{
    static char folder[PATH_MAX];
    if (!rt_executable_folder(folder))
        return ".";
    const char *above = dirname(folder);
    return access(rt_files_join(above, "plan.json").text, F_OK) == 0 ? above : ".";
}

static RtPlace join_network(const RtStage *stage)
{
    RtPlace place = {.networked = true, .folder = own_folder()};
    long timeout = rt_control_timeout();
    rt_network_start(&place.rank, &place.n_ranks, timeout);
    rt_monitor_start(control, place.rank, place.n_ranks, timeout);
    networked = true;
    handle_signals(stop_alone);
    rt_cluster_join(stage, &place);
    return place;
}

static void check_version(const RtPlan *plan)
{
    if (plan->version != RT_DESCRIPTOR_VERSION)
        rt_fail("this stage comes from another version of pipecc; compile the model again");
}

/* For a run on one machine. `place` needs its rank, memory and folder. */
static void take_place(const RtStage *stage, RtControl *shared, RtPlace *place)
{
    if (!shared)
        rt_fail("cannot map the run's shared memory: %m");
    control = shared;
    place->replica = place->rank - rt_first_rank(stage->plan, stage->index);
    place->host = place->cores = (RtShare){place->rank, place->n_ranks};
    check_same_plan(stage, place);
    rt_control_timeout(); /* the launcher reads it too, and leaves the complaint to the stages */
}

RtPlace rt_control_join(const RtStage *stage)
{
    const RtPlan *plan = stage->plan;
    check_version(plan);
    const char *memory = getenv(RT_ENV_MEMORY), *rank = getenv(RT_ENV_RANK);
    const char *folder = getenv(RT_ENV_FOLDER);
    bool launched = memory && rank && folder;
    if (!launched && rt_network_wanted())
        return join_network(stage);
    RtPlace place = {.n_ranks = rt_first_rank(plan, plan->n_stages), .folder = own_folder()};
    if (launched) {
        place.rank = atoi(rank);
        place.memory = atoi(memory);
        place.folder = folder;
        take_place(stage, rt_control_map(place.memory), &place);
    } else if (place.n_ranks == 1) {
        take_place(stage, rt_control_create(1, &place.memory), &place);
    } else {
        rt_fail("stage %d is one of %d processes, and cannot run alone\n"
                "  note: start them all with 'pipecc run FOLDER' and the same flags, or with "
                "mpiexec",
                stage->index, place.n_ranks);
    }
    place.embedded = control->host != 0;
    if (!place.embedded)
        handle_signals(launched ? stop_with_launcher : stop_alone);
    else if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != control->host)
        _exit(1); /* the host died before the request took hold */
    return place;
}

/* ---- In a program that embeds rank 0 ---- */

RtPlace rt_control_embed(const RtStage *stage, const char *folder, RtHost new_host)
{
    const RtPlan *plan = stage->plan;
    check_version(plan);
    RtPlace place = {
        .n_ranks = rt_first_rank(plan, plan->n_stages), .embedded = true, .folder = folder};
    RtControl *shared = rt_control_create(place.n_ranks, &place.memory);
    host = new_host;
    hosted_memory = place.memory;
    fcntl(place.memory, F_SETFD, FD_CLOEXEC); /* the program's own children have no use for it */
    take_place(stage, shared, &place);
    control->host = getpid();
    return place;
}

void rt_control_leave(void)
{
    rt_control_remove_temporary(control);
    if (control != &unshared)
        munmap(control, RT_CONTROL_BYTES);
    if (rt_control_is_host())
        close(hosted_memory);
    control = &unshared;
    host = (RtHost){0};
}

bool rt_control_is_host(void)
{
    return host.context != NULL;
}

bool rt_control_mind_others(void)
{
    return !rt_control_is_host() || host.mind_others(host.context);
}

const char *rt_control_explanation(void)
{
    return control->explained ? control->explanation.text : NULL;
}

/* ---- Steps, and the end ---- */

int64_t rt_control_admit(int64_t wanted)
{
    int64_t gate = control->gate;
    while (gate / 2 < wanted) {
        if (gate & 1) {
            if (networked)
                rt_monitor_await_stop(); /* another process may have begun more */
            return rt_least(control->gate / 2, wanted);
        }
        if (atomic_compare_exchange_weak(&control->gate, &gate, 2 * wanted))
            break;
    }
    return wanted;
}

bool rt_control_stopping(void)
{
    return control->gate & 1;
}

void rt_control_stop(void)
{
    rt_control_request_stop(control, 0);
}

long rt_control_timeout(void)
{
    long seconds = rt_control_read_timeout();
    if (!seconds)
        rt_fail(RT_ENV_TIMEOUT " needs a whole number of seconds, 1 or more, not '%s'",
                getenv(RT_ENV_TIMEOUT));
    return seconds;
}

void rt_control_note_progress(void)
{
    control->progress++;
}

int64_t rt_control_progress(void)
{
    return control->progress;
}

void rt_control_set_temporary(const char *path)
{
    snprintf(control->temporary, sizeof control->temporary, "%s", path);
}

int rt_control_finish(void)
{
    if (networked) {
        rt_monitor_finish();
        networked = false;
        rt_network_finish();
    }
    control->finished = true;
    return control->signal ? 128 + control->signal : 0;
}
