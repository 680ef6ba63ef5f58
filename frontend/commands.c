#include "frontend/commands.h"

#include "frontend/flags.h"
#include "frontend/json.h"
#include "ir/arena.h"
#include "rtlib/launch.h"

/* tests/test_help.py runs the examples, in this order. */
const CommandEntry commands[N_COMMANDS] = {
    [COMMAND_COMPILE] =
        {.word = "",
         .usage = "MODEL -o DIR [FLAGS]",
         .summary = "write a model's stages into DIR",
         .description = "Differentiates MODEL, cuts it into stages, and writes C or CUDA for each, "
                        "with plan.json and report.html. MODEL is a model file or an ONNX model. "
                        "A flag overrides the model file's setting.",
         .output = "DIR",
         .output_meaning = "where the stages go",
         .compiles = true,
         .examples = {{"An ONNX export, with a loss attached",
                       "model.onnx --loss cross-entropy --batch 32 -o stages"},
                      {"The best layout for four processes", "model.json --workers 4 -o stages"},
                      {"Two stages, the first of them replicated",
                       "model.json --stages 2 --replicas 2,1 -o stages"},
                      {"What the compiler decided about in-place operators",
                       "model.json -o stages --dump-ir=inplace"}}},
    [COMMAND_RUN] =
        {.word = "run",
         .usage = "run DIR --data FILE [FLAGS]",
         .summary = "build the stages if needed, and run them",
         .description = "Starts a process for each replica of each stage in DIR, and supervises "
                        "them. On SIGINT or SIGTERM, training stops after the step and saves.",
         .runs = true,
         .examples = {{"Train, and keep the weights",
                       "run stages --data train.safetensors --epochs 3 --save weights.safetensors"},
                      {"A run that can be stopped, and continued by the same command",
                       "run stages --data train.safetensors --steps 100 --checkpoint saved "
                       "--resume"},
                      {"Predict", "run stages --data test.safetensors --init weights.safetensors "
                                  "--predict outputs.safetensors"}}},
    [COMMAND_TRAIN] =
        {.word = "train",
         .usage = "train MODEL --data FILE [FLAGS]",
         .summary = "do both, with the flags of both",
         .description = "Compiles MODEL, builds its stages and trains them. A second call rebuilds "
                        "only what has changed.",
         .output = "DIR",
         .output_meaning = "where the stages go (default: MODEL's name, with -stages)",
         .compiles = true,
         .runs = true,
         .examples = {{"Train for an epoch, then evaluate",
                       "train model.json --data train.safetensors --eval-data test.safetensors"},
                      {"Warm the rate up, then let it decay",
                       "train model.json --data train.safetensors --steps 200 --warmup 20 "
                       "--lr-decay cosine"}}},
    [COMMAND_VERIFY] =
        {.word = "verify",
         .usage = "verify DIR --data FILE [FLAGS]",
         .summary = "compare the layout with one plain stage",
         .description =
             "Trains one step with the layout in DIR, and one with a single stage. Lists "
             "the values, gradients and weights that differ, and exits with status 1 "
             "if there are any. The data must be in files.",
         .output = "FILE",
         .output_meaning = "where the dumps go (default: DIR/dump.safetensors)",
         .run_flags = {"--data", "--init", "--steps", "--threads", "--seed", "--no-shuffle"},
         .examples = {{"Check a layout, and save the value 'logits' with its gradient",
                       "verify stages --data train.safetensors --dump logits"}}},
    [COMMAND_CONVERT] =
        {.word = "convert",
         .usage = "convert MODEL -o FILE.json [FLAGS]",
         .summary = "write it as a plain model file",
         .description = "Writes MODEL as plain nodes, with the flags' settings, and any weights "
                        "beside it in FILE.safetensors.",
         .output = "FILE",
         .output_meaning = "the model file to write",
         .compiles = true,
         .examples = {{"Make an export editable",
                       "convert model.onnx --loss cross-entropy --batch 32 -o plain.json"}}},
    [COMMAND_PROFILE] =
        {.word = "profile",
         .usage = "profile MODEL -o FILE.json [FLAGS]",
         .summary = "time its nodes here, for --cluster",
         .description =
             "Trains MODEL for a few steps, and writes each node's time for the planner. "
             "Unless told otherwise, it uses one thread and made-up data.",
         .output = "FILE",
         .output_meaning = "the file for the times",
         .compiles = true,
         .run_flags = {"--data", "--init", "--steps", "--threads"},
         .examples = {{"Measure", "profile model.json -o times.json"},
                      {"Plan with those times",
                       "model.json --workers 4 --cluster times.json -o stages"}}},
    [COMMAND_OPERATORS] = {.word = "operators",
                           .usage = "operators",
                           .summary = "list the operators a model may use",
                           .description = "Prints each built-in operator, with the types of its "
                                          "inputs. Those marked ? are optional.",
                           .examples = {{"Find the convolutions", "operators | grep Conv"}}},
};

Command find_command(const char *word)
{
    for (Command command = COMMAND_RUN; command < N_COMMANDS; command++)
        if (strcmp(word, commands[command].word) == 0)
            return command;
    return COMMAND_COMPILE;
}

bool takes_run_flag(Command command, const char *name)
{
    return commands[command].runs || find_word(name, commands[command].run_flags) >= 0;
}

static void add_topic(FlagGroup *group, Topic topic)
{
    for (const FlagEntry *flag = flag_table; flag < flag_table + N_FLAGS; flag++)
        if (flag->topic == topic && flag->meaning)
            PUSH(permanent, group->flags, group->count,
                 (RtFlagHelp){flag->name, flag->value, flag->meaning});
}

/* A flag of both kinds, such as --lr, is a compile flag wherever there is a compilation. */
static void add_run_flags(FlagGroup *group, Command command)
{
    for (int i = 0; rt_run_flag(i).name; i++) {
        RtFlagHelp flag = rt_run_flag(i);
        if (takes_run_flag(command, flag.name) &&
            !(commands[command].compiles && find_flag(flag.name) >= 0))
            PUSH(permanent, group->flags, group->count, flag);
    }
}

const FlagGroup *command_flags(Command command)
{
    static const char *const titles[N_TOPICS] = {[TOPIC_LAYOUT] = "Layout",
                                                 [TOPIC_CODE] = "Code",
                                                 [TOPIC_TRAINING] = "Training",
                                                 [TOPIC_ONNX] = "ONNX"};
    const CommandEntry *entry = &commands[command];
    FlagGroup own = {.title = "Flags"}, running = {.title = "Running", .shared = true};
    if (command == COMMAND_VERIFY)
        add_topic(&own, TOPIC_OWN);
    if (entry->output)
        PUSH(permanent, own.flags, own.count,
             (RtFlagHelp){"-o", entry->output, entry->output_meaning});
    add_run_flags(entry->runs ? &running : &own, command);

    FlagGroup *groups = NEW(permanent, FlagGroup, N_TOPICS + 2), *next = groups;
    if (own.count)
        *next++ = own;
    for (Topic topic = TOPIC_LAYOUT; entry->compiles && topic < N_TOPICS; topic++) {
        *next = (FlagGroup){.title = titles[topic], .shared = true};
        add_topic(next++, topic);
    }
    if (running.count)
        *next = running;
    return groups;
}
