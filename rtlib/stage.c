/* The life of a stage process. Whatever can be checked is checked before the first step. */

#include "rtlib/embed/server.h"
#include "rtlib/files.h"
#include "rtlib/launch.h"
#include "rtlib/measure/tally.h"
#include "rtlib/tasks.h"
#include "rtlib/weights.h"

static RtData open_data(RtProcess *process, RtTask task, const RtWords *sources)
{
    static const char *const refusals[RT_TASKS] = {
        [RT_TRAIN] = "has no \"loss\", so it cannot train; use --predict FILE, or add a loss",
        [RT_EVALUATE] = "has no \"loss\", so --eval-data has nothing to measure",
        [RT_PREDICT] = "has no \"outputs\", so --predict has nothing to write",
    };
    if (sources->count == 0)
        return (RtData){0};
    if (!process->plan->tasks[task].available)
        rt_fail("the model '%s' %s", process->plan->model, refusals[task]);
    RtData data = rt_data_open(process->plan, task, process->options);
    rt_process_agree(process, data.rows, "the number of rows of data");
    return data;
}

static void predict(RtProcess *process)
{
    RtData data = open_data(process, RT_PREDICT, &process->options->data);
    rt_weights_load(process);
    rt_predict(process, &data);
    rt_data_close(&data);
}

static void train_save_evaluate(RtProcess *process)
{
    const RtOptions *options = process->options;
    RtData training = open_data(process, RT_TRAIN, &options->data);
    RtData test = open_data(process, RT_EVALUATE, &options->eval_data);
    RtLog log = {.path = process->place.rank == 0 ? options->log : NULL};
    bool complete = rt_train(process, &training, &test, &log);
    /* A stop before the first step must not replace earlier files with untrained ones. */
    if ((complete || process->updates > 0) && !rt_tally_is_wanted()) {
        rt_weights_save(process, options->save, "the weights");
        if (complete && options->eval_data.count > 0)
            rt_evaluate(process, &test, &log);
        rt_log_close(&log);
    }
    if (log.events)
        rt_events_close(log.events);
    rt_data_close(&test);
    rt_data_close(&training);
}

int rt_main(const RtStage *stage, int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (rt_answer_help(argv[0], argc, argv))
        return 0;
    RtOptions options = rt_options_parse(argc - 1, argv + 1);
    if (options.debug)
        rt_fail("--debug needs stages of its own, which `pipecc run DIR --debug` builds");
    RtProcess process;
    rt_process_open(&process, stage, &options, rt_control_join(stage));
    if (process.place.rank == 0)
        rt_files_check(stage->plan, &options, process.place.folder);
    rt_barrier(process.transport); /* so that the same error always comes first */
    if (process.place.embedded)
        rt_serve(&process);
    else if (options.predict)
        predict(&process);
    else
        train_save_evaluate(&process);
    rt_process_close(&process);
    rt_options_free(&options);
    return rt_control_finish();
}
