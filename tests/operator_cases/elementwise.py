"""Cases for the operators that work element by element."""

from math import inf, nan

import numpy as np

from operator_cases.case import Case, booleans, given, integers, positive, real

FAR_OUT = [-100, -88.5, -30, -9.5, -1e-4, 1e-4, 9.5, 30, 88.5, 100]
HALVES = [-2.5, -1.5, -0.5, -0.0, 0, 0.5, 1.5, 2.5, 8388609, -3e9]
DIVIDENDS, DIVISORS = [7, -7, 7, -7, 6, 0, 2**40 + 1], [2, 2, -2, -2, -3, 5, 3]
SMOOTH = ["Erf", "Tanh", "Sigmoid", "Softplus", "Softsign", "Mish", "Gelu", "Elu", "Selu"]
KINKED = ["Neg", "Abs", "Relu", "LeakyRelu", "HardSigmoid", "HardSwish"]
STEPPED = ["Floor", "Ceil", "Round", "Sign"]
COMPARISONS = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]

UNARY = [
    *(Case(op, real(3, 19, scale=2.5)) for op in [*SMOOTH, *KINKED, *STEPPED, "Sin", "Cos"]),
    *(Case(op, real(3, 19, scale=2.5)) for op in ["Atan", "Sinh", "Cosh", "Asinh", "Swish"]),
    *(Case(op, real(3, 19, scale=0.25)) for op in ["Tan", "Asin", "Acos", "Atanh"]),
    *(Case(op, real(3, 19, scale=2.5), alpha=1.5) for op in ["Celu", "ThresholdedRelu"]),
    Case("Acosh", real(3, 19, mean=4, scale=0.5)),
    Case("Swish-alpha", real(3, 19), alpha=1.5),
    Case("Shrink", real(3, 19), lambd=0.75, bias=0.25),
    *(Case(op, positive(3, 19)) for op in ["Sqrt", "Log", "Reciprocal"]),
    *(Case(f"{op}-far_out", given(FAR_OUT, role="operand")) for op in SMOOTH),
    *(Case(f"{op}-halves", given(HALVES)) for op in STEPPED),
    *(Case(f"{op}-integers", integers(-3, 4, 11)) for op in ["Neg", "Abs", "Sign", "Relu"]),
    *(Case(f"{op}-large", given([-1000.5, -100, 31.4, 355, 5000])) for op in ["Sin", "Cos"]),
    Case("Exp", real(3, 19)),
    Case("Exp-limits", given([-inf, -200, -20, 0, 20, 88, inf, nan])),
    Case("Log-limits", given([-1, 0, 1e-30, 1, 1e30, inf, nan])),
    Case("Sqrt-limits", given([-1, 0, 1e30, inf])),
    Case("Tanh-limits", given([-inf, inf, nan])),
    Case("Gelu-tanh", real(3, 19, scale=2.5), approximate="tanh"),
    Case("Gelu-tanh_far_out", given(FAR_OUT, role="operand"), approximate="tanh"),
    Case("LeakyRelu-alpha", real(3, 19), alpha=0.3),
    Case("Elu-alpha", real(3, 19), alpha=1.7),
    Case("Selu-attributes", real(3, 19), alpha=1.2, gamma=0.8),
    Case("HardSigmoid-attributes", real(3, 19), alpha=0.6, beta=0.3),
    Case("Tanh-scalar", real()),
    Case("Sigmoid-long", real(37, 1031)),
    Case("Identity", real(3, 5)),
    Case("StopGradient", real(3, 5)),
]

