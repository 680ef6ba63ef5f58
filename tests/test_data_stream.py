"""Batches on standard input train the same bits as the same rows in a file, in every layout."""

import itertools
import os
import signal
import subprocess

import numpy as np
import pytest

from cuda_host.harness import CUDA, ENOUGH_DEVICES, machine, needs_toolkit
from support import tensor_files
from support.command import PIPECC, call, finish, pipecc, started
from support.compare import assert_mentions, same_bits
from support.model import Model
from support.processes import await_in_run, logged_lines
from support.stages import compile_model, logged_losses

pytestmark = pytest.mark.xdist_group("data_stream")

BATCH, STEPS = 8, 30
WIDTH = 40_000  # a step is over a mebibyte, so the ring is as short as it ever is
FROM_FILE = "bash", "-c", 'exec "$@" <"$0"'
THROUGH_PIPE = "bash", "-c", 'cat "$0" | "$@"'


def wide_model():
    model = Model(batch=BATCH, microbatch=2)
    model.rows("x", model.rng.integers(3, size=(BATCH * STEPS + 3, WIDTH)).astype(np.float32))
    model.rows("label", model.rng.integers(3, size=BATCH * STEPS + 3))
    model.whole("scale", model.normal(6))
    value = model.node("Mul", [model.node("Slice", ["x", [-6], [WIDTH], [1]], "end"), "scale"], "s")
    for name in "abc":
        value = model.node("Tanh", [model.linear(value, f"{name}.in", 6, 6)], name)
    model.loss("SoftmaxCrossEntropyLoss", [model.linear(value, "logits", 6, 3), "label"])
    model.spec["outputs"] = ["logits"]
    return model


MODEL = wide_model()


def batch(start, end):
    """In other types than the model's."""
    x, label = MODEL.data["x"][start:end], MODEL.data["label"][start:end]
    return tensor_files.encode({"x": x.astype(np.uint8), "label": label.astype(np.int32)})


MISSHAPEN = tensor_files.encode({"x": np.zeros((BATCH, 2), np.uint8)})
MISNAMED = batch(0, BATCH).replace(b"label", b"lable")


def uneven_batches():
    ends = [0, 3, 3, 8, 37, *range(40, BATCH * STEPS, 7), None]
    return b"".join(batch(start, end) for start, end in itertools.pairwise(ends))


def stream_words(stages, folder):
    scale = tensor_files.save(folder / "scale.safetensors", {"scale": MODEL.data["scale"]})
    outputs = "--save", folder / "saved.safetensors", "--log", folder / "log.jsonl"
    return PIPECC, "run", stages.folder, "--data", "-", "--data", scale, "--threads", 1, *outputs


def feed(stages, folder, blob, *flags, status=0):
    (folder / "stream").write_bytes(blob)
    words = stream_words(stages, folder)
    return call(*THROUGH_PIPE, folder / "stream", *words, *flags, status=status)


def assert_trained(stages, folder, steps):
    want = stages.train(MODEL.data, None, "--steps", steps, "--threads", 1)
    assert logged_losses(folder / "log.jsonl") == want.losses
    assert same_bits(tensor_files.load(folder / "saved.safetensors"), want.weights)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    layout = "--cuts", "a,b", "--replicas", "2,1,1", "--schedule", "pipedream", "--microbatch", 8
    return compile_model(MODEL, tmp_path_factory.mktemp("stream"), *layout)


def test_stream_trains_until_it_ends(stages, tmp_path):
    assert_mentions(feed(stages, tmp_path, uneven_batches()), "short", 3)
    assert_trained(stages, tmp_path, STEPS)


@pytest.mark.full
@pytest.mark.parametrize(
    "layout",
    [
        "--stages 1",
        "--stages 1 --replicas 3",
        "--cuts a,b,c --microbatch 8 --schedule pipedream-vsync",
        "--cuts a,b,c --schedule pipedream-2bw --recompute always",
        *(f"--cuts b --replicas 1,2 --schedule {name}" for name in ("gpipe", "1f1b", "zb-h1")),
        *(f"--cuts a,b,c --schedule {name}" for name in ("interleaved", "zb-v", "dualpipe-v")),
    ],
)
def test_every_layout(layout, tmp_path):
    stages = compile_model(MODEL, tmp_path, *layout.split())
    feed(stages, tmp_path, uneven_batches())
    assert_trained(stages, tmp_path, STEPS)


def test_resumed_run_takes_the_stream_as_it_comes(stages, tmp_path):
    """It starts within a file that the first run had begun to read."""
    flags = "--checkpoint", tmp_path / "checkpoint", "--resume"
    feed(stages, tmp_path, batch(0, 3 * BATCH), *flags)
    output = feed(stages, tmp_path, batch(0, 1)[50:] + batch(3 * BATCH, 7 * BATCH), *flags)
    assert "first batch on standard input is for step 4" in output
    assert_trained(stages, tmp_path, 7)


@pytest.mark.full
def test_evaluations_along_the_way_lose_no_batch(stages, tmp_path):
    test = tensor_files.save(tmp_path / "test.safetensors", MODEL.data)
    feed(stages, tmp_path, uneven_batches(), "--eval-data", test, "--eval-every", 10)
    assert_trained(stages, tmp_path, STEPS)


