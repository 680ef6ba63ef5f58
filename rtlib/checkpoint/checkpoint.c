/* Only rank 0 knows whether the disk is ready. It says so as it begins the step at whose end a
 * checkpoint is due, so the others have the answer before they can need it. */
#include "rtlib/checkpoint/checkpoint.h"

#include <inttypes.h>
#include <omp.h>
#include <pthread.h>

#include "rtlib/checkpoint/folder.h"
#include "rtlib/checkpoint/state.h"
#include "rtlib/host.h"
#include "rtlib/transport/aside.h"

#define USUAL_SECONDS 600 /* between checkpoints, without --checkpoint-every */

struct RtCheckpoints {
    RtProcess *process;
    const char *folder;
    RtManifest manifest; /* of the snapshot, or of the checkpoint resumed from */
    RtSnapshot snapshot;
    const RtJournal *journal;
    pthread_t thread;
    bool has_thread;

    /* Rank 0's */
    int lock;
    int64_t chosen; /* the steps after which the next snapshot is taken */
    double chosen_time;
    atomic_bool busy; /* from that choice to its commit */
    int64_t committed, left_out;
};

static int64_t claim_folder(RtCheckpoints *checkpoints)
{
    checkpoints->lock = rt_checkpoint_claim(checkpoints->folder);
    int64_t step = rt_checkpoint_newest(checkpoints->folder);
    if (step && !checkpoints->process->options->resume)
        rt_fail("%s: there is already a checkpoint, of step %" PRId64 "\n"
                "  note: add --resume to go on from it, or choose another folder",
                checkpoints->folder, step);
    if (!step && checkpoints->process->options->resume)
        printf("%s has no checkpoint yet, so training starts from the beginning\n",
               checkpoints->folder);
    return step;
}

RtCheckpoints *rt_checkpoints_open(RtProcess *process, const RtData *data)
{
    if (!process->options->checkpoint)
        return NULL;
    RtCheckpoints *checkpoints = rt_allocate(1, sizeof *checkpoints);
    checkpoints->process = process;
    checkpoints->folder = process->options->checkpoint;
    int64_t step = process->place.rank == 0 ? claim_folder(checkpoints) : 0;
    rt_process_tell(process, &step, sizeof step);
    if (step)
        rt_state_read(process, step, data);
    checkpoints->committed = step;
    checkpoints->chosen_time = rt_seconds();
    checkpoints->manifest = (RtManifest){.model = process->plan->model,
                                         .graph = process->plan->graph,
                                         .step = step,
                                         .batch = data->batch,
                                         .rows = data->rows,
                                         .seed = process->options->seed,
                                         .shuffled = data->shuffled};
    return checkpoints;
}

void rt_checkpoints_close(RtCheckpoints *checkpoints)
{
    if (!checkpoints)
        return;
    if (checkpoints->process->place.rank == 0)
        close(checkpoints->lock);
    rt_snapshot_free(&checkpoints->snapshot);
    free(checkpoints);
}

static void *write_snapshot(void *context)
{
    RtCheckpoints *checkpoints = context;
    const RtProcess *process = checkpoints->process;
    omp_set_num_threads(1); /* the other cores are training */
    if (process->place.rank != 0) {
        rt_state_send(process, &checkpoints->snapshot);
    } else if (rt_journal_await(checkpoints->journal, checkpoints->manifest.step)) {
        rt_state_write(process, &checkpoints->snapshot, checkpoints->manifest);
        checkpoints->committed = checkpoints->manifest.step;
        checkpoints->busy = false;
    }
    return NULL;
}

int64_t rt_checkpoints_settle(RtCheckpoints *checkpoints)
{
    if (!checkpoints)
        return 0;
    if (checkpoints->has_thread)
        pthread_join(checkpoints->thread, NULL);
    checkpoints->has_thread = false;
    return checkpoints->committed;
}

static void start(RtCheckpoints *checkpoints, int64_t steps, const RtJournal *journal)
{
    rt_checkpoints_settle(checkpoints);
    rt_snapshot_take(checkpoints->process, steps, &checkpoints->snapshot);
    checkpoints->manifest.step = steps;
    checkpoints->manifest.best_loss = checkpoints->process->best_loss;
    checkpoints->journal = journal;
    checkpoints->thread = rt_start_thread(write_snapshot, checkpoints);
    checkpoints->has_thread = true;
}

static bool may_be_due(const RtCheckpoints *checkpoints, int64_t step)
{
    uint64_t every = checkpoints ? checkpoints->process->options->checkpoint_every : 0;
    return checkpoints && (!every || (step + 1) % every == 0);
}

void rt_checkpoints_begin_step(RtCheckpoints *checkpoints, int64_t step)
{
    if (!may_be_due(checkpoints, step) || checkpoints->process->place.rank != 0)
        return;
    const RtProcess *process = checkpoints->process;
    bool counted = process->options->checkpoint_every;
    bool takes =
        !checkpoints->busy && (counted || rt_seconds() - checkpoints->chosen_time >= USUAL_SECONDS);
    checkpoints->left_out += counted && !takes;
    if (takes) {
        checkpoints->busy = true;
        checkpoints->chosen = step + 1;
        checkpoints->chosen_time = rt_seconds();
    }
    for (int rank = 1; rank < process->place.n_ranks; rank++)
        rt_aside_send(process->transport, RT_STEP_LINE, rank, &takes, sizeof takes);
}

void rt_checkpoints_end_step(RtCheckpoints *checkpoints, int64_t step, const RtJournal *journal)
{
    if (!may_be_due(checkpoints, step))
        return;
    bool takes = checkpoints->chosen == step + 1;
    if (checkpoints->process->place.rank != 0)
        rt_aside_receive(checkpoints->process->transport, RT_STEP_LINE, 0, &takes, sizeof takes);
    if (takes)
        start(checkpoints, step + 1, journal);
}

void rt_checkpoints_save(RtCheckpoints *checkpoints, const RtJournal *journal)
{
    if (!checkpoints)
        return;
    if (checkpoints->manifest.step < checkpoints->process->updates)
        start(checkpoints, checkpoints->process->updates, journal);
    int64_t step = rt_checkpoints_settle(checkpoints);
    if (checkpoints->left_out)
        printf("%" PRId64 " checkpoint%s left out, since the one before was still being written\n",
               checkpoints->left_out, checkpoints->left_out == 1 ? " was" : "s were");
    if (checkpoints->process->place.rank == 0 && checkpoints->journal)
        printf("saved a checkpoint to %s\n",
               rt_checkpoint_path(checkpoints->folder, step, false).text);
}
