#include "frontend/help.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "frontend/json.h"
#include "ir/diagnostic.h"
#include "passes/passes.h"
#include "rtlib/launch.h"

static const char usage[] =
    "usage: pipecc MODEL -o DIR [COMPILE FLAGS]        write a model's stages into DIR\n"
    "       pipecc run DIR --data FILE [RUN FLAGS]     build them if needed, and run them\n"
    "       pipecc train MODEL --data FILE [FLAGS]     do both, with the flags of both\n"
    "       pipecc verify DIR --data FILE [FLAGS]      compare its layout with one plain stage\n"
    "       pipecc convert MODEL -o FILE.json          write it as a plain model file, with "
    "weights\n"
    "       pipecc profile MODEL -o FILE.json          time its kernels here, for --cluster\n"
    "       pipecc operators                           list the operators a model may use\n";

static const char compile_help[] =
    "  -o DIR               where the stages go (default for train: MODEL's name + -stages)\n"
    "  --stages N           let the compiler cut the model into N stages (default: 2)\n"
    "  --cuts NODE,...      cut after these nodes, or calls of blocks\n"
    "  --replicas R         processes for every stage, or R0,R1,... for each (default: 1)\n"
    "  --workers N          let the compiler choose stages, replicas and schedule for N processes\n"
    "  --cluster FILE       the devices and links to plan for, or a profile\n"
    "  --schedule NAME      the order of forwards and backwards (default: auto)\n"
    "  --recompute MODE     never, except-last, always or auto (default: auto)\n"
    "  --memory SIZE        the most that one process may use, such as 512M or 2GiB\n"
    "  --batch B            rows in a step\n"
    "  --microbatch B       rows in a microbatch (default: the batch)\n"
    "  --sync-batchnorm     normalize over the microbatches that replicas run side by side\n"
    "  --deferred-batchnorm take running statistics from the whole batch\n"
    "  --channel-slots N    messages that fit between two processes (default: as needed)\n"
    "  --target NAME        where the stages run: cpu or cuda (default: cpu)\n"
    "  --precision NAME     f32, bf16, or for cuda also tf32 (default: f32)\n"
    "  --dump-ir[=PASS]     print the IR after every pass, or after one\n"
    "  --dump-format NAME   text, or dot for Graphviz (default: text)\n"
    "  --freeze PATTERN     do not train the parameters that match, such as 'encoder.*'\n"
    "  --train PATTERN      train those that match; given first, it freezes all others\n"
    "  --optimizer NAME     sgd, adam or adamw (default: sgd)\n"
    "  --lr X               the learning rate (default: 0.001)\n"
    "  --momentum X         for sgd\n"
    "  --betas X,Y          for adam and adamw\n"
    "  --eps X              for adam and adamw\n"
    "  --weight-decay X     as PyTorch applies it for the optimizer\n"
    "  --no-decay PATTERN   spare the parameters that match from weight decay\n"
    "  --clip-norm X        the largest norm of the whole gradient\n"
    "For a graph from ONNX:\n"
    "  --dim NAME=SIZE      the size of an open axis\n"
    "  --loss NAME          cross-entropy, mse or bce, or the name of an output that is the loss\n"
    "  --loss-output NAME   the output that the loss judges (default: the first)\n"
    "  --label NAME         the name of the labels in the data (default: label)\n"
    "  --class-axis N       1 or -1 (default: -1 for an output of three axes, otherwise 1)\n"
    "  --ignore-index N     a label that does not count (default: -100)\n"
    "  --label-smoothing X  the share of the target that is spread over all classes\n"
    "  --training-mode      train the batch norms and dropout of an export in evaluation mode\n";

static const char verify_help[] =
    "  --dump NAME          save this value or parameter, and its gradient; may be repeated\n"
    "  -o FILE              where those go (default: DIR/dump.safetensors)\n"
    "  --tolerance X        the largest relative error (default: 0.001 for f32)\n";

_Noreturn void usage_error(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    fputs("pipecc: error: ", stderr);
    vfprintf(stderr, pattern, arguments);
    fputs(NOTE "--help shows the usage and lists the flags\n", stderr);
    va_end(arguments);
    exit(2);
}

const char *const *all_names(const char *(*name_at)(int index))
{
    const char **names = NULL;
    int count = 0;
    do {
        const char *name = name_at(count);
        PUSH(permanent, names, count, name);
    } while (names[count - 1]);
    return names;
}

_Noreturn void show_help(void)
{
    printf("%s\nCompile flags, which override the model file:\n%s\nRun flags:\n%s\n", usage,
           compile_help, rt_options_help);
    printf("Flags of verify, beside %s:\n%s\n", words_text(VERIFY_FLAGS), verify_help);
    printf("Schedules: %s\n", words_text(all_names(schedule_name)));
    printf("Passes: %s\n", words_text(all_names(pass_name)));
    exit(0);
}

_Noreturn void show_usage(void)
{
    fprintf(stderr, "%s--help lists the flags\n", usage);
    exit(2);
}
