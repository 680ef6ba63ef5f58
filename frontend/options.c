#include "frontend/options.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "frontend/flag_keys.h"
#include "frontend/flag_values.h"
#include "frontend/flags.h"
#include "frontend/help.h"
#include "frontend/json.h"
#include "frontend/model_file.h"
#include "frontend/settings.h"
#include "ir/arena.h"
#include "ir/diagnostic.h"
#include "passes/passes.h"
#include "rtlib/launch.h"

void add_word(Words *words, const char *word)
{
    PUSH(permanent, words->items, words->count, format("%s", word));
}

static void parse_replicas(const char *flag, const char *text, Settings *settings)
{
    const char **items = parse_list(flag, text, &settings->n_replicas);
    settings->replicas = NEW(permanent, int, settings->n_replicas);
    for (int i = 0; i < settings->n_replicas; i++)
        settings->replicas[i] = (int)parse_count(flag, items[i], MAX_PROCESSES);
}

static void set_value(Options *options, Flag flag, const char *value)
{
    Settings *settings = &options->overrides.settings;
    const char *name = flag_table[flag].name;
    switch (flag) {
    case FLAG_DUMPED:
        for (int i = 0; i < options->dumped.count; i++)
            if (strcmp(options->dumped.items[i], value) == 0)
                usage_error("%s names %s twice", name, quoted(value));
        add_word(&options->dumped, value);
        break;
    case FLAG_TOLERANCE:
        options->tolerance = parse_positive(name, value);
        break;
    case FLAG_FOLDER:
        *(options->command == COMMAND_VERIFY ? &options->dump_path : &options->folder) = value;
        break;
    case FLAG_STAGES:
        settings->n_stages = (int)parse_count(name, value, MAX_PROCESSES);
        break;
    case FLAG_CUTS:
        settings->cuts = parse_list(name, value, &settings->n_cuts);
        break;
    case FLAG_REPLICAS:
        parse_replicas(name, value, settings);
        break;
    case FLAG_SCHEDULE:
        settings->schedule = schedule_name(parse_choice(name, value, flag_choices(flag)));
        break;
    case FLAG_RECOMPUTE:
        settings->recompute = (RecomputeMode)parse_choice(name, value, flag_choices(flag));
        break;
    case FLAG_MEMORY:
        settings->memory = parse_byte_size(value);
        if (!settings->memory)
            usage_error("%s needs " SIZE_EXAMPLE ", not %s", name, quoted(value));
        break;
    case FLAG_BATCH:
        settings->batch = parse_count(name, value, MAX_BATCH);
        break;
    case FLAG_MICROBATCH:
        settings->microbatch = parse_count(name, value, MAX_BATCH);
        break;
    case FLAG_CHANNEL_SLOTS:
        settings->channel_slots = (int)parse_count(name, value, MAX_MICROBATCHES);
        break;
    case FLAG_TARGET:
        settings->target = (TargetKind)parse_choice(name, value, flag_choices(flag));
        break;
    case FLAG_PRECISION:
        settings->precision = (Precision)parse_choice(name, value, flag_choices(flag));
        break;
    case FLAG_WORKERS:
        settings->workers = (int)parse_count(name, value, MAX_PROCESSES);
        break;
    case FLAG_CLUSTER:
        settings->cluster.path = value;
        break;
    case FLAG_DUMP:
        options->dump = pass_name(parse_choice(name, value, flag_choices(flag)));
        break;
    case FLAG_DUMP_FORMAT:
        settings->dumps_dot = parse_choice(name, value, flag_choices(flag));
        break;
    case FLAG_FREEZE:
    case FLAG_TRAIN:
        PUSH(permanent, options->overrides.rules, options->overrides.n_rules,
             (FreezeRule){value, flag == FLAG_FREEZE});
        break;
    default:
        if (!flag_table[flag].value)
            usage_error("%s takes no value", name);
        set_key(options->overrides.keys, flag, value);
    }
}

