/* Builds a folder of stages with CMake, whose output is shown only if it fails. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "rtlib/host.h"
#include "rtlib/launcher/launcher.h"

#define HOME_KEY "CMAKE_HOME_DIRECTORY:INTERNAL="

static bool succeeded(pid_t child)
{
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void end_group(int number)
{
    signal(number, SIG_DFL);
    kill(0, number);
}

/* The folder names the pipecc that wrote it, which may have moved since. */
static void offer_own_package(void)
{
    char self[PATH_MAX];
    if (rt_executable_folder(self))
        setenv("pipecc_ROOT", self, false);
}

/* Stays as the parent of the command, in a process group of their own, so that the launcher's
 * death reaches make and the compilers too. */
[[noreturn]] static void keep_command(const char *const *command, int output)
{
    if (setpgid(0, 0) != 0)
        _exit(1);
    signal(SIGTERM, end_group);
    pid_t child = fork();
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        offer_own_package();
        execvp(command[0], (char *const *)command);
        fprintf(stderr, "cannot start %s: %s\n", command[0], strerror(errno));
        _exit(1);
    }
    _exit(!succeeded(child));
}

static void show(int output)
{
    char buffer[4096];
    ssize_t length;
    for (off_t at = 0; (length = pread(output, buffer, sizeof buffer, at)) > 0; at += length)
        fwrite(buffer, 1, length, stderr);
}

static bool run_quietly(const char *const *command)
{
    int output = memfd_create("build output", MFD_CLOEXEC);
    pid_t keeper = output < 0 ? -1 : rt_fork_dependent(SIGTERM);
    if (keeper == 0)
        keep_command(command, output);
    if (keeper < 0)
        rt_complain("cannot start %s: %m", command[0]);
    bool success = succeeded(keeper);
    if (!success)
        show(output);
    close(output);
    return success;
}

/* A cache that names another source folder was moved or copied here, and would build that one. */
static bool configured_elsewhere(int folder, const char *source)
{
    int descriptor = openat(folder, "build/CMakeCache.txt", O_RDONLY | O_CLOEXEC);
    FILE *cache = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!cache)
        return false;
    bool elsewhere = false;
    char line[PATH_MAX + sizeof HOME_KEY], home[PATH_MAX];
    while (fgets(line, sizeof line, cache)) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, HOME_KEY, strlen(HOME_KEY)) == 0)
            elsewhere = !realpath(line + strlen(HOME_KEY), home) || strcmp(home, source) != 0;
    }
    fclose(cache);
    return elsewhere;
}

/* A configure that failed leaves a cache too, but nothing to build with. */
static bool configured(int folder)
{
    return faccessat(folder, "build/CMakeCache.txt", F_OK, 0) == 0 &&
           (faccessat(folder, "build/Makefile", F_OK, 0) == 0 ||
            faccessat(folder, "build/build.ninja", F_OK, 0) == 0);
}

static bool build_locked(int folder, const char *source)
{
    char build[PATH_MAX + sizeof "/build"], jobs[16];
    snprintf(build, sizeof build, "%s/build", source);
    snprintf(jobs, sizeof jobs, "%d", rt_core_count());
    const char *const clear[] = {"cmake", "-E", "rm", "-rf", build, NULL};
    /* Each line of progress costs a process, and is not shown. */
    const char *const configure[] = {"cmake",
                                     "-S",
                                     source,
                                     "-B",
                                     build,
                                     "-DCMAKE_RULE_MESSAGES=OFF",
                                     "-DCMAKE_TARGET_MESSAGES=OFF",
                                     NULL};
    const char *const compile[] = {"cmake", "--build", build, "--parallel", jobs, NULL};
    if (configured_elsewhere(folder, source) && !run_quietly(clear))
        return false;
    if (!configured(folder) && !run_quietly(configure))
        return false;
    return run_quietly(compile);
}

bool rt_build(const char *folder)
{
    char source[PATH_MAX];
    int descriptor = realpath(folder, source) ? open(source, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return rt_complain("%s: cannot open it: %m", folder);
    flock(descriptor, LOCK_EX); /* a file system without locks still builds */
    bool built = build_locked(descriptor, source);
    close(descriptor);
    return built || rt_complain("%s: the stages could not be built", folder);
}