def test_stream_under_mpi(stages, mpi, tmp_path):
    (tmp_path / "hosts").write_text("localhost\n")
    feed(stages, tmp_path, uneven_batches(), "--hostfile", tmp_path / "hosts")
    assert_trained(stages, tmp_path, STEPS)


def test_steps_end_the_run_before_the_stream_does(stages, tmp_path):
    feed(stages, tmp_path, batch(0, 2 * BATCH) + b"never read", "--steps", 2)
    assert_trained(stages, tmp_path, 2)


@pytest.mark.parametrize(
    "rest, flags, words",
    [
        (batch(0, BATCH)[:-1], [], ["batch 2", "cut short"]),
        (b"epoch 2 starts\n", [], ["batch 2", "standard error"]),
        (b"", ["--steps", 5], ["step 2 of 5"]),
        (MISSHAPEN + batch(0, BATCH), [], ["batch 2", "x", WIDTH, "weights were saved"]),
        (MISNAMED, [], ["batch 2", "did you mean 'lable'"]),
        (batch(0, BATCH).replace(b'"I32"', b'"I64"'), [], ["batch 2", "label", "does not match"]),
    ],
    ids=["cut", "printed", "short", "shape", "name", "header"],
)
def test_stream_that_breaks_off_fails_but_keeps_its_training(stages, tmp_path, rest, flags, words):
    assert_mentions(feed(stages, tmp_path, batch(0, 2 * BATCH) + rest, *flags, status=1), *words)
    assert_trained(stages, tmp_path, 2)


@pytest.mark.parametrize(
    "blob, flags, words",
    [
        (b"", [], ["0 rows"]),
        (MISSHAPEN, [], ["batch 1", "x", WIDTH]),
        (MISNAMED, [], ["did you mean 'lable'"]),
        (b"", ["--epochs", 2], ["epochs"]),
    ],
    ids=["empty", "shape", "name", "epochs"],
)
def test_bad_stream_saves_nothing(stages, tmp_path, blob, flags, words):
    assert_mentions(feed(stages, tmp_path, blob, *flags, status=1), *words)
    assert not (tmp_path / "saved.safetensors").exists()


def test_only_training_takes_a_stream(stages, tmp_path):
    output = pipecc("run", stages.folder, "--data", "-", "--predict", tmp_path / "out", status=1)
    assert_mentions(output, "only feed training")


def test_signal_ends_the_wait_for_a_batch(stages, tmp_path):
    fifo, words = tmp_path / "fifo", stream_words(stages, tmp_path)
    os.mkfifo(fifo)
    with started(*FROM_FILE, fifo, *words) as run, open(fifo, "wb") as pipe:
        pipe.write(batch(0, 6 * BATCH) + batch(0, BATCH)[:100])
        pipe.flush()
        await_in_run(run, lambda: logged_lines(tmp_path / "log.jsonl"))
        run.send_signal(signal.SIGTERM)
        finish(run, 128 + signal.SIGTERM)
    assert_trained(stages, tmp_path, len(logged_losses(tmp_path / "log.jsonl")))


def test_signal_while_rows_are_being_dealt_out(stages, tmp_path):
    """The write returns while the run is still reading, which must end before anything is freed."""
    fifo, words = tmp_path / "fifo", stream_words(stages, tmp_path)
    os.mkfifo(fifo)
    for _ in range(4):
        with started(*FROM_FILE, fifo, *words) as run, open(fifo, "wb", buffering=0) as pipe:
            pipe.write(batch(0, 6 * BATCH))
            run.send_signal(signal.SIGTERM)
            finish(run, 128 + signal.SIGTERM)


@needs_toolkit
@pytest.mark.full
def test_stream_feeds_cuda_stages(tmp_path):
    layout = "--cuts", "b", "--replicas", "2,1", "--schedule", "pipedream-2bw"
    stages = compile_model(MODEL, tmp_path, *CUDA, *layout)
    with machine(devices=ENOUGH_DEVICES):
        feed(stages, tmp_path, uneven_batches())
        assert_trained(stages, tmp_path, STEPS)


def assert_outlasts_a_pause(folder, *flags):
    """On GPUs, whose stages take any long time without progress for a hang."""
    stages = compile_model(MODEL, folder, *CUDA, "--cuts", "b")
    fifo, words = folder / "fifo", stream_words(stages, folder)
    os.mkfifo(fifo)
    with machine():
        with started(*FROM_FILE, fifo, *words, *flags, env={"PIPECC_TIMEOUT": "6"}) as run:
            with open(fifo, "wb", buffering=0) as pipe:
                pipe.write(batch(0, 6 * BATCH))
                await_in_run(run, lambda: logged_lines(folder / "log.jsonl"))
                with pytest.raises(subprocess.TimeoutExpired):
                    run.wait(11)
                pipe.write(batch(6 * BATCH, 8 * BATCH))
            finish(run)
        assert_trained(stages, folder, 8)


@needs_toolkit
@pytest.mark.full
def test_pause_in_the_stream_is_no_stall(tmp_path):
    assert_outlasts_a_pause(tmp_path)


@needs_toolkit
@pytest.mark.full
def test_pause_in_the_stream_is_no_stall_under_mpi(mpi, here, tmp_path):
    assert_outlasts_a_pause(tmp_path, *here)
