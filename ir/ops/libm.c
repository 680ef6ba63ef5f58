#include "ir/ops/libm.h"

#include <string.h>

#include "ir/ops/ops.h"
#include "rtlib/pipecc_math.h"

/* ---- Maps that ONNX lacks ---- */

static Node *log1p_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_reciprocal, ir_with(b, &op_add, x, 1));
}
UNARY_MAP(log1p, "Log1p", rt_log1p(a), 22);

static Node *expm1_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_exp, x);
}
UNARY_MAP(expm1, "Expm1", rt_expm1(a), 16);

static Node *exp2_slope(Builder *b, Node *x, Node *y)
{
    return ir_scale(b, y, M_LN2);
}
UNARY_MAP(exp2, "Exp2", rt_exp2(a), 12);

static Node *log2_slope(Builder *b, Node *x, Node *y)
{
    return ir_div(b, ir_scalar(b, M_LOG2E), x);
}
UNARY_MAP(log2, "Log2", rt_log2(a), 12);

static Node *log10_slope(Builder *b, Node *x, Node *y)
{
    return ir_div(b, ir_scalar(b, M_LOG10E), x);
}
UNARY_MAP(log10, "Log10", log10f(a), SCALAR_COST);

static Node *cbrt_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_reciprocal, ir_scale(b, ir_mul(b, y, y), 3));
}
UNARY_MAP(cbrt, "Cbrt", cbrtf(a), LIBRARY_COST);

static Node *erfc_slope(Builder *b, Node *x, Node *y)
{
    Node *bell = ir_unary(b, &op_exp, ir_unary(b, &op_neg, ir_mul(b, x, x)));
    return ir_scale(b, bell, -M_2_SQRTPI);
}
UNARY_MAP(erfc, "Erfc", erfcf(a), LIBRARY_COST);

FORMULA(digamma, rt_digamma(a), 0);
static const Op op_digamma = {
    .name = "Digamma", .kind = OP_MAP, .formula = &digamma_formula, .cost = SCALAR_COST};

static Node *lgamma_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_digamma, x);
}
UNARY_MAP(lgamma, "LogGamma", lgammaf(a), SCALAR_COST);

static Node *tgamma_slope(Builder *b, Node *x, Node *y)
{
    return ir_mul(b, y, ir_unary(b, &op_digamma, x));
}
UNARY_MAP(tgamma, "Gamma", tgammaf(a), SCALAR_COST);

static Node *trunc_slope(Builder *b, Node *x, Node *y)
{
    return ir_scalar(b, 0);
}
UNARY_MAP(trunc, "Trunc", truncf(a), 0);

static Node *atan2_grad(Builder *b, Node *y, Node *dy, int input)
{
    Node *rise = y->inputs[0], *run = y->inputs[1], *squares = ir_mul(b, rise, rise);
    squares = ir_add(b, squares, ir_mul(b, run, run));
    return ir_mul(b, dy, ir_div(b, input ? ir_unary(b, &op_neg, rise) : run, squares));
}

FORMULA(atan2, atan2f(a, b), 0);
static const Op op_atan2 = {.name = "Atan2",
                            .kind = OP_MAP,
                            .formula = &atan2_formula,
                            .grad = atan2_grad,
                            .cost = LIBRARY_COST};

static Node *hypot_grad(Builder *b, Node *y, Node *dy, int input)
{
    return ir_mul(b, dy, ir_div(b, y->inputs[input], y));
}

FORMULA(hypot, hypotf(a, b), 0);
static const Op op_hypot = {.name = "Hypot",
                            .kind = OP_MAP,
                            .formula = &hypot_formula,
                            .grad = hypot_grad,
                            .cost = LIBRARY_COST};

static Node *copysign_grad(Builder *b, Node *y, Node *dy, int input)
{
    if (input == 1)
        return ir_full(b, y->type, 0);
    Node *along = ir_mul(b, dy, ir_unary(b, &op_sign, y));
    return ir_mul(b, along, ir_unary(b, &op_sign, y->inputs[0]));
}

FORMULA(copysign, copysignf(a, b), 0);
static const Op op_copysign = {
    .name = "CopySign", .kind = OP_MAP, .formula = &copysign_formula, .grad = copysign_grad};

/* ---- Functions of several nodes ---- */

