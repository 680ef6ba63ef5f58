"""Operators written in C, and their reference: the same source, compiled in double precision."""

import ctypes
import re

import numpy as np

from support.command import call

MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1
fabs fdim floor fma fmax fmin fmod hypot ldexp lgamma log log10 log1p log2 lrint lround nearbyint
pow rint round sin sinh sqrt tan tanh tgamma trunc""".split()  # noqa: SIM905


def references(source, folder):
    """By name, each function of floats that starts a line of the source, over numpy arrays."""
    widened = "".join(f"#define {name}f {name}\n" for name in MATH) + "#define float double\n"
    headers = "".join(f"#include <{name}.h>\n" for name in ("math", "stdlib", "float"))
    path = folder / "reference.c"
    path.write_text(headers + widened + source)
    call("cc", "-shared", "-fPIC", "-w", path, "-o", folder / "reference.so", "-lm")
    library, functions = ctypes.CDLL(str(folder / "reference.so")), {}
    for name, parameters in re.findall(r"^float (\w+)\((.*?)\)", source, re.M):
        function = getattr(library, name)
        function.restype = ctypes.c_double
        function.argtypes = [ctypes.c_double] * parameters.count("float")
        functions[name] = np.vectorize(lambda *x, f=function: f(*x), otypes=[np.float64])
    return functions


def add_source(model, folder, source, name="operators.c"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(source)
    model.spec.setdefault("sources", []).append(name)
    return model
