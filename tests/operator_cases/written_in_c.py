"""Cases for operators written in C: every construct, and every function of math.h."""

from math import inf, nan

from operator_cases.case import Case, given, positive, real

LANGUAGE = r"""
#include <float.h>
#include <stdbool.h>
#include <stdlib.h>

#define SQUARE(v) ((v) * (v))
#define TIMES(n) for (int i = 0; i < (n); i++)
#define SWAP(p, q) do { float held = p; p = q; q = held; } while (0)
enum { TERMS = 5 };
typedef float real;
static const float shift = 0.25f;

static inline float power(float x, int n)
{
    float y = 1;
    while (n-- > 0)
        y *= x;
    return y;
}

static bool inside(float x, float low, float high) { return low < x && x < high; }

float mish(float x) { return x * tanhf(log1pf(expf(x))); }
float logistic(float x) { return 1 / (1 + expf(-x)); }
float soft(float x) { return logf(expf(x) + 1); }
float same(float x) { return x; }
float first(float x, float unused) { (void)unused; return +x; }
float blend(float a, float b, float c, float t) { return a * (1 - t) + b * t - c / (2 + t * t); }

float locals(float x)
{
    static const float scale = 1.5f;
    real y = x, z;
    z = y * scale + shift;
    y += z; y -= 1; y *= z; y /= 3;
    { float y = 2; z *= y; }
    y++;
    return z = z + 1, --y * z;
}

[[nodiscard]]
float c23(float x)
{
    constexpr int rounds = 0b11;
    static_assert(rounds < 1'000);
    auto y = x * shift;
    typeof(y) z = 0;
    bool adds = true;
    for (int i = 0; i < rounds; i++) {
        z = adds ? z + y : z * x;
        adds = false;
    }
    return z;
}

float doubles(float x)
{
    double c = sqrt(2 / M_PI);
    return 0.5 * x * (1 + tanh(c * (x + 0.044715 * x * x))) + x * ((1 - 0.9999999) * 1e7);
}

float huber(float error, float delta)
{
    float size = fabsf(error);
    if (size <= delta)
        return 0.5f * SQUARE(error);
    return delta * (size - 0.5f * delta);
}

float ladder(float x)
{
    float y;
    if (x < -1) {
        if (x < -2)
            return -x;
        y = x * x;
    } else if (x < 0 || x > 2) {
        y = sinf(x);
    } else {
        y = 3 * x;
        if (!(x > 1))
            y += x * x;
    }
    return y * y;
}

float guarded(float x, float w)
{
    if (x <= 0)
        return x * w;
    return w > 0 ? logf(w) * sqrtf(x) : 1 / x;
}

float early(float x)
{
    float root = sqrtf(x), logarithm = logf(-x);
    return x > 0 ? root : x < 0 ? logarithm : 0;
}

float lazy(float x)
{
    float y = x;
    if (x > 0 && (y = y * y) > 1)
        y += 1;
    x < -1 || (y *= 2, 0);
    return inside(x, -0.5f, 0.5f) ? y-- : y + (x != y);
}

float series(float x)
{
    float sum = 0;
    for (int n = 1; n <= TERMS; ++n)
        sum += power(x, n) / n * (n % 2 ? 1 : -1);
    TIMES(2) sum *= 0.5f;
    return sum;
}

float loops(float x)
{
    int i = 0;
    for (; i < 2;) x += 0.1f * x * i++;
    for (i = 0; /* none */; i++) { if (i == 2) break; x *= 0.9f; }
    for (;; i--) { if (!i) break; x = sinf(x); }
    for (;;) if (++i > 2) break; else x += 0.25f;
    do x *= 1.1f; while (--i);
    for (float t = 0; t < 1; t += 0.5f)
        for (long j = 0; j < 3; j++) { if (j == 1) continue; x += t * cosf(x); }
    return x;
}

float halve(float x)
{
    float total = 0;
    for (int i = 0; fabsf(x) > 0.3f && i < 6; i++) {
        x /= 2;
        if (x > 1.5f)
            continue;
        if (x < -1.2f)
            return total + x * x;
        if (total > 1)
            break;
        total += x * (i + 1);
    }
    return total + x;
}

float repeat(float x, float times)
{
    for (int i = 0; i < times; i++)
        x = x * x / 3;
    return x;
}

float sorted(float a, float b)
{
    if (a > b)
        SWAP(a, b);
    return a + 2 * b * b;
}

float whole(float x)
{
    int n = (int)(x * 3), bits = (n & 6 | 1) ^ ~n;
    long wide = n;
    n += 1.5;
    wide <<= 33;
    return x * (n / 2 + n % 3 + abs(n) + (n >> 1) + (1 << (bits & 3)) + (wide >> 34) + 'a' % 8);
}

float classify(float x)
{
    return !!isnan(x) + 2 * !!isinf(x) + 4 * !!isfinite(x) + 8 * !!signbit(x) + 16 * (x == INFINITY)
        + 32 * (x > FLT_MAX / 2) + 64 * (fmaxf(x, NAN) == x) + 128 * (fminf(x, 1) == 1);
}

float scaled(float x) { return ldexpf(x, (int)x); }
float binade(float x) { return exp2f(floorf(log2f(x))); }
"""

