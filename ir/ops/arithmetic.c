/* Element-wise arithmetic. */
#include "ir/ops/ops.h"
#include "rtlib/pipecc_math.h"

static Node *add_grad(Builder *b, Node *y, Node *dy, int input)
{
    return dy;
}

/* What is added to a matrix product is taken for a linear layer's bias. */
static void add_build(Builder *b, Call *call)
{
    for (int i = 0; i < 2; i++)
        if (linear_init_bound(call->inputs[i]) > 0)
            suggest_init(call->inputs[1 - i], INIT_UNIFORM, linear_init_bound(call->inputs[i]));
    call->outputs[0] = ir_add(b, call->inputs[0], call->inputs[1]);
}

FORMULA(add, a + b, a + b);
const Op op_add = {.name = "Add",
                   .kind = OP_MAP,
                   .signature = "NN",
                   .build = add_build,
                   .formula = &add_formula,
                   .grad = add_grad};

static Node *sub_grad(Builder *b, Node *y, Node *dy, int input)
{
    if (input == 0)
        return dy;
    return ir_unary(b, &op_neg, ir_unbroadcast(b, dy, y->inputs[1]->type));
}

FORMULA(sub, a - b, a - b);
const Op op_sub = {
    .name = "Sub", .kind = OP_MAP, .signature = "NN", .formula = &sub_formula, .grad = sub_grad};

static Node *mul_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, y->inputs[1 - input]);
}

// clang-format off
FORMULA(mul, a * b, a * b);
// clang-format on
const Op op_mul = {
    .name = "Mul", .kind = OP_MAP, .signature = "NN", .formula = &mul_formula, .grad = mul_grad};

static Node *div_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *share = ir_div(b, dy, y->inputs[1]);
    return input == 0 ? share : ir_unary(b, &op_neg, ir_mul(b, share, y));
}

FORMULA(div, a / b, rt_quotient(a, b));
const Op op_div = {.name = "Div",
                   .kind = OP_MAP,
                   .signature = "NN",
                   .formula = &div_formula,
                   .grad = div_grad,
                   .cost = 2};

static Node *neg_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_unary(b, &op_neg, dy);
}

FORMULA(neg, -a, -a);
const Op op_neg = {
    .name = "Neg", .kind = OP_MAP, .signature = "N", .formula = &neg_formula, .grad = neg_grad};

/* Zero rather than none, so that weight decay still reaches what is behind it, as in PyTorch. */
static Node *flat_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_full(b, y->type, 0);
}

FORMULA(sign, (a > 0) - (a < 0), (a > 0) - (a < 0));
const Op op_sign = {
    .name = "Sign", .kind = OP_MAP, .signature = "N", .formula = &sign_formula, .grad = flat_grad};

FORMULA(floor, floorf(a), 0);
const Op op_floor = {.name = "Floor",
                     .kind = OP_MAP,
                     .signature = "F",
                     .formula = &floor_formula,
                     .grad = flat_grad};

FORMULA(ceil, ceilf(a), 0);
const Op op_ceil = {
    .name = "Ceil", .kind = OP_MAP, .signature = "F", .formula = &ceil_formula, .grad = flat_grad};

FORMULA(round, nearbyintf(a), 0);
const Op op_round = {.name = "Round",
                     .kind = OP_MAP,
                     .signature = "F",
                     .formula = &round_formula,
                     .grad = flat_grad};

static Node *abs_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, ir_unary(b, &op_sign, y->inputs[0]));
}

FORMULA(abs, fabsf(a), a < 0 ? -a : a);
const Op op_abs = {
    .name = "Abs", .kind = OP_MAP, .signature = "N", .formula = &abs_formula, .grad = abs_grad};

static Node *sqrt_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_div(b, dy, ir_scale(b, y, 2));
}

FORMULA(sqrt, sqrtf(a), 0);
const Op op_sqrt = {.name = "Sqrt",
                    .kind = OP_MAP,
                    .signature = "F",
                    .formula = &sqrt_formula,
                    .grad = sqrt_grad,
                    .cost = 3};

static Node *reciprocal_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_unary(b, &op_neg, ir_mul(b, dy, ir_mul(b, y, y)));
}

FORMULA(reciprocal, 1 / a, 0);
const Op op_reciprocal = {.name = "Reciprocal",
                          .kind = OP_MAP,
                          .signature = "F",
                          .formula = &reciprocal_formula,
                          .grad = reciprocal_grad,
                          .cost = 2};

static Node *exp_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, y);
}

FORMULA(exp, rt_exp(a), 0);
const Op op_exp = {.name = "Exp",
                   .kind = OP_MAP,
                   .signature = "F",
                   .formula = &exp_formula,
                   .grad = exp_grad,
                   .cost = 8};

static Node *log_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_div(b, dy, y->inputs[0]);
}

FORMULA(log, rt_log(a), 0);
const Op op_log = {.name = "Log",
                   .kind = OP_MAP,
                   .signature = "F",
                   .formula = &log_formula,
                   .grad = log_grad,
                   .cost = 12};

static Node *erf_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *square = ir_mul(b, y->inputs[0], y->inputs[0]);
    Node *bell = ir_unary(b, &op_exp, ir_unary(b, &op_neg, square));
    return ir_mul(b, dy, ir_scale(b, bell, M_2_SQRTPI));
}

FORMULA(erf, rt_erf(a), 0);
const Op op_erf = {.name = "Erf",
                   .kind = OP_MAP,
                   .signature = "F",
                   .formula = &erf_formula,
                   .grad = erf_grad,
                   .cost = 20};

