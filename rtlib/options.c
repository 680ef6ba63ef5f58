/* Parses the flags of a run. The pipecc command links this without the rest of the runtime. */
#include "rtlib/options.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/launch.h"
#include "rtlib/nearest.h"

typedef enum {
    FLAG_SWITCH,
    FLAG_NUMBER,
    FLAG_AMOUNT,
    FLAG_DECAY,
    FLAG_PATH,
    FLAG_FOLDER,
    FLAG_PATHS
} FlagKind;

typedef struct {
    const char *name, *meaning;
    FlagKind kind;
    size_t field;
    bool training_only;
    uint64_t least, most;
} Flag;

#define FIELD(name) .field = offsetof(RtOptions, name)
#define STEP_COUNT .training_only = true, .least = 1, .most = RT_MAX_STEPS

static const Flag flags[] = {
    {"--data",
     "safetensors or .npz with a tensor for each input, a folder of them, or - for standard input; "
     "NAME=FILE for .npy or IDX; NAME=FILE:KEY for one tensor of a file; IDS,LABELS=FILE for "
     "tokens with next-token labels; may be repeated",
     FLAG_PATHS, FIELD(data)},
    {"--eval-data", "data to report loss and accuracy on after training; as --data", FLAG_PATHS,
     FIELD(eval_data), .training_only = true},
    {"--eval-every", "evaluate after every N steps too, and keep the best weights", FLAG_NUMBER,
     FIELD(eval_every), STEP_COUNT},
    {"--save-best", "where those go (default: beside --save, as NAME.best.safetensors)", FLAG_PATH,
     FIELD(save_best), .training_only = true},
    {"--init", "starting weights, as safetensors (default: the model's, or drawn from the seed)",
     FLAG_PATH, FIELD(init)},
    {"--steps", "train for N steps", FLAG_NUMBER, FIELD(steps), .training_only = true,
     .most = RT_MAX_STEPS},
    {"--epochs", "train for N passes over the data (default: 1)", FLAG_NUMBER, FIELD(epochs),
     .training_only = true, .most = RT_MAX_STEPS},
    {"--no-shuffle", "take the rows in the order of the file", FLAG_SWITCH, FIELD(no_shuffle)},
    {"--seed", "for starting weights, row order and dropout (default: 0)", FLAG_NUMBER, FIELD(seed),
     .most = UINT64_MAX},
    {"--lr", "the learning rate (default: the one compiled in)", FLAG_AMOUNT, FIELD(lr),
     .training_only = true},
    {"--weight-decay", "the weight decay (default: the one compiled in)", FLAG_AMOUNT,
     FIELD(weight_decay), .training_only = true},
    {"--warmup", "raise the rate evenly over the first N steps", FLAG_NUMBER, FIELD(warmup),
     .training_only = true, .most = RT_MAX_STEPS},
    {"--lr-decay", "then lower it: cosine, linear or step (default: none)", FLAG_DECAY,
     FIELD(lr_decay), .training_only = true},
    {"--lr-decay-steps", "the decay's length (default: the rest of the run), or that of a step",
     FLAG_NUMBER, FIELD(lr_decay_steps), STEP_COUNT},
    {"--min-lr", "where cosine and linear decay end (default: 0)", FLAG_AMOUNT, FIELD(min_lr),
     .training_only = true},
    {"--lr-factor", "what each step of decay multiplies the rate by (default: 0.1)", FLAG_AMOUNT,
     FIELD(lr_factor), .training_only = true},
    {"--checkpoint", "keep a checkpoint there", FLAG_FOLDER, FIELD(checkpoint),
     .training_only = true},
    {"--checkpoint-every", "make one after every N steps (default: every ten minutes)", FLAG_NUMBER,
     FIELD(checkpoint_every), STEP_COUNT},
    {"--resume", "go on from the checkpoint, if there is one", FLAG_SWITCH, FIELD(resume),
     .training_only = true},
    {"--restarts", "resume by itself, up to N times, when a stage dies", FLAG_NUMBER,
     FIELD(restarts), .training_only = true, .most = 1000000},
    {"--threads", "for each process (default: the processes share out the cores)", FLAG_NUMBER,
     FIELD(threads), .least = 1, .most = RT_MAX_THREADS},
    {"--hostfile", "run on these hosts, through mpiexec", FLAG_PATH, FIELD(hostfile)},
    {"--save", "where the weights go (default: a new file in the stages' folder)", FLAG_PATH,
     FIELD(save), .training_only = true},
    {"--log", "write a line of JSON for each step", FLAG_PATH, FIELD(log), .training_only = true},
    {"--tensorboard", "write curves of the loss, rate, gradient norm and speed", FLAG_FOLDER,
     FIELD(tensorboard), .training_only = true},
    {"--trace", "write where each process's time went, for ui.perfetto.dev", FLAG_PATH,
     FIELD(trace), .training_only = true},
    {"--profile", "print where each stage's time went, node by node", FLAG_SWITCH, FIELD(profile)},
    {"--debug", "name the first node that makes a NaN, and check buffers' lifetimes", FLAG_SWITCH,
     FIELD(debug)},
    {"--predict", "do not train: write the model's outputs for every row", FLAG_PATH,
     FIELD(predict)},
};

