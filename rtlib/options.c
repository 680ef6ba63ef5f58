/* Parses the flags of a run. The pipecc command links this without the rest of the runtime. */
#include "rtlib/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/launch.h"

const char rt_options_help[] =
    "  --data FILE          safetensors with a tensor for each input; may be repeated\n"
    "  --data NAME=FILE     an IDX file, gzipped or not, for the input NAME\n"
    "  --eval-data FILE     data to report loss and accuracy on after training; as --data\n"
    "  --init FILE          starting weights, as safetensors (default: drawn from the seed)\n"
    "  --steps N            train for N steps\n"
    "  --epochs N           train for N passes over the data (default: 1)\n"
    "  --no-shuffle         take the rows in the order of the file\n"
    "  --seed N             for starting weights, row order and dropout (default: 0)\n"
    "  --threads N          for each process (default: the processes share out the cores)\n"
    "  --hostfile FILE      run on these hosts, through mpiexec\n"
    "  --save FILE          where the weights go (default: a new file in the stages' folder)\n"
    "  --log FILE           write a line of JSON for each step\n"
    "  --trace FILE         write where each process's time went, for ui.perfetto.dev\n"
    "  --profile            print where each stage's time went, node by node\n"
    "  --debug              name the first node that makes a NaN, and check buffers' lifetimes\n"
    "  --predict FILE       do not train: write the model's outputs for every row\n";

typedef enum { FLAG_SWITCH, FLAG_NUMBER, FLAG_PATH, FLAG_PATHS } FlagKind;

typedef struct {
    const char *name;
    FlagKind kind;
    size_t field;
    bool training_only;
    uint64_t least, most;
} Flag;

#define FIELD(name) .field = offsetof(RtOptions, name)

static const Flag flags[] = {
    {"--data", FLAG_PATHS, FIELD(data)},
    {"--eval-data", FLAG_PATHS, FIELD(eval_data), .training_only = true},
    {"--init", FLAG_PATH, FIELD(init)},
    {"--steps", FLAG_NUMBER, FIELD(steps), .training_only = true, .most = RT_MAX_STEPS},
    {"--epochs", FLAG_NUMBER, FIELD(epochs), .training_only = true, .most = RT_MAX_STEPS},
    {"--no-shuffle", FLAG_SWITCH, FIELD(no_shuffle)},
    {"--seed", FLAG_NUMBER, FIELD(seed), .most = UINT64_MAX},
    {"--threads", FLAG_NUMBER, FIELD(threads), .least = 1, .most = 1024},
    {"--hostfile", FLAG_PATH, FIELD(hostfile)},
    {"--save", FLAG_PATH, FIELD(save), .training_only = true},
    {"--log", FLAG_PATH, FIELD(log), .training_only = true},
    {"--trace", FLAG_PATH, FIELD(trace), .training_only = true},
    {"--profile", FLAG_SWITCH, FIELD(profile)},
    {"--debug", FLAG_SWITCH, FIELD(debug)},
    {"--predict", FLAG_PATH, FIELD(predict)},
};

__attribute__((format(printf, 1, 2))) static _Noreturn void usage_error(const char *format, ...)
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
    void *field = (char *)options + flag->field;
    if (flag->kind == FLAG_SWITCH) {
        if (value)
            usage_error("%s takes no value", flag->name);
        *(bool *)field = true;
    } else if (!value || !*value) {
        usage_error("%s needs %s", flag->name, flag->kind == FLAG_NUMBER ? "a number" : "a file");
    } else if (flag->kind == FLAG_NUMBER) {
        *(uint64_t *)field = parse_number(flag, value);
    } else if (flag->kind == FLAG_PATH) {
        *(const char **)field = value;
    } else {
        append(field, value);
    }
}

RtOptions rt_options_parse(int n_words, char *const *words)
{
    RtOptions options = {.steps = RT_UNSET, .epochs = RT_UNSET, .threads = RT_UNSET};
    const char *training_flag = NULL;
    for (int i = 0, length; i < n_words; i += length) {
        const Flag *flag = find_flag(words[i]);
        if (!flag)
            usage_error("'%s' is not a flag of a run", words[i]);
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
