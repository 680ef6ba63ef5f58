"""What a checkpoint holds, where it can be resumed, and which ones are refused."""

import json
import shutil
import signal
import zlib

import numpy as np
import pytest

from cuda_host.harness import CUDA, ENOUGH_DEVICES, machine, needs_toolkit
from support import tensor_files
from support.command import ROOT, finish, pipecc, started
from support.compare import assert_mentions, assert_same_run, assert_same_training, same_bits
from support.long_runs import (
    ENDLESS,
    STASHING,
    Job,
    contents,
    manifest_of,
    newest_step,
    stateful_model,
)
from support.model import SGD, Model
from support.processes import await_in_run, logged_lines
from support.stages import compile_model, read_log
from support.sweeps import sample

FIRST_FORMAT = ROOT / "tests" / "checkpoint_format_1"

pytestmark = pytest.mark.xdist_group("checkpoints")


@pytest.fixture
def model():
    return stateful_model()


def assert_resumes_with_the_same_bits(stages, model, *flags, stops=(1, 2, 7)):
    """Stops while the pipeline still fills, and within the second epoch."""
    flags = *flags, "--warmup", 3, "--lr-decay", "cosine", "--lr-decay-steps", 9, "--seed", 5
    job = Job(stages, model, *flags)
    for steps in stops:
        job.train(steps, "--resume")
    got = job.train(12, "--resume", "--checkpoint-every", 1)
    assert f"after step {stops[-1]}" in got.output
    assert_same_run(got, Job(stages, model, *flags).train(12))
    assert [line["step"] for line in read_log(job.log)] == list(range(1, 13))
    assert [path.name for path in job.folder.iterdir()] == ["step-12"]


# ---- Resuming ----


@pytest.mark.parametrize("layout", sample(["flushing", "stashing"], ["stashing"]))
def test_resumed_run_has_the_same_bits(layout, model, request):
    assert_resumes_with_the_same_bits(request.getfixturevalue(layout), model)


@pytest.mark.full
@pytest.mark.parametrize(
    "schedule",
    ["gpipe", "zb-h1", "interleaved", "zb-v", "dualpipe-v", "pipedream-vsync", "pipedream-2bw"],
)
def test_every_schedule(schedule, model, tmp_path):
    cuts = "normal,first,second" if schedule in ("interleaved", "zb-v", "dualpipe-v") else "first"
    layout = "--cuts", cuts, "--schedule", schedule, "--replicas", "1,2"
    assert_resumes_with_the_same_bits(compile_model(model, tmp_path, *layout), model)


def test_under_mpi(mpi, stashing, model, here):
    job = Job(stashing, model)
    job.train(3)
    job.train(8, "--resume", "--checkpoint-every", 2, *here)
    assert_same_run(job.train(12, "--resume"), Job(stashing, model).train(12))


@needs_toolkit
@pytest.mark.parametrize("devices", sample([1, ENOUGH_DEVICES], []))
def test_between_targets(devices, stashing, model, tmp_path):
    on_gpus = compile_model(model, tmp_path, *CUDA, *STASHING)
    job = Job(stashing, model)
    job.train(3)
    with machine(devices=devices):
        assert_resumes_with_the_same_bits(on_gpus, model, stops=[7])
        job.stages = on_gpus
        job.train(8, "--resume", "--checkpoint-every", 2)
    job.stages = stashing
    assert_same_training(job.train(12, "--resume"), Job(stashing, model).train(12), model.weights)


def test_another_layout(flushing, model, tmp_path):
    job = Job(flushing, model)
    job.train(7)
    layout = "--cuts", "normal,middle,last", "--replicas", "1,2", "--schedule", "zb-v"
    job.stages = compile_model(model, tmp_path, *layout)
    assert_same_training(job.train(12, "--resume"), Job(flushing, model).train(12), model.weights)


def test_longer_delay_starts_on_the_oldest_weights(flushing, stashing, model):
    job = Job(flushing, model)
    job.train(7)
    job.stages = stashing
    got = job.train(8, "--resume")
    assert "delay is longer" in got.output
    assert got.losses == pytest.approx(Job(flushing, model).train(8).losses, rel=1e-5)


def test_finished_run_only_saves_its_weights_again(flushing, model):
    job = Job(flushing, model)
    want, before = job.train(4), contents(job.folder)
    for steps in (4, 0):
        job.saved.unlink()
        assert_same_run(job.train(steps, "--resume"), want)
    assert contents(job.folder) == before


def test_log_loses_what_followed_the_checkpoint(flushing, model):
    job = Job(flushing, model)
    job.train(4)
    with job.log.open("a") as log:
        log.write('{"step": 5, "loss": 99}\n{"step": 6, "lo')
    assert_same_run(job.train(7, "--resume"), Job(flushing, model).train(7))


@pytest.mark.parametrize("name", sample(["SIGINT", "SIGTERM"], ["SIGTERM"]))
def test_signal_saves_a_checkpoint(name, stashing, model):
    job, number = Job(stashing, model), signal.Signals[name]
    with started(*job.words(ENDLESS)) as run:
        await_in_run(run, lambda: logged_lines(job.log))
        run.send_signal(number)
        finish(run, status=128 + number)
    steps = newest_step(job.folder)
    assert steps == len(read_log(job.log))
    assert_same_run(job.train(steps + 3, "--resume"), Job(stashing, model).train(steps + 3))


# ---- The files ----