const char *const rt_decay_names[] = {"none", "cosine", "linear", "step", NULL};

RtFlagHelp rt_run_flag(int index)
{
    static const char *const values[] = {[FLAG_NUMBER] = "N",      [FLAG_AMOUNT] = "X",
                                         [FLAG_DECAY] = "NAME",    [FLAG_PATH] = "FILE",
                                         [FLAG_FOLDER] = "FOLDER", [FLAG_PATHS] = "FILE"};
    if (index >= (int)(sizeof flags / sizeof *flags))
        return (RtFlagHelp){0};
    return (RtFlagHelp){flags[index].name, values[flags[index].kind], flags[index].meaning};
}

[[noreturn, gnu::format(printf, 1, 2)]] static void usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("pipecc: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n  note: --help lists the flags\n", stderr);
    va_end(arguments);
    exit(2);
}

static const Flag *find_flag(const char *word)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        if (strlen(flags[i].name) == length && strncmp(flags[i].name, word, length) == 0)
            return &flags[i];
    return NULL;
}

int rt_option_length(int n_words, char *const *words)
{
    const Flag *flag = n_words > 0 ? find_flag(words[0]) : NULL;
    if (!flag)
        return 0;
    bool wants_value = flag->kind != FLAG_SWITCH && !strchr(words[0], '=');
    return wants_value && n_words > 1 && strncmp(words[1], "--", 2) != 0 ? 2 : 1;
}

static uint64_t parse_number(const Flag *flag, const char *text)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < flag->least ||
        number > flag->most)
        usage_error("%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag->name,
                    flag->least, flag->most, text);
    return number;
}

static double parse_amount(const Flag *flag, const char *text)
{
    char *end;
    double amount = strtod(text, &end);
    if (*end || !(amount >= 0 && amount <= FLT_MAX))
        usage_error("%s needs a number that is 0 or more, not '%s'", flag->name, text);
    return amount;
}

static RtDecayKind parse_decay(const Flag *flag, const char *text)
{
    RtNearest nearest = {.word = text};
    for (RtDecayKind kind = RT_DECAY_NONE; kind <= RT_DECAY_STEP; kind++) {
        if (strcmp(text, rt_decay_names[kind]) == 0)
            return kind;
        rt_nearest_consider(&nearest, rt_decay_names[kind]);
    }
    usage_error("%s needs cosine, linear, step or none, not '%s'%s", flag->name, text,
                rt_nearest_hint(&nearest).text);
}

static void append(RtWords *words, const char *word)
{
    words->items = reallocarray(words->items, words->count + 1, sizeof *words->items);
    if (!words->items) {
        perror("pipecc: error");
        exit(1);
    }
    words->items[words->count++] = word;
}

