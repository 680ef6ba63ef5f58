"""What a second compile leaves alone, and what the size of the sources does not depend on."""

import re

import numpy as np
import pytest

from support import tensor_files
from support.command import pipecc
from support.compare import same_bits
from support.model import Model, classifier
from support.stages import compile_model

SCHEDULES = pipecc("--complete", "model.json", "--schedule", "").split()
LAYOUT = "--cuts", "first,second", "--schedule", "1f1b"


def three_stages(edited=None):
    """The edited stage gets more nodes, other kinds of state, and a large constant."""
    model = Model(batch=8, microbatch=4)
    value = model.rows("x", model.normal(8, 20))
    for name in ("first", "second", "third"):
        if name == edited:
            state = model.batch_norm_state(f"{name}.norm", 20)
            value = model.node("BatchNormalization", [value, *state], f"{name}.norm")
            value = model.linear(value, f"{name}.added", 20, 20)
        mixing = np.eye(20, k=name == edited, dtype=np.float32)
        value = model.node(
            "MatMul", [value, model.constant(f"{name}.mix", mixing)], f"{name}.mixed"
        )
        value = model.node("Tanh", [model.linear(value, f"{name}.layer", 20, 20)], name)
    model.squared_loss(value, model.rows("target", model.normal(8, 20)))
    model.spec["outputs"] = [value]
    return model


def stamps(folder, pattern="*"):
    files = [path for path in folder.glob(pattern) if path.is_file()]
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def changed(before, after):
    return {name for name in before | after if before.get(name) != after.get(name)}


def test_unchanged_files_keep_their_time(tmp_path):
    model = three_stages()
    tensor_files.save(tmp_path / "weights.safetensors", model.weights)
    model.spec["weights"] = "weights.safetensors"
    folder = compile_model(model, tmp_path, *LAYOUT).folder
    before = stamps(folder)
    assert {"initial.safetensors", "constants.bin"} <= before.keys()
    assert stamps(compile_model(model, tmp_path, *LAYOUT).folder) == before

    model.weights["third.layer.bias"][-1] += 1
    tensor_files.save(tmp_path / "weights.safetensors", model.weights)
    compile_model(model, tmp_path, *LAYOUT)
    assert changed(before, stamps(folder)) == {"initial.safetensors"}
    assert same_bits(tensor_files.load(folder / "initial.safetensors"), model.weights)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(("stage", "edited"), list(enumerate(["first", "second", "third"])))
def test_an_edit_changes_one_stage(stage, edited, target, tmp_path):
    folder = compile_model(three_stages(), tmp_path, *LAYOUT, "--target", target).folder
    before = stamps(folder)
    compile_model(three_stages(edited), tmp_path, *LAYOUT, "--target", target)
    sources = {
        n.split(".")[0] for n in changed(before, stamps(folder)) if re.search(r"\.(cu?|h|txt)$", n)
    }
    assert sources == {f"stage{stage}", "plan"} and before["plan.h"] == stamps(folder)["plan.h"]


def test_a_rebuild_compiles_one_stage_and_runs_the_new_model(tmp_path):
    model = three_stages()
    stages = compile_model(model, tmp_path, *LAYOUT)
    stages.train(model.data, model.weights)
    before = stamps(stages.folder, "build/CMakeFiles/*.dir/*.o")

    # The groups of the other stages get new numbers, and the constants new places.
    model = three_stages("first")
    compile_model(model, tmp_path, *LAYOUT)
    trained = stages.train(model.data, model.weights)
    after = stamps(stages.folder, "build/CMakeFiles/*.dir/*.o")
    assert len(after) == 4 and changed(before, after) == {"stage0.c.o", "plan.c.o"}
    fresh = compile_model(model, tmp_path / "fresh", "--stages", 1)
    for name, wanted in fresh.train(model.data, model.weights).weights.items():
        np.testing.assert_allclose(trained.weights[name], wanted, rtol=1e-5, atol=1e-6)


def source_bytes(stages):
    return sum(path.stat().st_size for path in stages.folder.glob("*.[ch]"))


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("more", ["", "--replicas 3 --recompute always"])
def test_source_does_not_grow_with_microbatches(schedule, more, tmp_path):
    layout = "--stages", 2, "--schedule", schedule, "--microbatch", 1, *more.split()
    few, many = (
        source_bytes(compile_model(three_stages(), tmp_path, *layout, "--batch", batch))
        for batch in (120, 1920)
    )
    assert many < 1.05 * few


def with_constants(size):
    model = classifier()
    rng = np.random.default_rng(1)
    model.constants = {
        "real": model.normal(size),
        "narrow": rng.integers(-(2**31), 2**31, size, np.int32),
        "wide": rng.integers(-(2**62), 2**62, size),
        "flag": rng.random(size) < 0.5,
    }
    model.data = {"at": rng.integers(size, size=8)} | {k: v[:8] for k, v in model.data.items()}
    model.rows("at", model.data["at"])
    for name, values in model.constants.items():
        model.node("Gather", [model.constant(name, values), "at"], f"{name}.taken")
        model.spec["outputs"].append(f"{name}.taken")
    return model


def test_source_does_not_grow_with_constants(tmp_path):
    few = source_bytes(compile_model(with_constants(300), tmp_path / "few"))
    model = with_constants(30000)
    stages = compile_model(model, tmp_path / "with a space")
    assert source_bytes(stages) < 1.01 * few
    outputs = stages.predict(model.data, model.weights)
    for name, values in model.constants.items():
        np.testing.assert_array_equal(outputs[f"{name}.taken"], values[model.data["at"]])

    compile_model(classifier(), tmp_path / "with a space")
    assert not (stages.folder / "constants.bin").exists()
