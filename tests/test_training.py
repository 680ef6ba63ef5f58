"""Rates, parameter groups, evaluations along the way, and what the log and the curves get."""

import json
import math
import os
import struct

import numpy as np
import pytest

from reference import graph, training
from support import tensor_files
from support.command import PIPECC, call, finish, pipecc, started
from support.compare import assert_mentions, assert_same_training, same_bits
from support.long_runs import ENDLESS, Job
from support.model import classifier
from support.processes import logged_lines, wait_until
from support.stages import compile_model, read_log
from support.sweeps import sample

STEPS = 9
LAYOUT = "--cuts", "act", "--replicas", "2,2"
ADAMW = {"type": "adamw", "lr": 0.05, "eps": 0.02, "weight_decay": 0.5}
GROUPS = [
    {"match": ["head"], "lr_scale": 3},
    {"match": ["*.weight"], "weight_decay": 0.9},
    {"match": ["hidden.weight"], "weight_decay": 0.2, "lr_scale": 0.5},
]
# What the groups come to.
OWN_SETTINGS = {
    "hidden.weight": {"lr_scale": 0.5, "weight_decay": 0.2},
    "head.weight": {"lr_scale": 3, "weight_decay": 0.9},
    "head.bias": {"lr_scale": 3, "weight_decay": 0},
}
# Flags, and the rate of each step as a share of the peak.
SCHEDULES = {
    "--warmup 4": [0.25, 0.5, 0.75, 1, 1, 1, 1, 1, 1],
    "--warmup 1 --lr-decay linear": [1, *(1 - step / 8 for step in range(8))],
    "--lr-decay linear --lr-decay-steps 4 --min-lr 0.02": [1, 0.8, 0.6, 0.4, *[0.2] * 5],
    "--warmup 2 --lr-decay cosine --min-lr 0.01": [
        0.5,
        1,
        *(0.1 + 0.9 * math.cos(math.pi * step / 14) ** 2 for step in range(7)),
    ],
    "--lr-decay step --lr-decay-steps 4": [*[1] * 4, *[0.1] * 4, 0.01],
    "--warmup 2 --lr-decay step --lr-decay-steps 3 --lr-factor 0.5": [
        0.5,
        *[1] * 4,
        *[0.5] * 3,
        0.25,
    ],
}

pytestmark = pytest.mark.xdist_group("training")


@pytest.fixture
def model():
    return classifier()


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_model(classifier(), tmp_path_factory.mktemp("training"), *LAYOUT)


def column(job, key):
    return [line[key] for line in read_log(job.log) if key in line]


# ---- Rates ----


@pytest.mark.parametrize("flags", sample(SCHEDULES, list(SCHEDULES)[1::2]))
def test_schedules(flags, stages, model):
    rates = [0.1 * share for share in SCHEDULES[flags]]
    job = Job(stages, model, "--no-shuffle", *flags.split())
    assert_same_training(job.train(STEPS), training.train(model, STEPS, rates=rates), model.weights)
    assert column(job, "lr") == pytest.approx(rates)


def test_rate_and_decay_change_with_no_rebuild(stages, model):
    stages.train(model.data, model.weights)
    built = {path: path.stat().st_mtime_ns for path in stages.folder.glob("build/stage?")}
    got = stages.train(model.data, model.weights, "--lr", 0.3, "--weight-decay", 0.2)
    model.spec["train"]["optimizer"] |= {"lr": 0.3, "weight_decay": 0.2}
    assert_same_training(got, training.train(model, 3), model.weights)
    assert built and built == {path: path.stat().st_mtime_ns for path in built}


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--lr -1", ["--lr"]),
        ("--lr nan", ["--lr"]),
        ("--lr-decay cosin", ["'cosine'"]),
        ("--lr-decay step", ["--lr-decay-steps"]),
        ("--min-lr 0", ["--lr-decay"]),
        ("--eval-every 2", ["--eval-data"]),
        ("--warmpu 2", ["--warmup"]),
    ],
)
def test_bad_usage(flags, words, stages, model):
    assert_mentions(Job(stages, model).refusal(1, *flags.split(), status=2), *words)


def test_misspelt_tensor_in_init(stages, model):
    model.weights["head.wieght"] = model.weights.pop("head.weight")
    assert "did you mean 'head.wieght'" in Job(stages, model).refusal(1)


