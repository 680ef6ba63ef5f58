"""Runs that are killed, stopped or short of disk lose nothing but the steps since a checkpoint."""

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support import tensor_files
from support.command import environment, finish, started
from support.compare import assert_mentions, assert_same_run, same_bits
from support.long_runs import ENDLESS, Job, contents, newest_step, stateful_model
from support.processes import (
    SHUTDOWN_SECONDS,
    await_in_run,
    logged_lines,
    process_of,
    stage_processes,
    wait_until,
)
from support.stages import compile_model, read_log
from support.sweeps import sample

NAMESPACES = "unshare", "--user", "--map-root-user", "--mount"
PROCESSES = 6

pytestmark = pytest.mark.xdist_group("checkpoints")


@pytest.fixture
def model():
    return stateful_model()


def await_checkpoint(run, folder, after=0):
    await_in_run(run, lambda: newest_step(folder) > after)


def assert_goes_on_as_if_unbroken(job, model):
    steps = newest_step(job.folder) + 7
    assert steps > 7
    got = job.train(steps, "--resume")
    assert_same_run(got, Job(job.stages, model, *job.flags).train(steps))


# ---- Kills ----


def kill_at_random(job, chance):
    """While starting, loading, training or saving. Returns whether a save was cut short."""
    flags = "--resume", "--checkpoint-every", chance.choice([1, 3, 50])
    with started(*job.words(ENDLESS, *flags)) as run:
        if chance.random() < 0.75:
            await_checkpoint(run, job.folder, after=newest_step(job.folder))
        else:
            wait_until(lambda: stage_processes(job.stages))
        time.sleep(chance.uniform(0, 0.02))
        victim = run.pid if chance.random() < 0.3 else chance.choice([*stage_processes(job.stages)])
        os.kill(victim, signal.SIGKILL)
        finish(run, status=-signal.SIGKILL if victim == run.pid else 1)
        wait_until(lambda: not stage_processes(job.stages), SHUTDOWN_SECONDS)
    return any(job.folder.glob("*.partial"))


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("layout", ["flushing", "stashing"])
def test_random_kills(layout, kills, model, request):
    job, chance = Job(request.getfixturevalue(layout), model), random.Random(kills)
    job.train(1)
    memory = set(Path("/dev/shm").glob("*pipecc*"))
    cut_short = sum(kill_at_random(job, chance) for _ in range(kills))
    print(f"{cut_short} of {kills} kills were in a save; step {newest_step(job.folder)}")
    assert cut_short >= kills // 20
    assert_goes_on_as_if_unbroken(job, model)
    assert len(list(job.folder.iterdir())) == 1
    assert set(Path("/dev/shm").glob("*pipecc*")) == memory


def assert_restarts(job, model, *flags, death=signal.SIGKILL):
    """Two deaths are made good, and a third ends the run."""
    with started(*job.words(ENDLESS, "--checkpoint-every", 5, "--restarts", 2, *flags)) as run:
        earlier = set()
        for _ in range(3):
            wait_until(lambda e=earlier: stage_processes(job.stages).keys() - e)
            await_checkpoint(run, job.folder, after=newest_step(job.folder))
            earlier = set(stage_processes(job.stages))
            os.kill(max(earlier), death)
        output = finish(run, status=1)
    assert re.findall(r"restart (\d) of 2", output) == ["1", "2"]
    assert output.count("resuming after step") == 2
    assert_goes_on_as_if_unbroken(job, model)


def test_restarts(stashing, model):
    assert_restarts(Job(stashing, model), model)


@pytest.mark.full
@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSTOP], ids=lambda number: number.name)
def test_restarts_under_mpi(death, mpi, stashing, model, here):
    with environment(**{"PIPECC_TIMEOUT": 6} if death == signal.SIGSTOP else {}):
        assert_restarts(Job(stashing, model), model, *here, death=death)


