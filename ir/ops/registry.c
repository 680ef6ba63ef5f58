/* Finds the operators that a model may name. */
#include <string.h>

#include "ir/ops/ops.h"

static const Op *const *const families[] = {
    arithmetic_ops, trigonometry_ops, activation_ops, logic_ops,     reduce_ops, rank_ops,
    shape_ops,      rearrange_ops,    generate_ops,   join_ops,      gather_ops, scatter_ops,
    matmul_ops,     einsum_ops,       conv_ops,       pool_ops,      resize_ops, norm_ops,
    softmax_ops,    attention_ops,    rotary_ops,     recurrent_ops, loss_ops,   random_ops};

const Op *op_at(int index)
{
    for (int family = 0; family < LENGTH(families); family++)
        for (const Op *const *op = families[family]; *op; op++)
            if (index-- == 0)
                return *op;
    return NULL;
}

const char *op_suggestion(const Model *model, const char *name)
{
    Suggestion suggestion = {.word = name};
    suggestion_consider_keys(&suggestion, &model->operators);
    for (int i = 0; op_at(i); i++)
        suggestion_consider(&suggestion, op_at(i)->name);

    return suggestion_text(&suggestion);
}

const Op *op_find(const char *name)
{
    for (int family = 0; family < LENGTH(families); family++)
        for (const Op *const *op = families[family]; *op; op++)
            if (strcmp((*op)->name, name) == 0)
                return *op;
    return NULL;
}

const Op *model_operator(const Model *model, const char *name)
{
    const Op *own = table_get(&model->operators, name);
    return own ? own : op_find(name);
}
