"""Runs under MPI. `make test` takes the first implementation that pipecc was built with."""

import json
import os
import re
import shutil
import signal

import numpy as np
import pytest

from cuda_host.harness import CUDA, ENOUGH_DEVICES, machine, needs_harness, needs_toolkit
from support import tensor_files
from support.command import PIPECC, call, environment, finish, pipecc
from support.compare import assert_mentions, assert_same_run, same_bits
from support.fixtures import ALL_MPIS, BUILT_MPIS
from support.hosts import pretended_hosts
from support.model import Model, classifier
from support.processes import endless_run, process_of, stage_processes
from support.stages import compile_model, logged_losses
from support.sweeps import sample

LAYOUT = "--cuts", "first,second", "--replicas", 2
STEPS = "--steps", 7, "--threads", 1
IN_ORDER = "--no-shuffle", "--threads", 1

pytestmark = pytest.mark.xdist_group("mpi")


def tied_model():
    """Two stages share a layer, so its gradient is a sum of four, whose order shows."""
    model = Model(batch=16, microbatch=4)
    model.rows("x", model.normal(35, 40))
    model.rows("label", model.rng.integers(40, size=35))
    first = model.node("Tanh", [model.linear("x", "in", 40, 40, layer="tied")], "first")
    second = model.node("Tanh", [model.linear(first, "middle", 40, 40)], "second")
    logits = model.linear(second, "logits", 40, 40, layer="tied")
    model.loss("SoftmaxCrossEntropyLoss", [logits, "label"])
    model.spec["outputs"] = [logits]
    model.spec["train"]["clip_norm"] = 0.5
    return model


@pytest.fixture
def model():
    return tied_model()


def built(stages):
    pipecc("run", stages.folder, "--steps", 0)
    return stages


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return built(compile_model(tied_model(), tmp_path_factory.mktemp("mpi"), *LAYOUT))


def mpiexec(kind, *programs):
    """Each program is a count, a binary and its flags."""
    words = [shutil.which(f"mpiexec.{kind}") or "mpiexec"]
    for program in programs:
        words += ["-n", *program, ":"]
    return words[:-1]


def binary(stages, index):
    return stages.folder / "build" / f"stage{index}"


# ---- Results ----


def test_training_and_evaluation_give_the_bits_of_shared_memory(mpi, stages, model, here, tmp_path):
    flags = *STEPS, "--eval-data", tensor_files.save(tmp_path / "test.safetensors", model.data)
    want = stages.train(model.data, model.weights, *flags)
    got = stages.train(model.data, model.weights, *flags, *here)
    assert_same_run(got, want)
    assert re.search(r"^\S*mpiexec.* -n 2 \S*stage0 .* : .*-n 2 \S*stage2 ", got.output, re.M)
    assert want.output.splitlines()[-1] in got.output
    assert "\x1b" not in got.output, "no bar goes into a pipe"


def test_binaries_predict_under_a_plain_mpiexec(mpi, stages, model):
    files, words = stages.new_run(model.data, model.weights)
    flags = *words[2:], "--threads", 1, "--predict", files / "outputs.safetensors"
    call(*mpiexec(mpi, *[(2, binary(stages, i), *flags) for i in range(3)]))
    want = stages.predict(model.data, model.weights, "--threads", 1)
    assert same_bits(tensor_files.load(files / "outputs.safetensors"), want)


@pytest.mark.parametrize("schedule", sample(["zb-v", "interleaved"], ["zb-v"]))
def test_two_pieces_to_a_stage_and_a_trace(schedule, mpi, model, here, tmp_path):
    """In a V the last stage sends to itself, and in a loop it sends to the first."""
    layout = "--cuts", "first,middle,second", "--replicas", "1,2", "--schedule", schedule
    stages = compile_model(model, tmp_path, *layout)
    got = stages.train(model.data, model.weights, *STEPS, *here, "--trace", tmp_path / "trace")
    assert_same_run(got, stages.train(model.data, model.weights, *STEPS))
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert {event["tid"] for event in events if event["ph"] == "X"} == {1, 2, 3}


