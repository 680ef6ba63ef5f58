#include "frontend/help.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "frontend/flags.h"
#include "frontend/json.h"
#include "ir/diagnostic.h"
#include "rtlib/version.h"

[[noreturn]] void usage_error(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    fputs("pipecc: error: ", stderr);
    vfprintf(stderr, pattern, arguments);
    fputs(NOTE "--help shows the usage and lists the flags\n", stderr);
    va_end(arguments);
    exit(2);
}

static void list_commands(FILE *out)
{
    for (Command command = 0; command < N_COMMANDS; command++)
        fprintf(out, "%-6s pipecc %-35s %s\n", command ? "" : "usage:", commands[command].usage,
                commands[command].summary);
    fputs("       pipecc [COMMAND] --help\n       pipecc --version\n", out);
}

[[noreturn]] void show_usage(void)
{
    list_commands(stderr);
    exit(2);
}

[[noreturn]] void show_help(Command command)
{
    const CommandEntry *entry = &commands[command];
    if (command == COMMAND_COMPILE)
        list_commands(stdout);
    else
        printf("usage: pipecc %s\n", entry->usage);
    printf("\n");
    rt_print_wrapped(entry->description, 0, 0);
    for (const FlagGroup *group = command_flags(command); group->title; group++) {
        printf("\n%s:\n", group->title);
        for (int i = 0; i < group->count; i++)
            rt_print_flag(group->flags[i]);
    }
    if (entry->compiles) {
        printf("\n");
        rt_print_wrapped(words_text(flag_choices(FLAG_SCHEDULE)), printf("Schedules: "), 2);
        rt_print_wrapped(words_text(flag_choices(FLAG_DUMP)), printf("Passes: "), 2);
    }
    printf("\nExamples:\n");
    for (const Example *example = entry->examples; example->words; example++)
        printf("  # %s\n  pipecc %s\n", example->purpose, example->words);
    exit(0);
}

[[noreturn]] void show_version(void)
{
    puts("pipecc " PIPECC_VERSION);
    exit(0);
}
