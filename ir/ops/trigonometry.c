/* Circular and hyperbolic functions, from the C library. */
#include <math.h>

#include "ir/ops/ops.h"

/* number + sign x^2 */
static Node *plus_square(Builder *b, double number, double sign, Node *x)
{
    return ir_with(b, &op_add, ir_scale(b, ir_mul(b, x, x), sign), number);
}

static Node *inverse_root(Builder *b, Node *x)
{
    return ir_unary(b, &op_reciprocal, ir_unary(b, &op_sqrt, x));
}

static Node *sin_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_cos, x);
}
UNARY_MAP(sin, "Sin", sinf(a), LIBRARY_COST);

static Node *cos_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_neg, ir_unary(b, &op_sin, x));
}
UNARY_MAP(cos, "Cos", cosf(a), LIBRARY_COST);

static Node *tan_slope(Builder *b, Node *x, Node *y)
{
    return plus_square(b, 1, 1, y);
}
UNARY_MAP(tan, "Tan", tanf(a), LIBRARY_COST);

static Node *asin_slope(Builder *b, Node *x, Node *y)
{
    return inverse_root(b, plus_square(b, 1, -1, x));
}
UNARY_MAP(asin, "Asin", asinf(a), LIBRARY_COST);

static Node *acos_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_neg, asin_slope(b, x, y));
}
UNARY_MAP(acos, "Acos", acosf(a), LIBRARY_COST);

static Node *atan_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_reciprocal, plus_square(b, 1, 1, x));
}
UNARY_MAP(atan, "Atan", atanf(a), LIBRARY_COST);

static Node *sinh_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_cosh, x);
}
UNARY_MAP(sinh, "Sinh", sinhf(a), LIBRARY_COST);

static Node *cosh_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_sinh, x);
}
UNARY_MAP(cosh, "Cosh", coshf(a), LIBRARY_COST);

static Node *asinh_slope(Builder *b, Node *x, Node *y)
{
    return inverse_root(b, plus_square(b, 1, 1, x));
}
UNARY_MAP(asinh, "Asinh", asinhf(a), LIBRARY_COST);

static Node *acosh_slope(Builder *b, Node *x, Node *y)
{
    return inverse_root(b, plus_square(b, -1, 1, x));
}
UNARY_MAP(acosh, "Acosh", acoshf(a), LIBRARY_COST);

static Node *atanh_slope(Builder *b, Node *x, Node *y)
{
    return ir_unary(b, &op_reciprocal, plus_square(b, 1, -1, x));
}
UNARY_MAP(atanh, "Atanh", atanhf(a), LIBRARY_COST);

const Op *const trigonometry_ops[] = {&op_sin,  &op_cos,  &op_tan,   &op_asin,  &op_acos,  &op_atan,
                                      &op_sinh, &op_cosh, &op_asinh, &op_acosh, &op_atanh, NULL};
