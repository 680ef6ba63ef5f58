#!/usr/bin/env python3
"""Set the planner's choice and its predictions beside measured steps, on two cores.

usage: planner.py PIPECC [WORKLOAD ...]

Each workload is profiled, and then timed as --workers 2 lays it out and as every schedule does.
"""

import json
import statistics
from pathlib import Path

from cpu import WARM_UP, each_workload, prepare, run_pipecc
from runs import output_of, step_times

ROUNDS, SECONDS = 3, 1.5
LAYOUTS = [
    "--workers 2",
    "--stages 1 --replicas 2",
    *(f"--stages 2 --schedule {name}" for name in ("1f1b", "zb-h1", "interleaved", "zb-v")),
]


def compare(pipecc: str, name: str, folder: Path) -> None:
    prepare(name, folder)
    model, profile = folder / "model.json", folder / "profile.json"
    output_of(pipecc, "profile", model, "-o", profile)
    plans, times = {}, {flags: list[float]() for flags in LAYOUTS}
    for flags in LAYOUTS * ROUNDS:
        own = folder / str(LAYOUTS.index(flags))
        if not own.exists():
            own.mkdir()
            for file in ("data.safetensors", "init.safetensors"):
                (own / file).symlink_to(folder / file)
            output_of(pipecc, model, "-o", own / "stages", "--cluster", profile, *flags.split())
        plans[flags] = json.loads((own / "stages" / "plan.json").read_text())
        steps = WARM_UP + max(3, round(SECONDS / plans[flags]["step_seconds"]))
        times[flags] += step_times(run_pipecc(pipecc, own, steps), WARM_UP)
    measured = {flags: statistics.median(steps) for flags, steps in times.items()}
    for flags, plan in plans.items():
        layout = f"{plan['schedule']} {[stage['replicas'] for stage in plan['stages']]}"
        print(
            f"{name:13} {flags:34} {layout:19} {1e3 * measured[flags]:7.1f} ms"
            f"  predicted {plan['step_seconds'] / measured[flags] - 1:+4.0%}"
            f"  over the best {measured[flags] / min(measured.values()) - 1:+4.0%}",
            flush=True,
        )


if __name__ == "__main__":
    each_workload(__doc__, compare)
