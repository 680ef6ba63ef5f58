/* Running stages for what they measure, in a folder that does not outlast the command. */
#ifndef FRONTEND_TEMPORARY_H
#define FRONTEND_TEMPORARY_H

#include "frontend/options.h"

/* It is removed when the command exits. From here on, a request to stop waits for run_apart. */
const char *temporary_folder(void);

/* Runs the stages with nothing on their standard output, and with `setting`, if it is not NULL, as
 * NAME=VALUE in their environment. Ends the command unless they finish well. */
void run_apart(const char *folder, Words words, char *setting);

#endif