# ---- Parameter groups ----


def grouped(optimizer):
    model = classifier(optimizer=optimizer)
    model.spec["train"]["groups"] = GROUPS
    return model


@pytest.mark.parametrize(
    "optimizer",
    [ADAMW, pytest.param({"type": "sgd", "lr": 0.05, "momentum": 0.8}, marks=pytest.mark.full)],
    ids=lambda optimizer: optimizer["type"],
)
def test_groups_follow_the_runs_rate_and_keep_their_own_decay(optimizer, tmp_path):
    model = grouped(optimizer)
    stages = compile_model(model, tmp_path, *LAYOUT, "--no-decay", "head.bias")
    flags = "--steps", STEPS, "--lr", 0.02, "--weight-decay", 2, "--warmup", 4
    got = stages.train(model.data, model.weights, *flags)
    model.spec["train"]["optimizer"]["weight_decay"] = 2
    rates = [0.02 * share for share in SCHEDULES["--warmup 4"]]
    want = training.train(model, STEPS, rates=rates, own_settings=OWN_SETTINGS)
    assert_same_training(got, want, model.weights)


def test_converted_model_keeps_its_groups(tmp_path):
    path, plain = grouped(ADAMW).write(tmp_path / "model.json"), tmp_path / "plain.json"
    pipecc("convert", path, "-o", plain, "--no-decay", "*.bias")
    groups = json.loads(plain.read_text())["train"]["groups"]
    assert groups == [*GROUPS, {"match": ["*.bias"], "weight_decay": 0}]


def test_pattern_that_matches_nothing(model, tmp_path):
    path = model.write(tmp_path / "model.json")
    output = pipecc(path, "-o", tmp_path / "stages", "--no-decay", "head.bais", status=1)
    assert_mentions(output, "head.bais", "head.bias")


# ---- The gradient's norm ----


def test_log_has_the_norm_over_all_stages_and_replicas(stages, model):
    job = Job(stages, model, "--no-shuffle")
    job.train(STEPS)
    assert column(job, "grad_norm") == pytest.approx(training.train(model, STEPS).norms, rel=1e-4)
    assert min(column(job, "samples_per_s")) > 0


