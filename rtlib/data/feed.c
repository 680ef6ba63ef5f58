/* Reads one safetensors file at a time from standard input, and deals out its rows. */
#include "rtlib/data/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "rtlib/attempt.h"
#include "rtlib/control.h"
#include "rtlib/data/columns.h"

#define MAX_FILE_BYTES (INT64_C(1) << 36)
#define CHUNK_BYTES (1 << 20) /* the most that Linux lets a user's pipe hold, by default */
#define PATIENCE_MILLISECONDS 500

struct RtFeed {
    const RtPlan *plan;
    int interruption;
    bool mid_way;
    RtMessage fault;

    char *buffer;
    int64_t capacity, start, end; /* the bytes from `start` to `end` are read and not yet used */

    int64_t n_files;
    RtText label; /* the newest file's, in messages */
    RtSafetensors file;
    RtArray *arrays; /* indexed like RtPlan.inputs */
    int64_t rows, rows_used;
};

static void make_room(RtFeed *feed, int64_t size)
{
    if (feed->start + size <= feed->capacity)
        return;
    feed->end -= feed->start;
    memmove(feed->buffer, feed->buffer + feed->start, feed->end);
    feed->start = 0;
    feed->capacity = rt_most(feed->capacity, size);
    char *grown = realloc(feed->buffer, feed->capacity);
    if (!grown)
        rt_fail("%s needs %s of memory", feed->label.text, rt_bytes_text(size).text);
    feed->buffer = grown;
}

/* The next `size` bytes, which stay unused. NULL if the end comes first. */
static const char *look(RtFeed *feed, int64_t size)
{
    make_room(feed, size);
    while (feed->end - feed->start < size) {
        struct pollfd sources[] = {{STDIN_FILENO, .events = POLLIN},
                                   {feed->interruption, .events = POLLIN}};
        rt_control_note_progress(); /* a wait for the writer, however long, is no stall */
        if (poll(sources, 2, PATIENCE_MILLISECONDS) <= 0)
            continue;
        if (sources[1].revents)
            return NULL;
        ssize_t got = read(STDIN_FILENO, feed->buffer + feed->end, feed->capacity - feed->end);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            rt_fail("cannot read standard input: %m");
        if (got == 0)
            return NULL;
        feed->end += rt_most(got, 0);
    }
    return feed->buffer + feed->start;
}

/* The size of the file that starts here; 0 if the end comes first, and negative if none does. */
static int64_t measure_file(RtFeed *feed)
{
    const char *bytes = look(feed, RT_SAFETENSORS_START);
    if (bytes && !rt_safetensors_recognize(bytes, RT_SAFETENSORS_START))
        return -1;
    bytes = bytes ? look(feed, rt_safetensors_header_end(bytes)) : NULL;
    return bytes ? rt_safetensors_end(bytes) : 0;
}

static void find_arrays(RtFeed *feed)
{
    const RtTaskPlan *task = &feed->plan->tasks[RT_TRAIN];
    const RtArray *first = NULL;
    for (int i = 0; i < task->n_inputs; i++) {
        const RtInput *input = &feed->plan->inputs[task->inputs[i]];
        RtArray *array = &feed->arrays[task->inputs[i]];
        if (!input->batched)
            continue;
        if (!rt_safetensors_find(&feed->file, input->name, array))
            rt_input_fail_missing(input, feed->label.text, input->name, feed->file.tensors, "");
        rt_input_check_shape(input, array);
        rt_array_check_values(array, input->type.element);
        first = first ? first : array;
        feed->rows = first->dims[0];
        if (array->dims[0] != feed->rows)
            rt_fail("%s: tensor '%s' has %" PRId64 " rows, but '%s' has %" PRId64, array->file,
                    array->name, array->dims[0], first->name, feed->rows);
    }
    feed->rows_used = 0;
}

/* Leaves no file open at a clean end, and fails at any other. */
static void open_next_file(void *context)
{
    RtFeed *feed = context;
    int64_t size;
    /* Values can look like the start of a header, but not like a whole one that lists some. */
    while ((size = measure_file(feed)) < 0 && feed->mid_way)
        feed->start++;
    feed->mid_way = false;
    if (size < 0)
        rt_fail("%s: is not safetensors\n"
                "  note: the program that writes the batches must print to standard error",
                feed->label.text);
    if (size > MAX_FILE_BYTES)
        rt_fail("%s: is larger than the limit of 64 GiB", feed->label.text);

    const char *bytes = size > 0 ? look(feed, size) : NULL;
    if (!bytes && feed->end > feed->start)
        rt_fail("%s: is cut short", feed->label.text);
    if (!bytes)
        return;
    feed->file = rt_safetensors_read(feed->label.text, bytes, size);
    feed->start += size;
    find_arrays(feed);
}

/* A fault only ends the stream, so that the training so far is saved. */
static bool next_file(RtFeed *feed)
{
    rt_safetensors_close(&feed->file);
    feed->file = (RtSafetensors){0};
    feed->label = (RtText){""};
    rt_text_append(&feed->label, "standard input, batch %" PRId64, ++feed->n_files);
    return rt_attempt(open_next_file, feed, &feed->fault) && feed->file.tensors;
}

int64_t rt_feed_read(RtFeed *feed, int64_t rows, char *batch, const int64_t *offsets)
{
    int64_t done = 0;
    while (done < rows && (feed->rows_used < feed->rows || next_file(feed))) {
        int64_t count = rt_least(rows - done, feed->rows - feed->rows_used);
        for (int i = 0; i < feed->plan->n_inputs; i++) {
            const RtInput *input = &feed->plan->inputs[i];
            int64_t size = rt_input_row_size(input);
            if (feed->arrays[i].format)
                rt_array_read(&feed->arrays[i], feed->rows_used * size, count * size,
                              input->type.element,
                              batch + offsets[i] + done * rt_input_row_bytes(input));
        }
        done += count;
        feed->rows_used += count;
    }
    return done;
}

RtFeed *rt_feed_open(const RtPlan *plan, bool mid_way)
{
    if (isatty(STDIN_FILENO))
        rt_fail("'--data -' reads batches from standard input, which is a terminal\n"
                "  note: pipe them in, as in 'python batches.py | pipecc run ...'");
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, CHUNK_BYTES);
    RtFeed *feed = rt_allocate(1, sizeof *feed);
    *feed = (RtFeed){
        .plan = plan,
        .interruption = eventfd(0, EFD_CLOEXEC),
        .mid_way = mid_way,
        .buffer = rt_allocate(CHUNK_BYTES, 1),
        .capacity = CHUNK_BYTES,
        .arrays = rt_allocate(plan->n_inputs, sizeof *feed->arrays),
    };
    if (feed->interruption < 0)
        rt_fail("cannot read standard input: %m");
    return feed;
}

void rt_feed_interrupt(RtFeed *feed)
{
    eventfd_write(feed->interruption, 1);
}

const char *rt_feed_fault(const RtFeed *feed)
{
    return feed->fault.text;
}

void rt_feed_close(RtFeed *feed)
{
    rt_safetensors_close(&feed->file);
    close(feed->interruption);
    free(feed->arrays);
    free(feed->buffer);
    free(feed);
}
