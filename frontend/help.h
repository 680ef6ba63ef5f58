/* What the command says of itself. */
#ifndef FRONTEND_HELP_H
#define FRONTEND_HELP_H

#include "frontend/commands.h"

/* These exit with status 0. The help for COMMAND_COMPILE also lists the other commands. */
[[noreturn]] void show_help(Command command);
[[noreturn]] void show_version(void);
[[noreturn]] void show_man_page(void);
/* The words are a command line without the program, up to the word that is being typed. */
[[noreturn]] void show_completions(int n_words, char *const *words);

/* These exit with status 2. */
[[noreturn]] void show_usage(void);
[[noreturn]] void usage_error(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

#endif