@pytest.mark.full
def test_sums_and_files_of_many_parts(mpi, here, tmp_path):
    model = Model(batch=6, microbatch=1)
    model.rows("x", model.normal(12, 1501))
    hidden = model.node("Tanh", [model.linear("x", "in", 1501, 1499)], "first")
    model.squared_loss(model.linear(hidden, "out", 1499, 1501), "x")
    layout = "--cuts", "first", "--replicas", "2,3", "--schedule", "pipedream"
    stages = compile_model(model, tmp_path, *layout)
    want = stages.train(model.data, model.weights, *STEPS)
    assert_same_run(stages.train(model.data, model.weights, *STEPS, *here), want)


@pytest.mark.full
def test_message_past_2_gib(mpi, here, tmp_path):
    side = 23200
    model = Model(batch=1, microbatch=1)
    column = model.rows("column", model.rng.integers(1, 9, (1, side, 1)).astype(np.float32))
    row = model.rows("row", model.rng.integers(1, 9, (1, 1, side)).astype(np.float32))
    table = model.node("Mul", [column, row], "table")
    model.spec["outputs"] = [model.node("ReduceSum", [table, [2]], "sums")]
    stages = compile_model(model, tmp_path, "--cuts", table, "--channel-slots", 1)
    assert side * side * 4 > 2**31 and "table" in (stages.folder / "stage1.c").read_text()
    got = stages.predict(model.data, None, *here)["sums"]
    assert np.array_equal(got, model.data["column"] * model.data["row"].sum())


@pytest.mark.full
@needs_toolkit
@needs_harness
@pytest.mark.parametrize("devices", [1, ENOUGH_DEVICES])
def test_cuda_stages(devices, mpi, model, here, tmp_path):
    stages = compile_model(model, tmp_path, *CUDA, *LAYOUT)
    with machine(devices=devices):
        want = stages.train(model.data, model.weights, *STEPS)
        assert_same_run(stages.train(model.data, model.weights, *STEPS, *here), want)


# ---- Refusals ----


def refusal(*words):
    output = call(*words, status=1)
    assert output.count("pipecc: error") == 1, output
    return output


def test_stages_of_two_plans(mpi, stages, tmp_path):
    other = built(compile_model(classifier(), tmp_path, "--stages", 1))
    programs = [(1, binary(folder, 0), "--steps", 0) for folder in (stages, other)]
    assert_mentions(refusal(*mpiexec(mpi, *programs)), "rank 1", "same plan")


@pytest.mark.full
@pytest.mark.parametrize(
    "programs, words",
    [
        ([(1, 0), (1, 1)], ["6 processes", "-n 2 stage0"]),
        ([(2, 0), (2, 2), (2, 1)], ["rank 2 is stage 2"]),
        ([(2, 0), (2, 1), (2, 2, "--seed", 1)], ["rank 4", "--seed"]),
    ],
)
def test_wrong_launch_line(programs, words, mpi, stages):
    programs = [(n, binary(stages, i), "--steps", 0, *flags) for n, i, *flags in programs]
    assert_mentions(refusal(*mpiexec(mpi, *programs)), *words)


@pytest.mark.parametrize("kind", [kind for kind in ALL_MPIS if kind not in BUILT_MPIS])
def test_missing_implementation_is_named(kind, stages, here):
    with environment(PIPECC_MPI=kind):
        assert_mentions(refusal(PIPECC, "run", stages.folder, "--steps", 0, *here), kind, "make")
        with environment(PMI_SIZE=6):
            assert_mentions(refusal(binary(stages, 0), "--steps", 0), f"lib{kind}-dev", "make")


def test_first_failure_is_named_once_with_its_host(mpi, stages, model):
    _, words = stages.new_run(model.data, None)
    flags = [words[2:], ["--data", "absent.safetensors"], ["--data", "absent.safetensors"]]
    output = refusal(*mpiexec(mpi, *[(2, binary(stages, i), *flags[i]) for i in range(3)]))
    assert_mentions(output, "absent.safetensors", "reported by stage", os.uname().nodename)


@pytest.mark.parametrize(
    "text, words",
    [("", ["no host"]), ("a\nb cores=2", ["hosts:2", "slots=N"]), ("a:2\nb slots=3", ["6", "5"])],
)
def test_bad_host_file(text, words, stages, tmp_path):
    (tmp_path / "hosts").write_text(text)
    output = refusal(PIPECC, "run", stages.folder, "--steps", 0, "--hostfile", tmp_path / "hosts")
    assert_mentions(output, *words)


# ---- Ending early ----


