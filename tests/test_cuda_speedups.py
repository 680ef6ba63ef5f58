"""What is done to make CUDA stages quick is there in the code, and changes no result."""

import itertools
import re

import numpy as np
import pytest

import test_operators
from cuda_host.harness import CUDA, machine, needs_toolkit
from operator_cases.case import Case, integers, real
from reference import graph
from support.command import ROOT, environment, pipecc
from support.compare import assert_same_training, assert_same_values, same_bits
from support.model import Model
from support.precision import ROUNDOFF, assert_near_training
from support.stages import compile_model
from support.sweeps import sample

BF16 = ("--precision", "bf16")


def kernels_of(model, routine, folder):
    """The text of each kernel in one routine of a shipped model."""
    words = ROOT / "models" / model, "-o", folder, *CUDA, *BF16, "--dump-ir=memory"
    dump = pipecc(*words, "--stages", 1, "--replicas", 1)
    text = re.split(r"(?m)^\w", dump.split(f"train, stage 0 {routine}:")[1])[0]
    return re.findall(r"kernel over .*\n(?:  \|.*\n)+", text)


def test_gpt2_moves_nothing_that_it_need_not(tmp_path):
    forward = kernels_of("gpt2.json", "forward", tmp_path)
    draws = [kernel.count("RandomBits") for kernel in forward if "RandomBits" in kernel]
    assert draws == [1] * 25
    backward = "".join(kernels_of("gpt2.json", "backward", tmp_path))
    assert "Place" not in backward
    assert re.search(r"bf16\[128,50257\] .* strides \[50304,1\]", backward)
    # Of full size, each of the 25 layer norms stores only its input's gradient.
    assert len(re.findall(r"f32\[1,128,768\] .*; in ", backward)) == 25


def test_resnet_has_no_kernel_for_statistics_alone(tmp_path):
    forward, backward, update = (
        kernels_of("resnet50.json", routine, tmp_path)
        for routine in ("forward", "backward", "update")
    )
    assert not [kernel for kernel in forward if ", 3 sweeps" in kernel]
    tracking = [kernel for kernel in backward if "running_" in kernel]
    assert tracking and all("ReduceSum" in kernel for kernel in tracking)
    assert not re.search(r"f32\[\d+,\d+,(56|28|14|7),\1\] .*; in ", "".join(backward))
    assert len(update) == 3


# ---- Shapes on both sides of each choice of how threads share a kernel ----

ROWS = {
    "short": (70, 131),
    "long": (3, 2051),
    "vast": (2, 16387),
    "in parts": (1, 70001),
    "short columns": (1100, 131),
    "long columns": (4100, 67),
}


@needs_toolkit
@pytest.mark.parametrize("shape", sample(ROWS, ["short"]))
def test_sums_along_and_across_rows_that_end_within_a_vector(shape, tmp_path):
    rows, width = ROWS[shape]
    x = real(rows, width)
    cases = [
        Case("Softmax", x),
        Case("Softmax-across", x, axis=0),
        Case("LayerNormalization", x, real(width), real(width)),
        Case("SoftmaxCrossEntropyLoss", x, integers(0, width, rows)),
        Case("Gemm", real(rows, 3), real(3, width), real(width)),
    ]
    with machine():
        result = test_operators.run_together(cases, "activations", tmp_path, *CUDA)
    for case in cases:
        test_operators.assert_trained(case, result)


