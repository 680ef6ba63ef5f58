/* A stage process, as its parent speaks of it. Inline, as the launcher and the runtime share no
 * library. */
#ifndef RTLIB_ROLE_H
#define RTLIB_ROLE_H

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

typedef struct {
    int stage, replica, replicas;
} RtRole;

typedef struct {
    char text[64];
} RtRoleName;

typedef struct {
    char text[256];
} RtEnding;

static inline RtRoleName rt_role_name(const RtRole *role)
{
    RtRoleName name;
    if (role->replicas > 1)
        snprintf(name.text, sizeof name.text, "stage %d (replica %d)", role->stage, role->replica);
    else
        snprintf(name.text, sizeof name.text, "stage %d", role->stage);
    return name;
}

/* For a process that ended without saying why. `status` is from waitpid. */
static inline RtEnding rt_role_ending(const RtRole *role, int status)
{
    RtEnding ending;
    if (WIFEXITED(status))
        snprintf(ending.text, sizeof ending.text, "%s ended unexpectedly, with status %d",
                 rt_role_name(role).text, WEXITSTATUS(status));
    else
        snprintf(ending.text, sizeof ending.text, "%s was killed by signal %d (%s)%s",
                 rt_role_name(role).text, WTERMSIG(status), strsignal(WTERMSIG(status)),
                 WTERMSIG(status) == SIGKILL
                     ? "\n  note: the system does that too when it runs out of memory"
                     : "");
    return ending;
}

#endif
