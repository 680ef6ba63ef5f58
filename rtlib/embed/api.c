/* The functions of pipecc.h. Each checks its arguments in an attempt, in the caller's thread, and
 * then has the runner do the work. */
#include "rtlib/pipecc.h"

#include <dlfcn.h>
#include <float.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "rtlib/embed/arguments.h"

struct Pipecc {
    const RtPlan *plan;
    PipeccModel model;
    pid_t owner;
    RtRunner *runner;

    pthread_mutex_t turn; /* at all that follows */
    double rate;
    bool has_weights;
    void **arrays;
    int64_t *sizes;
};

static thread_local RtMessage last_error;
static atomic_bool has_handle; /* the runtime's state is global */
static RtPath library;

/* At once, because the name may be relative and the caller may move to another folder. */
__attribute__((constructor)) static void find_library(void)
{
    Dl_info found;
    if (!dladdr(&library, &found) || !realpath(found.dli_fname, library.text))
        library.text[0] = '\0';
}

const char *pipecc_last_error(void)
{
    return last_error.text;
}

static PipeccStatus refuse(const char *why)
{
    snprintf(last_error.text, sizeof last_error.text, "%s", why);
    return PIPECC_REFUSED;
}

/* ---- Handles ---- */

typedef struct {
    uint64_t seed;
    int threads;
    Pipecc *made;
} Creation;

static void free_handle(void *handle)
{
    Pipecc *pipecc = handle;
    rt_model_free(&pipecc->model);
    pthread_mutex_destroy(&pipecc->turn);
    free(pipecc->arrays);
    free(pipecc->sizes);
    free(pipecc);
}

static void create(void *context)
{
    static RtPath folder;
    Creation *creation = context;
    const RtStage *stage = rt_this_stage();
    Pipecc *pipecc = rt_allocate(1, sizeof *pipecc);
    *pipecc = (Pipecc){stage->plan, .owner = getpid(), .turn = PTHREAD_MUTEX_INITIALIZER,
                       .rate = stage->plan->optimizer.rate};
    RT_ON_FAILURE(free_handle, pipecc);
    pipecc->model = rt_model_describe(stage->plan);
    pipecc->arrays = rt_allocate(rt_array_count(stage->plan), sizeof *pipecc->arrays);
    pipecc->sizes = rt_allocate(rt_array_count(stage->plan), sizeof *pipecc->sizes);
    folder = library;
    pipecc->runner =
        rt_runner_start(stage, dirname(folder.text), creation->seed, creation->threads);
    creation->made = pipecc;
}

Pipecc *pipecc_create(uint64_t seed, int threads)
{
    Creation creation = {seed, threads, NULL};
    if (atomic_exchange(&has_handle, true))
        refuse("a model's library has one handle at a time; destroy the other first");
    else if (!rt_attempt(create, &creation, &last_error))
        has_handle = false;
    return creation.made;
}

void pipecc_destroy(Pipecc *pipecc)
{
    if (!pipecc || pipecc->owner != getpid())
        return;
    rt_runner_stop(pipecc->runner);
    free_handle(pipecc);
    has_handle = false;
}

const PipeccModel *pipecc_model(const Pipecc *pipecc)
{
    return pipecc ? &pipecc->model : NULL;
}

/* Takes the handle's turn, unless it cannot be used. */
static PipeccStatus enter(Pipecc *pipecc)
{
    if (!pipecc)
        return refuse("the handle is NULL");
    if (pipecc->owner != getpid())
        return refuse("the handle belongs to the process that created it, not to a fork of that");
    pthread_mutex_lock(&pipecc->turn);
    return PIPECC_OK;
}

PipeccStatus pipecc_set_learning_rate(Pipecc *pipecc, double rate)
{
    if (!(rate >= 0 && rate <= FLT_MAX))
        return refuse("the learning rate must be a finite number, 0 or more");
    PipeccStatus status = enter(pipecc);
    if (status == PIPECC_OK) {
        pipecc->rate = rate;
        pthread_mutex_unlock(&pipecc->turn);
    }
    return status;
}

