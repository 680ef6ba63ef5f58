#include "frontend/flags.h"

#include <string.h>

#include "frontend/json.h"
#include "frontend/model_file.h"
#include "frontend/settings.h"
#include "ir/arena.h"
#include "ir/target.h"
#include "passes/passes.h"

const FlagEntry flag_table[N_FLAGS] = {
    [FLAG_DUMPED] = {"--dump", TOPIC_OWN, "NAME",
                     "save this value or parameter, and its gradient; may be repeated"},
    [FLAG_TOLERANCE] = {"--tolerance", TOPIC_OWN, "X",
                        "the largest relative error (default: 0.001 for f32)"},
    [FLAG_FOLDER] = {"-o", TOPIC_OWN, "PATH", NULL},
    [FLAG_STAGES] = {"--stages", TOPIC_LAYOUT, "N",
                     "let the compiler cut the model into N stages (default: 2)"},
    [FLAG_CUTS] = {"--cuts", TOPIC_LAYOUT, "NODE,...", "cut after these nodes, or calls of blocks"},
    [FLAG_REPLICAS] = {"--replicas", TOPIC_LAYOUT, "R",
                       "processes for every stage, or R0,R1,... for each (default: 1)"},
    [FLAG_SCHEDULE] = {"--schedule", TOPIC_LAYOUT, "NAME",
                       "the order of forwards and backwards (default: auto)"},
    [FLAG_RECOMPUTE] = {"--recompute", TOPIC_LAYOUT, "MODE",
                        "never, except-last, always or auto (default: auto)"},
    [FLAG_MEMORY] = {"--memory", TOPIC_LAYOUT, "SIZE",
                     "the most that one process may use, such as 512M or 2GiB"},
    [FLAG_BATCH] = {"--batch", TOPIC_TRAINING, "B", "rows in a step"},
    [FLAG_MICROBATCH] = {"--microbatch", TOPIC_TRAINING, "B",
                         "rows in a microbatch (default: the batch)"},
    [FLAG_CHANNEL_SLOTS] = {"--channel-slots", TOPIC_LAYOUT, "N",
                            "messages that fit between two processes (default: as needed)"},
    [FLAG_TARGET] = {"--target", TOPIC_CODE, "NAME",
                     "where the stages run: cpu or cuda (default: cpu)"},
    [FLAG_PRECISION] = {"--precision", TOPIC_CODE, "NAME",
                        "f32, bf16, or for cuda also tf32 (default: f32)"},
    [FLAG_WORKERS] = {"--workers", TOPIC_LAYOUT, "N",
                      "let the compiler choose stages, replicas and schedule for N processes"},
    [FLAG_CLUSTER] = {"--cluster", TOPIC_LAYOUT, "FILE",
                      "the devices and links to plan for, or a profile"},
    [FLAG_DUMP_FORMAT] = {"--dump-format", TOPIC_CODE, "NAME",
                          "how --dump-ir prints: text, or dot for Graphviz (default: text)"},
    [FLAG_FREEZE] = {"--freeze", TOPIC_TRAINING, "PATTERN",
                     "do not train the parameters that match, such as 'encoder.*'"},
    [FLAG_TRAIN] = {"--train", TOPIC_TRAINING, "PATTERN",
                    "train those that match; given first, it freezes all others"},
    [FLAG_NO_DECAY] = {"--no-decay", TOPIC_TRAINING, "PATTERN",
                       "spare the parameters that match from weight decay"},
    [FLAG_DIM] = {"--dim", TOPIC_ONNX, "NAME=SIZE", "the size of an open axis"},
    [FLAG_LOSS] = {"--loss", TOPIC_ONNX, "NAME",
                   "cross-entropy, mse or bce, or the name of an output that is the loss"},
    [FLAG_LOSS_OUTPUT] = {"--loss-output", TOPIC_ONNX, "NAME",
                          "the output that the loss judges (default: the first)"},
    [FLAG_LABEL] = {"--label", TOPIC_ONNX, "NAME",
                    "the name of the labels in the data (default: label)"},
    [FLAG_CLASS_AXIS] = {"--class-axis", TOPIC_ONNX, "N",
                         "1 or -1 (default: -1 for an output of three axes, otherwise 1)"},
    [FLAG_IGNORE_INDEX] = {"--ignore-index", TOPIC_ONNX, "N",
                           "a label that does not count (default: -100)"},
    [FLAG_LABEL_SMOOTHING] = {"--label-smoothing", TOPIC_ONNX, "X",
                              "the share of the target that is spread over all classes"},
    [FLAG_CLIP_NORM] = {"--clip-norm", TOPIC_TRAINING, "X",
                        "the largest norm of the whole gradient"},
    [FLAG_OPTIMIZER] = {"--optimizer", TOPIC_TRAINING, "NAME", "sgd, adam or adamw (default: sgd)"},
    [FLAG_LR] = {"--lr", TOPIC_TRAINING, "X", "the learning rate (default: 0.001)"},
    [FLAG_MOMENTUM] = {"--momentum", TOPIC_TRAINING, "X", "for sgd"},
    [FLAG_BETAS] = {"--betas", TOPIC_TRAINING, "X,Y", "for adam and adamw"},
    [FLAG_EPS] = {"--eps", TOPIC_TRAINING, "X", "for adam and adamw"},
    [FLAG_WEIGHT_DECAY] = {"--weight-decay", TOPIC_TRAINING, "X",
                           "as PyTorch applies it for the optimizer"},
    [FLAG_DUMP] = {"--dump-ir", TOPIC_CODE, "[=PASS]",
                   "print the IR after every pass, or after one"},
    [FLAG_SYNC_BATCHNORM] = {"--sync-batchnorm", TOPIC_TRAINING, NULL,
                             "normalize over the microbatches that replicas run side by side"},
    [FLAG_DEFERRED_BATCHNORM] = {"--deferred-batchnorm", TOPIC_TRAINING, NULL,
                                 "take running statistics from the whole batch"},
    [FLAG_TRAINING_MODE] = {"--training-mode", TOPIC_ONNX, NULL,
                            "train the batch norms and dropout of an export in evaluation mode"},
};

int find_flag(const char *name)
{
    for (int flag = 0; flag < N_FLAGS; flag++)
        if (strcmp(flag_table[flag].name, name) == 0)
            return flag;
    return -1;
}

/* The names up to the first NULL, and that NULL. */
static const char *const *all_names(const char *(*name_at)(int index))
{
    const char **names = NULL;
    int count = 0;
    do {
        const char *name = name_at(count);
        PUSH(permanent, names, count, name);
    } while (names[count - 1]);
    return names;
}

static const char *target_name(int index)
{
    return index < N_TARGETS ? targets[index].name : NULL;
}

const char *const *flag_choices(Flag flag)
{
    static const char *const precisions[] = {"f32", "tf32", "bf16", NULL};
    static const char *const formats[] = {"text", "dot", NULL};
    switch (flag) {
    case FLAG_SCHEDULE:
        return all_names(schedule_name);
    case FLAG_RECOMPUTE:
        return recompute_choices();
    case FLAG_TARGET:
        return all_names(target_name);
    case FLAG_PRECISION:
        return precisions;
    case FLAG_DUMP:
        return all_names(pass_name);
    case FLAG_DUMP_FORMAT:
        return formats;
    case FLAG_LOSS:
        return arena_copy(permanent, LOSS_NAMES, 1, sizeof LOSS_NAMES);
    case FLAG_OPTIMIZER:
        return arena_copy(permanent, OPTIMIZER_NAMES, 1, sizeof OPTIMIZER_NAMES);
    default:
        return NULL;
    }
}
