"""Random models: one stage against numpy, then several stages against one."""

import random

import numpy as np
import pytest

from reference import differences, graph, training
from support.compare import assert_same_losses, assert_same_training, assert_same_values
from support.random_graph import random_model
from support.stages import compile_model
from support.sweeps import sample

SEEDS = sample(range(60), [0])
STEPS = 4  # one more than an epoch


def random_layouts(model, seed):
    """The flags to compile with and to run with: once at named cuts, once at the compiler's."""
    choose = random.Random(seed)
    names = [node["outputs"][0] for node in model.spec["nodes"]]
    names = names[: len(names) * 3 // 4]  # the rest only gathers the loose ends into a loss
    cuts = sorted(choose.sample(names, choose.randint(1, 3)), key=names.index)
    replicas = [choose.choice([1, 1, 2, 3]) for _ in range(len(cuts) + 1)]
    schedules, recompute = ["gpipe", "1f1b"], ["never", choose.choice(["except-last", "always"])]
    choose.shuffle(schedules)
    choose.shuffle(recompute)
    yield (
        ["--cuts", ",".join(cuts), "--replicas", ",".join(map(str, replicas))]
        + ["--schedule", schedules[0], "--recompute", recompute[0]],
        ["--threads", 1],
    )
    yield (
        ["--stages", choose.randint(2, 4), "--schedule", schedules[1], "--recompute", recompute[1]],
        ["--threads", 2],
    )


def assert_first_step(model, stages):
    got = stages.train(model.data, model.weights, "--steps", 1, "--threads", 1)
    start = graph.widen(model.weights)
    loss = training.loss_function(model, start, step=0)
    assert_same_losses(got.losses, [loss(start)])
    for name in model.spec["parameters"]:
        gradient = (start[name] - got.weights[name]) / model.spec["train"]["optimizer"]["lr"]
        claimed, found = differences.random_slopes(loss, start, name, gradient, count=2)
        np.testing.assert_allclose(claimed, found, rtol=1e-3, atol=2e-5, err_msg=name)


def assert_predictions(model, stages, *flags):
    got = stages.predict(model.data, model.weights, *flags)
    want = graph.predict(model, model.data, model.weights)
    for name in model.spec["outputs"]:
        assert_same_values(got[name], want[name], name, tolerance=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, tmp_path):
    model = random_model(seed)
    whole = compile_model(model, tmp_path / "whole", "--stages", 1)
    assert_first_step(model, whole)
    assert_predictions(model, whole)
    want = whole.train(model.data, model.weights, "--steps", STEPS, "--threads", 1)
    for index, (layout, threads) in enumerate(random_layouts(model, seed)):
        print("layout:", *layout, *threads)
        stages = compile_model(model, tmp_path / f"layout{index}", *layout)
        got = stages.train(model.data, model.weights, "--steps", STEPS, *threads)
        assert_same_training(got, want, model.weights)
        assert_predictions(model, stages, *threads)
