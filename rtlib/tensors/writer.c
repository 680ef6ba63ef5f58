/* The safetensors writer. Every process works out the same layout; rank 0 writes the header.
 * Hosts may share no files, so under MPI the others send rank 0 their parts too. */
#include "rtlib/tensors/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/files.h"
#include "rtlib/objection.h"
#include "rtlib/transport/notes.h"

#define MOST_NOTES_UNDER_WAY 8
#define WORTH_SYNCING (1 << 20) /* bytes */

struct RtWriter {
    RtProcess *process;
    bool named; /* by the user */
    RtPath path, temporary;
    bool remote; /* the file is rank 0's alone to write */
    int descriptor;
    RtHeader header;
};

static void write_at(const RtWriter *writer, int64_t offset, const void *bytes, int64_t size)
{
    for (int64_t done = 0, written; done < size; done += written) {
        written =
            pwrite(writer->descriptor, (const char *)bytes + done, size - done, offset + done);
        if (written < 0) {
            rt_object("%s: cannot write it: %m", writer->path.text);
            return;
        }
    }
    /* Sets the disk going, so that little is left for the fsync, which reports any error. */
    if (size >= WORTH_SYNCING)
        sync_file_range(writer->descriptor, offset, size, SYNC_FILE_RANGE_WRITE);
}

static void send_part(int64_t offset, const char *bytes, int64_t size)
{
    for (int64_t done = 0; done < size; done += RT_NOTE_BYTES) {
        RtNote note = {RT_NOTE_WRITE, .numbers = {offset + done},
                       .bytes = rt_least(RT_NOTE_BYTES, size - done)};
        rt_notes_expect(1);
        rt_notes_send(0, note, bytes + done);
        rt_notes_await(MOST_NOTES_UNDER_WAY);
    }
}

static void take_part(void *writer, const RtNote *note, const void *bytes)
{
    write_at(writer, note->numbers[0], bytes, note->bytes);
    rt_notes_answer(note->from);
}

static void open_file(RtWriter *writer)
{
    const RtPlace *place = &writer->process->place;
    writer->remote = place->networked && place->rank != 0;
    if (writer->remote)
        return;
    if (place->rank == 0)
        writer->temporary = rt_files_temporary(writer->path.text);
    if (!place->networked)
        rt_process_tell(writer->process, &writer->temporary, sizeof writer->temporary);
    writer->descriptor = open(writer->temporary.text, O_WRONLY | O_CLOEXEC);
    if (writer->descriptor < 0)
        rt_fail("%s: cannot write it: %m", writer->path.text);
}

void rt_writer_free(void *context)
{
    RtWriter *writer = context;
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    rt_header_free(&writer->header);
    free(writer);
}

RtWriter *rt_writer_open(RtProcess *process, const char *path, int n_entries,
                         const RtEntry *entries)
{
    RtWriter *writer = rt_allocate(1, sizeof *writer);
    writer->process = process;
    writer->named = path != NULL;
    writer->descriptor = RT_NONE;
    RT_ON_FAILURE(rt_writer_free, writer);
    if (path)
        snprintf(writer->path.text, sizeof writer->path.text, "%s", path);
    else
        writer->path = rt_files_new_name(process->place.folder, "weights", false);
    open_file(writer);
    if (process->place.networked) {
        rt_notes_listen(RT_NOTE_WRITE, take_part, writer);
        rt_barrier(process->transport);
    }
    writer->header = rt_header_make(writer->path.text, n_entries, entries);
    if (process->place.rank == 0)
        write_at(writer, 0, writer->header.bytes, writer->header.size);
    return writer;
}

void rt_writer_put(const RtWriter *writer, int entry, int64_t offset, const void *bytes,
                   int64_t size)
{
    offset += writer->header.size + writer->header.starts[entry];
    if (writer->remote)
        send_part(offset, bytes, size);
    else
        write_at(writer, offset, bytes, size);
}

void rt_writer_close(RtWriter *writer, bool keep, const char *contents)
{
    const RtPlace *place = &writer->process->place;
    if (place->networked) {
        rt_notes_await(0);
        rt_barrier(writer->process->transport);
    }
    if (!writer->remote && keep && fsync(writer->descriptor) != 0)
        rt_object("%s: cannot write it: %m", writer->path.text);
    if (!writer->remote && close(writer->descriptor) != 0)
        rt_object("%s: cannot write it: %m", writer->path.text);
    writer->descriptor = RT_NONE;
    keep &= rt_hearing_close(writer->process, NULL);
    if (place->rank == 0 && keep) {
        if (!writer->named)
            writer->path = rt_files_new_name(place->folder, "weights", true);
        rt_files_commit(&writer->temporary, writer->path.text);
        if (!place->embedded)
            printf("saved %s to %s\n", contents, writer->path.text);
    } else if (place->rank == 0) {
        rt_files_discard(&writer->temporary);
    }
    rt_writer_free(writer);
}
