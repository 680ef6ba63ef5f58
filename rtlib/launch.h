/* What the pipecc command needs of the runtime: its flags, and running a folder of stages. */
#ifndef RTLIB_LAUNCH_H
#define RTLIB_LAUNCH_H

#include "rtlib/flag_help.h"

/* The flags of a run, from 0. After the last, the name is NULL. */
RtFlagHelp rt_run_flag(int index);
/* What --lr-decay takes. It ends with NULL. */
extern const char *const rt_decay_names[];

static inline void rt_print_run_flags(void)
{
    for (int i = 0; rt_run_flag(i).name; i++)
        rt_print_flag(rt_run_flag(i));
}

/* How many words the run flag at words[0] spans, its value included; 0 if it is not a run flag. */
int rt_option_length(int n_words, char *const *words);

/* Exits with status 2 and a message unless the words are a sound set of run flags. */
void rt_options_check(int n_words, char *const *words);

/* Builds the folder if needed, then starts and supervises its processes. Returns the exit status.
 */
int rt_launch(const char *folder, int n_words, char *const *words);

#endif
