"""How a run of CUDA stages uses its devices, and how it ends. Most tests here share one build."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import test_trace
from cuda_host.harness import CUDA, ENOUGH_DEVICES, machine, needs_harness, needs_toolkit
from reference import graph, training
from support import tensor_files
from support.cases import LAYOUTS
from support.command import environment, finish, pipecc
from support.compare import assert_mentions, assert_same_training, assert_same_values, same_bits
from support.model import Model, classifier
from support.precision import ROUNDOFF
from support.processes import endless_run, process_of, stage_processes, wait_until
from support.stages import compile_model, logged_losses
from support.sweeps import sample

pytestmark = [needs_toolkit, pytest.mark.xdist_group("cuda_runs")]

MACHINES = {
    "one device": {},
    "two devices": {"devices": 2},
    "no peer access": {"devices": 2, "peer_access": False},
    "nccl": {"devices": ENOUGH_DEVICES},
    "one device, serial": {"serial": True},
    "nccl, serial": {"devices": ENOUGH_DEVICES, "serial": True},
}
STEPS = 40  # enough to go round every ring, and to replay every graph


@pytest.fixture
def model():
    return classifier(rows=27)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    layout = "--cuts", "act", "--replicas", "2,1"
    return compile_model(classifier(), tmp_path_factory.mktemp("runs"), *CUDA, *layout)


def train(stages, model, steps=STEPS):
    return stages.train(model.data, model.weights, "--steps", steps)


@pytest.mark.parametrize("name", sample(MACHINES, ["two devices", "nccl, serial"]))
def test_bits_do_not_depend_on_the_order_of_work_or_on_graphs(name, stages, model):
    with machine(**MACHINES[name]), environment(PIPECC_GRAPHS=0):
        eager = train(stages, model)
    assert_same_training(eager, training.train(model, STEPS), model.weights)
    for seed in range(3):
        with machine(**MACHINES[name], seed=seed):
            assert same_bits(train(stages, model).weights, eager.weights)


@needs_harness
@pytest.mark.parametrize("name", ["one device", "nccl"])
def test_later_steps_only_replay_graphs_and_never_synchronize(name, stages, model):
    with machine(**MACHINES[name]) as early:
        train(stages, model)
    with machine(**MACHINES[name]) as late:
        train(stages, model, 2 * STEPS)
    assert late["cudaGraphLaunch"] > 2 * early["cudaGraphLaunch"] > 0
    for call in ("cudaStreamEndCapture", "cudaStreamSynchronize"):
        assert late[call] == early[call] > 0, call
    assert bool(late["ncclSend"]) == (name == "nccl") != bool(late["cudaIpcOpenMemHandle"])


@pytest.mark.full
def test_stage_that_runs_far_ahead_overwrites_nothing(tmp_path):
    """A step has more rows than are read ahead, and nothing holds a predicting stage back."""
    model = Model(batch=200, microbatch=1)
    act = model.node("Tanh", [model.rows("x", model.normal(400, 3))], "act")
    model.squared_loss(model.linear(act, "y", 3, 2), model.rows("target", model.normal(400, 2)))
    model.spec["outputs"] = ["y"]
    stages, want = compile_model(model, tmp_path, *CUDA, "--cuts", act), training.train(model, 2)
    outputs = graph.predict(model, model.data, model.weights)
    for name in ("one device", "nccl"):
        with machine(**MACHINES[name]):
            assert_same_training(train(stages, model, 2), want, model.weights)
            assert_same_values(stages.predict(model.data, model.weights)["y"], outputs["y"], "y")


@pytest.mark.full
def test_nccl_sends_receives_and_reduces_even_on_one_device(tmp_path):
    layout = LAYOUTS["gpipe_data_parallel-5"]
    with environment(PIPECC_NCCL="always", NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="COLL"), machine():
        got = layout.train(layout.compile(tmp_path, *CUDA))
    assert_same_training(got, layout.want, layout.init)
    calls = re.findall(r"(\w+): opCount .* count (\d+) datatype", got.output)
    # The trials that open the connections move four elements at most.
    used = {name for name, count in calls if int(count) > 4}
    assert used == {"Send", "Recv", "AllReduce", "ReduceScatter", "AllGather"}


@pytest.mark.parametrize("name", ["one device", "nccl"])
def test_evaluation_and_prediction_take_every_row(name, stages, model, tmp_path):
    held_out = {"x": model.normal(13, 5, scale=3), "label": model.rng.integers(3, size=13)}
    path = tensor_files.save(tmp_path / "held_out.safetensors", held_out)
    with machine(**MACHINES[name]):
        got = stages.train(model.data, model.weights, "--epochs", 2, "--eval-data", path)
        predicted = stages.predict(held_out, got.weights)
    assert_same_training(got, training.train(model, steps=6), model.weights)
    want = graph.predict(model, held_out, got.weights)
    assert_same_values(predicted["logits"], want["logits"], "logits")
    loss = re.search(r"loss (\d+\.\d+)", got.output.splitlines()[-1])
    assert float(loss[1]) == pytest.approx(want["loss"], abs=1e-3)


def attending_model():
    """Two layers that take queries, keys and values from one projection, with dropout between."""
    model = Model(batch=8, microbatch=2)
    x = model.rows("x", model.normal(24, 6, 16))
    for layer in ("first", "second"):
        weight = model.parameter(f"{layer}.weight", model.normal(16, 48, scale=0.25))
        projected = model.node("MatMul", [x, weight], f"{layer}.projected")
        parts = [f"{layer}.{part}" for part in "qkv"]
        model.node("Split", [projected], parts, axis=2, num_outputs=3)
        model.node("Attention", parts, layer, is_causal=1, q_num_heads=2, kv_num_heads=2)
        x = model.node("Dropout", [layer, 0.25], f"{layer}.dropped")
    model.squared_loss(x, model.rows("target", model.normal(24, 6, 16)))
    return model


@pytest.mark.parametrize(
    "layout",
    [
        "--cuts first.q --recompute always",
        pytest.param("--stages 1", marks=pytest.mark.full),
        pytest.param("--cuts first --replicas 2,1 --schedule gpipe", marks=pytest.mark.full),
    ],
)
def test_fused_attention_and_dropout_train_as_on_a_cpu(layout, tmp_path):
    """A weight's gradient is up to 36 roundings from the operands, which add as a random walk."""
    model, drift = attending_model(), 6 * ROUNDOFF["bf16"]
    want = train(compile_model(model, tmp_path / "cpu", "--stages", 1), model, steps=4)
    stages = compile_model(model, tmp_path, *CUDA, "--precision", "bf16", *layout.split())
    assert "rt_attention_grad(" in "".join(path.read_text() for path in stages.folder.glob("*.cu"))
    with machine():
        got = train(stages, model, steps=4)
    np.testing.assert_allclose(got.losses, want.losses, rtol=drift)
    for name, start in model.weights.items():
        change = np.linalg.norm(want.weights[name] - start)
        assert np.linalg.norm(got.weights[name] - want.weights[name]) <= drift * change, name


