"""The operator cases as emitted CUDA: in float32 against numpy, and narrower against float32."""

import copy

import numpy as np
import pytest

import test_operators
from cuda_host.harness import CUDA, ON_GPU, machine, needs_toolkit
from operator_cases import FAMILIES
from operator_cases.case import Case, real
from operator_cases.models import TRAINED_FORMS
from support.precision import ROUNDOFF, relative_errors
from support.sweeps import sample

pytestmark = needs_toolkit

FORMS = ("inputs", "constants", *TRAINED_FORMS)


def heads(rows, queries, keys, positions, width):
    return [real(rows, count, positions, width) for count in (queries, keys, keys)]


FUSED = [
    Case("Attention-plain", *heads(2, 3, 3, 5, 8)),
    Case("Attention-causal", *heads(2, 2, 2, 19, 24), is_causal=1),
    Case("Attention-scale", *heads(1, 1, 1, 2, 8), scale=0.2),
    Case("Attention-grouped", *heads(3, 6, 2, 7, 16), is_causal=1),
    Case("Attention-one_key_head", *heads(1, 3, 1, 4, 128)),
    Case(
        "Attention-3d",
        real(2, 5, 32),
        real(2, 5, 16),
        real(2, 5, 16),
        q_num_heads=4,
        kv_num_heads=2,
    ),
]
# Cases just outside what cuDNN takes come between, and leave their neighbours unaligned.
UNFUSED = [
    Case("Attention-one_position", *heads(1, 1, 1, 1, 8)),
    Case("Attention-odd_width", *heads(1, 1, 1, 3, 7)),
    Case("Attention-wide", *heads(1, 1, 1, 3, 136)),
]
# Each family with the most roundings between an operand and a result or gradient. A product rounds
# two factors, a bias and its result. Attention's gradient follows two products and takes two more.
NARROWED = {
    "products": (FAMILIES["products"], 4),
    "convolution": (FAMILIES["convolution"], 4),
    "pooling": (FAMILIES["pooling"], 2),
    "attention": (FAMILIES["attention"], 12),
    "fused": (FUSED[:3] + UNFUSED + FUSED[3:], 12),
}


def run(cases, form, folder, *flags):
    with machine() as counts:
        return test_operators.run_together(cases, form, folder, *CUDA, *flags), counts


@pytest.mark.parametrize("form", sample(FORMS, ["parameters"]))
@pytest.mark.parametrize("family", sample(FAMILIES, ["pooling"]))
def test_float32(family, form, tmp_path):
    cases = [case for case in FAMILIES[family] if test_operators.fits(case, form)]
    result, _ = run(cases, form, tmp_path)
    check = test_operators.test_gradient if form in TRAINED_FORMS else test_operators.test_values
    assert cases
    for case in cases:
        check(case, form, lambda *_: result)


def with_exact_maxima(case):
    """Rounding could move a maximum, and its gradient, so MaxPool gets what bf16 holds exactly."""
    if case.op == "MaxPool":
        case = copy.copy(case)
        case.tensors = {
            name: (tensor.view(np.uint32) & 0xFFFF0000).view(np.float32)
            for name, tensor in case.tensors.items()
        }
    return case


@pytest.mark.parametrize("form", sample(TRAINED_FORMS, ["parameters"]))
@pytest.mark.parametrize("family", sample(NARROWED, ["fused"]))
def test_lower_precisions(family, form, tmp_path):
    cases, roundings = NARROWED[family]
    cases = [with_exact_maxima(case) for case in cases if test_operators.fits(case, form)]
    want, _ = run(cases, form, tmp_path / "f32")
    for precision, roundoff in ROUNDOFF.items():
        got, counts = run(cases, form, tmp_path / precision, "--precision", precision)
        errors = dict(relative_errors(got.predicted | got.change, want.predicted | want.change))
        assert not {name for name, error in errors.items() if not error <= roundings * roundoff}
        if not ON_GPU:  # a GPU may do small products in float32
            rounds = family != "pooling" or precision == "bf16"
            assert (max(errors.values()) > roundoff / 16) == rounds
            fuses = family == "fused" and precision == "bf16"
            assert counts["attention's gradient"] == (len(FUSED) if fuses else 0)
