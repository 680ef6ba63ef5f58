/* The launcher's steps. Each returns false or an exit status, having said what went wrong. */
#ifndef RTLIB_LAUNCHER_LAUNCHER_H
#define RTLIB_LAUNCHER_LAUNCHER_H

#include "rtlib/control.h"
#include "rtlib/role.h"

typedef struct {
    const char *folder;
    int n_processes;
    RtRole roles[RT_MAX_PROCESSES]; /* by rank */
} RtLayout;

/* In place of an exit status: the run failed because a process died or hung, and not for a reason
 * that a stage gave, so another attempt may do better. */
#define RT_STAGE_LOST (-1)

/* Brings FOLDER/build up to date. */
bool rt_build(const char *folder);

/* Starts a process for each role with the words as its flags, and returns when none is left. */
int rt_supervise(const RtLayout *layout, int n_words, char *const *words);

/* Such as "a:2,b:1": how many of the processes each host of the file gets, in rank order. The
 * caller frees it. NULL if the file will not do. */
char *rt_place_on_hosts(const char *path, int n_processes);
/* Whether pipecc was built with an mpiexec. */
bool rt_mpiexec_check(void);
/* As rt_supervise, on those hosts. */
int rt_mpiexec(const RtLayout *layout, const char *hosts, int n_words, char *const *words);
/* Runs a line that ends with NULL, and returns the run's exit status. */
int rt_mpiexec_watch(char *const *line);

/* Prints an error, and returns false. */
bool rt_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Forks a child that gets `signal` when this process dies, however it does. */
pid_t rt_fork_dependent(int signal);

#endif
