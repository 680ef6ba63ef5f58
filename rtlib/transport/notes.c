/* The listening thread. It always has one receive posted, which any note fits. */
#include "rtlib/transport/notes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/host.h"
#include "rtlib/support.h"
#include "rtlib/transport/network.h"

#define IDLE_MICROSECONDS 1000

static struct {
    RtListener *_Atomic listener;
    void *_Atomic context;
} listeners[RT_NOTE_KINDS];

static int own_rank;
static void (*on_tick)(void);
static pthread_t thread;
static atomic_int outstanding;

void rt_notes_listen(RtNoteKind kind, RtListener *listener, void *context)
{
    listeners[kind].context = context;
    listeners[kind].listener = listener;
}

static void *listen_for_notes(void *unused)
{
    RtNote *note = rt_allocate(1, sizeof *note + RT_NOTE_BYTES);
    do {
        RtTransfer *transfer =
            rt_network_receive(RT_ANY_RANK, RT_TAG_NOTE, note, sizeof *note + RT_NOTE_BYTES);
        for (;;) {
            on_tick();
            rt_network_tend();
            if (rt_network_test(transfer))
                break;
            usleep(IDLE_MICROSECONDS);
        }
        RtListener *listener = listeners[note->kind].listener;
        listener(listeners[note->kind].context, note, note + 1);
    } while (note->kind != RT_NOTE_END);
    free(note);
    return NULL;
}

static void take_answer(void *context, const RtNote *note, const void *body)
{
    outstanding--;
}

void rt_notes_start(int rank, void (*tick)(void))
{
    own_rank = rank;
    on_tick = tick;
    rt_notes_listen(RT_NOTE_ANSWER, take_answer, NULL);
    thread = rt_start_thread(listen_for_notes, NULL);
}

void rt_notes_join(void)
{
    pthread_join(thread, NULL);
}

void rt_notes_send(int to, RtNote note, const void *body)
{
    RtNote *copy = rt_allocate(1, sizeof note + note.bytes);
    *copy = note;
    copy->from = own_rank;
    if (body)
        memcpy(copy + 1, body, note.bytes);
    rt_network_hand_over(to, RT_TAG_NOTE, copy, sizeof note + note.bytes);
}

void rt_notes_expect(int answers)
{
    outstanding += answers;
}

void rt_notes_answer(int to)
{
    rt_notes_send(to, (RtNote){.kind = RT_NOTE_ANSWER}, NULL);
}

void rt_notes_await(int most)
{
    for (double start = rt_seconds(); outstanding > most; rt_network_tend())
        rt_network_nap(start);
}
