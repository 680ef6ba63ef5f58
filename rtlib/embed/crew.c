/* Spawns the stages rather than forks, as the caller may be large and have threads. It only ever
 * waits for its own children, and copes with a caller that waits for them first. */
#include "rtlib/embed/crew.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>

#include "rtlib/embed/server.h"
#include "rtlib/host.h"

enum { LOOKS_A_SECOND = 20 };

static int length_of(char *const *words)
{
    int count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* Both lists and the result end with NULL. Release it with free. */
static char **joined(char *const *first, char *const *second)
{
    int n_first = length_of(first), n_second = length_of(second);
    char **words = rt_allocate(n_first + n_second + 1, sizeof *words);
    for (int i = 0; i < n_first + n_second; i++)
        words[i] = i < n_first ? first[i] : second[i - n_first];
    return words;
}

/* As posix_spawn_file_actions_addclosefrom_np, which glibc has only since 2.34. */
static void close_from(posix_spawn_file_actions_t *actions, int first)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return;
    for (const struct dirent *entry; (entry = readdir(open_files));)
        if (atoi(entry->d_name) >= first)
            posix_spawn_file_actions_addclose(actions, atoi(entry->d_name));
    closedir(open_files);
}

/* A stage that held on to the caller's pipes and sockets would keep them from closing. */
static void pass_only(posix_spawn_file_actions_t *actions, int memory, int tray)
{
    int spare = (int)rt_most(rt_most(memory, tray), RT_TRAY_DESCRIPTOR) + 1;
    posix_spawn_file_actions_adddup2(actions, tray, spare);
    posix_spawn_file_actions_adddup2(actions, memory, RT_RUN_DESCRIPTOR);
    posix_spawn_file_actions_adddup2(actions, spare, RT_TRAY_DESCRIPTOR);
    posix_spawn_file_actions_addclose(actions, spare);
    close_from(actions, RT_TRAY_DESCRIPTOR + 1);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
}

static pid_t spawn(const RtPlace *place, int stage, int rank, int tray, char *const *flags)
{
    RtText name = {""}, memory = {""}, own_rank = {""};
    rt_text_append(&name, "stage%d", stage);
    rt_text_append(&memory, RT_ENV_MEMORY "=%d", RT_RUN_DESCRIPTOR);
    rt_text_append(&own_rank, RT_ENV_RANK "=%d", rank);
    RtPath path = rt_files_join(place->folder, name.text);
    char *folder = rt_print(RT_ENV_FOLDER "=%s", place->folder);
    char **arguments = joined((char *[]){path.text, NULL}, flags);
    char **variables = joined((char *[]){memory.text, own_rank.text, folder, NULL}, environ);

    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pass_only(&actions, place->memory, tray);
    int error = posix_spawn(&child, path.text, &actions, NULL, arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    free(variables);
    free(arguments);
    free(folder);
    errno = error;
    if (error)
        rt_fail("%s: cannot start it: %m\n"
                "  note: the library needs the stages' executables beside it",
                path.text);
    return child;
}

void rt_crew_start(RtCrew *crew, const RtPlan *plan, const RtPlace *place, int tray,
                   char *const *flags)
{
    crew->timeout = rt_control_timeout();
    crew->members = rt_allocate(place->n_ranks, sizeof *crew->members);
    for (int stage = 0; stage < plan->n_stages; stage++) {
        for (int replica = stage == 0; replica < plan->replicas[stage]; replica++) {
            pid_t child = spawn(place, stage, crew->n_members + 1, tray, flags);
            crew->members[crew->n_members++] =
                (RtMember){{stage, replica, plan->replicas[stage]}, .process = child};
        }
    }
}

static bool is_stopped(const RtMember *member)
{
    siginfo_t change = {0};
    waitid(P_PID, member->process, &change, WSTOPPED | WNOHANG | WNOWAIT);
    return change.si_pid != 0;
}

static void mind(RtMember *member, long timeout)
{
    int status;
    pid_t ended = waitpid(member->process, &status, WNOHANG);
    if (ended != 0) {
        member->process = 0;
        if (rt_control_explanation())
            rt_fail("%s", rt_control_explanation());
        if (ended < 0) /* the caller has taken its status */
            rt_fail("%s ended unexpectedly", rt_role_name(&member->role).text);
        rt_fail("%s", rt_role_ending(&member->role, status).text);
    }
    member->looks_stopped = is_stopped(member) ? member->looks_stopped + 1 : 0;
    if (member->looks_stopped > timeout * LOOKS_A_SECOND)
        rt_fail("%s has been stopped for %ld s" RT_TIMEOUT_NOTE, rt_role_name(&member->role).text,
                timeout);
}

bool rt_crew_mind(RtCrew *crew)
{
    double now = rt_seconds();
    if ((now - crew->last_look) * LOOKS_A_SECOND >= 1) {
        crew->last_look = now;
        for (int i = 0; i < crew->n_members; i++)
            mind(&crew->members[i], crew->timeout);
    }
    return crew->members != NULL;
}

void rt_crew_end(RtCrew *crew)
{
    for (int i = 0; i < crew->n_members; i++) {
        pid_t child = crew->members[i].process;
        /* If the caller has waited for it, its number may be another's by now. */
        if (child && waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGKILL) == 0)
            waitpid(child, NULL, 0);
    }
    free(crew->members);
    *crew = (RtCrew){0};
}
