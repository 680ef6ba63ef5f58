"""Lets tests run CUDA stages: on the host, or with PIPECC_TEST_GPU=1 on this machine's GPUs."""

import contextlib
import fcntl
import functools
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support.command import PIPECC, call, environment

ON_GPU = os.environ.get("PIPECC_TEST_GPU") == "1"
HERE = Path(__file__).parent
TOOLKIT = Path(shutil.which("nvcc") or "/").resolve().parent.parent
HAS_TOOLKIT = all((TOOLKIT / "include" / name).is_file() for name in ("cudnn.h", "nccl.h"))
CUDA = ("--target", "cuda")
ENOUGH_DEVICES = 16  # for each process of any test to have its own

needs_toolkit = pytest.mark.skipif(
    not (HAS_TOOLKIT or ON_GPU), reason="needs nvcc, with cuDNN and NCCL beside it"
)
needs_harness = pytest.mark.skipif(ON_GPU, reason="needs a pretended device")


@functools.cache
def built_harness():
    """Beside pipecc, where it outlasts the run and all workers share it."""
    folder = PIPECC.parent / "cuda_host"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        includes = f"-DCUDA_HOST_INCLUDES={TOOLKIT / 'include'}"
        call("cmake", "-S", HERE, "-B", folder, includes, env={"CC": "gcc", "CXX": "g++"})
        call("cmake", "--build", folder, "--parallel", len(os.sched_getaffinity(0)))
    return folder


def real_devices(count):
    if count == ENOUGH_DEVICES:
        return {"PIPECC_NCCL": "always"}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")
    return {"CUDA_VISIBLE_DEVICES": ",".join(visible[:count])}


@contextlib.contextmanager
def machine(**settings):
    """Within the block, stages are built for a machine with these settings: see settings.h.

    Afterwards, the counter has how often the pretended devices ran each kind of work.
    """
    counts = Counter()
    if ON_GPU:
        with environment(**real_devices(settings.get("devices", 1))):
            yield counts
        return
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "counts"
        log.touch()
        variables = {f"CUDA_HOST_{name.upper()}": int(value) for name, value in settings.items()}
        variables |= {"CUDA_HOST_COUNTS": log, "XDG_CACHE_HOME": folder}
        with environment(pipecc_ROOT=built_harness(), CC="gcc", **variables):
            yield counts
        for line in log.read_text().splitlines():
            total, name = line.split(" ", 1)
            counts[name] += int(total)
