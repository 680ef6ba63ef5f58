/* What the pipecc command needs of the runtime: its flags, and running a folder of stages. */
#ifndef RTLIB_LAUNCH_H
#define RTLIB_LAUNCH_H

#include "rtlib/flag_help.h"

#define RT_RUN_USAGE "usage: %s --data FILE [FLAGS]\n"

/* The flags of a run, from 0. After the last, the name is NULL. */
RtFlagHelp rt_run_flag(int index);
/* What --lr-decay takes. It ends with NULL. */
extern const char *const rt_decay_names[];

/* If the arguments ask for help, prints the usage of `command` and a run's flags. */
static inline bool rt_answer_help(const char *command, int argc, char *const *argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") != 0 && strcmp(argv[i], "-h") != 0)
            continue;
        printf(RT_RUN_USAGE "\n", command);
        for (int flag = 0; rt_run_flag(flag).name; flag++)
            rt_print_flag(rt_run_flag(flag));
        return true;
    }
    return false;
}

/* How many words the run flag at words[0] spans, its value included; 0 if it is not a run flag. */
int rt_option_length(int n_words, char *const *words);

/* Exits with status 2 and a message unless the words are a sound set of run flags. */
void rt_options_check(int n_words, char *const *words);

/* Builds the folder if needed, then starts and supervises its processes. Returns the exit status.
 */
int rt_launch(const char *folder, int n_words, char *const *words);

#endif
