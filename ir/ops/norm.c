/* Normalisation layers. */
#include <inttypes.h>

#include "ir/target.h"

enum { WIDEST_RESPONSE = 1024 };

static void replica_mean_describe(const Node *node, FILE *out)
{
    fprintf(out, "    .count = %" PRId64 ",\n", type_count(node->type));
}

static const Library replica_mean_library = {.function = "rt_mean_of_replicas",
                                             .descriptor = "RtReplicaMean",
                                             .describe = replica_mean_describe};
const Op op_replica_mean = {
    .name = "ReplicaMean", .kind = OP_CALL, .library = &replica_mean_library};

/* Groups are averaged channel by channel first, which suits channels-last data. */
static Node *shared_mean(Builder *b, Node *x, Normalization how)
{
    Node *mean = ir_mean(b, x, how.axes);
    if (how.groups) {
        Type grouped = {F32, 3, {x->type.dims[0], how.groups, x->type.dims[1] / how.groups}};
        Node *of_group = ir_mean(b, ir_reshape(b, mean, grouped), AXIS(2));
        mean = ir_reshape(b, ir_expand(b, of_group, grouped), mean->type);
    }
    return how.across_replicas ? ir_node(b, &op_replica_mean, mean->type, 1, &mean, (Args){0})
                               : mean;
}

/* Normalize(x, 1/deviation, mean), without the mean if it does not centre. Its statistics carry no
 * gradient, because its own rule accounts for them in two sweeps. */
static Node *normalize_expand(Builder *b, Node *node)
{
    Node *x = node->inputs[0];
    return ir_mul(b, node->n_inputs > 2 ? ir_sub(b, x, node->inputs[2]) : x, node->inputs[1]);
}

Normalization normalization_of(const Node *node)
{
    const int64_t *ints = node->args.ints;
    return (Normalization){(Axes)ints[0], ints[1], ints[2], node->n_inputs > 2,
                           .epsilon = node->args.real};
}

static Node *normalize_grad(Builder *b, Node *y, Node *dy, int input)
{
    Normalization how = normalization_of(y);
    Node *drift = how.centres ? shared_mean(b, dy, how) : NULL;
    Node *stretch = shared_mean(b, ir_mul(b, dy, y), how);
    Node *centred = drift ? ir_sub(b, dy, drift) : dy;
    return ir_mul(b, ir_sub(b, centred, ir_mul(b, y, stretch)), y->inputs[1]);
}

const Op op_normalize = {.name = "Normalize", .expand = normalize_expand, .grad = normalize_grad};

static Node *inverse_deviation(Builder *b, Node *variance, double epsilon)
{
    return ir_unary(b, &op_reciprocal,
                    ir_unary(b, &op_sqrt, ir_with(b, &op_add, variance, epsilon)));
}

typedef struct {
    Node *mean, *variance, *normalized;
} Moments;

static Moments normalize(Builder *b, Node *x, Normalization how)
{
    Moments m = {0};
    Node *deviation = ir_stop_gradient(b, x);
    if (how.centres)
        m.mean = shared_mean(b, deviation, how);
    if (how.centres && !how.in_one_sweep)
        deviation = ir_sub(b, deviation, m.mean);
    m.variance = shared_mean(b, ir_mul(b, deviation, deviation), how);
    if (how.in_one_sweep)
        m.variance = ir_with(b, &op_max, ir_sub(b, m.variance, ir_mul(b, m.mean, m.mean)), 0);
    Node *inputs[] = {x, inverse_deviation(b, m.variance, how.epsilon), m.mean};
    Args args = INTS(how.axes, how.groups, how.across_replicas);
    args.real = how.epsilon;
    m.normalized = ir_node(b, &op_normalize, x->type, 2 + how.centres, inputs, args);
    return m;
}

Node *ir_normalize(Builder *b, Node *x, Normalization how)
{
    return normalize(b, x, how).normalized;
}

static Node *affine(Builder *b, const Call *call, Node *x, Node *scale, Node *bias)
{
    suggest_init(scale, INIT_CONSTANT, 1);
    suggest_init(bias, INIT_CONSTANT, 0);
    Node *y = ir_recognise(b, call, ir_mul(b, x, scale));
    y = bias ? ir_add(b, y, bias) : y;
    if (!same_shape(y->type, x->type))
        ir_fail(b, "the scale and the bias must broadcast to input 0");
    return y;
}

