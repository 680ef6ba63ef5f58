/* Each request is heard before it changes anything. A step stops short of its update for that, and
 * one that is refused is thrown away with its executor. */
#include "rtlib/embed/server.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "rtlib/objection.h"
#include "rtlib/tasks.h"
#include "rtlib/transport/aside.h"
#include "rtlib/weights.h"

void rt_server_close(RtServer *server)
{
    RtExecutor *executor = server->executor;
    server->executor = NULL;
    if (executor)
        rt_executor_close(executor);
}

/* ---- Files ---- */

typedef struct {
    RtProcess *process;
    const char *path;
    RtWeightFiles files;
} FileWork;

/* Every process calls it together. Returns whether the check failed in none. */
static bool passes(void (*check)(void *work), FileWork *work)
{
    RtMessage failure;
    rt_hearing_open();
    if (!rt_attempt(check, work, &failure))
        rt_object("%s", failure.text);
    return rt_hearing_close(work->process, NULL);
}

static void open_weights(void *context)
{
    FileWork *work = context;
    rt_weights_open(work->process, work->path, &work->files);
}

static void close_weights(void *files)
{
    rt_weights_close(files);
}

static bool load(RtServer *server, const char *path)
{
    FileWork work = {server->process, .path = *path ? path : NULL};
    RT_ON_FAILURE(close_weights, &work.files);
    bool sound = passes(open_weights, &work);
    if (sound) {
        rt_server_close(server); /* it has the old weights packed */
        rt_process_reset(server->process);
        rt_weights_fill(server->process, &work.files);
        rt_barrier(server->process->transport); /* the caller may now change the file */
    }
    rt_weights_close(&work.files);
    return sound;
}

static void check_destination(void *context)
{
    const FileWork *work = context;
    if (work->process->place.rank == 0)
        rt_files_check_writable("saving", work->path, false);
}

static bool save(RtServer *server, const char *path)
{
    if (!passes(check_destination, &(FileWork){server->process, .path = path}))
        return false;
    rt_hearing_open(); /* the writer closes it */
    rt_weights_save(server->process, path, "the weights");
    return !rt_objection();
}

/* ---- Steps and predictions ---- */

static void take_up(RtServer *server, RtTask task, int64_t rows, void **arrays)
{
    if (server->data.task != task)
        rt_server_close(server);
    server->data = rt_data_of_arrays(server->process->plan, task, rows, arrays);
    if (!server->executor)
        server->executor = rt_executor_open(server->process, &server->data);
}

typedef struct {
    const RtPlan *plan;
    float loss, squares; /* this process's shares */
} Shares;

static void note_share(void *context, int group, int64_t step, const float *totals, double time)
{
    Shares *shares = context;
    if (group == shares->plan->tasks[RT_TRAIN].totals)
        shares->loss = totals[RT_TOTAL_LOSS];
    else
        shares->squares = totals[0];
}

static void check_finite(const char *what, float value, int64_t step)
{
    if (!isfinite(value))
        rt_object("the %s is %s at step %" PRId64, what, isnan(value) ? "NaN" : "infinite", step);
}

static bool begin_step(RtServer *server, const RtRequest *request, void **arrays)
{
    RtProcess *process = server->process;
    Shares shares = {.plan = process->plan};
    take_up(server, RT_TRAIN, request->rows, arrays);
    process->rate = rt_rate_plan(&process->plan->optimizer, process->options, RT_MAX_STEPS);
    process->rate.peak = request->rate;
    rt_hearing_open();
    rt_executor_begin_step(server->executor, process->updates, note_share, &shares);
    check_finite("loss", shares.loss, process->updates + 1);
    check_finite("gradient", shares.squares, process->updates + 1);
    server->owes_update = rt_hearing_close(process, &shares.loss);
    server->loss = shares.loss / server->data.total_weight;
    if (!server->owes_update)
        rt_server_close(server);
    return server->owes_update;
}

void rt_server_catch_up(RtServer *server)
{
    if (server->owes_update)
        rt_executor_finish_step(server->executor, server->process->updates++);
    server->owes_update = false;
}

static void put_in_array(void *context, int output, int64_t offset, const void *bytes, int64_t size)
{
    char **outputs = context;
    if (outputs[output])
        memcpy(outputs[output] + offset, bytes, size);
}

static bool predict(RtServer *server, int64_t rows, void **arrays)
{
    RtProcess *process = server->process;
    take_up(server, RT_PREDICT, rows, arrays);
    process->predictions = (RtOutputSink){put_in_array, arrays + process->plan->n_inputs};
    rt_hearing_open();
    rt_executor_run(server->executor, &(RtStretch){.end = server->data.steps});
    process->predictions = (RtOutputSink){0};
    return rt_hearing_close(process, NULL);
}

bool rt_server_answer(RtServer *server, const RtRequest *request, void **arrays)
{
    switch (request->ask) {
    case RT_ASK_LOAD:
        return load(server, request->path.text);
    case RT_ASK_SAVE:
        return save(server, request->path.text);
    case RT_ASK_STEP:
        return begin_step(server, request, arrays);
    default:
        return predict(server, request->rows, arrays);
    }
}

void rt_serve(RtProcess *process)
{
    RtServer server = {.process = process};
    RtTray tray = {.memory = RT_TRAY_DESCRIPTOR};
    int n_arrays = rt_array_count(process->plan);
    void **arrays = rt_allocate(n_arrays, sizeof *arrays);
    for (RtRequest request;;) {
        rt_aside_receive(process->transport, RT_STEP_LINE, 0, &request, sizeof request);
        if (request.tray_bytes)
            rt_tray_find(&tray, request.tray_bytes, n_arrays, arrays);
        rt_server_answer(&server, &request, arrays);
        rt_server_catch_up(&server);
    }
}
