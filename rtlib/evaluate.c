/* Evaluation: each process adds up its own totals, and they meet once, at the end. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "rtlib/executor.h"
#include "rtlib/files.h"
#include "rtlib/report/progress.h"
#include "rtlib/tasks.h"
#include "rtlib/weights.h"

typedef struct {
    double values[RT_TOTALS];
} Totals;

static void add_step(void *context, int group, int64_t step, const float *totals, double time)
{
    Totals *sum = context;
    for (int i = 0; i < RT_TOTALS; i++)
        sum->values[i] += totals[i];
}

static Totals add_processes(RtProcess *process, Totals own)
{
    Totals *shares = rt_process_gather(process, &own, sizeof own), sum = {0};
    for (int rank = 0; rank < process->place.n_ranks; rank++)
        for (int i = 0; i < RT_TOTALS; i++)
            sum.values[i] += shares[rank].values[i];
    free(shares);
    return sum;
}

static void announce(const RtProcess *process, RtLog *log, double loss, const double *sum)
{
    bool labelled = sum[RT_TOTAL_LABELS] > 0;
    /* Cancelling the padding can round a count a hair past its bounds. */
    double accuracy = fmin(fmax(sum[RT_TOTAL_CORRECT] / sum[RT_TOTAL_LABELS], 0), 1);
    const RtFigure figures[] = {{"eval_loss", loss, true}, {"eval_accuracy", accuracy, true}};
    rt_log_line(log, process->updates, 1 + labelled, figures);
    if (process->options->eval_every)
        printf("after step %" PRId64 ", ", process->updates);
    printf("test loss %s", rt_loss_text(loss).text);
    if (labelled)
        printf(", test accuracy %.1f%%", 100 * accuracy);
    putchar('\n');
}

static void keep_as_best(RtProcess *process, double loss)
{
    if (!process->best_path)
        process->best_path = rt_print(
            "%s",
            rt_files_best(process->options, process->place.folder, process->place.rank == 0).text);
    rt_weights_save(process, process->best_path, "the best weights so far");
    process->best_loss = loss;
}

void rt_evaluate(RtProcess *process, const RtData *data, RtLog *log)
{
    Totals own = {0};
    RtStretch stretch = {.end = data->steps, .report = add_step, .context = &own};
    if (rt_execute(process, data, &stretch) < data->steps)
        return;
    Totals sum = add_processes(process, own);
    double loss = sum.values[RT_TOTAL_LOSS] / data->total_weight;
    if (process->place.rank == 0)
        announce(process, log, loss, sum.values);
    if (process->options->eval_every && isfinite(loss) && loss < process->best_loss)
        keep_as_best(process, loss);
}
