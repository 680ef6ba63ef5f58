/* What becomes of each step's loss and gradient norm. Rank 0 gets the norm in shares, but waits for
 * none: it logs a step once all are there, and asks the run to stop if that step is not finite. */
#ifndef RTLIB_REPORT_JOURNAL_H
#define RTLIB_REPORT_JOURNAL_H

#include "rtlib/process.h"
#include "rtlib/report/log.h"
#include "rtlib/report/progress.h"

typedef struct RtJournal RtJournal;

/* For the steps from process->updates. Only rank 0's `progress` is fed. */
RtJournal *rt_journal_open(RtProcess *process, const RtData *data, RtLog *log,
                           RtProgress *progress);
void rt_journal_close(RtJournal *journal);

/* Takes what an RtReporter gets. */
void rt_journal_note(RtJournal *journal, int group, int64_t step, const float *totals, double time);
/* Passes on what has been noted. With `all`, rank 0 waits for every share. */
void rt_journal_advance(RtJournal *journal, bool all);
/* Whether a step has been noted and is still to be passed on. */
bool rt_journal_is_behind(const RtJournal *journal);
/* Leaves the time since the last step out of the next one's speed. */
void rt_journal_continue(RtJournal *journal);

/* In any thread of rank 0: waits to learn whether so many steps were all finite. */
bool rt_journal_await(const RtJournal *journal, int64_t steps);
/* What went wrong, or NULL. Only rank 0 knows. */
const char *rt_journal_trouble(const RtJournal *journal);

#endif
