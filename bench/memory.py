#!/usr/bin/env python3
"""Set the peak memory of a two-stage pipeline beside that of PyTorch's, summed over processes.

usage: memory.py PIPECC [WORKLOAD ...]
"""

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

from cpu import PIPELINES, each_workload, prepare, run_peer
from runs import output_of


def peak_mib(*command: object) -> float:
    """The high-water marks of the launcher and its stages. Shared pages count in each."""
    peaks: dict[str, int] = {}
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as launcher:
        own = str(launcher.pid)
        while launcher.poll() is None:
            with contextlib.suppress(OSError):
                for pid in [own, *Path(f"/proc/{own}/task/{own}/children").read_text().split()]:
                    if mark := re.search(
                        r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()
                    ):
                        peaks[pid] = int(mark[1])
            time.sleep(0.002)
    if launcher.returncode:
        sys.exit("the run failed")
    return sum(peaks.values()) / 1024


def compare(pipecc: str, name: str, folder: Path) -> None:
    prepare(name, folder)
    theirs = min(run_peer(name, mode, "--seconds", "0")["peak_mib"] for mode in PIPELINES)
    for schedule in ("auto", "1f1b"):
        stages = folder / schedule
        output_of(
            pipecc, folder / "model.json", "-o", stages, "--stages", 2, "--schedule", schedule
        )
        run = [pipecc, "run", stages, "--data", folder / "data.safetensors"]
        output_of(*run, "--steps", 0)  # builds the stages
        ours = peak_mib(*run, "--init", folder / "init.safetensors", "--steps", 7)
        print(
            f"{name:13} {schedule} {ours:5.0f} MiB, {ours / theirs:.2f} of PyTorch's {theirs} MiB"
        )


if __name__ == "__main__":
    each_workload(__doc__, compare)
