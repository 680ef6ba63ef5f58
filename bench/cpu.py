#!/usr/bin/env python3
"""Train each workload with pipecc and with PyTorch in turn, on the same two cores.

usage: cpu.py PIPECC [WORKLOAD ...] [--all-peers] [--rounds N] [--flags 'COMPILE FLAGS']

pipecc runs as a two-stage pipeline unless --flags says otherwise. It is set against PyTorch's
pipeline and against PyTorch's fastest configuration. Its first step must equal PyTorch's.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from model_file import describe
from runs import output_of, read_steps, step_times
from workloads import WORKLOADS

# isort: split
import sequential  # model_file put its folder on the path
from graph import Graph, write_model

PIPELINES = ("gpipe", "1f1b")
WARM_UP, STEPS_PER_EPOCH = 2, 4
# Rounding alone flips ReLUs in a fresh 50-layer net. The tests hold the fine tolerances.
STEP_TOLERANCE = 0.1


def prepare(name: str, folder: Path) -> Graph:
    """Write the workload's model file, weights and data."""
    work = WORKLOADS[name]
    torch.manual_seed(0)
    graph, (x, label) = (
        describe(name, work, nn.Sequential(*work.layers())),
        work.sample(STEPS_PER_EPOCH * work.batch),
    )
    write_model(graph.model, folder / "model.json")
    save_file(graph.init, folder / "init.safetensors")
    save_file({"x": x, "label": label}, folder / "data.safetensors")
    return graph


def run_pipecc(pipecc: str, folder: Path, steps: int) -> Path:
    """Returns the log."""
    data, init, saved = (folder / f"{name}.safetensors" for name in ("data", "init", "saved"))
    log = folder / "log.jsonl"
    files = "--data", data, "--init", init, "--save", saved, "--log", log
    output_of(pipecc, "run", folder / "stages", *files, "--no-shuffle", "--steps", steps)
    return log


def each_workload(usage: str, compare: Callable[[str, str, Path], None]) -> None:
    """The whole of a script that takes PIPECC [WORKLOAD ...]."""
    if len(sys.argv) < 2:
        sys.exit(usage)
    for workload in sys.argv[2:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(sys.argv[1], workload, Path(scratch))


def first_step_error(graph: Graph, folder: Path, loss: float) -> float:
    """Check the loss; return the worst matrix's error after a step, as a share of its change."""
    data = load_file(folder / "data.safetensors")
    want, losses = sequential.train(
        graph.model, graph.init, data, 1, sequential.Layout(), torch.float32
    )
    if not abs(loss - losses[0]) < 1e-3 * losses[0]:
        sys.exit(f"the first loss is {loss}, and PyTorch's is {losses[0]}")
    got = load_file(folder / "saved.safetensors")
    errors = [
        (got[n] - w).norm() / (w - graph.init[n]).norm() for n, w in want.items() if w.dim() > 1
    ]
    return torch.stack(errors).max().item()


def time_pipecc(pipecc: str, name: str, folder: Path, steps: int) -> float:
    times = step_times(run_pipecc(pipecc, folder, steps), WARM_UP)
    return WORKLOADS[name].batch / statistics.median(times)


def run_peer(name: str, *words: str) -> dict[str, float]:
    layout = ["--channels-last"] if WORKLOADS[name].sample(1)[0].dim() == 4 else []
    script = Path(__file__).with_name("pytorch_cpu.py")
    return json.loads(output_of(sys.executable, script, name, *words, *layout).splitlines()[-1])


def time_peers(name: str, everything: bool) -> dict[str, float]:
    """torch.compile is often the fastest, but takes minutes, so it is timed only on request."""
    return {
        " ".join([mode, *extra]): run_peer(name, mode, *extra)["samples_per_s"]
        for mode in ("single", "ddp", *PIPELINES)
        for extra in (([], ["--compile"]) if everything else ([],))
    }


def compare(args: argparse.Namespace, name: str, folder: Path) -> tuple[float, float]:
    graph = prepare(name, folder)
    start = time.perf_counter()
    output_of(args.pipecc, folder / "model.json", "-o", folder / "stages", *shlex.split(args.flags))
    loss = read_steps(run_pipecc(args.pipecc, folder, 1))[0]["loss"]
    ready = time.perf_counter() - start
    if not (error := first_step_error(graph, folder, loss)) < STEP_TOLERANCE:
        sys.exit(f"{name}: after one step a weight is off by {error:.0%} of its change")
    over_pipeline, over_best = [], []
    for _ in range(args.rounds):
        peers = time_peers(name, args.all_peers)
        best = max(peers, key=peers.__getitem__)
        steps = WARM_UP + max(5, round(8 * peers[best] / WORKLOADS[name].batch))
        ours = time_pipecc(args.pipecc, name, folder, steps)
        over_pipeline.append(
            ours / max(rate for mode, rate in peers.items() if mode.startswith(PIPELINES))
        )
        over_best.append(ours / peers[best])
    ratios = statistics.median(over_pipeline), statistics.median(over_best)
    print(
        f"{name:14} {ours:9.1f} samples/s  {ratios[0]:.2f}x PyTorch's pipeline"
        f"  {ratios[1]:.2f}x its best ({best})  compile, build and one step: {ready:.1f} s",
        flush=True,
    )
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pipecc")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--all-peers", action="store_true")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--flags", default="--stages 2")
    options = parser.parse_args()
    results = []
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(compare(options, workload, Path(scratch)))
    print(
        "geometric mean:",
        ", ".join(
            f"{statistics.geometric_mean(ratios):.2f}x {peer} (worst {min(ratios):.2f}x)"
            for peer, ratios in zip(["PyTorch's pipeline", "its best"], zip(*results))
        ),
    )