def test_files_are_keyed_by_the_models_names(stashing, model):
    job = Job(stashing, model)
    final, earlier = job.train(6).weights, Job(stashing, model).train(4).weights
    checkpoint = job.folder / "step-6"
    manifest = manifest_of(checkpoint)
    assert (manifest["format"], manifest["step"], manifest["data"]["rows"]) == (1, 6, 43)
    layers = {}
    for name, listed in manifest["files"].items():
        path = checkpoint / f"{name}.safetensors"
        assert int(listed["crc32"], 16) == zlib.crc32(path.read_bytes())
        layers[name] = tensor_files.load(path)
    assert same_bits(layers["weights"], final)
    oldest = layers["stashed_2"]
    assert "tied.weight" in oldest and same_bits(oldest, {name: earlier[name] for name in oldest})
    for moment in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"):
        assert layers[moment].keys() == model.spec["parameters"].keys()


def test_moments_are_in_the_models_layout(flushing, model):
    """Adam's first step moves each weight against the sign of its mean gradient."""
    job = Job(flushing, model, "--weight-decay", 0)
    got = job.train(1).weights
    means = tensor_files.load(job.folder / "step-1" / "exp_avg.safetensors")
    for name, mean in means.items():
        gradient = mean / 0.1
        want = model.weights[name] - 0.01 * gradient / (np.abs(gradient) + 1e-8)
        np.testing.assert_allclose(got[name], want, atol=1e-6)


def test_tensors_of_several_pieces(tmp_path):
    """The filters are kept channels-last, and the table as it comes."""
    model = Model(batch=2, microbatch=1, optimizer=SGD | {"lr": 0})
    filters = model.parameter("filters", model.normal(301, 500, 3, 3))
    image = model.node("Conv", [model.rows("x", model.normal(2, 500, 4, 4)), filters], "image")
    table = model.parameter("table", model.normal(2_200_001))
    picked = model.node("Gather", [table, model.rows("index", np.array([[5], [7]]))], "picked")
    model.squared_loss(model.node("Flatten", [image], "flat"), picked)
    job = Job(compile_model(model, tmp_path, "--stages", 1, "--replicas", 2), model)
    job.train(1)
    assert same_bits(job.train(2, "--resume").weights, model.weights)


def test_first_format_still_opens(tmp_path):
    """The folder is never to be made again: it stands for those that users have.

    Nothing is dropped out, since the masks are no part of the format.
    """
    model = stateful_model(dropout=0.0)
    job = Job(compile_model(model, tmp_path, *STASHING), model)
    shutil.copytree(FIRST_FORMAT / "checkpoints", job.folder)
    shutil.copy(FIRST_FORMAT / "data.safetensors", job.files)
    got = job.train(12, "--resume")
    want = json.loads((FIRST_FORMAT / "later_losses.json").read_text())
    assert len(want) == 5 and got.losses == pytest.approx(want, rel=1e-4)


# ---- Refusals ----


def assert_refused(job, flags, *words):
    """Nothing is trained, and no file changes."""
    before = contents(job.files)
    assert_mentions(job.refusal(9, *flags), *words)
    assert contents(job.files) == before


def test_run_without_resume_overwrites_nothing(job):
    assert_refused(job, [], "--resume", "checkpoints")
    assert_refused(job, ["--restarts", 2], "--resume")


def flip(path, position):
    blob = bytearray(path.read_bytes())
    blob[position] ^= 1
    path.write_bytes(blob)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


DAMAGES = {
    "value": ("weights.safetensors", lambda path: flip(path, -5)),
    "header": ("exp_avg.safetensors", lambda path: flip(path, 12)),
    "cut": ("exp_avg_sq.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-8])),
    "missing": ("max_exp_avg_sq.safetensors", lambda path: path.unlink()),
    "no manifest": ("manifest.json", lambda path: path.unlink()),
    "empty manifest": ("manifest.json", lambda path: path.write_text("")),
    "edited manifest": ("manifest.json", lambda path: edit(path, '"rows": 43', '"rows": 42')),
    "later format": ("manifest.json", lambda path: edit(path, '"format": 1', '"format": 2')),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_damaged_checkpoint_is_named(name, job):
    file, damage = DAMAGES[name]
    damage(job.folder / "step-3" / file)
    assert_refused(job, ["--resume"], file, "checkpoint")


OTHER_MODELS = {
    "operator": ({"activation": "Relu"}, ["another model", "operators"]),
    "shape": ({"width": 5}, ["another model", "tied.weight"]),
    "optimizer": ({"optimizer": SGD}, ["another optimizer"]),
}


@pytest.mark.parametrize("name", sample(OTHER_MODELS, ["operator"]))
def test_checkpoint_of_another_model_is_named(name, flushing, model, tmp_path):
    changes, words = OTHER_MODELS[name]
    other = stateful_model(**changes)
    theirs, ours = Job(compile_model(other, tmp_path, "--stages", 1), other), Job(flushing, model)
    theirs.train(3)
    shutil.copytree(theirs.folder, ours.folder)
    assert_refused(ours, ["--resume"], "step-3", *words)


@pytest.mark.parametrize("flags", ["--seed 1", "--no-shuffle"])
def test_another_order_of_rows_is_refused(flags, job):
    assert_refused(job, ["--resume", *flags.split()], flags.split()[0])


@pytest.mark.parametrize("flags", ["--resume", "--checkpoint-every 5", "--restarts 1"])
def test_flags_that_need_a_folder(flags, flushing, model):
    _, words = flushing.new_run(model.data, None)
    assert "--checkpoint FOLDER" in pipecc(*words, *flags.split(), status=2)
