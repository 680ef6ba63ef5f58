/* The files that a run writes: checked before it starts, and replaced only when complete. */
#ifndef RTLIB_FILES_H
#define RTLIB_FILES_H

#include <limits.h>

#include "rtlib/options.h"
#include "rtlib/pipecc_rt.h"

typedef struct {
    char text[PATH_MAX];
} RtPath;

RtPath rt_files_join(const char *folder, const char *name);

/* `writer` is what "needs a file" in a message. One that is `streamed` is written where it is, so
 * it may be a pipe or a device. */
void rt_files_check_writable(const char *writer, const char *path, bool streamed);
/* Ends the run unless each output can be written, and is neither an input nor another output.
 * `folder` is where the weights go without --save. */
void rt_files_check(const RtPlan *plan, const RtOptions *options, const char *folder);

/* Where weights go without --save: a STEM-N.safetensors in the folder that no file has. With
 * `reserve`, it is taken by an empty file, so that a run beside this one cannot choose it too. */
RtPath rt_files_new_name(const char *folder, const char *stem, bool reserve);
/* Where the best weights go: to --save-best, or beside --save, or else to such a new name. */
RtPath rt_files_best(const RtOptions *options, const char *folder, bool reserve);

/* These return false, with errno set, on failure. The first makes the folders above it too. */
bool rt_files_make_folder(const char *path);
bool rt_files_sync_folder(const char *path);

/* Creates an empty file beside `path`, which is removed if the run ends before it is committed. */
RtPath rt_files_temporary(const char *path);
void rt_files_commit(const RtPath *temporary, const char *path);
void rt_files_discard(const RtPath *temporary);

#endif