# ---- Ending early ----


def refusal(stages, model, **settings):
    files, words = stages.new_run(model.data, model.weights)
    with machine(**settings):
        output = pipecc(*words, "--save", files / "saved.safetensors", status=1)
    assert not (files / "saved.safetensors").exists()
    assert output.count("error:") == 1, output
    return output


@needs_harness
def test_no_driver_and_no_device(stages, model):
    assert_mentions(refusal(stages, model, driver=False), "no NVIDIA driver", "--target cpu")
    assert_mentions(refusal(stages, model, devices=0), "driver shows none", "--target cpu")


@needs_harness
@pytest.mark.parametrize("memory", [0, 2000, 100_000, 3 << 20])
def test_too_little_memory_says_what_the_plan_needs(memory, stages, model):
    output = refusal(stages, model, memory=memory)
    assert re.search(r"the plan needs [\d.]+ \w+ for stage \d, and .* the 3 processes", output)
    assert_mentions(output, "GPU memory", "--recompute always", "--microbatch")


def test_label_out_of_range(stages, model):
    model.data["label"][13] = 41
    assert_mentions(refusal(stages, model), "loss", 41)


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("settings", [{}, MACHINES["nccl"], MACHINES["nccl"] | {"sockets": True}])
def test_dead_peer_ends_the_run_and_is_named(settings, victim, stages, model):
    with machine(**settings), endless_run(stages, model) as (run, _, saved):
        os.kill(process_of(stages, victim), signal.SIGKILL)
        output = finish(run, status=1)
    assert not saved.exists()
    assert re.search(rf"stage {victim}\b.*killed", output), output


@pytest.mark.full
def test_silent_peer_ends_the_run(stages, model):
    with (
        machine(**MACHINES["nccl"]),
        environment(PIPECC_TIMEOUT=10),
        endless_run(stages, model) as (run, _, _),
    ):
        os.kill(run.pid, signal.SIGSTOP)  # or the launcher would notice before the watchdog
        os.kill(process_of(stages, 1), signal.SIGSTOP)
        others = [Path(f"/proc/{pid}/status") for pid in stage_processes(stages)]
        wait_until(lambda: any("zombie" in path.read_text() for path in others), 120)
        os.kill(run.pid, signal.SIGCONT)
        assert_mentions(finish(run, status=1), "no stage has made progress", "PIPECC_TIMEOUT")


@pytest.mark.parametrize("name", ["one device", "nccl"])
def test_interrupted_run_saves_whole_steps(name, stages, model):
    with machine(**MACHINES[name]):
        with endless_run(stages, model) as (run, log, saved):
            run.send_signal(signal.SIGINT)
            finish(run, status=128 + signal.SIGINT)
        steps = len(logged_losses(log))
        whole = stages.train(model.data, model.weights, "--steps", steps, shuffle=True)
    assert same_bits(tensor_files.load(saved), whole.weights)


@pytest.mark.parametrize("name", ["one device", "nccl"])
def test_trace_is_timed_by_the_device(name, stages, model, tmp_path):
    with machine(**MACHINES[name]):
        plain = train(stages, model, 6)
        got = stages.train(model.data, model.weights, "--steps", 6, "--trace", tmp_path / "trace")
    assert same_bits(got.weights, plain.weights)
    assert "a step took" in plain.output and "idle" not in plain.output
    _, tracks = test_trace.read_tracks(tmp_path / "trace")
    assert [len(test_trace.runs_of(track, "backward")) for track in tracks.values()] == [6, 6, 12]


def test_profile(model, tmp_path):
    with machine(**MACHINES["nccl"]):
        written = test_trace.profile(model, tmp_path, *CUDA, "--replicas", 2)
    assert written["within_host"]["bandwidth"] > 0
    assert all(written["profile"]["nodes"]["hidden"][key] > 0 for key in ("forward", "backward"))