def test_log_does_not_wait_for_a_streams_next_batch(stages, model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    log = tmp_path / "log.jsonl"
    words = PIPECC, "run", stages.folder, "--data", "-", "--log", log
    with started("sh", "-c", 'exec "$@" <"$0"', tmp_path / "pipe", *words) as run:
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            for step in range(1, 21):
                pipe.write(tensor_files.encode({n: rows[:8] for n, rows in model.data.items()}))
                wait_until(lambda n=step: logged_lines(log) == n, 60)
        finish(run)


@pytest.mark.full
def test_norm_is_that_before_clipping(model, tmp_path):
    model.spec["train"]["clip_norm"] = 0.1
    job = Job(compile_model(model, tmp_path, *LAYOUT), model, "--no-shuffle")
    job.train(STEPS)
    assert column(job, "grad_norm") == pytest.approx(training.train(model, STEPS).norms, rel=1e-4)


def test_bad_gradient_under_a_finite_loss(tmp_path):
    """Only the last stage sees it, in the square root of zero. A mask's infinity is no fault."""
    model = classifier()
    loss = model.spec["nodes"].pop()
    gates = np.ones((24, 1), np.float32)
    gates[13] = 0
    scale = model.parameter("scale", np.ones(1, np.float32))
    root = model.node("Sqrt", [model.node("Mul", [model.rows("gate", gates), scale], "in")], "root")
    mask = model.parameter("mask", np.array([0, 0, -np.inf], np.float32))
    masked = model.node("Add", [model.node("Add", ["logits", root], "raised"), mask], "masked")
    model.data["label"] %= 2
    model.loss(loss["op"], [masked, "label"])
    stages = compile_model(model, tmp_path, "--cuts", "act")
    assert Job(stages, model, "--no-shuffle").train(1).weights["mask"][2] == -np.inf

    job = Job(stages, model, "--no-shuffle", "--checkpoint-every", 2)
    assert_mentions(job.refusal(ENDLESS), "gradient", "step 2")
    assert np.isfinite(column(job, "loss")).all() and column(job, "grad_norm")[1] is None
    assert not job.saved.exists() and not list(job.folder.iterdir())


def test_bad_step_changes_no_weight_and_no_moment(stages, model, tmp_path):
    """Only a run that is being timed goes on past such a step, which shows what it left."""
    without = {name: np.delete(tensor, slice(8, 16), 0) for name, tensor in model.data.items()}
    want = stages.train(without, model.weights, "--steps", 4, "--threads", 1).losses
    model.data["x"][8:16] = np.nan
    job = Job(stages, model, "--no-shuffle")
    words = [word for word in job.words(6) if word not in ("--checkpoint", job.folder)]
    call(*words, env={"PIPECC_TALLY": str(tmp_path / "tally")})
    assert column(job, "loss") == [want[0], None, want[1], want[2], None, want[3]]


# ---- Evaluation ----


def held_out(model, folder):
    """Half of it is mislabelled, so its loss falls and then rises."""
    data = model.data | {"label": np.where(np.arange(24) % 2, model.data["label"], 0)}
    return data, tensor_files.save(folder / "held_out.safetensors", data)


def test_evaluations_keep_the_best_and_change_nothing(model, tmp_path):
    stages = compile_model(model, tmp_path, *LAYOUT, "--schedule", "pipedream")
    data, path = held_out(model, tmp_path)
    job = Job(stages, model, "--eval-data", path, "--eval-every", 4)
    got = job.train(42)
    assert same_bits(got.weights, Job(stages, model).train(42).weights)
    losses = {line["step"]: line["eval_loss"] for line in read_log(job.log) if "eval_loss" in line}
    assert list(losses) == [*range(4, 42, 4), 42]
    best_step = min(losses, key=losses.get)
    assert 4 < best_step < 28
    best = tensor_files.load(job.files / "saved.best.safetensors")
    assert same_bits(best, Job(stages, model).train(best_step).weights)
    assert graph.predict(model, data, best)["loss"] == pytest.approx(losses[best_step], rel=1e-4)

    resumed = Job(stages, model, *job.flags, "--save-best", tmp_path / "best", "--resume")
    for steps in (8, 32, 42, 42):
        resumed.train(steps)
    assert column(resumed, "eval_loss") == list(losses.values())
    assert same_bits(tensor_files.load(tmp_path / "best"), best)


# ---- Curves ----


def masked_crc(blob):
    crc = 0xFFFFFFFF
    for byte in blob:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def fields(blob):
    """Of a protobuf message, by number."""
    stream, found = iter(blob), {}

    def varint():
        byte = next(stream)
        return byte if byte < 0x80 else byte - 0x80 + (varint() << 7)

    for key in stream:
        size = {0: None, 1: 8, 5: 4}[key & 7] if key & 7 != 2 else varint()
        found[key >> 3] = varint() if size is None else bytes(next(stream) for _ in range(size))
    return found


def read_events(path):
    blob = path.read_bytes()
    while blob:
        end = 12 + struct.unpack("<Q", blob[:8])[0]
        assert blob[8:12] + blob[end : end + 4] == masked_crc(blob[:8]) + masked_crc(blob[12:end])
        yield fields(blob[12:end])
        blob = blob[end + 4 :]


def test_curves_have_what_the_log_has(stages, model, tmp_path):
    flags = "--tensorboard", tmp_path / "runs" / "one", "--eval-data", held_out(model, tmp_path)[1]
    job = Job(stages, model, *flags, "--resume")
    job.train(126)
    job.train(130)
    curves, starts = {}, []
    for path in sorted((tmp_path / "runs" / "one").iterdir()):
        version, start, *events = read_events(path)
        assert version[3] == b"brain.Event:2" and fields(start[7]) == {1: 1}
        starts.append(start[2])
        for event in events:
            point = fields(fields(event[5])[1])
            curves.setdefault(point[1].decode(), {})[event[2]] = struct.unpack("<f", point[2])[0]
    assert starts == [1, 127]
    for name in ("loss", "lr", "grad_norm", "samples_per_s", "eval_loss", "eval_accuracy"):
        logged = {line["step"]: line[name] for line in read_log(job.log) if name in line}
        assert logged and curves[name] == pytest.approx(logged)