/* Softplus is faster, and stays finite where the exponential overflows. */
static Node *build_log1p(Builder *b, Node *const *x)
{
    return x[0]->op == &op_exp ? ir_unary(b, &op_softplus, x[0]->inputs[0])
                               : ir_unary(b, &op_log1p, x[0]);
}

static Node *build_log(Builder *b, Node *const *x)
{
    for (int i = 0; x[0]->op == &op_add && i < 2; i++)
        if (is_number(x[0]->inputs[i], 1) && x[0]->inputs[1 - i]->op == &op_exp)
            return build_log1p(b, &x[0]->inputs[1 - i]);
    return ir_unary(b, &op_log, x[0]);
}

static Node *build_pow(Builder *b, Node *const *x)
{
    return ir_power(b, x[0], x[1]);
}

/* C passes over a NaN. At a tie the first gets the gradient, as in torch.fmax. */
static Node *first_if(Builder *b, const Op *comparison, Node *const *x)
{
    Node *wins = ir_binary(b, comparison, x[0], x[1]);
    return ir_where(b, ir_either(b, wins, ir_unary(b, &op_is_nan, x[1])), x[0], x[1]);
}

static Node *build_fmax(Builder *b, Node *const *x)
{
    return first_if(b, &op_greater_or_equal, x);
}

static Node *build_fmin(Builder *b, Node *const *x)
{
    return first_if(b, &op_less_or_equal, x);
}

static Node *build_fdim(Builder *b, Node *const *x)
{
    return ir_unary(b, &op_relu, ir_sub(b, x[0], x[1]));
}

static Node *build_fma(Builder *b, Node *const *x)
{
    return ir_add(b, ir_mul(b, x[0], x[1]), x[2]);
}

/* Halves go away from zero. Adding 0.5 itself would carry the float just below it up to 1. */
static Node *build_round(Builder *b, Node *const *x)
{
    Node *nudge = ir_binary(b, &op_copysign, ir_scalar(b, nextafterf(0.5F, 0)), x[0]);
    return ir_unary(b, &op_trunc, ir_add(b, x[0], nudge));
}

static Node *build_ldexp(Builder *b, Node *const *x)
{
    return ir_mul(b, x[0], ir_unary(b, &op_exp2, ir_cast(b, x[1], F32)));
}

static Node *build_isfinite(Builder *b, Node *const *x)
{
    return ir_with(b, &op_less, ir_unary(b, &op_abs, x[0]), INFINITY);
}

static Node *build_isinf(Builder *b, Node *const *x)
{
    Node *infinite = ir_with(b, &op_equal, ir_unary(b, &op_abs, x[0]), INFINITY);
    return ir_mask(b, infinite, ir_unary(b, &op_sign, x[0]));
}

static Node *build_signbit(Builder *b, Node *const *x)
{
    return ir_with(b, &op_less, ir_binary(b, &op_copysign, ir_scalar(b, 1), x[0]), 0);
}

static Node *build_unequal(Builder *b, Node *const *x)
{
    return ir_unary(b, &op_not, ir_binary(b, &op_equal, x[0], x[1]));
}

static Node *shift_factor(Builder *b, Node *const *x)
{
    Node *two = ir_number(b, x[0]->type.element, 2);
    return ir_binary(b, &op_pow, two, ir_cast(b, x[1], two->type.element));
}

static Node *build_shift_left(Builder *b, Node *const *x)
{
    return ir_mul(b, x[0], shift_factor(b, x));
}

/* It rounds down, where division rounds towards zero. In 64 bits, since 2^31 is no int. */
static Node *build_shift_right(Builder *b, Node *const *x)
{
    Node *wide[] = {ir_cast(b, x[0], I64), x[1]}, *factor = shift_factor(b, wide);
    Node *multiple = ir_sub(b, wide[0], ir_binary(b, &op_mod, wide[0], factor));
    return ir_cast(b, ir_div(b, multiple, factor), x[0]->type.element);
}

