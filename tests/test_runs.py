"""What a run reads, writes and prints, and how it ends. All tests here share one build."""

import contextlib
import os
import pty
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from reference import graph, training
from support import tensor_files
from support.command import PIPECC, finish, pipecc, started
from support.compare import assert_mentions, assert_same_training, assert_same_values, same_bits
from support.model import classifier
from support.processes import SHUTDOWN_SECONDS, endless_run, process_of
from support.stages import compile_model, logged_losses, read_log

pytestmark = pytest.mark.xdist_group("runs")


@pytest.fixture
def model():
    """Three steps to an epoch, and three rows left over."""
    return classifier(rows=27)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_model(
        classifier(), tmp_path_factory.mktemp("runs"), "--cuts", "act", "--replicas", "2,1"
    )


# ---- Training ----


def test_epochs_leave_out_the_short_last_batch_and_say_so(stages, model):
    got = stages.train(model.data, model.weights, "--epochs", 2)
    assert_same_training(got, training.train(model, steps=6), model.weights)
    assert re.search(r"short.*\b3\b", got.output), got.output


def test_log_has_a_line_for_each_step(stages, model):
    files, words = stages.new_run(model.data, model.weights)
    pipecc(*words, "--log", files / "log.jsonl", "--save", files / "saved.safetensors")
    lines = read_log(files / "log.jsonl")
    assert [line["step"] for line in lines] == [1, 2, 3]
    seconds = [line["seconds"] for line in lines]
    assert seconds[0] >= 0 and seconds == sorted(seconds)


def test_same_command_gives_the_same_bits_and_another_seed_does_not(stages, model):
    one, again, other = (
        stages.train(model.data, None, "--epochs", 5, "--seed", seed, "--threads", 2, shuffle=True)
        for seed in (3, 3, 4)
    )
    assert same_bits(one.weights, again.weights) and one.losses == again.losses
    assert not same_bits(one.weights, other.weights)


def test_weights_go_to_a_new_file_in_the_folder_by_default(stages, model):
    paths = []
    for steps in (1, 2):
        _, words = stages.new_run(model.data, model.weights)
        output = pipecc(*words, "--no-shuffle", "--steps", steps)
        paths.append(
            Path(re.search(rf"{re.escape(str(stages.folder))}/\S*\.safetensors", output)[0])
        )
    for steps, path in zip((1, 2), paths):
        assert same_bits(
            tensor_files.load(path),
            stages.train(model.data, model.weights, "--steps", steps).weights,
        )


def test_tensors_that_the_model_lacks_are_listed_and_ignored(stages, model):
    extra = {"norm.num_batches_tracked": np.array(5)}
    got = stages.train(model.data, model.weights | extra)
    assert_mentions(got.output, *extra)
    assert same_bits(got.weights, stages.train(model.data, model.weights).weights)


def test_train_compiles_builds_and_runs(model, tmp_path):
    data, init = (
        tensor_files.save(tmp_path / f"{name}.safetensors", tensors)
        for name, tensors in [("data", model.data), ("init", model.weights)]
    )
    pipecc(
        "train", model.write(tmp_path / "model.json"), "--data", data, "--stages", 3,
        "--init", init, "-o", tmp_path / "out", "--no-shuffle", "--batch", 12,
        "--log", tmp_path / "log.jsonl",
    )  # fmt: skip
    assert (tmp_path / "out" / "stage2.c").is_file()
    model.spec["train"]["batch"] = 12
    assert logged_losses(tmp_path / "log.jsonl") == pytest.approx(
        training.train(model, 2).losses, rel=1e-4
    )


# ---- Progress ----


def test_progress_is_plain_lines_in_a_pipe(stages, model):
    output = stages.train(model.data, model.weights, "--epochs", 3).output
    assert "loss" in output
    assert "\r" not in output and "\x1b" not in output


def test_a_vast_loss_is_shown_briefly(stages, model):
    output = stages.train(model.data, model.weights, "--steps", 2, "--lr", 1e10).output
    assert re.search(r"step 2/2, loss \d\.\d{4}e\+\d\d,", output)