def test_signal_saves_the_weights_of_a_whole_step(mpi, stages, model, here):
    with endless_run(stages, model, *IN_ORDER, *here) as (run, log, saved):
        os.killpg(run.pid, signal.SIGINT)
        finish(run, status=128 + signal.SIGINT)
    steps = len(logged_losses(log))
    want = stages.train(model.data, model.weights, "--steps", steps, "--threads", 1)
    assert same_bits(tensor_files.load(saved), want.weights)


def test_killed_rank_ends_the_job(mpi, stages, model, here):
    with endless_run(stages, model, *IN_ORDER, *here) as (run, _, saved):
        os.kill(process_of(stages, 1), signal.SIGKILL)
        assert "pipecc: error" in finish(run, status=1)
    assert not saved.exists()


@pytest.mark.full
def test_frozen_rank_ends_the_job_and_is_named(mpi, stages, model, here):
    with (
        environment(PIPECC_TIMEOUT=20),
        endless_run(stages, model, *IN_ORDER, *here) as (run, _, saved),
    ):
        os.kill(process_of(stages, 1), signal.SIGSTOP)
        assert re.search(r"stage 1 \(rank [23], on \S+\) has not answered", finish(run, status=1))
    assert not saved.exists()


@pytest.mark.full
def test_stuck_rank_ends_the_job_and_is_named(mpi, stages, model, here, tmp_path):
    os.mkfifo(tmp_path / "log")  # which nobody opens for reading
    _, words = stages.new_run(model.data, model.weights)
    with environment(PIPECC_TIMEOUT=15):
        output = refusal(PIPECC, *words, *here, "--log", tmp_path / "log")
    assert_mentions(output, "no stage has made progress", "waiting for stage 0 (rank 0")


# ---- Between network namespaces ----


@pytest.fixture
def hosts(mpi, tmp_path):
    with pretended_hosts(tmp_path, 3) as hosts, environment(**hosts.environment):
        yield hosts


def train_on(hosts, stages, model, status=0):
    """Into a folder that only the first host can see."""
    _, words = stages.new_run(model.data, model.weights)
    saved = hosts.private / "saved.safetensors"
    flags = *STEPS, "--no-shuffle", "--hostfile", hosts.file, "--save", saved
    output = call(*hosts.on_first, PIPECC, *words, *flags, status=status)
    return output if status else tensor_files.load(saved)


@pytest.mark.full
def test_hosts_that_share_no_memory_and_no_output_folder(hosts, stages, model):
    want = stages.train(model.data, model.weights, *STEPS)
    assert same_bits(train_on(hosts, stages, model), want.weights)
    activations = 7 * 16 * 40 * 4
    assert hosts.bytes_sent(1) > 2 * activations


@pytest.mark.full
def test_each_host_shares_out_its_own_cores(hosts, stages, model):
    cores = os.sched_getaffinity(0)
    flags = "--hostfile", hosts.file
    with endless_run(stages, model, *IN_ORDER, *flags, before=hosts.on_first) as (run, _, _):
        processes = stage_processes(stages)
        for stage in ("stage0", "stage1", "stage2"):
            one, other = (os.sched_getaffinity(p) for p in processes if processes[p] == stage)
            assert one | other == cores and (len(cores) == 1 or not one & other)
        os.kill(process_of(stages, 2), signal.SIGTERM)
        finish(run, status=128 + signal.SIGTERM)


@pytest.mark.full
def test_cut_link_ends_the_job_on_every_host(hosts, stages, model):
    flags = "--hostfile", hosts.file
    with (
        environment(PIPECC_TIMEOUT=20),
        endless_run(stages, model, *IN_ORDER, *flags, before=hosts.on_first) as (run, _, saved),
    ):
        hosts.cut(2)
        assert_mentions(finish(run, status=1), "stage 2", "host-3", "has not answered")
    assert not saved.exists()


@pytest.mark.full
@needs_toolkit
@needs_harness
def test_cuda_stages_across_hosts_need_a_gpu_each(hosts, model, tmp_path):
    stages = compile_model(model, tmp_path / "cuda", *CUDA, *LAYOUT)
    with machine(devices=1):
        assert_mentions(train_on(hosts, stages, model, status=1), "2 processes", "1 GPU")
    with machine(devices=ENOUGH_DEVICES):
        want = stages.train(model.data, model.weights, *STEPS)
    with machine(devices=2):
        assert same_bits(train_on(hosts, stages, model), want.weights)
