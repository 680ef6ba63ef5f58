/* Dropout and noise. A random number is a pure function of seed, step, node and element of the
 * step's batch, so every layout and every recomputation draws the same ones. */
#include <string.h>

#include "ir/ops/ops.h"
#include "ir/table.h"
#include "rtlib/pipecc_math.h"

enum { RANDOM_RANGE = 1 << 24 };

FORMULA(mix, 0, rt_mix(a, b));
static const Op op_mix = {.name = "Mix", .kind = OP_MAP, .formula = &mix_formula, .cost = 8};

FORMULA(random_bits, 0, rt_random_bits(a, b));
static const Op op_random_bits = {
    .name = "RandomBits", .kind = OP_MAP, .formula = &random_bits_formula, .cost = 16};

/* By its output's name where that is its own, so that adding a layer leaves other layers' code. */
static double identity_of(const ModelNode *node)
{
    const char *name = node->n_outputs && !node->inplace ? node->outputs[0] : "";
    return *name ? (double)(hash_bytes(name, strlen(name)) >> 12) : node->position;
}

/* Uniform integers below RANDOM_RANGE, as floats. A node's draws are independent. */
static Node *random_like(Builder *b, Call *call, Type type, int draw)
{
    double salt = fmod(call_real(b, call, "seed", 0), INT32_MAX) + draw * 0x1p32;
    Node *key = ir_frame(b, &op_seed, I64);
    key = ir_binary(b, &op_mix, key, ir_frame(b, &op_step, I64));
    key = ir_with(b, &op_mix, key, identity_of(call->node));
    key = salt != 0 ? ir_with(b, &op_mix, key, salt) : key;
    Node *first = ir_scale(b, ir_frame(b, &op_microbatch, I64), (double)type_count(type));
    /* C widens the index. A cast would be one constant for all draws, and tie their kernels. */
    Node *terms[] = {ir_index(b, type), first};
    Node *element = ir_node(b, &op_add, type_with(type, I64), 2, terms, (Args){0});
    Node *inputs[] = {key, element};
    return ir_cast(b, ir_node(b, &op_random_bits, type_with(type, I32), 2, inputs, (Args){0}), F32);
}

static void dropout_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0], *ratio = call->inputs[1], *training = call->inputs[2];
    ratio = ratio ? ir_reshape(b, ratio, (Type){0})
                  : ir_scalar(b, call->node->opset < 12 ? call_real(b, call, "ratio", 0.5) : 0.5);
    if (is_constant(ratio) && !(ratio->args.values[0].real >= 0 && ratio->args.values[0].real < 1))
        ir_fail(b, "the ratio must be at least 0 and below 1");
    if (training)
        ratio = ir_mask(b, ir_reshape(b, training, (Type){0}), ratio);
    ratio = ir_stop_gradient(b, ratio);
    Node *random = random_like(b, call, x->type, 0);
    if (!call->training || is_number(ratio, 0)) {
        call->outputs[0] = x;
        call->outputs[1] = ir_full(b, type_with(x->type, BOOL), 1);
        return;
    }
    Node *kept = ir_binary(b, &op_greater_or_equal, random, ir_scale(b, ratio, RANDOM_RANGE));
    Node *boost = ir_unary(b, &op_reciprocal, ir_from(b, 1, ratio));
    call->outputs[0] = ir_mask(b, kept, ir_mul(b, x, boost));
    call->outputs[1] = kept;
}

// clang-format off
FORMULA(uniform, a * 0x1p-24F, 0);
// clang-format on
const Op op_uniform = {.name = "Uniform", .kind = OP_MAP, .formula = &uniform_formula};

static Type noise_shape(Builder *b, Call *call)
{
    call_only(b, call, "dtype", elements[F32].onnx);
    if (call_has(call, "seed"))
        ir_fail(b, "attribute 'seed' is not supported: the numbers follow the run's --seed");
    if (call->inputs[0])
        return call->inputs[0]->type;
    List shape = call_list(b, call, "shape");
    if (shape.count < 0)
        ir_fail(b, "attribute 'shape' is required");
    return listed_shape(b, shape, 1);
}

static void uniform_build(Builder *b, Call *call)
{
    double low = call_real(b, call, "low", 0), high = call_real(b, call, "high", 1);
    Node *unit = ir_unary(b, &op_uniform, random_like(b, call, noise_shape(b, call), 0));
    call->outputs[0] = ir_with(b, &op_add, ir_scale(b, unit, high - low), low);
}

/* The Box-Muller transform. */
static void normal_build(Builder *b, Call *call)
{
    Type shape = noise_shape(b, call);
    Node *share = ir_from(b, 1, ir_unary(b, &op_uniform, random_like(b, call, shape, 0)));
    Node *radius = ir_unary(b, &op_sqrt, ir_scale(b, ir_unary(b, &op_log, share), -2));
    Node *angle = ir_scale(b, random_like(b, call, shape, 1), 2 * M_PI / RANDOM_RANGE);
    Node *normal =
        ir_scale(b, ir_mul(b, radius, ir_unary(b, &op_cos, angle)), call_real(b, call, "scale", 1));
    call->outputs[0] = ir_with(b, &op_add, normal, call_real(b, call, "mean", 0));
}

const Op *const random_ops[] = {
    &(const Op){.name = "Dropout",
                .signature = "F?FB",
                .remark = "Trains unless training_mode is given as false.",
                .build = dropout_build},
    &(const Op){.name = "RandomUniform", .signature = "", .build = uniform_build},
    &(const Op){.name = "RandomUniformLike", .signature = "A", .build = uniform_build},
    &(const Op){.name = "RandomNormal", .signature = "", .build = normal_build},
    &(const Op){.name = "RandomNormalLike", .signature = "A", .build = normal_build},
    NULL};
