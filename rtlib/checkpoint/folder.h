/* The folder of --checkpoint. A checkpoint is written as step-N.partial, and committed by renaming
 * that to step-N. Only then does the one before it go. Of the stages, only rank 0 comes here. */
#ifndef RTLIB_CHECKPOINT_FOLDER_H
#define RTLIB_CHECKPOINT_FOLDER_H

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/files.h"

/* N if the name is "step-N" and then the suffix; otherwise 0. */
static inline int64_t rt_checkpoint_step(const char *name, const char *suffix)
{
    const char *digits = name + strlen("step-");
    if (strncmp(name, "step-", strlen("step-")) != 0 || !isdigit((unsigned char)*digits) ||
        *digits == '0')
        return 0;
    char *end;
    int64_t step = strtoll(digits, &end, 10);
    return strcmp(end, suffix) == 0 ? step : 0;
}

/* The step of the newest checkpoint, or 0. Inline, since the launcher asks too. */
static inline int64_t rt_checkpoint_newest(const char *folder)
{
    int64_t newest = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int64_t step = rt_checkpoint_step(entry->d_name, "");
        newest = step > newest ? step : newest;
    }
    if (listing)
        closedir(listing);
    return newest;
}

/* Ends the run unless it can write in the folder, and no other run does. It is
 * this run's until the descriptor that is returned is closed. */
int rt_checkpoint_claim(const char *folder);

RtPath rt_checkpoint_path(const char *folder, int64_t step, bool partial);
/* NAME.safetensors in a checkpoint. */
RtPath rt_checkpoint_file(const RtPath *checkpoint, const char *name);

/* Returns the new, empty step-N.partial. */
RtPath rt_checkpoint_begin(const char *folder, int64_t step);
/* Its files must have been synced. */
void rt_checkpoint_commit(const char *folder, int64_t step);
/* Removes whatever is partial. */
void rt_checkpoint_tidy(const char *folder);

#endif
