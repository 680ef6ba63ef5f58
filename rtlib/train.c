/* Training: where it starts and ends, and what happens between its steps. */
#include <inttypes.h>

#include "rtlib/checkpoint/checkpoint.h"
#include "rtlib/executor.h"
#include "rtlib/measure/timing.h"
#include "rtlib/tasks.h"
#include "rtlib/weights.h"

#define SHARE_MICROSECONDS 100

typedef struct {
    RtProcess *process;
    const RtData *data, *test;
    RtLog *log;
    int64_t steps, begun;
    RtProgress progress;
    RtJournal *journal;
    RtCheckpoints *checkpoints;
} Training;

static void report(void *context, int group, int64_t step, const float *totals, double time)
{
    const Training *training = context;
    rt_journal_note(training->journal, group, step, totals, time);
}

static void begin_step(void *context, int64_t step)
{
    Training *training = context;
    training->begun = step + 1;
    rt_checkpoints_begin_step(training->checkpoints, step);
}

static void acted(void *context, int64_t step)
{
    const Training *training = context;
    rt_journal_advance(training->journal, false);
}

static void end_step(void *context, int64_t step)
{
    const Training *training = context;
    rt_checkpoints_end_step(training->checkpoints, step, training->journal);
    /* A stream may pause for any time, and the log must not. */
    while (rt_journal_is_behind(training->journal) &&
           !rt_data_is_ready(training->data, training->begun + 1)) {
        usleep(SHARE_MICROSECONDS);
        rt_transport_do_chores(training->process->transport);
        rt_journal_advance(training->journal, false);
    }
}

/* A checkpoint of an earlier step may be under way, and is worth waiting for. */
static void fail_if_not_finite(Training *training)
{
    const char *trouble = rt_journal_trouble(training->journal);
    if (!trouble)
        return;
    int64_t saved = rt_checkpoints_settle(training->checkpoints);
    RtText outcome = {""};
    if (saved)
        rt_text_append(&outcome, "; the checkpoint of step %" PRId64 " is sound", saved);
    rt_fail("%s, so training stopped and nothing %swas saved%s\n"
            "  note: check the data and the starting weights, or lower the learning rate; --debug "
            "names the node",
            trouble, saved ? "more " : "", outcome.text);
}

/* Returns false if it was stopped early. */
static bool train_until(Training *training, int64_t end)
{
    RtProcess *process = training->process;
    RtStretch stretch = {process->updates, end, report, begin_step, acted, end_step, training};
    process->updates = rt_execute(process, training->data, &stretch);
    rt_journal_advance(training->journal, true);
    fail_if_not_finite(training);
    return process->updates == end;
}

/* Apart from the one at the end, which follows the saving of the weights. */
static bool evaluation_is_due(const Training *training)
{
    int64_t every = training->process->options->eval_every, step = training->process->updates;
    return every && step > 0 && step % every == 0 && step < training->steps;
}

/* A checkpoint comes before the evaluation of its step, so a resumed run starts with that. */
static void train_and_evaluate(Training *training)
{
    RtProcess *process = training->process;
    int64_t every = process->options->eval_every, end;
    do {
        if (evaluation_is_due(training)) {
            rt_progress_finish(&training->progress);
            rt_timing_pause();
            rt_evaluate(process, training->test, training->log);
            rt_timing_resume();
            rt_journal_continue(training->journal);
        }
        end = every ? rt_least((process->updates / every + 1) * every, training->steps)
                    : training->steps;
    } while (train_until(training, end) && end < training->steps);
}

/* A stream's end is the run's. A signal may come while they ask, so rank 0 answers for all. */
static bool is_complete(const Training *training)
{
    if (training->process->updates >= training->steps)
        return true;
    bool stopped = rt_control_stopping();
    rt_process_tell(training->process, &stopped, sizeof stopped);
    return !stopped;
}

static bool run_steps(Training *training)
{
    RtProcess *process = training->process;
    const RtData *data = training->data;
    bool speaks = process->place.rank == 0;
    rt_data_start(data, process, process->updates);
    if (speaks && data->rows % data->batch != 0)
        printf("each epoch leaves out a short last batch: %" PRId64 " of %" PRId64
               " rows, with batches of %" PRId64 "\n",
               data->rows % data->batch, data->rows, data->batch);

    process->rate = rt_rate_plan(&process->plan->optimizer, process->options, training->steps);
    rt_timing_start(process);
    training->progress =
        rt_progress_start(process->updates, training->steps, data->batch, process->place.networked);
    training->journal = rt_journal_open(process, data, training->log, &training->progress);
    train_and_evaluate(training);
    rt_progress_finish(&training->progress);
    double idle_share = rt_timing_finish();
    rt_progress_summarize(&training->progress, process->plan, idle_share);
    bool complete = is_complete(training);
    if (speaks && !complete)
        printf("stopped %safter %" PRId64 " steps\n", training->log->failure ? "" : "by a signal ",
               process->updates);
    rt_checkpoints_save(training->checkpoints, training->journal);
    rt_journal_close(training->journal);
    return complete;
}

static int64_t count_steps(const RtOptions *options, const RtData *data)
{
    if (options->steps != RT_UNSET)
        return options->steps;
    int64_t epochs = options->epochs == RT_UNSET ? 1 : options->epochs;
    if (epochs > RT_MAX_STEPS / data->steps)
        rt_fail("%" PRId64 " epochs of %" PRId64 " steps are too many", epochs, data->steps);
    return epochs * data->steps;
}

static void open_log(const Training *training)
{
    const RtOptions *options = training->process->options;
    int64_t step = training->process->updates;
    bool evaluates =
        evaluation_is_due(training) || (step >= training->steps && training->test->plan);
    if (step > 0)
        rt_log_continue(training->log, step, evaluates);
    if (options->tensorboard && training->process->place.rank == 0)
        training->log->events = rt_events_open(options->tensorboard, step + 1);
}

bool rt_train(RtProcess *process, const RtData *data, const RtData *test, RtLog *log)
{
    Training training = {process, data, test, log, .steps = count_steps(process->options, data)};
    training.checkpoints = rt_checkpoints_open(process, data);
    if (process->updates == 0)
        rt_weights_load(process);
    open_log(&training);
    bool complete = true;
    if (process->updates < training.steps)
        complete = run_steps(&training);
    else if (training.steps > 0 && process->place.rank == 0)
        printf("all %" PRId64 " steps are done already\n", training.steps);
    rt_checkpoints_close(training.checkpoints);
    return complete;
}
