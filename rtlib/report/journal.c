/* Steps wait in a ring from when this process has their totals until it has dealt with them. */
#include "rtlib/report/journal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "rtlib/host.h"
#include "rtlib/measure/tally.h"
#include "rtlib/transport/aside.h"

/* Rank 0 waits rather than let more steps pile up. A device's lag adds a few. */
enum { MOST_PENDING = 64, RING = 2 * MOST_PENDING };
#define VERDICT_MICROSECONDS 500

static_assert(RT_STEP_LINE_BYTES / sizeof(float) > RT_MAX_PROCESSES + RING,
              "a stage that the longest delay puts ahead must not wait to send its share");

typedef struct {
    float loss;
    double squares, time;
} Entry;

struct RtJournal {
    RtProcess *process;
    const RtData *data;
    RtLog *log;
    RtProgress *progress;
    double start, latest;

    Entry entries[RING];
    int64_t noted, done; /* steps */
    int next_rank;       /* whose share of step `done` comes next */
    float share;

    _Atomic int64_t sound; /* steps known to be finite */
    atomic_bool failed;
    RtText trouble;
};

RtJournal *rt_journal_open(RtProcess *process, const RtData *data, RtLog *log, RtProgress *progress)
{
    RtJournal *journal = rt_allocate(1, sizeof *journal);
    journal->process = process;
    journal->data = data;
    journal->log = log;
    journal->progress = progress;
    journal->start = journal->latest = rt_seconds();
    journal->noted = journal->done = process->updates;
    journal->sound = process->updates;
    journal->next_rank = 1;
    return journal;
}

void rt_journal_close(RtJournal *journal)
{
    free(journal);
}

/* The norm is reported before the loss, which only rank 0 needs. */
void rt_journal_note(RtJournal *journal, int group, int64_t step, const float *totals, double time)
{
    const RtProcess *process = journal->process;
    Entry *entry = &journal->entries[step % RING];
    if (group != process->plan->tasks[RT_TRAIN].totals) {
        entry->squares = totals[0];
        if (process->place.rank != 0 &&
            process->place.rank < process->plan->optimizer.norm_reporters)
            journal->noted = step + 1;
    } else if (process->place.rank == 0) {
        entry->loss = totals[RT_TOTAL_LOSS] / journal->data->total_weight;
        entry->time = time;
        journal->noted = step + 1;
    }
}

static void judge(RtJournal *journal, int64_t step, double loss, double norm)
{
    if ((isfinite(loss) && isfinite(norm)) || rt_tally_is_wanted()) {
        journal->sound = step;
        return;
    }
    rt_text_append(&journal->trouble, "the %s is %s at step %" PRId64,
                   isfinite(loss) ? "gradient" : "loss",
                   isnan(isfinite(loss) ? norm : loss) ? "NaN" : "infinite", step);
    journal->failed = true;
    rt_control_stop();
}

static void write_step(RtJournal *journal, int64_t step, const Entry *entry)
{
    const RtData *data = journal->data;
    int64_t epoch = step / data->steps + 1;
    double seconds = entry->time - journal->start, norm = sqrt(entry->squares);
    const RtFigure figures[] = {
        {"loss", entry->loss, .plotted = true},
        {"seconds", seconds, .plotted = false},
        {"epoch", epoch, .plotted = false},
        {"samples_per_s", data->batch / (entry->time - journal->latest), .plotted = true},
        {"lr", rt_rate_at(&journal->process->rate, step), .plotted = true},
        {"grad_norm", norm, .plotted = true},
    };
    rt_log_line(journal->log, step + 1, sizeof figures / sizeof *figures, figures);
    journal->latest = entry->time;
    judge(journal, step + 1, entry->loss, norm);
    if (!journal->failed)
        rt_progress_step(journal->progress, step + 1, entry->loss, seconds);
}

static bool add_shares(RtJournal *journal, Entry *entry, bool wait)
{
    const RtProcess *process = journal->process;
    float *share = &journal->share;
    for (; journal->next_rank < process->plan->optimizer.norm_reporters; journal->next_rank++) {
        if (wait)
            rt_aside_receive(process->transport, RT_STEP_LINE, journal->next_rank, share,
                             sizeof *share);
        else if (!rt_aside_poll(process->transport, journal->next_rank, share, sizeof *share))
            return false;
        entry->squares += *share;
    }
    journal->next_rank = 1;
    return true;
}

void rt_journal_advance(RtJournal *journal, bool all)
{
    const RtProcess *process = journal->process;
    for (; journal->done < journal->noted; journal->done++) {
        Entry *entry = &journal->entries[journal->done % RING];
        if (process->place.rank != 0) {
            float share = entry->squares;
            rt_aside_send(process->transport, RT_STEP_LINE, 0, &share, sizeof share);
        } else if (!add_shares(journal, entry,
                               all || journal->noted - journal->done > MOST_PENDING)) {
            return;
        } else if (!journal->failed) {
            write_step(journal, journal->done, entry);
        }
    }
}

bool rt_journal_is_behind(const RtJournal *journal)
{
    return journal->done < journal->noted;
}

void rt_journal_continue(RtJournal *journal)
{
    journal->latest = rt_seconds();
}

bool rt_journal_await(const RtJournal *journal, int64_t steps)
{
    while (journal->sound < steps && !journal->failed)
        usleep(VERDICT_MICROSECONDS);
    return journal->sound >= steps;
}

const char *rt_journal_trouble(const RtJournal *journal)
{
    return journal->failed ? journal->trouble.text : NULL;
}