OPERAND = {"role": "operand"}
FAR_OUT = [-100, -88.5, -30, -1e-4, 1e-4, 9.5, 30, 88.5, 100]
HALVES = [-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609]
ONE_ARGUMENT = """mish logistic soft same locals c23 doubles ladder early lazy loops halve whole
scaled"""

CONSTRUCTS = [
    *(Case(op, real(3, 19, scale=2)) for op in ONE_ARGUMENT.split()),
    *(Case(f"{op}-far_out", given(FAR_OUT, **OPERAND)) for op in ["mish", "logistic", "soft"]),
    Case("mish-scalar", real()),
    Case("series", real(3, 19, scale=0.6)),
    Case("first", real(7), real(3, 1)),
    Case("blend", real(2, 3, 5), real(5), real(3, 1), real()),
    Case("blend-literals", real(3), 2, [1, 2, 3], 0.25),
    Case("huber", real(3, 19, scale=2), positive(19)),
    Case("huber-literal", real(3, 19, scale=2), 1),
    Case("guarded", real(5, 19), real(19)),
    Case("repeat", real(19), 3),
    Case("sorted", real(3, 1), real(19)),
    Case("classify", given([0, -0.0, 1.5, -2, inf, -inf, nan, 3e38])),
    Case("binade", given([2.0**n for n in range(-20, 21)] + [0.7, 3, 1000])),
]

ANY = "asinh atan cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lrint lround nearbyint"
ANY += " rint round sin sinh tanh trunc"
MATH_OPERANDS = {
    **{name: [real(19, scale=2)] for name in ANY.split()},
    **{name: [real(19, scale=0.25)] for name in ["acos", "asin", "atanh", "tan", "log1p"]},
    **{name: [positive(19)] for name in ["log", "log10", "log2", "sqrt", "lgamma", "tgamma"]},
    **{name: [real(3, 7), real(7)] for name in "atan2 copysign fdim fmax fmin hypot".split()},  # noqa: SIM905
    "acosh": [real(19, mean=4, scale=0.5)],
    "fma": [real(7), real(7), real(7)],
    "fmod": [real(3, 7, scale=4), positive(7)],
    "pow": [positive(3, 7), real(7)],
}
MATH = [
    *(Case(f"c_{name}", *operands) for name, operands in MATH_OPERANDS.items()),
    *(Case(f"c_{name}-halves", given(HALVES)) for name in ["round", "rint", "trunc"]),
    Case("c_lgamma-negative", given([-0.4, -1.3, -4.6, 30], **OPERAND)),
    Case("c_log1p-limits", given([-1, inf, -2, nan])),
    Case("c_exp2-limits", given([-inf, -200, 2000, inf, nan])),
    Case("c_expm1-limits", given([-inf, inf, nan])),
]


def wrapper(name, count):
    arguments = "xyz"[:count]
    parameters = ", ".join(f"float {a}" for a in arguments)
    return f"float c_{name}({parameters}) {{ return {name}f({', '.join(arguments)}); }}\n"


SOURCE = LANGUAGE + "".join(wrapper(name, len(x)) for name, x in MATH_OPERANDS.items())
CASES = CONSTRUCTS + MATH