@pytest.mark.full
def test_second_run_in_the_same_folder_is_refused(flushing, model):
    job = Job(flushing, model)
    with started(*job.words(ENDLESS, "--checkpoint-every", 5)) as run:
        await_checkpoint(run, job.folder)
        processes = stage_processes(flushing)
        for pid in processes:  # so that the two do not fight over the cores
            os.kill(pid, signal.SIGSTOP)
        assert "another run" in job.refusal(ENDLESS, "--resume")


# ---- A stopped stage ----


@pytest.mark.full
def test_stopped_stage_is_named_and_may_go_on(flushing, model):
    job = Job(flushing, model)
    with started(*job.words(ENDLESS, "--checkpoint-every", 5)) as run:
        await_checkpoint(run, job.folder)
        victim = process_of(flushing, 1)
        os.kill(victim, signal.SIGSTOP)
        notice = next(line for line in run.stdout if b"stopped" in line).decode()
        assert_mentions(notice, "stage 1", victim)
        step = len(read_log(job.log))
        os.kill(victim, signal.SIGCONT)
        await_checkpoint(run, job.folder, after=step + 10)
        run.terminate()
        finish(run, status=128 + signal.SIGTERM)
    assert_goes_on_as_if_unbroken(job, model)


def test_stage_that_stays_stopped_ends_the_run(flushing, model):
    job = Job(flushing, model)
    with started(*job.words(ENDLESS, "--checkpoint-every", 5), env={"PIPECC_TIMEOUT": "1"}) as run:
        await_checkpoint(run, job.folder)
        os.kill(max(stage_processes(flushing)), signal.SIGSTOP)
        assert_mentions(finish(run, status=1), "stopped", "PIPECC_TIMEOUT")
        assert not stage_processes(flushing)
    assert_goes_on_as_if_unbroken(job, model)


# ---- Disks ----


@contextlib.contextmanager
def small_disk(folder, options):
    """Yields the words that start a command which sees it, and the path at which we do."""
    script = 'mount -t tmpfs -o "$1" tmpfs "$0" && echo mounted && exec sleep 1000'
    with started(*NAMESPACES, "sh", "-c", script, folder, options) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("needs to mount in a user namespace")
        enter = "nsenter", "--target", holder.pid, "--user", "--mount", "--preserve-credentials"
        yield enter, Path(f"/proc/{holder.pid}/root{folder}")


def test_full_disk(flushing, model):
    job = Job(flushing, model)
    job.folder.mkdir()
    with small_disk(job.folder, "size=128k") as (job.before, disk):
        job.train(3)
        before = contents(disk)
        subprocess.run(["fallocate", "--length", "100k", disk / "ballast"], check=True)
        output = job.refusal(ENDLESS, "--resume", "--checkpoint-every", 5, "--restarts", 3)
        assert_mentions(output, "No space left on device", "step 3")
        assert "restart" not in output.replace(str(job.files), "")
        (disk / "ballast").unlink()
        assert contents(disk) == before
        assert_same_run(job.train(9, "--resume"), Job(flushing, model).train(9))


@pytest.mark.parametrize("flag", ["--log", "--tensorboard"])
def test_log_on_a_full_disk_keeps_the_training(flag, flushing, model, tmp_path):
    job = Job(flushing, model)
    with small_disk(tmp_path, "size=8k") as (job.before, _):
        output = job.refusal(ENDLESS, flag, tmp_path / "output")
    assert_mentions(output, "No space left on device")
    steps = int(re.search(r"stopped after (\d+) steps", output)[1])
    assert same_bits(tensor_files.load(job.saved), Job(flushing, model).train(steps).weights)


@pytest.mark.parametrize("flag", ["--checkpoint", "--save", "--log", "--tensorboard"])
def test_read_only_folder_is_found_before_training(flag, job, tmp_path):
    before = contents(job.files)
    with small_disk(tmp_path, "ro") as (job.before, _):
        target = tmp_path if flag == "--checkpoint" else tmp_path / "output"
        output = job.refusal(ENDLESS, "--resume", flag, target)
    assert_mentions(output, "Read-only file system", target.name)
    assert contents(job.files) == before


