/* Cross-entropy, from scores or from log-probabilities. */
#include <float.h>
#include <inttypes.h>

#include "ir/ops/ops.h"

enum { REDUCE_MEAN, REDUCE_SUM, REDUCE_NONE };

static Node *is_label(Builder *b, const Node *scores, Node *labels)
{
    return ir_binary(b, &op_equal, ir_iota(b, scores->type, 1), labels);
}

static Node *of_label(Builder *b, Node *scores, Node *labels)
{
    return ir_sum(b, ir_mask(b, is_label(b, scores, labels), scores), AXIS(1));
}

/* Surprisal(scores, labels, peak, log total) is each label's loss, with the share `real` of the
 * target spread over all classes. The last two inputs carry no gradient: the rule takes softmax
 * minus the target in a single sweep. */
static Node *surprisal_expand(Builder *b, Node *node)
{
    Node *scores = node->inputs[0], *picked = of_label(b, scores, node->inputs[1]);
    if (node->args.real != 0)
        picked =
            ir_add(b, picked,
                   ir_scale(b, ir_sub(b, ir_mean(b, scores, AXIS(1)), picked), node->args.real));
    return ir_add(b, ir_sub(b, node->inputs[2], picked), node->inputs[3]);
}

static Node *surprisal_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *scores = y->inputs[0];
    double smoothing = y->args.real;
    Node *shifted = ir_sub(b, scores, y->inputs[2]);
    Node *probability = ir_unary(b, &op_exp, ir_sub(b, shifted, y->inputs[3]));
    Node *target = ir_cast(b, is_label(b, scores, y->inputs[1]), F32);
    if (smoothing != 0)
        target = ir_with(b, &op_add, ir_scale(b, target, 1 - smoothing),
                         smoothing / (double)scores->type.dims[1]);
    return ir_mul(b, ir_sub(b, probability, target), dy);
}

static const Op op_surprisal = {
    .name = "Surprisal", .expand = surprisal_expand, .grad = surprisal_grad};

static Node *surprisal(Builder *b, Call *call, Node *labels)
{
    Node *scores = call->inputs[0];
    double smoothing = call_real(b, call, "label_smoothing", 0);
    if (!(smoothing >= 0 && smoothing <= 1) || (smoothing != 0 && call->inputs[2]))
        ir_fail(
            b, "attribute 'label_smoothing' must be from 0 to 1, and cannot go with class weights");
    Node *fixed = ir_stop_gradient(b, scores);
    Node *peak = ir_max(b, fixed, AXIS(1));
    Node *total = ir_sum(b, ir_unary(b, &op_exp, ir_sub(b, fixed, peak)), AXIS(1));
    Node *inputs[] = {scores, labels, peak, ir_unary(b, &op_log, total)};
    return ir_node(b, &op_surprisal, peak->type, 4, inputs, (Args){.real = smoothing});
}

/* The mean weighs every counted label of the step equally, so its divisor belongs to the step. */
static Node *step_average(Builder *b, Node *losses, Node *weights)
{
    Node *sum = ir_total(b, losses);
    if (!weights)
        return ir_scale(b, sum, 1.0 / (double)type_count(losses->type));
    Node *counted = ir_total(b, weights);
    Node *divisor = ir_node(b, &op_step_mean, counted->type, 1, &counted, (Args){0});
    Node *factor = ir_unary(b, &op_reciprocal, divisor);
    return ir_mul(b, sum, ir_mask(b, ir_cast(b, divisor, BOOL), factor));
}

static void classify(Builder *b, Call *call, Node *(*loss_of)(Builder *, Call *, Node *labels))
{
    Node *scores = call->inputs[0], *class_weights = call->inputs[2];
    if (scores->type.rank < 2)
        ir_fail(b, "the scores must have rows and classes");
    int64_t classes = scores->type.dims[1], ignored = call_int(b, call, "ignore_index", 0);
    bool ignores = call_has(call, "ignore_index");
    Node *labels = ir_check_indices(b, call->inputs[1], classes, false, ignores ? &ignored : NULL);
    if (labels->type.rank != scores->type.rank - 1 ||
        !same_shape((labels = ir_unsqueeze(b, labels, AXIS(1)))->type,
                    type_reduced(scores->type, AXIS(1))))
        ir_fail(b, "the labels must have the shape of the scores without axis 1, the classes");
    if (class_weights && !same_shape(class_weights->type, (Type){F32, 1, {classes}}))
        ir_fail(b, "input 2 must hold one weight for each of the %" PRId64 " classes", classes);

    Node *losses = loss_of(b, call, labels), *weights = NULL;
    if (class_weights) {
        weights = ir_gather(b, class_weights, ir_with(b, &op_max, labels, 0), 0);
        losses = ir_mul(b, losses, weights);
    }
    if (ignores) {
        Node *counted = ir_with(b, &op_greater_or_equal, labels, 0);
        weights = weights ? ir_mask(b, counted, weights) : ir_cast(b, counted, F32);
        losses = ir_mask(b, counted, losses);
    }
    int reduction =
        call_choice(b, call, "reduction", (const char *[]){"mean", "sum", "none", NULL});
    if (reduction == REDUCE_MEAN)
        call->outputs[0] = step_average(b, losses, weights);
    else
        call->outputs[0] =
            reduction == REDUCE_SUM ? ir_total(b, losses) : ir_squeeze(b, losses, AXIS(1));
    call->classes = (Classes){scores, labels};
}

static void cross_entropy_build(Builder *b, Call *call)
{
    classify(b, call, surprisal);
    if (call->node->n_outputs > 1)
        call->outputs[1] = ir_log_softmax(b, call->inputs[0], 1);
}

static Node *negative_likelihood(Builder *b, Call *call, Node *labels)
{
    return ir_unary(b, &op_neg, of_label(b, call->inputs[0], labels));
}

static void likelihood_build(Builder *b, Call *call)
{
    classify(b, call, negative_likelihood);
}

const Op *const loss_ops[] = {&(const Op){.name = "SoftmaxCrossEntropyLoss",
                                          .signature = "FI?F",
                                          .remark = "Also takes the attribute label_smoothing.",
                                          .build = cross_entropy_build},
                              &(const Op){.name = "NegativeLogLikelihoodLoss",
                                          .signature = "FI?F",
                                          .build = likelihood_build},
                              NULL};