/* An input with a value for each channel, shaped to broadcast over input 0. */
static Node *per_channel(Builder *b, const Call *call, int input)
{
    Type x = call->inputs[0]->type;
    if (x.rank < 2)
        ir_fail(b, "input 0 must have rows and channels");
    if (!same_shape(call->inputs[input]->type, (Type){F32, 1, {x.dims[1]}}))
        ir_fail(b, "input %d must hold one value for each of the %" PRId64 " channels", input,
                x.dims[1]);
    return ir_reshape(b, call->inputs[input], type_reduced(x, ~AXIS(1)));
}

static Axes trailing_axes(Builder *b, Call *call)
{
    int rank = call->inputs[0]->type.rank;
    call_only(b, call, "stash_type", elements[F32].onnx);
    return ALL_AXES(rank) & ~ALL_AXES(call_axis(b, call, rank, -1));
}

static void layer_norm_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    Axes axes = trailing_axes(b, call);
    double epsilon = call_real(b, call, "epsilon", 1e-5);
    Node *normalized =
        ir_normalize(b, x, (Normalization){axes, .centres = true, .epsilon = epsilon});
    call->outputs[0] = affine(b, call, normalized, call->inputs[1], call->inputs[2]);
    if (call->node->n_outputs > 1) {
        call->outputs[1] = ir_mean(b, x, axes);
        Node *deviation = ir_sub(b, x, call->outputs[1]);
        Node *variance = ir_mean(b, ir_mul(b, deviation, deviation), axes);
        call->outputs[2] = inverse_deviation(b, variance, epsilon);
    }
}

static void rms_norm_build(Builder *b, Call *call)
{
    Normalization how = {.axes = trailing_axes(b, call)};
    how.epsilon = call_real(b, call, "epsilon", 1e-5);
    call->outputs[0] =
        affine(b, call, ir_normalize(b, call->inputs[0], how), call->inputs[1], NULL);
}

static Node *normalize_images(Builder *b, Call *call, int64_t groups)
{
    Node *x = call->inputs[0], *scale = per_channel(b, call, 1), *bias = per_channel(b, call, 2);
    Normalization how = {ALL_AXES(x->type.rank) & ~ALL_AXES(2), groups, .centres = true,
                         .epsilon = call_real(b, call, "epsilon", 1e-5)};
    return affine(b, call, ir_normalize(b, x, how), scale, bias);
}

static void instance_norm_build(Builder *b, Call *call)
{
    call->outputs[0] = normalize_images(b, call, 0);
}

static void group_norm_build(Builder *b, Call *call)
{
    int64_t groups = call_count(b, call, "num_groups"), channels = call->inputs[0]->type.dims[1];
    call_only(b, call, "stash_type", elements[F32].onnx);
    if (channels % groups)
        ir_fail(b, "attribute 'num_groups' must divide the %" PRId64 " channels", channels);
    for (int i = 1; call->node->opset < 21 && i <= 2; i++) { /* they had a value for each group */
        Node *column = ir_reshape(b, call->inputs[i], (Type){F32, 2, {groups, 1}});
        column = ir_expand(b, column, (Type){F32, 2, {groups, channels / groups}});
        call->inputs[i] = ir_reshape(b, column, (Type){F32, 1, {channels}});
    }
    call->outputs[0] = normalize_images(b, call, groups);
}

static void mean_variance_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    List listed = call_list(b, call, "axes");
    Axes axes =
        ir_axes(b, listed.count < 0 ? (List){3, (const int64_t[]){0, 2, 3}} : listed, x->type.rank);
    /* ONNX adds 1e-9 to the deviation. */
    call->outputs[0] = ir_normalize(b, x, (Normalization){axes, .centres = true, .epsilon = 1e-18});
}