/* ---- Requests ---- */

typedef struct {
    Pipecc *pipecc;
    const char *path;
    RtArguments arguments;
    RtJob job;
} Call;

/* The other processes do not follow the caller from folder to folder. */
static RtPath absolute(const char *path)
{
    RtPath here = {""};
    if (!path || !*path)
        rt_fail("the path is %s", path ? "empty" : "NULL");
    if (*path != '/' && !getcwd(here.text, sizeof here.text))
        rt_fail("%s: cannot find the current folder: %m", path);
    return rt_files_join(here.text, path);
}

static void prepare_job(void *context)
{
    Call *call = context;
    const Pipecc *pipecc = call->pipecc;
    RtRequest *request = &call->job.request;
    if (request->ask == RT_ASK_LOAD || request->ask == RT_ASK_SAVE) {
        if (call->path || request->ask == RT_ASK_SAVE)
            request->path = absolute(call->path);
        return;
    }
    bool trains = request->ask == RT_ASK_STEP;
    request->rows = trains ? pipecc->model.batch : request->rows;
    request->rate = pipecc->rate;
    call->job.arrays = pipecc->arrays;
    call->job.sizes = pipecc->sizes;
    rt_arguments_bind(pipecc->plan, trains ? RT_TRAIN : RT_PREDICT, &call->arguments, &call->job);
}

/* The initial weights wait until they are needed, since a caller often loads others. */
static PipeccStatus run_job(Pipecc *pipecc, RtJob *job)
{
    if (!pipecc->has_weights && job->request.ask != RT_ASK_LOAD) {
        PipeccStatus status = run_job(pipecc, &(RtJob){.request.ask = RT_ASK_LOAD});
        if (status != PIPECC_OK)
            return status;
    }
    PipeccStatus status = rt_runner_do(pipecc->runner, job, &last_error);
    pipecc->has_weights |= status == PIPECC_OK;
    if (status == PIPECC_REFUSED && job->request.ask == RT_ASK_STEP) {
        size_t length = strlen(last_error.text);
        snprintf(last_error.text + length, sizeof last_error.text - length, "%s",
                 rt_arguments_hint(pipecc->plan, job).text);
    }
    return status;
}

static PipeccStatus make_call(Call *call)
{
    PipeccStatus status = enter(call->pipecc);
    if (status != PIPECC_OK)
        return status;
    status = rt_attempt(prepare_job, call, &last_error) ? run_job(call->pipecc, &call->job)
                                                        : PIPECC_REFUSED;
    pthread_mutex_unlock(&call->pipecc->turn);
    return status;
}

PipeccStatus pipecc_load(Pipecc *pipecc, const char *path)
{
    return make_call(&(Call){pipecc, path, .job.request.ask = RT_ASK_LOAD});
}

PipeccStatus pipecc_save(Pipecc *pipecc, const char *path)
{
    return make_call(&(Call){pipecc, path, .job.request.ask = RT_ASK_SAVE});
}

PipeccStatus pipecc_step(Pipecc *pipecc, const PipeccInput *inputs, int n_inputs, float *loss)
{
    Call call = {pipecc, .arguments = {inputs, .n_inputs = n_inputs},
                 .job.request.ask = RT_ASK_STEP};
    PipeccStatus status = make_call(&call);
    if (status == PIPECC_OK && loss)
        *loss = call.job.loss;
    return status;
}

PipeccStatus pipecc_predict(Pipecc *pipecc, int64_t rows, const PipeccInput *inputs, int n_inputs,
                            const PipeccOutput *outputs, int n_outputs)
{
    return make_call(&(Call){pipecc, .arguments = {inputs, outputs, n_inputs, n_outputs},
                             .job.request = {RT_ASK_PREDICT, .rows = rows}});
}
