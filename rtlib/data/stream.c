/* The ring of steps, and the board that says which of them are filled and which are done with.
 * On one machine all processes map both. Under MPI each has a board of its own, kept up by notes.
 */
#include "rtlib/data/stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/data/columns.h"
#include "rtlib/data/feed.h"
#include "rtlib/process.h"
#include "rtlib/transport/network.h"
#include "rtlib/transport/notes.h"

#define CHORES_NANOSECONDS 2000000
#define READ_AHEAD_BYTES (1 << 20) /* so that small steps need not wake the reader each time */
#define MOST_READ_AHEAD 256

/* Entries of the board, which only grow. Steps count from the start of the whole training. */
enum {
    FILLED,  /* every earlier step has its rows */
    ENDED,   /* 1 once FILLED is final */
    RELEASED /* and one for each rank: it is done with every earlier step */
};

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic int64_t entries[];
} Board;

struct RtStream {
    RtProcess *process;
    Board *board;
    char *ring;
    int64_t n_slots, slot_bytes;
    int64_t *offsets; /* of each input's rows in a slot */
    int64_t first_step, read_ahead;

    /* Only in rank 0. */
    RtFeed *feed;
    pthread_t reader;
    int64_t spare_rows;
};

/* What a note with no entry of the board asks for. */
typedef struct {
    int64_t at, bytes;
} Request;

static int64_t batch_rows(const RtPlan *plan)
{
    return plan->microbatch * plan->tasks[RT_TRAIN].microbatches;
}

/* ---- The board ---- */

static void write_entry(Board *board, int entry, int64_t value)
{
    pthread_mutex_lock(&board->lock);
    board->entries[entry] = rt_most(board->entries[entry], value);
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
}

/* Rank 0 tells all the others, and they tell only it. */
static void announce(const RtStream *stream, int entry, int64_t value)
{
    const RtPlace *place = &stream->process->place;
    write_entry(stream->board, entry, value);
    for (int to = 0; place->networked && to < place->n_ranks; to++)
        if (to != place->rank && (entry < RELEASED || to == 0))
            rt_notes_send(to, (RtNote){RT_NOTE_STREAM, .numbers = {entry, value}}, NULL);
}

static void take_note(void *context, const RtNote *note, const void *body)
{
    const RtStream *stream = context;
    const Request *request = body;
    if (note->numbers[0] != RT_NONE)
        write_entry(stream->board, note->numbers[0], note->numbers[1]);
    else
        rt_network_hand_over(note->from, RT_TAG_STREAM,
                             rt_copy(stream->ring + request->at, request->bytes), request->bytes);
}

/* ---- The reader ---- */

static void await_free_slot(const RtStream *stream, int64_t step)
{
    Board *board = stream->board;
    pthread_mutex_lock(&board->lock);
    for (int rank = 0; rank < stream->process->place.n_ranks; rank++)
        while (step - stream->n_slots >=
                   rt_most(board->entries[RELEASED + rank], stream->first_step) &&
               !board->entries[ENDED])
            pthread_cond_wait(&board->changed, &board->lock);
    pthread_mutex_unlock(&board->lock);
}

static void *read_batches(void *context)
{
    RtStream *stream = context;
    int64_t rows = batch_rows(stream->process->plan);
    for (int64_t step = stream->first_step; (uint64_t)step < stream->process->options->steps;
         step++) {
        await_free_slot(stream, step);
        if (stream->board->entries[ENDED])
            break;
        char *slot = stream->ring + step % stream->n_slots * stream->slot_bytes;
        int64_t got = rt_feed_read(stream->feed, rows, slot, stream->offsets);
        if (got < rows) {
            stream->spare_rows = got;
            break;
        }
        announce(stream, FILLED, step + 1);
    }
    announce(stream, ENDED, 1);
    return NULL;
}

/* ---- Starting ---- */

