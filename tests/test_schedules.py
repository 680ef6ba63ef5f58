"""Every schedule ends and keeps its stated delay, with the smallest queues and one slow stage."""

import itertools

import numpy as np
import pytest

from reference import training
from reference.graph import predict
from support import tensor_files
from support.compare import assert_same_training, assert_same_values
from support.model import Model
from support.stages import compile_model

DELAYED = ["pipedream", "pipedream-vsync", "pipedream-2bw"]
TWO_PIECES = ["interleaved", "zb-v", "dualpipe-v"]
SCHEDULES = ["gpipe", "1f1b", "zb-h1", *TWO_PIECES, *DELAYED]
STEPS = 7  # past the longest delay here, and over two ends of an epoch
WIDTH = 2
# Schedule, replicas of each stage, microbatches.
SAMPLE = [
    ("gpipe", (1, 1, 1), 11),
    ("1f1b", (2, 3), 7),
    ("pipedream", (1, 2, 1), 2),
    ("pipedream-vsync", (1, 1, 1, 1), 2),
    ("pipedream-2bw", (1, 1, 1, 1), 1),
    ("zb-h1", (1, 2, 1), 7),
    ("zb-h2", (1, 1, 1), 8),
    ("eager-1f1b", (2, 1, 1), 9),
    ("interleaved", (1, 1, 1), 7),
    ("zb-v", (2, 1), 9),
    ("dualpipe-v", (1, 1, 1), 8),
]
STRAIGHT = itertools.product(SCHEDULES, [(1,) * n for n in range(1, 6)], range(1, 12))
REPLICATED = itertools.product(SCHEDULES, [(3,), (2, 1), (1, 3), (2, 3, 2)], [1, 2, 5])


def layouts():
    for layout in dict.fromkeys([*SAMPLE, *STRAIGHT, *REPLICATED]):
        schedule, replicas, microbatches = layout
        name = f"{schedule}-replicas{''.join(map(str, replicas))}-microbatches{microbatches}"
        yield pytest.param(*layout, id=name, marks=[] if layout in SAMPLE else [pytest.mark.full])


def add_ballast(model, x):
    """A million operations that change nothing, though the compiler cannot know it."""
    down, across = (
        model.whole("down", model.normal(1024, 1)),
        model.whole("across", model.normal(1024)),
    )
    total = model.node(
        "Reshape", [model.node("ReduceSum", [x, [1]], "ballast.sum"), [-1, 1, 1]], "ballast.rows"
    )
    grid = model.node(
        "Mul", [model.node("Add", [total, down], "ballast.down"), across], "ballast.grid"
    )
    mean = model.node(
        "ReduceMean",
        [model.node("Tanh", [grid], "ballast.tanh"), [1, 2]],
        "ballast.mean",
        keepdims=0,
    )
    column = model.node("Unsqueeze", [mean, [1]], "ballast.column")
    nothing = model.node(
        "Mul", [column, model.whole("zero", np.zeros(1, np.float32))], "ballast.nothing"
    )
    return model.node("Add", [x, nothing], "ballast")


def chain(stages, microbatches, slow_stage=None):
    """One layer to a stage. The first also feeds the last, past all those between."""
    model = Model(microbatches, 1, {"type": "sgd", "lr": 0.15, "momentum": 0.5})
    x = model.rows("x", model.normal(3 * microbatches, WIDTH))
    model.rows("target", 1 + model.normal(3 * microbatches, WIDTH))
    weights = [
        model.parameter(f"w{s}", model.normal(WIDTH, WIDTH, scale=0.8)) for s in range(stages)
    ]
    for stage, weight in enumerate(weights):
        x = model.node("MatMul", [x, weight], f"product{stage}")
        if stage == slow_stage:
            x = add_ballast(model, x)
        x = model.node("Tanh", [x], f"layer{stage}")
    model.squared_loss(model.node("Add", [x, "layer0"], "skip"), "target")
    return model, [f"layer{stage}" for stage in range(stages - 1)]


@pytest.mark.parametrize("schedule, replicas, microbatches", list(layouts()))
def test_schedule(schedule, replicas, microbatches, tmp_path):
    count = len(replicas) * (2 if schedule in TWO_PIECES else 1)
    model, cuts = chain(count, microbatches, slow_stage=microbatches % count)
    flags = ["--cuts", ",".join(cuts)] if cuts else ["--stages", 1]
    flags += [
        "--replicas",
        ",".join(map(str, replicas)),
        "--schedule",
        schedule,
        "--channel-slots",
        1,
    ]
    stages = compile_model(model, tmp_path, *flags)
    got = stages.train(model.data, model.weights, "--steps", STEPS, "--threads", 1)

    plain = (schedule, replicas) if schedule in DELAYED else ("1f1b", (1,) * count)
    want = training.train(chain(count, microbatches)[0], STEPS, cuts, *plain)
    assert_same_training(got, want, model.weights)
    delays = training.stage_delays(*plain, microbatches)[: len(replicas)]
    assert [stage["replicas"] for stage in stages.plan["stages"]] == list(replicas)
    assert [stage["weight_versions"] for stage in stages.plan["stages"]] == [d + 1 for d in delays]


@pytest.mark.parametrize("schedule", ["zb-h1", *TWO_PIECES])
def test_flushing_schedule_with_recomputation_evaluation_and_prediction(schedule, tmp_path):
    model, cuts = chain(4, 5)
    model.spec["outputs"] = ["skip", "layer1"]
    flags = [
        "--cuts",
        ",".join(cuts),
        "--schedule",
        schedule,
        "--replicas",
        2,
        "--recompute",
        "always",
    ]
    stages = compile_model(model, tmp_path, *flags)
    held_out = tensor_files.save(tmp_path / "test.safetensors", model.data)
    got = stages.train(model.data, model.weights, "--steps", 3, "--eval-data", held_out)
    assert_same_training(got, training.train(model, 3, cuts, "1f1b", (1,) * 4), model.weights)
    want = predict(model, model.data, got.weights)
    assert float(got.output.split()[-1]) == pytest.approx(want["loss"], abs=2e-4)
    for name, values in stages.predict(model.data, got.weights).items():
        assert_same_values(values, want[name], name)
