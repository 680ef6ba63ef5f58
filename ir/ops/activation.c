/* Activation functions. Where a gradient can be had from the result rather than the input, it is,
 * which lets the forward run in place. */
#include "ir/ops/ops.h"
#include "rtlib/pipecc_math.h"

static Node *relu_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mask(b, ir_with(b, &op_greater, y, 0), dy);
}

FORMULA(relu, a < 0 ? 0 : a, a < 0 ? 0 : a);
const Op op_relu = {
    .name = "Relu", .kind = OP_MAP, .signature = "N", .formula = &relu_formula, .grad = relu_grad};

static Node *sigmoid_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, ir_mul(b, y, ir_from(b, 1, y)));
}

FORMULA(sigmoid, rt_sigmoid(a), 0);
const Op op_sigmoid = {.name = "Sigmoid",
                       .kind = OP_MAP,
                       .signature = "F",
                       .formula = &sigmoid_formula,
                       .grad = sigmoid_grad,
                       .cost = 10};

static Node *tanh_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, ir_from(b, 1, ir_mul(b, y, y)));
}

FORMULA(tanh, rt_tanh(a), 0);
const Op op_tanh = {.name = "Tanh",
                    .kind = OP_MAP,
                    .signature = "F",
                    .formula = &tanh_formula,
                    .grad = tanh_grad,
                    .cost = 16};

static Node *softplus_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, ir_unary(b, &op_sigmoid, y->inputs[0]));
}

FORMULA(softplus, rt_softplus(a), 0);
const Op op_softplus = {.name = "Softplus",
                        .kind = OP_MAP,
                        .signature = "F",
                        .formula = &softplus_formula,
                        .grad = softplus_grad,
                        .cost = 18};

/* ---- Clip and the hard functions made of it ---- */

static const Op op_clip;

static Node *clip_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *above = ir_binary(b, &op_greater, y, y->inputs[1]);
    Node *below = ir_binary(b, &op_less, y, y->inputs[2]);
    if (input == 0)
        return ir_mask(b, above, ir_mask(b, below, dy));
    if (input == 1)
        return ir_mask(b, below, ir_mask(b, ir_unary(b, &op_not, above), dy));
    return ir_mask(b, ir_unary(b, &op_not, below), dy);
}

static void clip_build(Builder *b, Call *call)
{
    const Op *unbounded[] = {NULL, &op_reduce_max, &op_reduce_min};
    Node **inputs = call->inputs;
    Type scalar = {.element = inputs[0]->type.element};
    for (int i = 1; i <= 2; i++) {
        Scalar extreme = reduction_start(unbounded[i]->reduction, scalar.element);
        if (!inputs[i])
            inputs[i] = ir_constant(b, scalar, arena_copy(permanent, &extreme, 1, sizeof extreme));
    }
    call->outputs[0] = ir_map(b, &op_clip, inputs[0], inputs[1], inputs[2]);
}

FORMULA(clip, rt_clip(a, b, c), (a < b ? b : a) > c ? c : (a < b ? b : a));
static const Op op_clip = {.name = "Clip",
                           .kind = OP_MAP,
                           .signature = "N?NN",
                           .build = clip_build,
                           .formula = &clip_formula,
                           .grad = clip_grad,
                           .cost = 1};

static Node *hard_sigmoid(Builder *b, Node *x, double alpha, double beta)
{
    Node *line = ir_with(b, &op_add, ir_scale(b, x, alpha), beta);
    Node *zero = ir_scalar(b, 0);
    return ir_map(b, &op_clip, line, zero, ir_scalar(b, 1));
}

static void hard_sigmoid_build(Builder *b, Call *call)
{
    double alpha = call_real(b, call, "alpha", 0.2);
    call->outputs[0] = hard_sigmoid(b, call->inputs[0], alpha, call_real(b, call, "beta", 0.5));
}

static const Op op_hard_sigmoid = {
    .name = "HardSigmoid", .signature = "F", .build = hard_sigmoid_build};

static void hard_swish_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_mul(b, call->inputs[0], hard_sigmoid(b, call->inputs[0], 1.0 / 6, 0.5));
}

static const Op op_hard_swish = {.name = "HardSwish", .signature = "F", .build = hard_swish_build};

/* ---- Rectifiers with something below zero ---- */

static Node *rectify(Builder *b, Node *x, Node *below_zero)
{
    return ir_where(b, ir_with(b, &op_greater, x, 0), x, below_zero);
}

/* With a positive slope, the result has the input's sign. */
static Node *leaky_relu_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *slope = y->inputs[1];
    Node *signed_like_x = slope->args.values[0].real > 0 ? y : y->inputs[0];
    Node *positive = ir_with(b, &op_greater, signed_like_x, 0);
    return ir_where(b, positive, dy, ir_mul(b, dy, slope));
}

static void leaky_relu_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_with(b, call->op, call->inputs[0], call_real(b, call, "alpha", 0.01));
}

FORMULA(leaky_relu, a > 0 ? a : a * b, 0);
static const Op op_leaky_relu = {.name = "LeakyRelu",
                                 .kind = OP_MAP,
                                 .signature = "F",
                                 .build = leaky_relu_build,
                                 .formula = &leaky_relu_formula,
                                 .grad = leaky_relu_grad,
                                 .cost = 1};

static void prelu_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    suggest_init(call->inputs[1], INIT_CONSTANT, 0.25);
    call->outputs[0] = rectify(b, x, ir_mul(b, x, ir_expand(b, call->inputs[1], x->type)));
}

static const Op op_prelu = {.name = "PRelu", .signature = "FF", .build = prelu_build};