static void set_flag(RtOptions *options, const Flag *flag, const char *value)
{
    static const char *const values[] = {[FLAG_NUMBER] = "a number", [FLAG_AMOUNT] = "a number",
                                         [FLAG_DECAY] = "a name",    [FLAG_PATH] = "a file",
                                         [FLAG_FOLDER] = "a folder", [FLAG_PATHS] = "a file"};
    void *field = (char *)options + flag->field;
    if (flag->kind == FLAG_SWITCH) {
        if (value)
            usage_error("%s takes no value", flag->name);
        *(bool *)field = true;
    } else if (!value || !*value) {
        usage_error("%s needs %s", flag->name, values[flag->kind]);
    } else if (flag->kind == FLAG_NUMBER) {
        *(uint64_t *)field = parse_number(flag, value);
    } else if (flag->kind == FLAG_AMOUNT) {
        *(double *)field = parse_amount(flag, value);
    } else if (flag->kind == FLAG_DECAY) {
        *(RtDecayKind *)field = parse_decay(flag, value);
    } else if (flag->kind == FLAG_PATH || flag->kind == FLAG_FOLDER) {
        *(const char **)field = value;
    } else {
        append(field, value);
    }
}

[[noreturn]] static void unknown_flag(const char *word)
{
    char name[RT_LONGEST_COMPARED];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    RtNearest nearest = {.word = name};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        rt_nearest_consider(&nearest, flags[i].name);
    usage_error("'%s' is not a flag of a run%s", word, rt_nearest_hint(&nearest).text);
}

static void need(bool given, const char *flag, bool met, const char *needed)
{
    if (given && !met)
        usage_error("%s needs %s", flag, needed);
}

/* A flag that would do nothing is a mistake, and one that is best found before a long run. */
static void check_companions(const RtOptions *options)
{
    bool by_steps = options->lr_decay == RT_DECAY_STEP, decays = options->lr_decay != RT_DECAY_NONE;
    need(options->checkpoint_every, "--checkpoint-every", options->checkpoint,
         "--checkpoint FOLDER");
    need(options->resume, "--resume", options->checkpoint, "--checkpoint FOLDER");
    need(options->restarts, "--restarts", options->checkpoint, "--checkpoint FOLDER");
    need(options->eval_every, "--eval-every", options->eval_data.count, "--eval-data FILE");
    need(options->save_best, "--save-best", options->eval_every, "--eval-every N");
    need(options->lr_decay_steps, "--lr-decay-steps", decays, "--lr-decay NAME");
    need(by_steps, "--lr-decay step", options->lr_decay_steps, "--lr-decay-steps N");
    need(!isnan(options->lr_factor), "--lr-factor", by_steps, "--lr-decay step");
    need(!isnan(options->min_lr), "--min-lr", decays && !by_steps, "--lr-decay cosine or linear");
    for (int i = 0; i < options->data.count; i++)
        need(options->restarts, "--restarts", strcmp(options->data.items[i], "-") != 0,
             "data in files, since a stage may die halfway through a streamed batch");
}

RtOptions rt_options_parse(int n_words, char *const *words)
{
    RtOptions options = {.steps = RT_UNSET,
                         .epochs = RT_UNSET,
                         .threads = RT_UNSET,
                         .lr = NAN,
                         .weight_decay = NAN,
                         .min_lr = NAN,
                         .lr_factor = NAN};
    const char *training_flag = NULL;
    for (int i = 0, length; i < n_words; i += length) {
        const Flag *flag = find_flag(words[i]);
        if (!flag)
            unknown_flag(words[i]);
        length = rt_option_length(n_words - i, words + i);
        const char *equals = strchr(words[i], '=');
        set_flag(&options, flag, length == 2 ? words[i + 1] : equals ? equals + 1 : NULL);
        if (flag->training_only)
            training_flag = flag->name;
    }
    if (options.steps != RT_UNSET && options.epochs != RT_UNSET)
        usage_error("give --steps or --epochs, not both");
    if (options.predict && training_flag)
        usage_error("--predict does not train, so it cannot go with %s", training_flag);
    if (options.data.count == 0 && options.steps != 0)
        usage_error("a run needs --data FILE");
    check_companions(&options);
    return options;
}

void rt_options_free(RtOptions *options)
{
    free(options->data.items);
    free(options->eval_data.items);
}

void rt_options_check(int n_words, char *const *words)
{
    RtOptions options = rt_options_parse(n_words, words);
    rt_options_free(&options);
}
