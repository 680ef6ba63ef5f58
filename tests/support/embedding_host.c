/* A program that embeds a model's library, and makes the calls that embedding.py writes to it.
 * A command is a line of words with tabs between them. So is its answer, which starts with the
 * status. Arrays travel in files, and get heap blocks of their exact size.
 *
 * usage: embedding_host LIBRARY */
#include <dlfcn.h>
#include <fenv.h>
#include <inttypes.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rtlib/pipecc.h"

#define CALL(name) ((typeof(name) *)dlsym(library, #name))
#define MOST_ARRAYS 8

static void *library;
static Pipecc *pipecc;
static char *rest; /* of the command */

/* "NULL" stands for that. */
static const char *word(void)
{
    const char *next = strsep(&rest, "\t\n");
    return next && strcmp(next, "NULL") == 0 ? NULL : next;
}

static int64_t number(void)
{
    return strtoll(word(), NULL, 10);
}

static void answer(PipeccStatus status)
{
    printf("%d\t", status);
    for (const char *letter = status ? CALL(pipecc_last_error)() : ""; *letter; letter++)
        putchar(*letter == '\n' ? ' ' : *letter);
}

typedef struct {
    int count;
    PipeccInput inputs[MOST_ARRAYS];
    PipeccOutput outputs[MOST_ARRAYS]; /* the same arrays */
    FILE *files[MOST_ARRAYS];
    size_t sizes[MOST_ARRAYS];
} Arrays;

static Arrays read_arrays(void)
{
    Arrays arrays = {.count = (int)number()};
    for (int i = 0; i < arrays.count; i++) {
        PipeccOutput *array = &arrays.outputs[i];
        array->name = word();
        array->type = (PipeccType)number();
        array->count = number();
        const char *path = word();
        struct stat status;
        if (path && stat(path, &status) == 0 && (arrays.files[i] = fopen(path, "r+"))) {
            array->values = malloc(status.st_size);
            arrays.sizes[i] = fread(array->values, 1, status.st_size, arrays.files[i]);
        }
        arrays.inputs[i] = (PipeccInput){array->name, array->type, array->values, array->count};
    }
    return arrays;
}

static void write_back(Arrays *arrays)
{
    for (int i = 0; i < arrays->count; i++) {
        if (!arrays->files[i])
            continue;
        fseek(arrays->files[i], 0, SEEK_SET);
        fwrite(arrays->outputs[i].values, 1, arrays->sizes[i], arrays->files[i]);
        fclose(arrays->files[i]);
        free(arrays->outputs[i].values);
    }
}

static void create(void)
{
    uint64_t seed = number();
    Pipecc *made = CALL(pipecc_create)(seed, (int)number());
    pipecc = made ? made : pipecc;
    answer(made ? PIPECC_OK : PIPECC_REFUSED);
}

static void destroy(void)
{
    CALL(pipecc_destroy)(pipecc);
    pipecc = NULL;
    answer(PIPECC_OK);
}

static void load(void)
{
    answer(CALL(pipecc_load)(pipecc, word()));
}

static void save(void)
{
    answer(CALL(pipecc_save)(pipecc, word()));
}

static void rate(void)
{
    answer(CALL(pipecc_set_learning_rate)(pipecc, strtod(word(), NULL)));
}

static void step(void)
{
    Arrays given = read_arrays();
    float loss = 0;
    PipeccStatus status = CALL(pipecc_step)(pipecc, given.inputs, given.count, &loss);
    write_back(&given);
    answer(status);
    if (status == PIPECC_OK)
        printf("%a", loss);
}

static void predict(void)
{
    int64_t rows = number();
    Arrays given = read_arrays();
    Arrays wanted = read_arrays();
    answer(CALL(pipecc_predict)(pipecc, rows, given.inputs, given.count, wanted.outputs,
                                wanted.count));
    write_back(&given);
    write_back(&wanted);
}

static void print_tensors(const PipeccTensor *tensors, int count)
{
    printf(", {");
    for (const PipeccTensor *tensor = tensors; tensor < tensors + count; tensor++) {
        printf("'%s': (%d, %d, %" PRId64 ", [", tensor->name, tensor->type, tensor->row_axis,
               tensor->count);
        for (int axis = 0; axis < tensor->rank; axis++)
            printf("%" PRId64 ", ", tensor->dims[axis]);
        printf("]), ");
    }
    printf("}");
}

/* As Python's literals. */
static void describe(void)
{
    const PipeccModel *model = CALL(pipecc_model)(pipecc);
    answer(PIPECC_OK);
    printf("'%s', %" PRId64 ", %g", model->name, model->batch, model->learning_rate);
    print_tensors(model->step_inputs, model->n_step_inputs);
    print_tensors(model->predict_inputs, model->n_predict_inputs);
    print_tensors(model->outputs, model->n_outputs);
}

/* All that a guest must leave alone. */
static void settings(void)
{
    cpu_set_t cores;
    sigset_t blocked;
    volatile float tiny = 1e-38f;
    sched_getaffinity(0, sizeof cores, &cores);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    answer(PIPECC_OK);
    printf("cores %d, rounding %d, denormal %a, locale %s", CPU_COUNT(&cores), fegetround(),
           tiny / 4, setlocale(LC_ALL, NULL));
    for (int signal = 1; signal < SIGRTMIN; signal++) {
        struct sigaction action = {0};
        sigaction(signal, NULL, &action);
        printf(", %p %d", (void *)action.sa_handler, sigismember(&blocked, signal));
    }
    for (char **variable = environ; *variable; variable++)
        printf(", %p", (void *)*variable);
}

static void ignore(int signal)
{
}

/* Settings that the model's work must not take over. */
static void be_unusual(void)
{
    fesetround(FE_UPWARD);
    setlocale(LC_ALL, "C.UTF-8");
    sigaction(SIGINT, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    signal(SIGCHLD, SIG_IGN);
    answer(PIPECC_OK);
}

static void change_folder(void)
{
    answer(chdir(word()) == 0 ? PIPECC_OK : PIPECC_REFUSED);
}

static void step_in_fork(void)
{
    pid_t child = fork();
    if (child == 0) {
        step();
        CALL(pipecc_destroy)(pipecc);
        fflush(stdout);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static void step_in_four_threads(void)
{
    Arrays given = read_arrays();
#pragma omp parallel num_threads(4)
    {
        PipeccStatus status = CALL(pipecc_step)(pipecc, given.inputs, given.count, NULL);
#pragma omp single
        answer(status);
    }
    write_back(&given);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } commands[] = {
        {"create", create},
        {"destroy", destroy},
        {"load", load},
        {"save", save},
        {"rate", rate},
        {"step", step},
        {"predict", predict},
        {"describe", describe},
        {"settings", settings},
        {"be_unusual", be_unusual},
        {"change_folder", change_folder},
        {"step_in_fork", step_in_fork},
        {"step_in_four_threads", step_in_four_threads},
    };
    library = dlopen(argv[1], RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    for (char line[1 << 14]; (rest = fgets(line, sizeof line, stdin));) {
        const char *name = word();
        for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
            if (strcmp(name, commands[i].name) == 0)
                commands[i].run();
        putchar('\n');
        fflush(stdout);
    }
    CALL(pipecc_destroy)(pipecc);
    signal(SIGCHLD, SIG_DFL); /* LeakSanitizer waits for a child of its own */
    return dlclose(library);
}
