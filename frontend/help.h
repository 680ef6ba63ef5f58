/* What the command says of its own usage. */
#ifndef FRONTEND_HELP_H
#define FRONTEND_HELP_H

/* The run flags that `pipecc verify` takes. */
#define VERIFY_FLAGS WORDS("--data", "--init", "--steps", "--threads", "--seed", "--no-shuffle")

_Noreturn void show_help(void);
/* These exit with status 2. */
_Noreturn void show_usage(void);
_Noreturn void usage_error(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

/* The names up to the first NULL, and that NULL. */
const char *const *all_names(const char *(*name_at)(int index));

#endif
