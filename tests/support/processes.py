"""Looks at a run while it goes on."""

import contextlib
import re
import time
from pathlib import Path

from support.command import HANG_SECONDS, PIPECC, finish, started

SHUTDOWN_SECONDS = 2


def wait_until(condition, seconds=HANG_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.01)


def await_in_run(run, condition):
    """As wait_until, but a run that ends first fails the test."""
    wait_until(lambda: run.poll() is not None or condition())
    assert run.poll() is None, finish(run)


def logged_lines(log):
    return log.read_text().count("\n") if log.exists() else 0


def stage_processes(stages):
    """The name of the executable of each live process of these stages, by process id."""
    found = {}
    for link in Path("/proc").glob("[0-9]*/exe"):
        with contextlib.suppress(OSError):
            if link.readlink().parent == (stages.folder / "build").resolve():
                found[int(link.parent.name)] = link.readlink().name
    return found


def process_of(stages, index):
    """One of those that run the stage."""
    return max(pid for pid, name in stage_processes(stages).items() if name == f"stage{index}")


def shared_memory_files(pid):
    return set(re.findall(r"/dev/shm/\S+", Path(f"/proc/{pid}/maps").read_text()))


@contextlib.contextmanager
def endless_run(stages, model, *flags, before=()):
    """A run that has trained a step, its log, and where its weights go.

    After the block, no stage may be left. Without MPI, nothing else may be either, and soon.
    """
    files, words = stages.new_run(model.data, model.weights)
    log, saved = files / "log.jsonl", files / "saved.safetensors"
    flags = *flags, "--steps", 10**7, "--log", log, "--save", saved
    local = "--hostfile" not in flags
    with started(*before, PIPECC, *words, *flags) as run:
        await_in_run(run, lambda: logged_lines(log))
        processes = stage_processes(stages)
        assert len(processes) == sum(stage["replicas"] for stage in stages.plan["stages"])
        memory = set().union(*map(shared_memory_files, processes)) if local else ()
        yield run, log, saved
        wait_until(lambda: not stage_processes(stages), SHUTDOWN_SECONDS if local else HANG_SECONDS)
        assert not [path for path in memory if Path(path).exists()]
