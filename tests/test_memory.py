"""Recomputation, sharding and the memory plan."""

import json
import os
import subprocess

import numpy as np
import pytest

from support import tensor_files
from support.command import ENVIRONMENT, PIPECC, ROOT, pipecc
from support.compare import assert_mentions, assert_same_training
from support.model import Model
from support.stages import Stages, compile_model

RESNET = ROOT / "models" / "resnet50.json"
FIXED_OVERHEAD = 64 << 20  # as docs/performance.md states it


def narrow_and_tall(optimizer=None, microbatches=8, rows=64):
    """Its activations outweigh its weights."""
    model = Model(microbatches * rows, rows, optimizer or {"type": "sgd", "lr": 0.05})
    x = model.rows("x", model.normal(2 * microbatches * rows, 16))
    model.rows("target", model.normal(2 * microbatches * rows, 16))
    for layer in range(4):
        x = model.linear(x, f"linear{layer}", 16, 16)
        state = model.batch_norm_state(f"norm{layer}", 16)
        x = model.node("BatchNormalization", [x, *state], f"norm{layer}")
        x = model.node("Gelu" if layer % 2 else "Relu", [x], f"act{layer}")
        x = model.node("Dropout", [x, 0.2], f"layer{layer}")
    model.squared_loss(x, "target")
    return model


def activation_bytes(plan):
    return sum(
        s["replicas"] * p["stash_slots"] * p["stash_bytes"]
        for s in plan["stages"]
        for p in s["pieces"]
    )


def replays(plan):
    return [piece["recomputed_microbatches"] for s in plan["stages"] for piece in s["pieces"]]


def peak(plan):
    return max(stage["peak_bytes"] for stage in plan["stages"])


@pytest.mark.full
def test_each_tighter_limit_recomputes_more_and_changes_nothing(tmp_path):
    model, flags = narrow_and_tall(), ["--cuts", "layer1", "--schedule", "gpipe"]
    free = compile_model(model, tmp_path, *flags)
    want, plans = free.train(model.data, model.weights), [free.plan]
    assert compile_model(model, tmp_path, *flags, "--memory", peak(free.plan)).plan == plans[0]
    for _ in range(4):
        limit = peak(plans[-1]) - 1
        stages = compile_model(model, tmp_path, *flags, "--memory", limit)
        plans.append(stages.plan)
        assert peak(plans[-1]) <= limit
        assert_same_training(stages.train(model.data, model.weights), want, model.weights)

    counts = [sum(replays(plan)) for plan in plans]
    assert counts[:2] == [0, 0], "element-wise operators go first"
    assert counts == sorted(counts) and 0 < counts[-1] < 8


@pytest.mark.parametrize("mode, hint", [("auto", "microbatch"), ("never", "auto")])
def test_limit_that_cannot_be_met(mode, hint, tmp_path):
    file = narrow_and_tall().write(tmp_path / "model.json")
    output = pipecc(file, "-o", tmp_path / "out", "--memory", "1K", "--recompute", mode, status=1)
    assert_mentions(output, "model.json", "needs", "KiB", hint)


@pytest.mark.parametrize("mode, count", [("never", 0), ("except-last", 7), ("always", 8)])
def test_modes_recompute_so_many_microbatches(mode, count, tmp_path):
    flags = ["--cuts", "layer1", "--schedule", "gpipe", "--recompute", mode]
    plan = compile_model(narrow_and_tall(), tmp_path, *flags).plan
    assert replays(plan) == [count, count]


def test_1f1b_stops_growing_once_microbatches_reach_the_stage_count(tmp_path):
    def peaks(microbatches):
        model = narrow_and_tall(microbatches=microbatches)
        plan = compile_model(
            model, tmp_path, "--cuts", "layer0,layer1,layer2", "--schedule", "1f1b"
        ).plan
        return [stage["peak_bytes"] for stage in plan["stages"]]

    assert peaks(3)[0] < peaks(4)[0]
    assert peaks(4) == peaks(5) == peaks(32)


def test_always_at_least_halves_resnets_activations_under_gpipe(tmp_path):
    flags = ["--replicas", 1, "--batch", 32, "--schedule", "gpipe", "--recompute"]
    never, always = (Stages(RESNET, tmp_path, *flags, mode).plan for mode in ("never", "always"))
    saved = sum(
        a["peak_bytes"] - b["peak_bytes"] for a, b in zip(never["stages"], always["stages"])
    )
    assert saved >= activation_bytes(never) / 2


def test_replicas_share_the_optimizers_state(tmp_path):
    def moments_bytes(replicas):
        sizes = []
        for optimizer in ({"type": "adam"}, {"type": "sgd"}):
            flags = ["--stages", 1, "--replicas", replicas]
            sizes.append(peak(compile_model(narrow_and_tall(optimizer), tmp_path, *flags).plan))
        return sizes[0] - sizes[1]

    assert moments_bytes(4) == pytest.approx(moments_bytes(1) / 4, rel=0.05)


@pytest.mark.full
@pytest.mark.parametrize("flags", ["--schedule gpipe", "--schedule gpipe --recompute always"])
def test_largest_process_takes_what_the_plan_says(flags, tmp_path):
    stages = Stages(RESNET, tmp_path / "stages", "--replicas", 1, *flags.split())
    rows = json.loads(RESNET.read_text())["train"]["batch"]
    data = {"x": np.ones((rows, 3, 224, 224), np.float32), "label": np.arange(rows)}
    words = ["run", stages.folder, "--data", tensor_files.save(tmp_path / "data.safetensors", data)]
    pipecc(*words, "--steps", 0)  # so that the C compiler's memory does not count
    words += ["--steps", 2]
    run = subprocess.Popen([PIPECC, *map(str, words)], env=ENVIRONMENT)
    _, status, usage = os.wait4(run.pid, 0)
    run.returncode = status
    assert status == 0
    planned, measured = peak(stages.plan), usage.ru_maxrss << 10
    assert 0.9 * planned <= measured <= 1.1 * planned + FIXED_OVERHEAD
