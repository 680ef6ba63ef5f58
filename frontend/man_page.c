/* `pipecc --man-page` prints pipecc(1), from the tables that the help is printed from. */
#include <stdlib.h>

#include "frontend/flags.h"
#include "frontend/help.h"
#include "frontend/json.h"
#include "ir/arena.h"
#include "ir/table.h"
#include "rtlib/version.h"

static const char beginning[] =
    ".TH PIPECC 1 \"\" \"pipecc " PIPECC_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
    ".SH NAME\npipecc \\- compile a model into a training pipeline\n";

static const char ending[] =
    ".SH EXIT STATUS\n"
    ".TP\n0\nSuccess.\n"
    ".TP\n1\nBad input, something unsupported, or a failed run.\n"
    ".TP\n2\nBad usage.\n"
    ".TP\n128 + N\nStopped by signal N, after saving.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B CC\nThe C compiler that builds the stages.\n"
    ".TP\n.B PIPECC_MPI\nopenmpi or mpich, where both are installed.\n"
    ".TP\n.B PIPECC_TIMEOUT\n"
    "The seconds without progress that end a run across hosts or on GPUs (default: 600).\n"
    ".SH FILES\nUnder the prefix that pipecc is installed in, such as /usr:\n"
    ".TP\n.I share/doc/pipecc\nThe manual. Start with README.md.\n"
    ".TP\n.I share/pipecc/models\nModels to start from.\n"
    ".TP\n.I share/pipecc/model.schema.json\nThe JSON Schema of model files.\n"
    ".SH SEE ALSO\n.BR cmake (1),\n.BR mpiexec (1)\n";

/* To roff, a plain - is a hyphen and a plain ' a quotation mark, which no shell would take. */
static const char *roff(const char *text)
{
    const char *escaped = "";
    for (const char *c = text; *c; c++)
        escaped = format("%s%s", escaped,
                         *c == '-'    ? "\\-"
                         : *c == '\'' ? "\\(aq"
                                      : format("%c", *c));
    return escaped;
}

static void print_flags(const FlagGroup *group)
{
    printf(".SS %s\n", group->title);
    for (const RtFlagHelp *flag = group->flags; flag < group->flags + group->count; flag++) {
        printf(".TP\n\\fB%s\\fR", roff(flag->name));
        if (flag->value)
            printf("%s\\fI%s\\fR", *flag->value == '[' ? "" : " ", flag->value);
        printf("\n\\&%s\n", roff(flag->meaning));
        int known = find_flag(flag->name);
        if (known == FLAG_SCHEDULE || known == FLAG_DUMP)
            printf(".br\nOne of: %s\n", roff(words_text(flag_choices((Flag)known))));
    }
}

/* `printed` has the titles of the shared groups of flags that an earlier command has listed. */
static void print_command(Command command, Table *printed)
{
    const CommandEntry *entry = &commands[command];
    printf(".SH \"pipecc %s\"\n%s\n", roff(entry->usage), roff(entry->description));
    const char *earlier = "";
    for (const FlagGroup *group = command_flags(command); group->title; group++) {
        if (table_get(printed, group->title))
            earlier = format("%s%s%s", earlier, *earlier ? ", " : "", group->title);
        else
            print_flags(group);
        if (group->shared)
            table_set(printed, group->title, printed);
    }
    if (*earlier)
        printf(".PP\nIt also takes the flags above, under %s.\n", earlier);
    puts(".SS Examples");
    for (const Example *example = entry->examples; example->words; example++)
        printf(".TP\n%s:\n.B pipecc %s\n", roff(example->purpose), roff(example->words));
}

[[noreturn]] void show_man_page(void)
{
    printf("%s.SH SYNOPSIS\n", beginning);
    for (Command command = 0; command < N_COMMANDS; command++)
        printf(".B pipecc\n%s\n.br\n", roff(commands[command].usage));
    puts(".B pipecc\n[COMMAND] \\-\\-help\n.br\n.B pipecc\n\\-\\-version");
    Table printed = {.arena = permanent};
    for (Command command = 0; command < N_COMMANDS; command++)
        print_command(command, &printed);
    fputs(ending, stdout);
    exit(0);
}
