/* The commands: what each is for, which flags it takes, and its examples. */
#ifndef FRONTEND_COMMANDS_H
#define FRONTEND_COMMANDS_H

#include "rtlib/flag_help.h"

typedef enum {
    COMMAND_COMPILE, /* the one that has no word */
    COMMAND_RUN,
    COMMAND_TRAIN,
    COMMAND_VERIFY,
    COMMAND_CONVERT,
    COMMAND_PROFILE,
    COMMAND_OPERATORS,
    N_COMMANDS
} Command;

typedef struct {
    const char *purpose, *words;
} Example;

enum { MOST_EXAMPLES = 4, MOST_BORROWED_FLAGS = 6 };

typedef struct {
    const char *word, *usage, *summary, *description;
    const char *output, *output_meaning; /* of -o */
    bool compiles, runs;                 /* whether it takes all the flags of each kind */
    const char *run_flags[MOST_BORROWED_FLAGS + 1]; /* if it takes only these */
    Example examples[MOST_EXAMPLES + 1];
} CommandEntry;

extern const CommandEntry commands[N_COMMANDS];

/* COMMAND_COMPILE for a word that names no command. */
Command find_command(const char *word);
bool takes_run_flag(Command command, const char *name);

typedef struct {
    const char *title;
    bool shared; /* with other commands */
    int count;
    RtFlagHelp *flags;
} FlagGroup;

/* All that the command takes. After the last group, the title is NULL. */
const FlagGroup *command_flags(Command command);

#endif