// clang-format off
static const MathFunction functions[] = {
    {"abs", 1, &op_abs, NULL},         {"acos", 1, &op_acos, NULL},
    {"acosh", 1, &op_acosh, NULL},     {"asin", 1, &op_asin, NULL},
    {"asinh", 1, &op_asinh, NULL},     {"atan", 1, &op_atan, NULL},
    {"atan2", 2, &op_atan2, NULL},     {"atanh", 1, &op_atanh, NULL},
    {"cbrt", 1, &op_cbrt, NULL},       {"ceil", 1, &op_ceil, NULL},
    {"copysign", 2, &op_copysign, NULL}, {"cos", 1, &op_cos, NULL},
    {"cosh", 1, &op_cosh, NULL},       {"erf", 1, &op_erf, NULL},
    {"erfc", 1, &op_erfc, NULL},       {"exp", 1, &op_exp, NULL},
    {"exp2", 1, &op_exp2, NULL},       {"expm1", 1, &op_expm1, NULL},
    {"fabs", 1, &op_abs, NULL},        {"fdim", 2, NULL, build_fdim},
    {"floor", 1, &op_floor, NULL},     {"fma", 3, NULL, build_fma},
    {"fmax", 2, NULL, build_fmax},     {"fmin", 2, NULL, build_fmin},
    {"fmod", 2, &op_fmod, NULL},       {"hypot", 2, &op_hypot, NULL},
    {"isfinite", 1, NULL, build_isfinite}, {"isinf", 1, NULL, build_isinf},
    {"isnan", 1, &op_is_nan, NULL},    {"ldexp", 2, NULL, build_ldexp},
    {"lgamma", 1, &op_lgamma, NULL},   {"log", 1, NULL, build_log},
    {"log10", 1, &op_log10, NULL},     {"log1p", 1, NULL, build_log1p},
    {"log2", 1, &op_log2, NULL},       {"lrint", 1, &op_round, NULL},
    {"lround", 1, NULL, build_round},  {"nearbyint", 1, &op_round, NULL},
    {"pow", 2, NULL, build_pow},       {"rint", 1, &op_round, NULL},
    {"round", 1, NULL, build_round},   {"signbit", 1, NULL, build_signbit},
    {"sin", 1, &op_sin, NULL},         {"sinh", 1, &op_sinh, NULL},
    {"sqrt", 1, &op_sqrt, NULL},       {"tan", 1, &op_tan, NULL},
    {"tanh", 1, &op_tanh, NULL},       {"tgamma", 1, &op_tgamma, NULL},
    {"trunc", 1, &op_trunc, NULL}};

static const MathFunction operators[] = {
    {"+", 2, &op_add, NULL},           {"-", 2, &op_sub, NULL},
    {"*", 2, &op_mul, NULL},           {"/", 2, &op_div, NULL},
    {"%", 2, &op_fmod, NULL},          {"-", 1, &op_neg, NULL},
    {"<", 2, &op_less, NULL},          {"<=", 2, &op_less_or_equal, NULL},
    {">", 2, &op_greater, NULL},       {">=", 2, &op_greater_or_equal, NULL},
    {"==", 2, &op_equal, NULL},        {"!=", 2, NULL, build_unequal},
    {"!", 1, &op_not, NULL},           {"~", 1, &op_bitwise_not, NULL},
    {"&", 2, &op_bitwise_and, NULL},   {"|", 2, &op_bitwise_or, NULL},
    {"^", 2, &op_bitwise_xor, NULL},   {"<<", 2, NULL, build_shift_left},
    {">>", 2, NULL, build_shift_right}};
// clang-format on

const MathFunction *math_function(const char *name)
{
    name = strcmp(name, "isinf_sign") == 0 ? "isinf" : name; /* as glibc's macro calls it */
    for (const MathFunction *known = functions; known < functions + LENGTH(functions); known++) {
        size_t length = strlen(known->name);
        if (strncmp(name, known->name, length) == 0 &&
            (!name[length] || strcmp(name + length, "f") == 0))
            return known;
    }
    return NULL;
}

const char *math_function_names(void)
{
    const char *names = functions[0].name;
    for (int i = 1; i < LENGTH(functions); i++)
        names = format("%s, %s", names, functions[i].name);
    return names;
}

const MathFunction *c_operator(const char *symbol, int n_operands)
{
    for (const MathFunction *known = operators; known < operators + LENGTH(operators); known++)
        if (known->n_arguments == n_operands && strcmp(known->name, symbol) == 0)
            return known;
    fail("pipecc", "internal fault: C has no operator %s", quoted(symbol));
}

Node *ir_math(Builder *b, const MathFunction *function, Node *const *arguments)
{
    return function->map ? ir_binary(b, function->map, arguments[0], arguments[1])
                         : function->build(b, arguments);
}