/* Where the base or the exponent is zero, the limits are PyTorch's. */
static Node *pow_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *base = y->inputs[0], *exponent = y->inputs[1];
    Node *slope;
    if (input == 0) {
        Node *lowered = ir_binary(b, &op_pow, base, ir_with(b, &op_sub, exponent, 1));
        slope = ir_mul(b, exponent, lowered);
    } else {
        slope = ir_mul(b, y, ir_unary(b, &op_log, base));
    }
    Node *is_zero = ir_with(b, &op_equal, y->inputs[1 - input], 0);
    Node *gradient = ir_mul(b, dy, slope);
    return ir_mask(b, ir_unary(b, &op_not, is_zero), gradient);
}

/* The usual exponents become products and roots, which are faster. */
Node *ir_power(Builder *b, Node *base, Node *exponent)
{
    bool real = base->type.element == F32 && exponent->type.rank <= base->type.rank;
    Node *product = base;
    for (int n = 2; real && n <= 4; n++) {
        product = ir_mul(b, product, base);
        if (is_number(exponent, n))
            return product;
    }
    if (real && is_number(exponent, 0.5))
        return ir_unary(b, &op_sqrt, base);
    if (real && is_number(exponent, -0.5))
        return ir_unary(b, &op_reciprocal, ir_unary(b, &op_sqrt, base));
    if (real && is_number(exponent, -1))
        return ir_unary(b, &op_reciprocal, base);
    return ir_binary(b, &op_pow, base, exponent);
}

static void pow_build(Builder *b, Call *call)
{
    Element result = call->inputs[0]->type.element;
    Element working = call->inputs[1]->type.element == F32 ? F32 : result;
    Node *base = ir_cast(b, call->inputs[0], working);
    Node *exponent = ir_cast(b, call->inputs[1], working);
    call->outputs[0] = ir_cast(b, ir_power(b, base, exponent), result);
}

FORMULA(pow, powf(a, b), rt_power(a, b));
const Op op_pow = {.name = "Pow",
                   .kind = OP_MAP,
                   .signature = "NA",
                   .build = pow_build,
                   .formula = &pow_formula,
                   .grad = pow_grad,
                   .cost = LIBRARY_COST};

FORMULA(one_minus_power, rt_one_minus_power(a, b), 0);
const Op op_one_minus_power = {.name = "OneMinusPower",
                               .kind = OP_MAP,
                               .formula = &one_minus_power_formula,
                               .cost = SCALAR_COST};

static Node *fmod_grad(Builder *b, Node *y, Node *dy, int input)
{
    if (input == 0)
        return dy;
    Node *quotient = ir_div(b, ir_sub(b, y, y->inputs[0]), y->inputs[1]);
    return ir_mul(b, dy, quotient);
}

FORMULA(fmod, fmodf(a, b), rt_remainder(a, b));
const Op op_fmod = {.name = "FMod",
                    .kind = OP_MAP,
                    .formula = &fmod_formula,
                    .grad = fmod_grad,
                    .cost = SCALAR_COST};

static void mod_build(Builder *b, Call *call)
{
    const Op *op = call_flag(b, call, "fmod", false) ? &op_fmod : call->op;
    call->outputs[0] = ir_binary(b, op, call->inputs[0], call->inputs[1]);
}

FORMULA(mod, rt_real_modulo(a, b), rt_modulo(a, b));
const Op op_mod = {.name = "Mod",
                   .kind = OP_MAP,
                   .signature = "NN",
                   .build = mod_build,
                   .formula = &mod_formula,
                   .grad = fmod_grad,
                   .cost = 100};

static Node *combine_all(Builder *b, const Call *call, const Op *op)
{
    Node *result = call->inputs[0];
    for (int i = 1; i < call->node->n_inputs; i++)
        result = ir_binary(b, op, result, call->inputs[i]);
    return result;
}

static void extreme_build(Builder *b, Call *call)
{
    call->outputs[0] = combine_all(b, call, call->op);
}

/* A tie is shared equally, as in PyTorch. */
static Node *extreme_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *tied = ir_binary(b, &op_equal, y->inputs[0], y->inputs[1]);
    Node *share = ir_where(b, tied, ir_scale(b, dy, 0.5), dy);
    return ir_mask(b, ir_binary(b, &op_equal, y->inputs[input], y), share);
}

FORMULA(min, (a < b) || isnan(a) ? a : b, a < b ? a : b);
const Op op_min = {.name = "Min",
                   .kind = OP_MAP,
                   .signature = "N*",
                   .build = extreme_build,
                   .formula = &min_formula,
                   .grad = extreme_grad};

FORMULA(max, (a > b) || isnan(a) ? a : b, a > b ? a : b);
const Op op_max = {.name = "Max",
                   .kind = OP_MAP,
                   .signature = "N*",
                   .build = extreme_build,
                   .formula = &max_formula,
                   .grad = extreme_grad};

static void sum_build(Builder *b, Call *call)
{
    call->outputs[0] = combine_all(b, call, &op_add);
}

static const Op op_sum = {.name = "Sum", .signature = "N*", .build = sum_build};

static void mean_build(Builder *b, Call *call)
{
    call->outputs[0] = ir_scale(b, combine_all(b, call, &op_add), 1.0 / call->node->n_inputs);
}

static const Op op_mean = {.name = "Mean", .signature = "F*", .build = mean_build};

const Op *const arithmetic_ops[] = {
    &op_add,   &op_sub, &op_mul,  &op_div,        &op_neg,  &op_sign, &op_floor, &op_ceil,
    &op_round, &op_abs, &op_sqrt, &op_reciprocal, &op_exp,  &op_log,  &op_erf,   &op_pow,
    &op_mod,   &op_min, &op_max,  &op_sum,        &op_mean, NULL};
