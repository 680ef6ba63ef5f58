/* Messages that a process acts on whatever else it is doing. A thread of its own listens for them,
 * which also keeps MPI's transfers moving while the routines run. */
#ifndef RTLIB_TRANSPORT_NOTES_H
#define RTLIB_TRANSPORT_NOTES_H

#include <stdint.h>

#define RT_NOTE_BYTES (1 << 20) /* the most in a body */

typedef enum {
    RT_NOTE_ANSWER,
    /* monitor.c: to rank 0, and then from it */
    RT_NOTE_BEAT,
    RT_NOTE_BEGUN,
    RT_NOTE_FAILED,
    RT_NOTE_LEAVING,
    RT_NOTE_ECHO,
    RT_NOTE_FREEZE,
    RT_NOTE_STOP,
    RT_NOTE_END, /* the last that a process gets */
    /* agenda.c */
    RT_NOTE_POST,
    RT_NOTE_ITEM,
    /* writer.c */
    RT_NOTE_WRITE,
    /* batches from standard input */
    RT_NOTE_STREAM,
    RT_NOTE_KINDS
} RtNoteKind;

/* From one process to another, notes arrive in order. */
typedef struct {
    RtNoteKind kind;
    int from;           /* filled in when it is sent */
    int64_t numbers[2]; /* whatever the kind says */
    int64_t bytes;      /* of the body */
} RtNote;

typedef void RtListener(void *context, const RtNote *note, const void *body);
/* Call it before any process can send a note of that kind. */
void rt_notes_listen(RtNoteKind kind, RtListener *listener, void *context);

/* The thread calls `tick` every millisecond or so. Joining it waits for RT_NOTE_END. */
void rt_notes_start(int rank, void (*tick)(void));
void rt_notes_join(void);

/* Copies the body, and returns at once. */
void rt_notes_send(int to, RtNote note, const void *body);

/* For notes that are answered: a sender says how many answers it is owed, and later waits until no
 * more than `most` are outstanding. */
void rt_notes_expect(int answers);
void rt_notes_answer(int to);
void rt_notes_await(int most);

#endif
