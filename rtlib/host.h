/* What the launcher and the stages both ask of the machine. Inline, as they share no library. */
#ifndef RTLIB_HOST_H
#define RTLIB_HOST_H

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline double rt_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* The cores that this process can keep busy. A container's quota may be far below what it sees. */
static inline int rt_core_count(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    FILE *limit = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (limit) {
        long quota, period;
        if (fscanf(limit, "%ld %ld", &quota, &period) == 2 && period > 0 && quota / period < cores)
            cores = quota / period;
        fclose(limit);
    }
    return cores > 1 ? cores : 1;
}

/* Fills `path` with the real folder of this executable, and returns it; NULL if it has none. */
static inline char *rt_executable_folder(char path[PATH_MAX])
{
    if (!realpath("/proc/self/exe", path))
        return NULL;
    *strrchr(path, '/') = '\0';
    return path;
}

#define RT_ERROR_MARK "pipecc: error: "

/* On a terminal, the message replaces the progress bar. */
static inline void rt_print_error(const char *message)
{
    fprintf(stderr, "%s" RT_ERROR_MARK "%s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", message);
}

#endif