/* The exponent is held at zero where it is not used, so that it cannot overflow. */
static Node *elu(Builder *b, Node *x, double alpha)
{
    Node *negative_part = ir_mask(b, ir_with(b, &op_less_or_equal, x, 0), x);
    Node *curve = ir_with(b, &op_sub, ir_unary(b, &op_exp, negative_part), 1);
    return rectify(b, x, ir_scale(b, curve, alpha));
}

static void elu_build(Builder *b, Call *call)
{
    call->outputs[0] = elu(b, call->inputs[0], call_real(b, call, "alpha", 1));
}

static const Op op_elu = {.name = "Elu", .signature = "F", .build = elu_build};

static void selu_build(Builder *b, Call *call)
{
    Node *y = elu(b, call->inputs[0], call_real(b, call, "alpha", 1.6732632423543772));
    call->outputs[0] = ir_scale(b, y, call_real(b, call, "gamma", 1.0507009873554805));
}

static const Op op_selu = {.name = "Selu", .signature = "F", .build = selu_build};

static void celu_build(Builder *b, Call *call)
{
    double alpha = call_real(b, call, "alpha", 1);
    if (!(alpha > 0))
        ir_fail(b, "attribute 'alpha' is supported only above 0");
    call->outputs[0] = ir_scale(b, elu(b, ir_scale(b, call->inputs[0], 1 / alpha), 1), alpha);
}

static const Op op_celu = {.name = "Celu", .signature = "F", .build = celu_build};

static void thresholded_relu_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    call->outputs[0] = ir_mask(b, ir_with(b, &op_greater, x, call_real(b, call, "alpha", 1)), x);
}

static const Op op_thresholded_relu = {
    .name = "ThresholdedRelu", .signature = "F", .build = thresholded_relu_build};

static void shrink_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    Node *large =
        ir_with(b, &op_greater, ir_unary(b, &op_abs, x), call_real(b, call, "lambd", 0.5));
    Node *shift = ir_scale(b, ir_unary(b, &op_sign, x), call_real(b, call, "bias", 0));
    call->outputs[0] = ir_mask(b, large, ir_sub(b, x, shift));
}

static const Op op_shrink = {.name = "Shrink", .signature = "F", .build = shrink_build};

/* ---- Smooth gates ---- */

static void softsign_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    call->outputs[0] = ir_div(b, x, ir_with(b, &op_add, ir_unary(b, &op_abs, x), 1));
}

static const Op op_softsign = {.name = "Softsign", .signature = "F", .build = softsign_build};

static void mish_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    call->outputs[0] = ir_mul(b, x, ir_unary(b, &op_tanh, ir_unary(b, &op_softplus, x)));
}

static const Op op_mish = {.name = "Mish", .signature = "F", .build = mish_build};

static Node *silu_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *gate = ir_unary(b, &op_sigmoid, y->inputs[0]);
    Node *rise = ir_mul(b, y->inputs[0], ir_from(b, 1, gate));
    return ir_mul(b, dy, ir_mul(b, gate, ir_with(b, &op_add, rise, 1)));
}

FORMULA(silu, rt_sigmoid(a) * a, 0);
const Op op_silu = {
    .name = "Silu", .kind = OP_MAP, .formula = &silu_formula, .grad = silu_grad, .cost = 11};

static void swish_build(Builder *b, Call *call)
{
    Node *x = call->inputs[0];
    call->outputs[0] =
        ir_mul(b, x, ir_unary(b, &op_sigmoid, ir_scale(b, x, call_real(b, call, "alpha", 1))));
}

static const Op op_swish = {.name = "Swish", .signature = "F", .build = swish_build};

FORMULA(gelu_slope, rt_gelu_slope(a), 0);
static const Op op_gelu_slope = {
    .name = "GeluSlope", .kind = OP_MAP, .formula = &gelu_slope_formula, .cost = 24};

FORMULA(gelu_tanh_slope, rt_gelu_tanh_slope(a), 0);
static const Op op_gelu_tanh_slope = {
    .name = "GeluTanhSlope", .kind = OP_MAP, .formula = &gelu_tanh_slope_formula, .cost = 16};

static Node *gelu_grad(Builder *b, Node *y, Node *dy, int input)
{
    const Op *slope = y->op == &op_gelu ? &op_gelu_slope : &op_gelu_tanh_slope;
    return ir_mul(b, dy, ir_unary(b, slope, y->inputs[0]));
}

FORMULA(gelu_tanh, rt_normal_tanh(a) * a, 0);
const Op op_gelu_tanh = {.name = "GeluTanh",
                         .kind = OP_MAP,
                         .formula = &gelu_tanh_formula,
                         .grad = gelu_grad,
                         .cost = 13};

static void gelu_build(Builder *b, Call *call)
{
    bool approximate = call_choice(b, call, "approximate", (const char *[]){"none", "tanh", NULL});
    call->outputs[0] = ir_unary(b, approximate ? &op_gelu_tanh : &op_gelu, call->inputs[0]);
}

FORMULA(gelu, rt_normal(a) * a, 0);
const Op op_gelu = {.name = "Gelu",
                    .kind = OP_MAP,
                    .signature = "F",
                    .build = gelu_build,
                    .formula = &gelu_formula,
                    .grad = gelu_grad,
                    .cost = 18};

const Op *const activation_ops[] = {&op_relu,
                                    &op_sigmoid,
                                    &op_tanh,
                                    &op_softplus,
                                    &op_clip,
                                    &op_hard_sigmoid,
                                    &op_hard_swish,
                                    &op_leaky_relu,
                                    &op_prelu,
                                    &op_elu,
                                    &op_selu,
                                    &op_softsign,
                                    &op_mish,
                                    &op_gelu,
                                    &op_celu,
                                    &op_thresholded_relu,
                                    &op_shrink,
                                    &op_swish,
                                    NULL};
