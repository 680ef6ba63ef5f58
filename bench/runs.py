"""What the benchmarks share: running commands, and reading a run's log."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path


def output_of(*command: object) -> str:
    """A command that fails ends the benchmark, with its own message."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} ended with status {result.returncode}\n{result.stderr}")
    return result.stdout


def read_steps(log: Path) -> list[dict[str, float]]:
    return [line for line in map(json.loads, log.read_text().splitlines()) if "loss" in line]


def step_times(log: Path, warm_up: int) -> list[float]:
    """The seconds of each step after the first `warm_up`, of which there is at least one."""
    ends = [line["seconds"] for line in read_steps(log)[warm_up - 1 :]]
    return [end - start for start, end in pairwise(ends)]