static void set_switch(Options *options, Flag flag)
{
    if (flag == FLAG_DUMP)
        options->dump = "";
    else if (flag == FLAG_SYNC_BATCHNORM)
        options->overrides.settings.sync_batchnorm = true;
    else if (flag == FLAG_DEFERRED_BATCHNORM)
        options->overrides.settings.deferred_batchnorm = true;
    else if (flag == FLAG_TRAINING_MODE)
        json_object_set_new(options->overrides.keys, "training_mode", json_true());
    else
        usage_error("%s needs a value", flag_table[flag].name);
}

[[noreturn]] static void unknown_flag(const char *name)
{
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < N_FLAGS; i++)
        suggestion_consider(&suggestion, flag_table[i].name);
    for (int i = 0; rt_run_flag(i).name; i++)
        suggestion_consider(&suggestion, rt_run_flag(i).name);
    usage_error("unknown flag %s%s", quoted(name), suggestion_text(&suggestion));
}

static bool takes_folder(const Options *options)
{
    return options->command == COMMAND_RUN || options->command == COMMAND_VERIFY;
}

static const char *absolute(const char *path)
{
    char folder[PATH_MAX];
    return *path == '/' || !getcwd(folder, sizeof folder) ? path : format("%s/%s", folder, path);
}

static void add_run_flag(Options *options, const char *name, int length, char *const *words)
{
    if (!takes_run_flag(options->command, name))
        usage_error("%s is a flag of `pipecc run` and `pipecc train`", name);
    if (options->command == COMMAND_VERIFY && strcmp(name, "--data") == 0 &&
        find_word(words[length - 1], WORDS("-", "--data=-")) >= 0)
        usage_error("`pipecc verify` reads its data several times, so it needs a file");
    if (strcmp(words[0], "--debug") == 0) /* it chooses other stages, which need no telling */
        options->debug = true;
    else
        for (int i = 0; i < length; i++)
            add_word(&options->run_words, words[i]);
}

static bool is_for_verify(Flag flag)
{
    return flag == FLAG_DUMPED || flag == FLAG_TOLERANCE;
}

static bool is_for_compiling(Flag flag)
{
    return !is_for_verify(flag) && flag != FLAG_FOLDER;
}

/* The value of --dump-ir is optional, so only an = can give it. */
static bool takes_next_word(Flag flag)
{
    return flag_table[flag].value && flag != FLAG_DUMP;
}

/* Returns how many words the flag spans. */
static int parse_flag(Options *options, int n_words, char *const *words)
{
    const char *name = format("%.*s", (int)strcspn(words[0], "="), words[0]);
    int length = rt_option_length(n_words, words), flag = find_flag(name);
    /* A flag of both kinds, such as --lr, is compiled in wherever there is a compilation. */
    if (length && (options->command == COMMAND_RUN || flag < 0)) {
        add_run_flag(options, name, length, words);
        return length;
    }

    if (flag < 0)
        unknown_flag(name);
    if (is_for_verify(flag) && options->command != COMMAND_VERIFY)
        usage_error("%s is a flag of `pipecc verify`%s", name,
                    flag == FLAG_DUMPED ? "; did you mean '--dump-ir'?" : "");
    if (options->command == COMMAND_RUN ||
        (options->command == COMMAND_VERIFY && is_for_compiling(flag)))
        usage_error("%s is fixed when the model is compiled; give it to `pipecc MODEL` or "
                    "`pipecc train`",
                    name);
    const char *equals = strchr(words[0], '=');
    bool takes_next =
        !equals && takes_next_word(flag) && n_words > 1 && strncmp(words[1], "--", 2) != 0;
    const char *value = takes_next ? words[1] : equals ? equals + 1 : "";
    if (*value)
        set_value(options, (Flag)flag, value);
    else
        set_switch(options, (Flag)flag);
    if (is_for_compiling(flag) && flag != FLAG_DUMP && flag != FLAG_DUMP_FORMAT)
        add_word(&options->recipe,
                 format("%s=%s", name, flag == FLAG_CLUSTER ? absolute(value) : value));
    return takes_next ? 2 : 1;
}

