"""Runs the pipecc under test, which the environment variable PIPECC names."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
PIPECC = Path(os.environ.get("PIPECC", ROOT / "build" / "pipecc")).resolve()
HANG_SECONDS = 240

# A sanitizer's report would otherwise pass for a refusal: both end with status 1.
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")
# Tests run side by side, so idle threads must leave the cores to them.
ENVIRONMENT = {"OMP_WAIT_POLICY": "passive", "UBSAN_OPTIONS": "print_stacktrace=1"} | os.environ
# The runtime of CUDA stages is built in the cache, which must not be the user's.
ENVIRONMENT["XDG_CACHE_HOME"] = str(PIPECC.parent / "cache")


@contextlib.contextmanager
def environment(**variables):
    """For the commands that start within the block."""
    with mock.patch.dict(ENVIRONMENT, {name: str(value) for name, value in variables.items()}):
        yield


@contextlib.contextmanager
def started(*words, env=None, stdout=subprocess.PIPE, stderr=subprocess.STDOUT):
    """A running command, which ends with the block, and so does all that it started."""
    with subprocess.Popen(
        [str(word) for word in words],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        env=ENVIRONMENT | (env or {}),
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status=0, seconds=HANG_SECONDS):
    """Waits for the given exit status. Returns all that the command printed."""
    output = (process.communicate(timeout=seconds)[0] or b"").decode(errors="replace")
    if process.returncode != status or SANITIZER_REPORT.search(output):
        command = shlex.join(process.args)
        raise AssertionError(
            f"exit {process.returncode}, wanted {status}: {command}\n{output[-6000:]}"
        )
    return output


def call(*words, status=0, env=None):
    with started(*words, env=env) as process:
        return finish(process, status)


def pipecc(*words, status=0):
    return call(PIPECC, *words, status=status)