def test_progress_is_a_bar_on_a_terminal(stages, model):
    _, words = stages.new_run(model.data, model.weights)
    screen, terminal = pty.openpty()
    shown = b""
    with started(
        PIPECC, *words, "--epochs", 30, stdout=terminal, stderr=terminal, env={"TERM": "xterm"}
    ) as run:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal says that its last writer has gone
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        finish(run)
    assert re.search(rb"\r(?!\n)", shown), "the bar is redrawn in place"
    assert b"loss" in shown and b"samples/s" in shown


# ---- IDX files ----


@pytest.mark.parametrize("suffix", ["idx", "idx.gz"])
def test_idx_files_train_like_safetensors(suffix, stages, model, tmp_path):
    x = tensor_files.save_idx(tmp_path / f"x.{suffix}", model.data["x"])
    label = tensor_files.save_idx(
        tmp_path / f"label.{suffix}", model.data["label"].astype(np.uint8)
    )
    got = stages.train(None, model.weights, "--data", f"x={x}", "--data", f"label={label}")
    assert same_bits(got.weights, stages.train(model.data, model.weights).weights)


@pytest.mark.parametrize("name", ["cut.idx", "cut.idx.gz"])
def test_truncated_idx_file(name, stages, model, tmp_path):
    x = tensor_files.save_idx(tmp_path / name, model.data["x"])
    x.write_bytes(x.read_bytes()[:-40])
    label = tensor_files.save_idx(tmp_path / "label.idx", model.data["label"].astype(np.uint8))
    assert_mentions(
        refusal(stages, None, model.weights, "--data", f"x={x}", "--data", f"label={label}"), name
    )


# ---- Evaluation and prediction ----


@pytest.mark.parametrize("rows", [1, 8, 13, 22])
def test_evaluation_counts_every_label_once(rows, stages, model, tmp_path):
    held_out = {"x": model.normal(rows, 5, scale=3), "label": model.rng.integers(3, size=rows)}
    held_out["label"][[row for row in (1, 4, 5, 6, 7, 20) if row < rows]] = -100
    path = tensor_files.save(tmp_path / "held_out.safetensors", held_out)
    got = stages.train(model.data, model.weights, "--eval-data", path)

    want = graph.predict(model, held_out, got.weights)
    right = (want["logits"].argmax(1) == held_out["label"])[held_out["label"] != -100]
    last_line = got.output.splitlines()[-1]
    report = re.search(r"loss (\d+\.\d+).*test accuracy (\d+\.\d)%$", last_line)
    assert report, last_line
    assert float(report[1]) == pytest.approx(want["loss"], abs=1e-3)
    assert float(report[2]) == pytest.approx(100 * right.mean(), abs=0.051)
    assert same_bits(got.weights, stages.train(model.data, model.weights).weights)


@pytest.mark.parametrize("rows", [1, 8, 27])
def test_prediction_keeps_the_order_and_needs_no_labels(rows, stages, model):
    data = {name: tensor[:rows] for name, tensor in model.data.items()}
    got = stages.predict({"x": data["x"]}, model.weights)
    assert list(got) == ["logits"]
    assert_same_values(got["logits"], graph.predict(model, data, model.weights)["logits"], "logits")


# ---- Bad input ----


def refusal(stages, data, init, *flags, status=1):
    """Saves over earlier weights, which must survive. Returns the message."""
    files, words = stages.new_run(data, init)
    saved = files / "saved.safetensors"
    saved.write_bytes(b"earlier weights")
    output = pipecc(*words, "--save", saved, "--no-shuffle", *flags, status=status)
    assert saved.read_bytes() == b"earlier weights"
    return output


def replaced(tensors, changes):
    return {name: tensor for name, tensor in (tensors | changes).items() if tensor is not None}


