/* Has pipecc-clang parse a C file, in a process of its own and with a deadline. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frontend/c/function.h"
#include "rtlib/host.h"

enum { MOST_SECONDS = 20, MOST_BYTES = 1 << 20, CANNOT_START = 127 /* the loader's status too */ };

static const char *parser_path(const char *place)
{
    char self[PATH_MAX];
    if (!rt_executable_folder(self))
        fail("pipecc", "cannot find its own folder: %m");
    const char *path = format("%s/pipecc-clang", self);
    if (access(path, X_OK) != 0)
        fail(place,
             "'sources' needs libclang 19 or later, and this pipecc was built without it" NOTE
             "install it (libclang-22-dev on Debian), and build pipecc again");
    return path;
}

static void check_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        fail(path, "cannot open it: %m");
    if (!S_ISREG(status.st_mode))
        fail(path, "it is not a file");
    if (status.st_size > MOST_BYTES)
        fail(path, "a C file may have at most %s", bytes_text(MOST_BYTES));
}

static int run_parser(const char *parser, const char *path, int output)
{
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no child could be waited for */
    pid_t child = fork();
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        alarm(MOST_SECONDS);
        execl(parser, parser, *path == '-' ? format("./%s", path) : path, NULL);
        _exit(CANNOT_START);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        fail(parser, "cannot run it: %m");
    return status;
}

const Syntax **parse_c_file(const char *place, const char *path)
{
    const char *parser = parser_path(place);
    check_file(path);
    FILE *output = fdopen(memfd_create("syntax", MFD_CLOEXEC), "r");
    if (!output)
        fail(parser, "cannot run it: %m");
    int status = run_parser(parser, path, fileno(output));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        fail(path, "libclang did not finish reading it in %d seconds", MOST_SECONDS);
    if (WIFSIGNALED(status))
        fail(path, "libclang could not read it: %s" NOTE "very deep nesting can cause this",
             strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == CANNOT_START)
        fail(place, "'sources' needs libclang, which could not be loaded" NOTE
                    "on Debian, install libclang1-22 and libclang-common-22-dev");
    if (status != 0)
        _Exit(1); /* the parser has said why */

    if (fseek(output, 0, SEEK_SET) != 0)
        fail(parser, "cannot read what it wrote: %m");
    const Syntax **functions = NULL;
    int count = 0;
    do {
        const Syntax *function = syntax_read(output);
        PUSH(permanent, functions, count, function);
    } while (functions[count - 1]);
    fclose(output);
    return functions;
}