/* Every process brings a number and gets the largest. */
static int64_t largest_of_all(RtProcess *process, int64_t number)
{
    int64_t *numbers = rt_process_gather(process, &number, sizeof number);
    for (int rank = 0; rank < process->place.n_ranks; rank++)
        number = rt_most(number, numbers[rank]);
    free(numbers);
    return number;
}

/* A process holds the span of steps that one round of its table reaches, and may wait for one that
 * is a further span ahead. */
static void measure_ring(RtStream *stream, const RtTable *table)
{
    const RtPlan *plan = stream->process->plan;
    stream->offsets = rt_allocate(plan->n_inputs, sizeof *stream->offsets);
    for (int i = 0; i < plan->n_inputs; i++) {
        const RtInput *input = &plan->inputs[i];
        stream->offsets[i] = stream->slot_bytes;
        stream->slot_bytes +=
            input->batched ? rt_aligned(batch_rows(plan) * rt_input_row_bytes(input)) : 0;
    }
    stream->read_ahead = rt_least(1 + READ_AHEAD_BYTES / (stream->slot_bytes + 1), MOST_READ_AHEAD);
    RtReach reach = rt_table_reach(table);
    int64_t span = largest_of_all(stream->process, reach.lead - reach.lag);
    stream->n_slots = 2 * (span + stream->read_ahead) + 1;
}

/* The memory has no name to leave behind, so the other processes open it through rank 0's. */
static void *map_shared(RtProcess *process, int64_t bytes)
{
    bool makes = process->place.rank == 0 || process->place.networked;
    int memory = makes ? memfd_create("pipecc batches", MFD_CLOEXEC) : 0;
    bool sound = memory >= 0 && (!makes || ftruncate(memory, bytes) == 0);
    int64_t owner = sound ? largest_of_all(process, makes ? getpid() : 0) : 0;
    int64_t number = sound ? largest_of_all(process, memory) : 0;
    RtText path = {""};
    rt_text_append(&path, "/proc/%" PRId64 "/fd/%" PRId64, owner, number);
    memory = makes ? memory : open(path.text, O_RDWR | O_CLOEXEC);
    void *shared = sound && memory >= 0
                       ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)
                       : MAP_FAILED;
    if (shared == MAP_FAILED)
        rt_fail("the batches of standard input need %s of shared memory: %m",
                rt_bytes_text(bytes).text);
    rt_barrier(process->transport);
    close(memory);
    return shared;
}

static void start_board(Board *board, int64_t first_step)
{
    pthread_mutexattr_t lock;
    pthread_mutexattr_init(&lock);
    pthread_mutexattr_setpshared(&lock, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&board->lock, &lock);
    pthread_condattr_t changed;
    pthread_condattr_init(&changed);
    pthread_condattr_setpshared(&changed, PTHREAD_PROCESS_SHARED);
    pthread_condattr_setclock(&changed, CLOCK_MONOTONIC);
    pthread_cond_init(&board->changed, &changed);
    board->entries[FILLED] = first_step;
}

RtStream *rt_stream_open(void)
{
    static RtStream stream; /* a note may come at any time until MPI has finished */
    return &stream;
}

void rt_stream_start(RtStream *stream, RtProcess *process, int64_t first_step)
{
    const RtPlace *place = &process->place;
    const RtTable *table = &process->stage->programs[RT_TRAIN].table;
    *stream = (RtStream){process, .first_step = first_step};
    measure_ring(stream, table);
    int64_t board_bytes = rt_aligned(sizeof(Board) + (RELEASED + place->n_ranks) * sizeof(int64_t));
    stream->board = map_shared(process, board_bytes + stream->n_slots * stream->slot_bytes);
    stream->ring = (char *)stream->board + board_bytes;
    if (place->rank == 0 || place->networked)
        start_board(stream->board, first_step);
    rt_notes_listen(RT_NOTE_STREAM, take_note, stream);
    rt_barrier(process->transport);
    if (table->n_actions == 0)
        announce(stream, RELEASED + place->rank, RT_MAX_STEPS);
    if (place->rank != 0)
        return;

    if (first_step > 0)
        printf("the first batch on standard input is for step %" PRId64 "\n", first_step + 1);
    stream->feed = rt_feed_open(process->plan, process->options->resume);
    stream->reader = rt_start_thread(read_batches, stream);
}