static void local_response_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    int64_t size = call_count(b, call, "size"), channels = x->type.dims[1];
    if (x->type.rank < 2 || size > WIDEST_RESPONSE)
        ir_fail(b, "input 0 must have channels, and attribute 'size' may be at most %d",
                WIDEST_RESPONSE);
    Node *squares = ir_embed(b, ir_mul(b, x, x), 1, (size - 1) / 2, 1, channels + size - 1);
    Node *sum = ir_slice(b, squares, 1, 0, 1, channels);
    for (int64_t shift = 1; shift < size; shift++)
        sum = ir_add(b, sum, ir_slice(b, squares, 1, shift, 1, channels));
    sum = ir_scale(b, sum, call_real(b, call, "alpha", 1e-4) / (double)size);
    Node *logarithm = ir_unary(b, &op_log, ir_with(b, &op_add, sum, call_real(b, call, "bias", 1)));
    Node *factor = ir_unary(b, &op_exp, ir_scale(b, logarithm, -call_real(b, call, "beta", 0.75)));
    call->outputs[0] = ir_mul(b, x, factor);
}

static void track(Builder *b, Node *buffer, int n_inputs, Node *const *inputs, int64_t count,
                  double momentum)
{
    if (buffer->op != &op_tensor || buffer->args.tensor->role != TENSOR_BUFFER)
        ir_fail(b, "inputs 3 and 4 are updated in training, so they must be declared under "
                   "\"buffers\"; or set attribute 'training_mode' to 0");
    Args args = INTS(count);
    args.tensor = buffer->args.tensor;
    args.real = momentum;
    ir_node(b, &op_track, inputs[0]->type, n_inputs, inputs, args);
}

/* The mean square less the squared mean is off by a few float32 roundings of the latter, if sums
 * are taken in trees. A product that was rounded to bf16 has lost more than that already. */
static bool can_square_first(const Settings *settings, Node *x)
{
    const Library *library = node_source(x)->op->library;
    return settings->precision == PRECISION_BF16 && targets[settings->target].sums_in_trees &&
           library && library->narrows;
}

static void batch_norm_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0], *given[5] = {0};
    for (int i = 1; i <= 4; i++)
        given[i] = per_channel(b, call, i);
    suggest_init(call->inputs[3], INIT_CONSTANT, 0);
    suggest_init(call->inputs[4], INIT_CONSTANT, 1);
    double epsilon = call_real(b, call, "epsilon", 1e-5);
    double momentum = call_real(b, call, "momentum", 0.9);
    if (!(momentum >= 0 && momentum <= 1))
        ir_fail(b, "attribute 'momentum' must be between 0 and 1");

    Node *normalized;
    if (call_flag(b, call, "training_mode", true) && call->training) {
        Moments m =
            normalize(b, x,
                      (Normalization){~AXIS(1) & ALL_AXES(x->type.rank),
                                      .across_replicas = call->model->settings.sync_batchnorm,
                                      .centres = true, .epsilon = epsilon,
                                      .in_one_sweep = can_square_first(&call->model->settings, x)});
        int64_t count = type_count(x->type) / x->type.dims[1];
        track(b, call->inputs[3], 1, &m.mean, count, momentum);
        track(b, call->inputs[4], 2, (Node *[]){m.variance, m.mean}, count, momentum);
        normalized = m.normalized;
    } else {
        Node *factor = inverse_deviation(b, given[4], epsilon);
        normalized = ir_mul(b, ir_sub(b, x, given[3]), factor);
    }
    call->outputs[0] = affine(b, call, normalized, given[1], given[2]);
}

const Op *const norm_ops[] = {
    &(const Op){.name = "LayerNormalization", .signature = "FF?F", .build = layer_norm_build},
    &(const Op){.name = "RMSNormalization", .signature = "FF", .build = rms_norm_build},
    &(const Op){.name = "BatchNormalization",
                .signature = "FFFFF",
                .remark = "Updates inputs 3 and 4 in place of outputs 1 and 2.",
                .build = batch_norm_build,
                .pools_rows = true},
    &(const Op){.name = "InstanceNormalization", .signature = "FFF", .build = instance_norm_build},
    &(const Op){.name = "GroupNormalization", .signature = "FFF", .build = group_norm_build},
    &(const Op){
        .name = "MeanVarianceNormalization", .signature = "F", .build = mean_variance_build},
    &(const Op){.name = "LRN", .signature = "F", .build = local_response_build},
    NULL};