# The tensors to put in or, with None, to take out, and what the message must mention.
BAD_DATA = {
    "missing": ({"label": None}, ["label=FILE:TENSOR"]),
    "misshapen": ({"x": np.zeros((27, 6), np.float32)}, ["x", 6, 5]),
    "float_labels": ({"label": np.full(27, 0.5, np.float32)}, ["label", "i64"]),
    "unequal_rows": ({"label": np.zeros(26, np.int64)}, ["label", 26, 27]),
    "less_than_a_batch": (
        {"x": np.zeros((7, 5), np.float32), "label": np.zeros(7, np.int64)},
        [7, 8],
    ),
}
BAD_WEIGHTS = {
    "missing": ({"head.bias": None}, ["head.bias"]),
    "transposed": ({"head.weight": np.zeros((7, 3), np.float32)}, ["head.weight", 7, 3]),
}
BAD_FILES = {
    "empty": lambda blob: b"",
    "cut_in_header": lambda blob: blob[:30],
    "cut_in_values": lambda blob: blob[:-4],
    "vast_header": lambda blob: b"\xff" * 8 + blob[8:],
    "offsets_short_of_shape": lambda blob: blob.replace(b"[27, 5]", b"[99, 5]"),
    "text": lambda blob: b"x,label\n0.5,1\n",
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data(name, stages, model):
    changes, words = BAD_DATA[name]
    assert_mentions(
        refusal(stages, replaced(model.data, changes), model.weights), "data.safetensors", *words
    )


@pytest.mark.parametrize("name", BAD_WEIGHTS)
def test_bad_weights(name, stages, model):
    changes, words = BAD_WEIGHTS[name]
    assert_mentions(
        refusal(stages, model.data, replaced(model.weights, changes)), "init.safetensors", *words
    )


@pytest.mark.parametrize("name", BAD_FILES)
def test_damaged_file(name, stages, model, tmp_path):
    path = tensor_files.save(tmp_path / "damaged.safetensors", model.data)
    path.write_bytes(BAD_FILES[name](path.read_bytes()))
    assert_mentions(refusal(stages, None, model.weights, "--data", path), path.name)


@pytest.mark.parametrize("flag", ["--data", "--init", "--eval-data"])
def test_absent_file(flag, stages, model, tmp_path):
    data = None if flag == "--data" else model.data
    assert_mentions(
        refusal(stages, data, None, flag, tmp_path / "absent.safetensors"), "absent.safetensors"
    )


@pytest.mark.parametrize("label", [3, 41, -1])
def test_label_out_of_range(label, stages, model):
    model.data["label"][13] = label
    assert_mentions(refusal(stages, model.data, model.weights), "loss", label)


def test_loss_that_is_not_a_number_ends_the_run(stages, model):
    model.data["x"][13, 2] = np.nan
    assert_mentions(refusal(stages, model.data, model.weights), "NaN", "step 2")


def test_unwritable_weights_are_refused_before_training(stages, model, tmp_path):
    files, words = stages.new_run(model.data, model.weights)
    log = files / "log.jsonl"
    output = pipecc(
        *words, "--save", tmp_path / "absent" / "saved.safetensors", "--log", log, status=1
    )
    assert_mentions(output, "saved.safetensors")
    assert not log.exists() or not read_log(log)


@pytest.mark.parametrize(
    "flags", ["--stepz 1", "--steps many", "--steps", "--threads 0", "--steps 1 --epochs 1"]
)
def test_bad_usage(flags, stages, model):
    assert_mentions(
        refusal(stages, model.data, model.weights, *flags.split(), status=2), flags.split()[0]
    )


def test_run_needs_data(stages):
    assert_mentions(pipecc("run", stages.folder, status=2), "--data")


def test_folder_without_stages(model, tmp_path):
    (tmp_path / "bare").mkdir()
    data = tensor_files.save(tmp_path / "data.safetensors", model.data)
    assert "bare" in pipecc("run", tmp_path / "bare", "--data", data, status=1)


# ---- Ending early ----


@pytest.mark.parametrize("victim, bystander", [(0, 1), (1, 0)])
def test_killed_stage_ends_the_run_and_is_named(victim, bystander, stages, model):
    with endless_run(stages, model) as (run, _, saved):
        os.kill(process_of(stages, victim), signal.SIGKILL)
        output = finish(run, status=1, seconds=SHUTDOWN_SECONDS)
    assert not saved.exists()
    assert re.search(rf"stage {victim}\b.*killed", output), output
    assert f"stage {bystander}" not in output


def test_killed_launcher_takes_its_stages_along(stages, model):
    with endless_run(stages, model) as (run, _, _):
        run.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_interrupted_run_saves_whole_steps(number, stages, model):
    with endless_run(stages, model) as (run, log, saved):
        run.send_signal(number)
        finish(run, status=128 + number)
    steps = len(logged_losses(log))
    uninterrupted = stages.train(model.data, model.weights, "--steps", steps, shuffle=True)
    assert same_bits(tensor_files.load(saved), uninterrupted.weights)