/* ---- Steps ---- */

bool rt_stream_is_ready(const RtStream *stream, int64_t wanted)
{
    return stream->board->entries[FILLED] >= wanted || stream->board->entries[ENDED];
}

static void await_change(const RtStream *stream, int64_t wanted)
{
    Board *board = stream->board;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += CHORES_NANOSECONDS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_mutex_lock(&board->lock);
    if (!rt_stream_is_ready(stream, wanted))
        pthread_cond_timedwait(&board->changed, &board->lock, &until);
    pthread_mutex_unlock(&board->lock);
    rt_transport_do_chores(stream->process->transport);
}

[[noreturn]] static void fail_without_batch(const RtStream *stream)
{
    if (*rt_feed_fault(stream->feed))
        rt_fail("%s", rt_feed_fault(stream->feed));
    rt_fail("standard input ended after %" PRId64 " rows, fewer than one batch of %" PRId64,
            stream->spare_rows, batch_rows(stream->process->plan));
}

int64_t rt_stream_admit(RtStream *stream, int64_t wanted, int64_t oldest)
{
    _Atomic int64_t *entries = stream->board->entries;
    int own = RELEASED + stream->process->place.rank;
    if (oldest >= entries[own] + stream->read_ahead)
        announce(stream, own, oldest);
    while (!rt_stream_is_ready(stream, wanted)) {
        if (rt_control_stopping())
            return wanted; /* the stop admits only steps that some process has seen filled */
        await_change(stream, wanted);
    }
    int64_t filled = entries[FILLED];
    if (stream->feed && filled < wanted && filled == stream->first_step && !rt_control_stopping())
        fail_without_batch(stream);
    return rt_least(filled, wanted);
}

void rt_stream_read(const RtStream *stream, int64_t step, int64_t microbatch, int input,
                    void *values)
{
    const RtProcess *process = stream->process;
    int64_t bytes = rt_type_bytes(&process->plan->inputs[input].type);
    Request request = {step % stream->n_slots * stream->slot_bytes + stream->offsets[input] +
                           microbatch * bytes,
                       bytes};
    if (!process->place.networked || process->place.rank == 0) {
        memcpy(values, stream->ring + request.at, bytes);
        return;
    }
    RtTransfer *transfer = rt_network_receive(0, RT_TAG_STREAM, values, bytes);
    rt_notes_send(0, (RtNote){RT_NOTE_STREAM, .numbers = {RT_NONE}, .bytes = sizeof request},
                  &request);
    rt_network_wait(transfer, NULL);
}

static void report_end(const RtStream *stream)
{
    int64_t filled = stream->board->entries[FILLED];
    uint64_t steps = stream->process->options->steps;
    if (*rt_feed_fault(stream->feed))
        rt_fail("%s\n  note: training ended there, after step %" PRId64
                ", and the weights were saved",
                rt_feed_fault(stream->feed), filled);
    if (steps != RT_UNSET && filled < (int64_t)steps)
        rt_fail("standard input ended after step %" PRId64 " of %" PRIu64
                "\n  note: the weights were saved",
                filled, steps);
    if (stream->spare_rows)
        printf("standard input ended with a short batch, which was left out: %" PRId64
               " rows, with batches of %" PRId64 "\n",
               stream->spare_rows, batch_rows(stream->process->plan));
}

void rt_stream_close(RtStream *stream)
{
    if (stream->feed) {
        write_entry(stream->board, ENDED, 1);
        rt_feed_interrupt(stream->feed);
        pthread_join(stream->reader, NULL);
        if (!rt_control_stopping())
            report_end(stream);
        rt_feed_close(stream->feed);
    }
    free(stream->offsets);
}
