"""Every operator's values against float64 numpy, and its gradient against finite differences.

A family's cases share one model. Only the selected ones go into it, so `-k` isolates a case.
"""

from dataclasses import dataclass

import numpy as np
import pytest

from operator_cases import FAMILIES
from operator_cases.models import TRAINED_FORMS, build_model, expected_values, has_gradient, probes
from reference import differences
from reference.graph import evaluate, widen
from support.c_operators import add_source
from support.command import pipecc
from support.compare import assert_same_values
from support.model import Model, make_node
from support.stages import compile_model

CASES = [case for cases in FAMILIES.values() for case in cases]
SMALL = 400  # elements: few enough to write as a constant, or to differentiate one by one
GRADIENT_TOLERANCE = 1e-4  # of its largest element
NO_FLOAT_OUTPUT = {
    "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "And", "Or", "Xor", "Not",
    "IsNaN", "IsInf", "Shape", "Size", "ArgMax", "ArgMin",
    "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot",
}  # fmt: skip


NO_FLOAT_OPERAND = {"Constant", "ConstantOfShape", "Range", "EyeLike", "Hardmax"}
NOISE = {"RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"}


@dataclass
class Result:
    predicted: dict
    change: dict  # what one step took from each parameter and buffer


def fits(case, form):
    if form == "constants":
        return all(tensor.size <= SMALL for tensor in case.tensors.values())
    return form == "inputs" or has_gradient(case)


def runs(*forms):
    for form in forms:
        for family, cases in FAMILIES.items():
            marks = [pytest.mark.xdist_group(f"{family}.{form}")]
            marks += [pytest.mark.full] if form in ("constants", "activations") else []
            for case in cases:
                if fits(case, form):
                    yield pytest.param(case, form, id=f"{case.name}-{form}", marks=marks)


def run_together(cases, form, folder, *flags, source=None):
    model = build_model(cases, form)
    if source:
        add_source(model, folder, source)
    stages = compile_model(model, folder, "--stages", 1, *flags)
    result = Result(stages.predict(model.data, model.weights), {})
    if form in TRAINED_FORMS:
        after = stages.train(model.data, model.weights, "--steps", 1).weights
        result.change = {
            name: before - after[name] for name, before in widen(model.weights).items()
        }
    return result


@pytest.fixture(scope="session")
def result_of(request, tmp_path_factory):
    given = [item.callspec.params for item in request.session.items if hasattr(item, "callspec")]
    selected = {(p["case"], p["form"]) for p in given if {"case", "form"} <= set(p)}
    results = {}

    def result(case, form):
        family = next(name for name, cases in FAMILIES.items() if case in cases)
        if (family, form) not in results:
            results[family, form] = None
            cases = [other for other in FAMILIES[family] if (other, form) in selected]
            results[family, form] = run_together(cases, form, tmp_path_factory.mktemp(family))
        if not results[family, form]:
            pytest.fail(f"the {family} model did not run: see its first case", pytrace=False)
        return results[family, form]

    return result


def assert_values(case, got, training):
    want = expected_values(case, training)
    for name in got:
        assert_same_values(got[name], want[name], name)


def assert_gradient(case, name, got):
    nodes, weights = [make_node(case.op, case.inputs, case.outputs, case.attrs)], probes(case)
    start = expected_values(case, training=True)

    def loss(point):
        values = start if case.op == "StopGradient" else evaluate(nodes, point, training=True)
        # Less the starting values, so that a long sum keeps the digits of the difference.
        return sum(np.sum((values[output] - start[output]) * weights[output]) for output in weights)

    point = widen(case.tensors)
    if got.size <= SMALL:
        want = differences.gradient(loss, point, name)
    else:
        got, want = differences.random_slopes(loss, point, name, got, count=12)
    # The gradient is read off float32 weights, so it has their rounding too.
    rounding = 1e-6 + 2.5e-7 * np.abs(point[name]).max()
    allowed = GRADIENT_TOLERANCE * np.abs(want).max() + rounding
    np.testing.assert_allclose(got, want, rtol=0, atol=allowed, err_msg=f"gradient of {name}")


@pytest.mark.parametrize("case, form", list(runs("inputs", "constants")))
def test_values(case, form, result_of):
    predicted = result_of(case, form).predicted
    assert_values(case, {name: predicted[name] for name in case.outputs}, training=False)


def assert_trained(case, result):
    assert_values(case, {name: result.predicted[name] for name in case.outputs}, training=False)
    assert_values(
        case, {name: result.change[f"{name}.probe"] for name in probes(case)}, training=True
    )
    for name, role in case.roles.items():
        if role == "operand":
            assert_gradient(case, name, result.change[name])
        elif role == "buffer":
            assert_values(case, {name: case.tensors[name] - result.change[name]}, training=True)


@pytest.mark.parametrize("case, form", list(runs(*TRAINED_FORMS)))
def test_gradient(case, form, result_of):
    assert_trained(case, result_of(case, form))


def test_noise_has_its_distribution(tmp_path):
    model = Model(batch=2, microbatch=2)
    like = model.rows("x", np.zeros((2, 20000), np.float32))
    for op in sorted(NOISE):
        attrs = {"low": 1, "high": 5} if "Uniform" in op else {"mean": 3, "scale": 2 / 3**0.5}
        inputs, attrs = ([like], attrs) if "Like" in op else ([], attrs | {"shape": [2, 20000]})
        model.spec.setdefault("outputs", []).append(model.node(op, inputs, op, **attrs))
    drawn = compile_model(model, tmp_path).predict(model.data, None)
    for op, x in drawn.items():
        kurtosis = ((x - 3) ** 4).mean() / x.var() ** 2
        want = 3, 4 / 3, 1.8 if "Uniform" in op else 3
        assert (x.mean(), x.var(), kurtosis) == pytest.approx(want, rel=0.04), op
    correlations = np.corrcoef([x.ravel() for x in drawn.values()])
    np.testing.assert_allclose(correlations, np.eye(4), atol=0.025)


def test_every_registered_operator_has_a_case():
    lines = pipecc("operators").splitlines()
    registered = {line.split()[0] for line in lines if "Only in ONNX" not in line} - NOISE
    assert {case.op for case in CASES} == registered
    with_gradient = registered - NO_FLOAT_OUTPUT - NO_FLOAT_OPERAND
    assert {case.op for case in CASES if has_gradient(case)} == with_gradient
