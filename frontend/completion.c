/* `pipecc --complete WORD...` serves the scripts in share/completion. It prints what the last word
 * could become, one to a line, with a tab before any description. The line ":files" asks the shell
 * to offer files too. */
#include <stdlib.h>

#include "frontend/flags.h"
#include "frontend/help.h"
#include "frontend/json.h"
#include "ir/arena.h"
#include "rtlib/launch.h"

static void offer(const char *typed, const char *word, const char *description)
{
    if (strncmp(word, typed, strlen(typed)) == 0)
        printf("%s%s%s\n", word, *description ? "\t" : "", description);
}

static const RtFlagHelp *flag_named(Command command, const char *name)
{
    for (const FlagGroup *group = command_flags(command); group->title; group++)
        for (int i = 0; i < group->count; i++)
            if (strcmp(group->flags[i].name, name) == 0)
                return &group->flags[i];
    return NULL;
}

/* `before` is the part of the word that is not the value. */
static void offer_values(const char *typed, const char *before, const RtFlagHelp *flag)
{
    const char *const *choices = NULL;
    if (strcmp(flag->name, "--lr-decay") == 0)
        choices = rt_decay_names;
    else if (find_flag(flag->name) >= 0)
        choices = flag_choices((Flag)find_flag(flag->name));
    for (; choices && *choices; choices++)
        offer(typed, format("%s%s", before, *choices), "");
    if (find_word(flag->value, WORDS("FILE", "FOLDER", "DIR")) >= 0)
        puts(":files");
}

static void offer_flags(const char *typed, Command command)
{
    for (const FlagGroup *group = command_flags(command); group->title; group++)
        for (int i = 0; i < group->count; i++)
            offer(typed, group->flags[i].name, group->flags[i].meaning);
    offer(typed, "--help", "show the flags, and examples");
    offer(typed, "--version", "show the version");
}

[[noreturn]] void show_completions(int n_words, char *const *words)
{
    const char *typed = n_words > 0 ? words[n_words - 1] : "";
    Command command = n_words > 1 ? find_command(words[0]) : COMMAND_COMPILE;
    const RtFlagHelp *previous = n_words > 1 ? flag_named(command, words[n_words - 2]) : NULL;
    const RtFlagHelp *own = flag_named(command, format("%.*s", (int)strcspn(typed, "="), typed));
    if (previous && previous->value && *previous->value != '[') {
        offer_values(typed, "", previous);
    } else if (own && own->value && strchr(typed, '=')) {
        offer_values(typed, format("%s=", own->name), own);
    } else if (*typed == '-') {
        offer_flags(typed, command);
    } else if (command != COMMAND_OPERATORS) {
        for (Command other = COMMAND_RUN; n_words <= 1 && other < N_COMMANDS; other++)
            offer(typed, commands[other].word, commands[other].summary);
        puts(":files");
    }
    exit(0);
}
