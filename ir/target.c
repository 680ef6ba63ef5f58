#include "ir/target.h"

#include <string.h>

#include "ir/ops/attention.h"

/* Pooling gains nothing from a CPU's bf16 instructions, which multiply. */
static const char *cpu_bf16_function(const Node *call)
{
    static const char *const functions[] = {"rt_matmul", "rt_conv", "rt_conv_input_grad",
                                            "rt_conv_filter_grad"};
    for (int i = 0; i < LENGTH(functions); i++)
        if (strcmp(call->op->library->function, functions[i]) == 0)
            return format("%s_bf16", functions[i]);
    return NULL;
}

static const char *cuda_bf16_function(const Node *call)
{
    return call->op->library->narrows ? call->op->library->function : NULL;
}

const Target targets[N_TARGETS] = {
    [TARGET_CPU] = {.name = "cpu",
                    .filter = LAYOUT_FILTER,
                    .packs_weights = true,
                    .bf16_function = cpu_bf16_function,
                    .attend = attend_on_cpu},
    [TARGET_CUDA] = {.name = "cuda",
                     .filter = LAYOUT_CHANNELS_LAST,
                     .has_epilogues = true,
                     .has_tf32 = true,
                     .sums_in_trees = true,
                     .has_streams = true,
                     .pads_rows = true,
                     .bf16_function = cuda_bf16_function,
                     .attend = attend_on_cuda},
};

const char *call_function(const Target *target, const Node *call)
{
    bool is_narrow = call->n_inputs > 0 && call->inputs[0]->type.element == BF16;
    return is_narrow ? target->bf16_function(call) : call->op->library->function;
}