ARITHMETIC = [
    *(Case(op, real(3, 19), positive(3, 19)) for op in ["Add", "Sub", "Mul", "Div"]),
    *(
        Case(f"{op}-broadcast", real(2, 1, 5), positive(3, 1))
        for op in ["Add", "Sub", "Mul", "Div"]
    ),
    *(
        Case(f"{op}-integers", given(DIVIDENDS, np.int64), given(DIVISORS, np.int64))
        for op in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"]
    ),
    Case("Add-scalar", real(), real(4, 5)),
    Case("Add-long_bias", real(517, 35), real(35)),
    Case("Add-i32_literal", integers(-9, 9, 7, dtype=np.int32), 16777217),
    Case("Sub-literal_first", 1, real(7)),
    Case("Mul-literal_list", real(4, 3), [0.5, -2, 3]),
    Case("Mul-channels", real(2, 5, 3, 7), real(5, 1, 1)),
    Case("Div-literal", real(7), 3),
    Case("Pow", positive(3, 7), real(3, 7)),
    Case("Pow-broadcast", positive(3, 1), real(4)),
    Case("Pow-square", real(3, 7), 2),
    Case("Pow-cube", real(3, 7), 3),
    Case("Pow-root", positive(3, 7), 0.5),
    Case("Pow-inverse", positive(3, 7), -1.5),
    Case("Pow-literal_base", 2, real(7)),
    Case("Pow-negative_base", real(6), given([0, 1, 2, 3, 4, 5])),
    Case("Mod-limits", given([1e9, -1e9, 3, -3, 1]), given([7, 0.3, inf, inf, -inf])),
    Case("Mod-fmod", real(3, 7, scale=4), positive(7), fmod=1),
    Case("Mod-integer_fmod", given(DIVIDENDS, np.int64), given(DIVISORS, np.int64), fmod=1),
    *(Case(op, real(3, 7), real(7), real(3, 1)) for op in ["Min", "Max", "Sum", "Mean"]),
    *(Case(f"{op}-single", real(5)) for op in ["Max", "Mean"]),
    Case("Clip", real(3, 19), -0.5, 0.75),
    Case("Clip-low", real(19), 0.25),
    Case("Clip-high", real(19), "", 0.25),
    Case("Clip-neither", real(19)),
    Case("Clip-crossed", real(19), 0.5, -0.5),
    Case("Clip-tensors", real(19), given(-0.5, role="operand"), given(0.5, role="operand")),
    Case("Clip-integers", integers(-9, 9, 19), -2, 3),
    Case("PRelu", real(2, 3, 5), real(3, 1)),
    Case("PRelu-single", real(3, 7), real(1)),
]

LOGIC = [
    *(Case(op, given([[-1], [0.5], [nan], [inf]]), given([0.5, -1, 2, inf])) for op in COMPARISONS),
    *(Case(f"{op}-integers", integers(2**40, 2**40 + 3, 19), 2**40 + 1) for op in COMPARISONS),
    *(Case(op, booleans(5, 19), booleans(19)) for op in ["And", "Or", "Xor"]),
    Case("Equal-booleans", booleans(19), booleans(19)),
    Case("IsInf", given([0, nan, inf, -inf])),
    Case("IsInf-negative", given([0, nan, inf, -inf]), detect_positive=0),
    *(
        Case(f"Bitwise{op}", integers(-(2**40), 2**40, 3, 7), integers(-99, 99, 7))
        for op in ["And", "Or", "Xor"]
    ),
    Case("BitwiseNot", integers(-99, 99, 7, dtype=np.int32)),
    Case("Not", booleans(3, 7)),
    Case("IsNaN", given([0, nan, inf, -inf, 1.5, nan])),
    Case("Where", booleans(3, 19), real(3, 19), real(3, 19)),
    Case("Where-broadcast", booleans(2, 1, 7), real(3, 1), real()),
    Case("Where-literal", booleans(19), real(19), 0),
    Case("Where-integers", booleans(19), integers(0, 2**40, 19), integers(-9, 0, 1)),
    Case("Where-unpicked_nan", given([1, 0, 1], bool), real(3), given([nan, 2, inf])),
    Case("Cast", real(3, 7), to=1),
    Case("Cast-to_i64", real(19, scale=5), to=7),
    Case("Cast-to_i32", real(19, scale=5), to=6),
    Case("Cast-to_bool", given([0, -0.0, 0.25, -3, 256, nan]), to=9),
    Case("Cast-from_i64", integers(-99, 99, 19), to=1),
    Case("Cast-from_bool", booleans(19), to=1),
    Case("Cast-narrow", integers(-(2**31), 2**31, 19), to=6),
    Case("Cast-i64_to_bool", given([0, 1, 256, 2**32, -1], np.int64), to=9),
    Case("CastLike", real(3, 7), real(2)),
    Case("CastLike-from_i32", integers(-9, 9, 7, dtype=np.int32), real(2, role="data")),
    Case("CastLike-to_i64", real(7, scale=5), integers(0, 2, 1)),
    Case("Dropout-default", real(3, 19), gradient=False),
    Case("Dropout-mask", real(3, 19), 0.7, 1, outputs=2, gradient=False),
    Case("Dropout-ratio_zero", real(3, 19), 0),
    Case("Dropout-off", real(3, 19), 0.5, 0, outputs=2),
]

FAMILIES = {"unary": UNARY, "arithmetic": ARITHMETIC, "logic": LOGIC}
