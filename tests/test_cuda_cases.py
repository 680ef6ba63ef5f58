"""Emitted CUDA trains the models in cases/ to PyTorch's result, and random ones to the CPU's."""

import pytest

import test_random_graphs
from cuda_host.harness import CUDA, ENOUGH_DEVICES, machine, needs_toolkit
from support.cases import LAYOUTS, NARROWED
from support.compare import assert_same_training
from support.model import Model
from support.precision import ROUNDOFF, assert_near_training
from support.random_graph import random_model
from support.stages import compile_model
from support.sweeps import sample

pytestmark = needs_toolkit

SAMPLE = ["inplace_hazards-1"]


@pytest.mark.parametrize("name", sample(LAYOUTS, SAMPLE))
def test_case_on_one_device_and_over_nccl(name, tmp_path):
    layout = LAYOUTS[name]
    stages = layout.compile(tmp_path, *CUDA)
    for devices in (1, ENOUGH_DEVICES):
        with machine(devices=devices):
            assert_same_training(layout.train(stages), layout.want, layout.init)
    layout.assert_plan(stages.plan)


@pytest.mark.parametrize("precision", sample(ROUNDOFF, ["bf16"]))
@pytest.mark.parametrize("name", sample(NARROWED, ["resnet_hybrid-4"]))
def test_case_in_lower_precision(name, precision, tmp_path):
    layout = LAYOUTS[name]
    stages = layout.compile(tmp_path, *CUDA, "--precision", precision)
    with machine():
        assert_near_training(layout.train(stages), layout.want, layout.init, precision)


@pytest.mark.parametrize("seed", sample(range(12), []))
def test_random_graph(seed, tmp_path):
    model, steps = random_model(seed), ("--steps", test_random_graphs.STEPS)
    want = compile_model(model, tmp_path / "cpu", "--stages", 1).train(
        model.data, model.weights, *steps
    )
    layout, _ = next(test_random_graphs.random_layouts(model, seed))
    stages = compile_model(model, tmp_path / "cuda", *CUDA, *layout)
    with machine(seed=seed, devices=ENOUGH_DEVICES if seed % 2 else 2):
        assert_same_training(stages.train(model.data, model.weights, *steps), want, model.weights)
        test_random_graphs.assert_predictions(model, stages)


def large_model(entries):
    """Sums that take several blocks, and more look-ups than two merging passes sort."""
    model = Model(batch=4, microbatch=2)
    model.spec["train"]["clip_norm"] = 0.1
    tokens = model.rng.integers(entries, size=(8, 4200)) * (model.rng.random((8, 4200)) < 0.7)
    table = model.parameter("table", model.normal(entries, 12))
    x = model.node("Gather", [table, model.rows("tokens", tokens)], "embedded")
    x = model.node("Transpose", [x], "channels", perm=[0, 2, 1])
    x = model.node("BatchNormalization", [x, *model.batch_norm_state("norm", 12)], "normal")
    x = model.node("Flatten", [model.node("Tanh", [x], "act")], "flat")
    scores = model.node("Mul", [x, model.parameter("gain", model.normal(12 * 4200))], "scores")
    labels = model.rows("label", model.rng.integers(12 * 4200, size=8))
    model.loss("SoftmaxCrossEntropyLoss", [scores, labels])
    return model


# The larger table's gradient passes between replicas in more than one round.
@pytest.mark.parametrize("entries", sample([500, 750_000], [500]))
def test_large_tensors(entries, tmp_path):
    model = large_model(entries)
    want = compile_model(model, tmp_path / "cpu", "--stages", 1).train(model.data, model.weights)
    stages = compile_model(model, tmp_path / "cuda", *CUDA, "--stages", 1, "--replicas", 2)
    assert "partials" in (stages.folder / "stage0.cu").read_text()
    with machine():
        assert_same_training(stages.train(model.data, model.weights), want, model.weights)
