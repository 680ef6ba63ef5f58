/* `pipecc run --hostfile`: writes the line for mpiexec. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rtlib/launch.h"
#include "rtlib/launcher/launcher.h"

#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@"

typedef struct {
    int count;
    char **words; /* ends with NULL */
} Line;

__attribute__((format(printf, 2, 3))) static void add(Line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    line->words = reallocarray(line->words, line->count + 2, sizeof *line->words);
    if (!line->words || vasprintf(&line->words[line->count], format, arguments) < 0) {
        rt_complain("out of memory");
        exit(1);
    }
    va_end(arguments);
    line->words[++line->count] = NULL;
}

static bool is_open_mpi(void)
{
    const char *chosen = getenv(RT_ENV_MPI);
    return strcmp(chosen ? chosen : PIPECC_USUAL_MPI, "openmpi") == 0;
}

static const char *mpiexec(void)
{
    return is_open_mpi() ? PIPECC_MPIEXEC_openmpi : PIPECC_MPIEXEC_mpich;
}

bool rt_mpiexec_check(void)
{
    const char *chosen = getenv(RT_ENV_MPI);
    if (chosen && strcmp(chosen, "openmpi") != 0 && strcmp(chosen, "mpich") != 0)
        return rt_complain(RT_ENV_MPI " needs openmpi or mpich, not '%s'", chosen);
    if (!mpiexec()[0])
        return rt_complain("--hostfile needs %s, which pipecc was built without\n"
                           "  note: install it with its mpicc and mpiexec (on Debian, "
                           "libopenmpi-dev or libmpich-dev), and run make again",
                           chosen ? chosen : "MPI");
    return access(mpiexec(), X_OK) == 0 ||
           rt_complain("--hostfile needs %s: %m\n  note: on Debian, install %s", mpiexec(),
                       is_open_mpi() ? "openmpi-bin" : "mpich");
}

/* MPICH hands other hosts the whole environment. Open MPI must be told, for each program. */
static void pass_settings(Line *line)
{
    static const char *const prefixes[] = {"PIPECC_", "NCCL_", "OMP_", "LD_LIBRARY_PATH="};
    for (char **entry = environ; *entry; entry++) {
        for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
            if (strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0) {
                add(line, "-x");
                add(line, "%.*s", (int)strcspn(*entry, "="), *entry);
            }
        }
    }
}

static void add_flags(Line *line, int n_words, char *const *words)
{
    for (int i = 0, length; i < n_words; i += length) {
        length = rt_option_length(n_words - i, words + i);
        if (strncmp(words[i], "--hostfile", strlen("--hostfile")) != 0)
            for (int j = 0; j < length; j++)
                add(line, "%s", words[i + j]);
    }
}

static Line write_line(const RtLayout *layout, const char *folder, const char *hosts, int n_words,
                       char *const *words)
{
    Line line = {0};
    add(&line, "%s", mpiexec());
    /* The stages share out each host's cores themselves. */
    add(&line, "--bind-to");
    add(&line, "none");
    add(&line, is_open_mpi() ? "--host" : "-hosts");
    add(&line, "%s", hosts);
    for (int rank = 0; rank < layout->n_processes; rank += layout->roles[rank].replicas) {
        if (rank > 0)
            add(&line, ":");
        if (rank > 0 && is_open_mpi()) { /* which takes hosts for each program */
            add(&line, "--host");
            add(&line, "%s", hosts);
        }
        if (is_open_mpi())
            pass_settings(&line);
        add(&line, "-n");
        add(&line, "%d", layout->roles[rank].replicas);
        add(&line, "%s/build/stage%d", folder, layout->roles[rank].stage);
        add_flags(&line, n_words, words);
    }
    return line;
}

/* As a shell would need it. */
static void print_word(const char *word)
{
    if (!word[strspn(word, PLAIN_LETTERS)]) {
        fputs(word, stdout);
        return;
    }
    putchar('\'');
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*word);
    putchar('\'');
}

int rt_mpiexec(const RtLayout *layout, const char *hosts, int n_words, char *const *words)
{
    char folder[PATH_MAX];
    if (!realpath(layout->folder, folder))
        return !rt_complain("%s: cannot open it: %m", layout->folder);
    Line line = write_line(layout, folder, hosts, n_words, words);
    for (int i = 0; i < line.count; i++) {
        print_word(line.words[i]);
        putchar(i + 1 < line.count ? ' ' : '\n');
    }
    int status = rt_mpiexec_watch(line.words);
    for (int i = 0; i < line.count; i++)
        free(line.words[i]);
    free(line.words);
    return status;
}
