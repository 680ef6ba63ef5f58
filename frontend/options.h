/* The command line. Bad usage ends the program with status 2, and --help with status 0. */
#ifndef FRONTEND_OPTIONS_H
#define FRONTEND_OPTIONS_H

#include "frontend/commands.h"
#include "frontend/model_file.h"

typedef struct {
    int count;
    char **items;
} Words;

void add_word(Words *words, const char *word);

typedef struct {
    Command command;
    const char *model, *folder;
    const char *dump; /* as compile() takes it */
    Overrides overrides;
    Words run_words;
    Words recipe; /* the model and the flags that shape its stages, with absolute paths */
    bool debug;
    Words dumped; /* these three for `pipecc verify` */
    const char *dump_path;
    double tolerance;
} Options;

Options options_parse(int n_words, char *const *words);

#endif
