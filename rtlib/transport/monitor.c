/* Every process, rank 0 included, reports to rank 0, which decides. Deadlines count beats rather
 * than read a clock, so that a run may be suspended for any time. */
#include "rtlib/transport/monitor.h"

#include <stdlib.h>
#include <string.h>

#include "rtlib/cluster.h"
#include "rtlib/host.h"
#include "rtlib/support.h"
#include "rtlib/transport/network.h"
#include "rtlib/transport/notes.h"

#define BEAT_SECONDS 1.0
#define MOST_SILENT_BEATS 60
#define FAILURE_SECONDS 5.0 /* for rank 0 to end the run, which mpiexec takes a while over */

static struct {
    RtControl *control;
    int rank, n_ranks;
    long timeout, most_silence;
    double last_beat;
    long silence;   /* beats since rank 0 was heard */
    int64_t echoed; /* the part of rt_control_progress that is the others' */
    bool told_begun, left;
    atomic_bool stop_agreed, leaving;
} self;

typedef struct {
    long silence;
    int64_t progress;
    int awaited;
    bool left;
} Member;

/* Only rank 0 uses it. */
static struct {
    Member *members;
    bool advanced; /* since the last beat */
    long stall;    /* beats in which some process waited and none got further */
    int n_begun, n_left;
    int64_t most_begun;
} chief;

static void tell(int to, RtNoteKind kind, int64_t first, int64_t second)
{
    rt_notes_send(to, (RtNote){kind, .numbers = {first, second}}, NULL);
}

static void tell_all(RtNoteKind kind, int64_t number)
{
    for (int rank = 0; rank < self.n_ranks; rank++)
        tell(rank, kind, number, 0);
}

/* ---- Rank 0 ---- */

[[noreturn]] static void fail_for_silence(int rank, long beats)
{
    rt_fail(
        "%s has not answered for %ld s, so it has died or the link to it is down" RT_TIMEOUT_NOTE,
        rt_cluster_name(rank).text, beats);
}

/* Follows the waits to a process that waits for none, or else into a circle of them. */
[[noreturn]] static void fail_for_stall(int waiter)
{
    for (int hops = 0; hops < self.n_ranks; hops++)
        if (chief.members[chief.members[waiter].awaited].awaited != RT_NONE)
            waiter = chief.members[waiter].awaited;
    rt_fail("no stage has made progress for %ld s: %s is waiting for %s" RT_TIMEOUT_NOTE,
            chief.stall, rt_cluster_name(waiter).text,
            rt_cluster_name(chief.members[waiter].awaited).text);
}

static void check_members(void)
{
    int waiter = RT_NONE;
    for (int rank = 0; rank < self.n_ranks; rank++) {
        Member *member = &chief.members[rank];
        if (!member->left && member->silence++ >= self.most_silence)
            fail_for_silence(rank, self.most_silence);
        if (member->awaited != RT_NONE)
            waiter = rank;
    }
    chief.stall = chief.advanced || waiter == RT_NONE ? 0 : chief.stall + 1;
    if (waiter != RT_NONE && chief.stall >= self.timeout)
        fail_for_stall(waiter);
    tell_all(RT_NOTE_ECHO, chief.advanced);
    chief.advanced = false;
}

static void on_beat(void *context, const RtNote *note, const void *body)
{
    Member *member = &chief.members[note->from];
    chief.advanced |= member->progress != note->numbers[0];
    *member = (Member){.progress = note->numbers[0], .awaited = note->numbers[1]};
}

/* The run ends after the most steps that any process had begun when its gate closed. */
static void on_begun(void *context, const RtNote *note, const void *body)
{
    if (chief.n_begun++ == 0)
        tell_all(RT_NOTE_FREEZE, note->numbers[1]);
    chief.most_begun = rt_most(chief.most_begun, note->numbers[0]);
    if (chief.n_begun == self.n_ranks)
        tell_all(RT_NOTE_STOP, chief.most_begun);
}

static void on_failed(void *context, const RtNote *note, const void *body)
{
    rt_fail("%s", (const char *)body);
}