@pytest.mark.full
def test_small_dev_shm(tmp_path):
    """The queues alone are larger than it is."""
    model = stateful_model(width=64)
    model.spec["train"] |= {"batch": 1 << 14, "microbatch": 1 << 14}
    model.data = {name: np.resize(t, (1 << 14, *t.shape[1:])) for name, t in model.data.items()}
    stages = compile_model(model, tmp_path, "--cuts", "first", "--channel-slots", 20)
    job = Job(stages, model)
    with small_disk("/dev/shm", "size=64m") as (job.before, disk):
        assert len(job.train(20).losses) == 20
        assert not list(disk.iterdir())


def test_data_that_is_cut_short_during_the_run(flushing, model):
    model.data = {name: np.concatenate([tensor] * 100) for name, tensor in model.data.items()}
    job = Job(flushing, model)
    data = job.files / "data.safetensors"
    with started(*job.words(ENDLESS, "--checkpoint-every", 5)) as run:
        await_checkpoint(run, job.folder)
        os.truncate(data, data.stat().st_size // 2)
        assert_mentions(finish(run, status=1), data.name)
    tensor_files.save(data, model.data)
    assert_goes_on_as_if_unbroken(job, model)


def test_training_does_not_wait_for_the_disk(flushing, model, tmp_path):
    """Here no sync of a checkpoint returns until the log has every step."""
    job = Job(flushing, model)
    job.train(1)
    library = tmp_path / "slow_disk.so"
    source = Path(__file__).parent / "support" / "slow_disk.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    gate = tmp_path / "gate"
    slow = {
        "LD_PRELOAD": str(library),
        "SLOW_DISK_GATE": str(gate),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    with started(*job.words(300, "--resume", "--checkpoint-every", 2), env=slow) as run:
        wait_until(lambda: logged_lines(job.log) == 300)
        assert newest_step(job.folder) == 1
        gate.touch()
        assert "left out" in finish(run)
    assert newest_step(job.folder) == 300


# ---- Numbers that are not finite ----


@pytest.mark.parametrize("layout", sample(["flushing", "stashing"], ["stashing"]))
def test_nothing_after_a_bad_step_is_saved(layout, model, request):
    stages = request.getfixturevalue(layout)
    want = Job(stages, model, "--no-shuffle").train(3).weights
    model.data["x"][3 * 8 + 1, 0] = np.nan
    for every, kept in ((3, "step-3"), (4, None)):
        job = Job(stages, model, "--no-shuffle", "--checkpoint-every", every)
        assert_mentions(job.refusal(ENDLESS), "loss", "NaN", "step 4")
        assert [path.name for path in job.folder.iterdir()] == [kept] * bool(kept)
        assert not job.saved.exists() and len(read_log(job.log)) == 4
        if kept:
            assert same_bits(tensor_files.load(job.folder / kept / "weights.safetensors"), want)


def test_update_that_overflows_is_not_saved(flushing, model):
    job = Job(flushing, model, "--lr", 3e38, "--weight-decay", 1e38)
    assert_mentions(job.refusal(1), "not finite", "step 1")
    assert not newest_step(job.folder) and not job.saved.exists()


# ---- Memory ----


def resident_kib(stages):
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in sorted(stage_processes(stages))]
    return np.array([int(re.search(r"VmRSS:\s*(\d+)", text)[1]) for text in texts])


@pytest.mark.full
def test_memory_is_flat(stashing, model):
    job = Job(stashing, model)
    flags = (
        "--checkpoint-every", 100, "--tensorboard", job.files / "curves",
        "--eval-every", 1000, "--eval-data", job.files / "data.safetensors",
    )  # fmt: skip
    # ASan would otherwise hold on to what has been freed.
    options = {"ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}
    with started(*job.words(ENDLESS, *flags), stdout=subprocess.DEVNULL, env=options) as run:
        sizes = []
        for step in (10_000, 110_000):
            await_checkpoint(run, job.folder, after=step)
            sizes.append(resident_kib(job.stages))
    print(f"resident KiB: {sizes[0]} and then {sizes[1]}")
    assert len(sizes[0]) == PROCESSES
    assert (sizes[1] - sizes[0]).max() < 200  # two bytes a step