@needs_toolkit
def test_padded_value_summed_over_any_axes_and_seen_through_views(tmp_path):
    model = Model(batch=2, microbatch=2)
    x = model.rows("x", model.normal(2, 9, 5))
    outputs = model.spec["outputs"] = []
    subsets = [axes for n in (1, 2, 3) for axes in itertools.combinations(range(3), n)]
    for index, (op, operands, attrs) in enumerate(
        [
            *(("ReduceSum", [list(axes)], {}) for axes in subsets),
            ("Reshape", [[2, -1]], {}),
            ("Transpose", [], {"perm": [0, 2, 1]}),
            ("Slice", [[4], [131], [2]], {}),
            ("Slice", [[130], [0], [2], [-1]], {}),
            ("Pad", [[0, 0, 1, 0, 0, 2]], {}),
        ]
    ):
        weight = model.parameter(f"weight{index}", model.normal(5, 131))
        product = model.node("MatMul", [x, weight], f"product{index}")
        seen = model.node(op, [product, *operands], f"seen{index}", **attrs)
        outputs.append(model.node("Neg", [seen], f"out{index}"))
    stages = compile_model(model, tmp_path, *CUDA, "--stages", 1)
    with machine():
        got = stages.predict(model.data, model.weights)
    want = graph.predict(model, model.data, model.weights)
    for name in outputs:
        assert_same_values(got[name], want[name], name)


def tied_model():
    """Its layers share a weight, and their width needs padding."""
    model, width = Model(batch=8, microbatch=4), 131
    x = model.rows("x", model.normal(24, width))
    for index, layer in enumerate(["tied", "second", "tied", "fourth", "tied"]):
        x = model.node("Tanh", [model.linear(x, f"{index}", width, width, layer)], f"act{index}")
    labels = model.rows("label", model.rng.integers(width, size=24))
    model.loss("SoftmaxCrossEntropyLoss", [x, labels])
    return model


def on_a_cpu(model, folder):
    stages = compile_model(model, folder / "cpu", "--stages", 1)
    return stages.train(model.data, model.weights, "--steps", 3)


@needs_toolkit
def test_steps_that_run_aside_give_the_same_bits_in_any_order(tmp_path):
    model = tied_model()
    stages = compile_model(model, tmp_path, *CUDA, "--stages", 1)
    source = (stages.folder / "stage0.cu").read_text()
    assert "rt_matmul(aside" in source and "rt_await_aside" in source and "} else {" in source
    with machine(), environment(PIPECC_GRAPHS=0):
        eager = stages.train(model.data, model.weights, "--steps", 3)
    assert_same_training(eager, on_a_cpu(model, tmp_path), model.weights)
    for seed in range(4):
        with machine(seed=seed):
            again = stages.train(model.data, model.weights, "--steps", 3)
        assert same_bits(again.weights, eager.weights)


@needs_toolkit
@pytest.mark.full
def test_padded_rows_in_bf16(tmp_path):
    model = tied_model()
    stages = compile_model(model, tmp_path, *CUDA, *BF16, "--cuts", "act1")
    with machine():
        got = stages.train(model.data, model.weights, "--steps", 3)
    assert_near_training(got, on_a_cpu(model, tmp_path), model.weights, "bf16")


@needs_toolkit
@pytest.mark.full
def test_variance_from_one_sweep_survives_a_large_mean(tmp_path):
    """Every value is whole and below 256, so bf16 holds it. The last channel does not vary."""
    model = Model(batch=4500, microbatch=4500)
    x = np.float32([0, 30, 250, 77] + model.rng.integers(-3, 4, (4500, 4)) * [1, 1, 1, 0])
    same = model.parameter("same", np.eye(4, dtype=np.float32))
    product = model.node("MatMul", [model.rows("x", x), same], "product")
    state = model.batch_norm_state("norm", 4)
    norm = model.node("BatchNormalization", [product, *state], "norm", momentum=0.0)
    model.loss("ReduceMean", [norm], keepdims=0)
    stages = compile_model(model, tmp_path, *CUDA, *BF16, "--stages", 1)
    with machine():
        got = stages.train(model.data, model.weights).weights["norm.running_var"]
    np.testing.assert_allclose(
        got, x.var(axis=0, ddof=1, dtype=np.float64), rtol=ROUNDOFF["bf16"], atol=ROUNDOFF["bf16"]
    )
