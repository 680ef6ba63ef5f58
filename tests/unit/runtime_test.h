/* What the runtime's tests share: a folder to work in, files to put there, and child processes. */
#ifndef TESTS_UNIT_RUNTIME_TEST_H
#define TESTS_UNIT_RUNTIME_TEST_H

#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rtlib/control.h"
#include "rtlib/tensors/safetensors.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

/* What the last child printed, on both of its streams. */
static char printed[1 << 16];

static inline void check(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: failed: %s\nthe last child printed:\n%s", file, line, condition,
            printed);
    _exit(99);
}

static inline bool near(double found, double wanted)
{
    return fabs(found - wanted) <= 1e-5 * (1 + fabs(wanted));
}

static inline void enter_new_folder(void)
{
    const char *base = getenv("TMPDIR");
    char name[] = "pipecc test XXXXXX";
    CHECK(chdir(base ? base : "/tmp") == 0 && mkdtemp(name) && chdir(name) == 0);
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline void remove_folder(void)
{
    char *folder = getcwd(NULL, 0);
    CHECK(folder && nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    free(folder);
}

static inline void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

/* Returns the size, and ends the text with a zero. A missing file is empty. */
static inline size_t read_file(const char *path, char *text, size_t capacity)
{
    FILE *file = fopen(path, "r");
    size_t size = file ? fread(text, 1, capacity - 1, file) : 0;
    text[size] = '\0';
    if (file)
        fclose(file);
    return size;
}

/* In `header`, ' stands for ". */
static inline void write_safetensors(const char *path, const char *header, const void *data,
                                     size_t size)
{
    uint64_t length = strlen(header);
    FILE *file = fopen(path, "w");
    CHECK(file != NULL);
    fwrite(&length, sizeof length, 1, file);
    for (const char *letter = header; *letter; letter++)
        fputc(*letter == '\'' ? '"' : *letter, file);
    fwrite(data, 1, size, file);
    CHECK(fclose(file) == 0);
}

/* Returns the tensor's type as text. */
static inline RtText read_floats(const char *path, const char *name, int count, float *values)
{
    RtSafetensors file = rt_safetensors_open(path);
    RtArray array;
    CHECK(rt_safetensors_find(&file, name, &array));
    CHECK(rt_extent(array.rank, array.dims, 1) == count);
    rt_array_read(&array, 0, count, RT_F32, values);
    rt_safetensors_close(&file);
    return rt_array_text(&array);
}

/* Like fork, with the child's output going to where finish_child finds it. */
static inline pid_t start_child(void)
{
    int output = open("printed", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    pid_t child = fork();
    CHECK(output >= 0 && child >= 0);
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
    }
    close(output);
    return child;
}

/* The exit status, or minus the signal that killed it. */
static inline int finish_child(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    read_file("printed", printed, sizeof printed);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* Has a child for each rank of a run do the work. One that stalls fails the test. */
static inline void run_ranks(int n_ranks, void (*work)(const RtPlace *place))
{
    RtPlace place = {.n_ranks = n_ranks};
    CHECK(rt_control_create(n_ranks, &place.memory) != NULL);
    for (place.rank = 0; place.rank < n_ranks; place.rank++) {
        if (fork() != 0)
            continue;
        alarm(120);
        work(&place);
        exit(0);
    }
    for (int rank = 0, status; rank < n_ranks; rank++)
        CHECK(wait(&status) > 0 && status == 0);
}

/* Whether the last child printed the text exactly once. */
static inline bool said(const char *text)
{
    const char *found = strstr(printed, text);
    return found && !strstr(found + 1, text);
}

typedef struct {
    char text[512];
    int count;
    char *words[32];
} Words;

static inline void split(Words *words, const char *line)
{
    *words = (Words){0};
    snprintf(words->text, sizeof words->text, "%s", line);
    for (char *word = strtok(words->text, " "); word; word = strtok(NULL, " "))
        words->words[words->count++] = word;
}

#endif