static void set_operand(Options *options, const char *word)
{
    const char **operand = takes_folder(options) ? &options->folder : &options->model;
    if (!*word)
        usage_error("an argument is empty");
    if (*operand)
        usage_error("unexpected %s after %s", quoted(word), quoted(*operand));
    *operand = word;
    add_word(&options->recipe, absolute(word));
}

static void complete(Options *options)
{
    if (takes_folder(options) && !options->folder)
        usage_error("`pipecc %s` needs the folder of a compiled model",
                    commands[options->command].word);
    if (options->dump_path && !options->dumped.count)
        usage_error("-o is where the dumps go, so it needs --dump NAME");
    if (!takes_folder(options) && !options->model)
        usage_error("no model file was given");
    if (options->command == COMMAND_COMPILE && !options->folder)
        usage_error("give -o DIR, the folder for the stages of %s", quoted(options->model));
    if (options->command == COMMAND_CONVERT && !options->folder)
        usage_error("give -o FILE.json, the model file to write");
    if (options->command == COMMAND_PROFILE && !options->folder)
        usage_error("give -o FILE.json, the file for the times");
    if (options->overrides.settings.n_stages && options->overrides.settings.n_cuts)
        usage_error("give --stages or --cuts, not both");
    const Settings *settings = &options->overrides.settings;
    if (settings->workers && (settings->n_stages || settings->n_cuts ||
                              (settings->n_replicas && !settings->sync_batchnorm)))
        usage_error("--workers chooses the stages and the replicas, so give one or the others");
    if (settings->dumps_dot && !options->dump)
        usage_error("--dump-format needs --dump-ir or --dump-ir=PASS");
    if (!options->folder)
        options->folder = format("%s-stages", file_stem(options->model));
    if (commands[options->command].runs || options->command == COMMAND_VERIFY)
        rt_options_check(options->run_words.count, options->run_words.items);
}

static Command parse_command(const char *word)
{
    Command command = find_command(word);
    Suggestion suggestion = {.word = word};
    for (Command other = COMMAND_RUN; other < N_COMMANDS; other++)
        suggestion_consider(&suggestion, commands[other].word);
    const char *hint = suggestion_text(&suggestion);
    if (command == COMMAND_COMPILE && *hint && !strpbrk(word, "-./") && access(word, F_OK) != 0)
        usage_error("%s is no command and no file%s", quoted(word), hint);
    return command;
}

/* Returns only if the words ask for something else. */
static void describe_self(int n_words, char *const *words)
{
    if (n_words < 1)
        show_usage();
    if (strcmp(words[0], "--complete") == 0)
        show_completions(n_words - 1, words + 1);
    if (strcmp(words[0], "--man-page") == 0)
        show_man_page();
    for (int i = 0; i < n_words; i++) {
        if (find_word(words[i], WORDS("--help", "-h")) >= 0)
            show_help(find_command(words[i == 0 && n_words > 1]));
        if (strcmp(words[i], "--version") == 0)
            show_version();
    }
}

Options options_parse(int n_words, char *const *words)
{
    describe_self(n_words, words);
    Options options = {
        .command = parse_command(words[0]),
        .overrides = {.settings.recompute = N_RECOMPUTE_MODES, .keys = json_object()}};
    if (options.command == COMMAND_OPERATORS) {
        if (n_words > 1)
            usage_error("`pipecc operators` takes no arguments");
        return options;
    }
    for (int i = options.command == COMMAND_COMPILE ? 0 : 1; i < n_words;) {
        if (words[i][0] == '-')
            i += parse_flag(&options, n_words - i, words + i);
        else
            set_operand(&options, words[i++]);
    }
    complete(&options);
    return options;
}
