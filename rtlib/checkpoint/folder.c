/* A checkpoint is renamed to partial before it is removed, so that one with a plain name is whole
 * whenever the run is killed. */
#include "rtlib/checkpoint/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rtlib/support.h"

#define PARTIAL ".partial"
/* The stages of a run that was just killed take a moment to go. */
#define LOCK_ATTEMPTS 100
#define LOCK_MICROSECONDS 30000

[[noreturn]] static void fail_to_write(const char *folder)
{
    rt_fail("%s: cannot write checkpoints there: %m", folder);
}

RtPath rt_checkpoint_path(const char *folder, int64_t step, bool partial)
{
    RtText name = {""};
    rt_text_append(&name, "step-%" PRId64 "%s", step, partial ? PARTIAL : "");
    return rt_files_join(folder, name.text);
}

RtPath rt_checkpoint_file(const RtPath *checkpoint, const char *name)
{
    RtText file = {""};
    rt_text_append(&file, "%s.safetensors", name);
    return rt_files_join(checkpoint->text, file.text);
}

static void remove_partial(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(descriptor, entry->d_name, 0);
    if (listing)
        closedir(listing);
    remove(path); /* of a link, only the link */
}

/* Removes what is partial, and the checkpoints before `step`. */
static void remove_before(const char *folder, int64_t step)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int64_t whole = rt_checkpoint_step(entry->d_name, "");
        RtPath path = rt_files_join(folder, entry->d_name);
        RtPath partial = rt_checkpoint_path(folder, whole, true);
        if (rt_checkpoint_step(entry->d_name, PARTIAL))
            remove_partial(path.text);
        else if (whole && whole < step && rename(path.text, partial.text) == 0)
            remove_partial(partial.text);
    }
    if (listing)
        closedir(listing);
}

void rt_checkpoint_tidy(const char *folder)
{
    remove_before(folder, 0);
}

RtPath rt_checkpoint_begin(const char *folder, int64_t step)
{
    RtPath partial = rt_checkpoint_path(folder, step, true);
    if (mkdir(partial.text, 0777) != 0)
        fail_to_write(folder);
    return partial;
}

int rt_checkpoint_claim(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        fail_to_write(folder);
    /* Any other error means a file system without locks, which is no reason not to train. */
    for (int attempt = 1; flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         attempt++) {
        if (attempt == LOCK_ATTEMPTS)
            rt_fail("%s: another run is keeping its checkpoints there", folder);
        usleep(LOCK_MICROSECONDS);
    }
    rt_checkpoint_tidy(folder);
    remove_partial(rt_checkpoint_begin(folder, 1).text);
    return descriptor;
}

void rt_checkpoint_commit(const char *folder, int64_t step)
{
    RtPath partial = rt_checkpoint_path(folder, step, true);
    if (!rt_files_sync_folder(partial.text) ||
        rename(partial.text, rt_checkpoint_path(folder, step, false).text) != 0 ||
        !rt_files_sync_folder(folder))
        fail_to_write(folder);
    remove_before(folder, step);
}