static void on_leaving(void *context, const RtNote *note, const void *body)
{
    chief.members[note->from] = (Member){.awaited = RT_NONE, .left = true};
    if (++chief.n_left == self.n_ranks)
        tell_all(RT_NOTE_END, self.control->signal);
}

/* ---- Every process ---- */

static void on_echo(void *context, const RtNote *note, const void *body)
{
    self.silence = 0;
    if (note->numbers[0]) {
        self.echoed++;
        rt_control_note_progress();
    }
}

static void on_freeze(void *context, const RtNote *note, const void *body)
{
    rt_control_request_stop(self.control, note->numbers[0]);
}

static void on_stop(void *context, const RtNote *note, const void *body)
{
    self.control->gate = 2 * note->numbers[0] + 1;
    self.stop_agreed = true;
}

static void on_end(void *context, const RtNote *note, const void *body)
{
    self.control->signal = note->numbers[0];
}

static void beat(void)
{
    int64_t progress = rt_network_progress() + rt_control_progress() - self.echoed;
    if (!self.left)
        tell(0, RT_NOTE_BEAT, progress, rt_network_awaited());
    if (self.rank == 0 && chief.n_left < self.n_ranks)
        check_members();
    if (self.rank != 0 && self.silence++ >= self.most_silence)
        fail_for_silence(0, self.most_silence);
}

/* RT_NOTE_LEAVING is a process's last note, so that none is on its way when MPI finishes. */
static void tick(void)
{
    if (!self.left && !self.told_begun && self.control->gate & 1) {
        self.told_begun = true;
        tell(0, RT_NOTE_BEGUN, self.control->gate / 2, self.control->signal);
    }
    if (!self.left && self.leaving) {
        self.left = true;
        tell(0, RT_NOTE_LEAVING, 0, 0);
    }
    double now = rt_seconds();
    if (now - self.last_beat >= BEAT_SECONDS) {
        self.last_beat = now;
        beat();
    }
}

void rt_monitor_start(RtControl *control, int rank, int n_ranks, long timeout)
{
    self.control = control;
    self.rank = rank;
    self.n_ranks = n_ranks;
    self.timeout = timeout;
    /* Silence stalls the run too, and is the better explanation, so it must be noticed first. */
    self.most_silence = rt_least(MOST_SILENT_BEATS, rt_most(timeout / 2, 2));
    chief.members = rt_allocate(n_ranks, sizeof *chief.members);
    for (int i = 0; i < n_ranks; i++)
        chief.members[i].awaited = RT_NONE;

    rt_notes_listen(RT_NOTE_BEAT, on_beat, NULL);
    rt_notes_listen(RT_NOTE_BEGUN, on_begun, NULL);
    rt_notes_listen(RT_NOTE_FAILED, on_failed, NULL);
    rt_notes_listen(RT_NOTE_LEAVING, on_leaving, NULL);
    rt_notes_listen(RT_NOTE_ECHO, on_echo, NULL);
    rt_notes_listen(RT_NOTE_FREEZE, on_freeze, NULL);
    rt_notes_listen(RT_NOTE_STOP, on_stop, NULL);
    rt_notes_listen(RT_NOTE_END, on_end, NULL);
    rt_notes_start(rank, tick);
}

void rt_monitor_finish(void)
{
    self.leaving = true;
    rt_notes_join();
    free(chief.members);
}

void rt_monitor_await_stop(void)
{
    for (double start = rt_seconds(); !self.stop_agreed;)
        rt_network_nap(start);
}

void rt_monitor_fail(const char *message)
{
    struct {
        RtNote note;
        char text[3 * PATH_MAX + sizeof(RtText)];
    } last = {.note = {RT_NOTE_FAILED, self.rank, .bytes = sizeof last.text}};
    if (self.rank != 0) {
        snprintf(last.text, sizeof last.text, "%s\n  note: reported by %s", message,
                 rt_cluster_name(self.rank).text);
        rt_network_send_last(0, RT_TAG_NOTE, &last, sizeof last, FAILURE_SECONDS);
    }
    rt_print_error(self.rank == 0 ? message : last.text);
    rt_control_remove_temporary(self.control);
    rt_network_abort();
}
