#!/usr/bin/env python3
"""Time pipecc beside PyTorch on many kinds of work, in turn, on the same two cores.

Each case prints pipecc's time for one batch, and how many times faster that is than the best peer.
The worst cases are listed again at the end.
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file

import peers
from networks import NETWORKS
from runs import output_of, step_times

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))
from export import export  # noqa: E402

PLANNED = "--workers 2"
AVX2_STAGES = "-DPIPECC_ARCH=-march=x86-64-v3"
AVX2_LIBRARIES = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
SCHEDULES = "gpipe 1f1b zb-h1 interleaved zb-v dualpipe-v pipedream pipedream-vsync pipedream-2bw"

Times = tuple[float, dict[str, float]]  # pipecc's seconds, and each peer's


class Trial:
    """One case's network, exported and built. Exports are kept for the cases that follow."""

    def __init__(self, options: argparse.Namespace, name: str, case: "Case") -> None:
        self.options, self.case, self.network = options, case, NETWORKS[case.network]
        self.folder = options.folder / case.network
        self.stages = self.folder / (name + "-avx2" * options.avx2)  # a build keeps its flags
        model = self.folder / "export.json"
        if not model.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            inputs = self.network.sample(self.network.microbatch)[0]
            dynamo = case.network != "t5"  # which the default exporter refuses
            export(
                self.network.module(), inputs, self.folder / "export.onnx", "cross-entropy", dynamo
            )
        flags = f"--batch {self.network.batch} --optimizer adam --lr {peers.RATE} {case.flags}"
        output_of(options.pipecc, model, "-o", self.stages, *shlex.split(flags))
        if options.avx2:
            output_of("cmake", "-S", self.stages, "-B", self.stages / "build", AVX2_STAGES)

    def data(self, batches: int, narrow: bool = False) -> Path:
        inputs, label = self.network.sample(batches * self.network.batch)
        if narrow:
            inputs = {name: values.abs().to(torch.uint8) for name, values in inputs.items()}
        save_file(inputs | {"label": label}, file := self.folder / f"{batches}.safetensors")
        return file

    def run(self, *flags: Any) -> float:
        """Returns the seconds of the whole command."""
        start = time.perf_counter()
        output_of(self.options.pipecc, "run", self.stages, *flags)
        return time.perf_counter() - start

    def step_seconds(self, data: Path, expected: float, *flags: Any) -> float:
        steps = 2 * peers.WARM_UP + max(
            peers.LEAST_STEPS, round(2 * peers.LEAST_SECONDS / expected)
        )
        log, saved = self.folder / "log.jsonl", self.folder / "saved.safetensors"
        self.run("--data", data, "--steps", steps, "--log", log, "--save", saved, *flags)
        return statistics.median(step_times(log, peers.WARM_UP))

    def batch_seconds(self, expected: float, flags: Callable[[Path], list[Any]]) -> float:
        """What more batches add to a whole run."""
        more = max(peers.LEAST_STEPS, round(2 * peers.LEAST_SECONDS / expected))
        short, long = (
            min(self.run(*flags(data)) for _ in range(3)) for data in map(self.data, (1, 1 + more))
        )
        return (long - short) / more

    def modes(self) -> dict[str, bool]:
        return {"": False, ", compiled": True} if self.options.all_peers else {"": False}


trained: dict[tuple[str, bool], dict[str, float]] = {}


def training_peers(trial: Trial) -> dict[str, float]:
    """Measured once for all layouts of a network."""
    name, clip = key = trial.case.network, "--clip-norm" in trial.case.flags
    for mode, compiled in trial.modes().items() if key not in trained else ():
        times = trained.setdefault(key, {})
        times["one process" + mode] = peers.apart(peers.train_alone, name, compiled, clip)
        with tempfile.TemporaryDirectory() as folder:
            arguments = name, compiled, clip, Path(folder, "store")
            times["DDP" + mode] = peers.apart(peers.train_replica, *arguments, ranks=peers.CORES)
    return trained[key]


def training(trial: Trial, *flags: Any) -> Times:
    theirs = training_peers(trial)
    return trial.step_seconds(trial.data(2), min(theirs.values()), *flags), theirs


def training_by_mpi(trial: Trial) -> Times:
    (hosts := trial.folder / "hosts").write_text(f"localhost slots={peers.CORES}\n")
    return training(trial, "--hostfile", hosts)


def inferring_peers(trial: Trial, scored: bool) -> dict[str, float]:
    return {
        "PyTorch" + mode: peers.apart(peers.infer, trial.case.network, compiled, scored)
        for mode, compiled in trial.modes().items()
    }


def predicting(trial: Trial) -> Times:
    theirs, file = inferring_peers(trial, False), trial.folder / "inference.onnx"
    theirs["onnxruntime"] = peers.apart(peers.infer_with_onnxruntime, trial.case.network, file)
    flags = ["--predict", trial.folder / "predicted.safetensors"]
    return trial.batch_seconds(min(theirs.values()), lambda data: ["--data", data, *flags]), theirs


def evaluating(trial: Trial) -> Times:
    theirs = inferring_peers(trial, True)
    flags = ["--steps", 0, "--save", trial.folder / "saved.safetensors", "--eval-data"]
    return trial.batch_seconds(min(theirs.values()), lambda data: [*flags, data]), theirs


def loading_data(trial: Trial) -> Times:
    data = trial.data(200, narrow=True)
    theirs = peers.apart(peers.train_on_file, trial.case.network, data)
    return trial.step_seconds(data, theirs), {"DataLoader": theirs}


def loading_and_saving(trial: Trial) -> Times:
    """pipecc's time is that of the whole command."""
    source, copy = trial.folder / "source.safetensors", trial.folder / "saved.safetensors"
    save_file(trial.network.module().state_dict(), source)
    ours = min(trial.run("--steps", 0, "--init", source, "--save", copy) for _ in range(4))
    return ours, {"safetensors": peers.apart(peers.load_and_save, trial.case.network, source, copy)}


class Case(NamedTuple):
    network: str
    flags: str = PLANNED
    measure: Callable[[Trial], Times] = training


CASES = {
    **{name: Case(name) for name in NETWORKS if name != "linear"},
    **{name: Case("gpt", f"--stages 2 --schedule {name}") for name in SCHEDULES.split()},
    "replicas": Case("gpt", "--stages 1 --replicas 2"),
    "recompute": Case("gpt", "--stages 2 --schedule 1f1b --recompute always"),
    "clipping": Case("gpt", f"{PLANNED} --clip-norm 1"),
    "threads-gpt": Case("gpt", "--stages 1"),
    "threads-resnet": Case("resnet", "--stages 1"),
    "mpi-stages": Case("gpt", "--stages 2", training_by_mpi),
    "mpi-replicas": Case("resnet", "--stages 1 --replicas 2", training_by_mpi),
    "predict-resnet": Case("resnet", measure=predicting),
    "predict-bert": Case("bert", measure=predicting),
    "evaluate": Case("resnet", measure=evaluating),
    "load-data": Case("linear", measure=loading_data),
    "load-and-save": Case("vgg", "--stages 1", loading_and_saving),
}


def compare(options: argparse.Namespace, name: str) -> float:
    case = CASES[name]
    ours, theirs = case.measure(Trial(options, name, case))
    others = ", ".join(f"{peer} {seconds / ours:.2f}x" for peer, seconds in theirs.items())
    ratio = min(theirs.values()) / ours
    print(f"{name:16} {1000 * ours:9.3f} ms  {ratio:5.2f}x  ({others})", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="cases: " + " ".join(CASES))
    parser.add_argument("pipecc")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--all-peers", action="store_true", help="add torch.compile, which is slow")
    parser.add_argument("--avx2", action="store_true", help="hold pipecc and PyTorch to AVX2")
    parser.add_argument("--folder", type=Path, help="keep the exports and stages here")
    options = parser.parse_intermixed_args()
    os.environ.update(AVX2_LIBRARIES if options.avx2 else {}, TRANSFORMERS_VERBOSITY="error")
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = (options.folder or Path(scratch)).resolve()
        ratios = {name: compare(options, name) for name in options.cases}
    worst = sorted(ratios, key=ratios.__getitem__)[:5]
    print("worst:", ", ".join(f"{name} {ratios[name]:.2f}x" for name in worst))
    steps = [r for name, r in ratios.items() if CASES[name].measure in (training, training_by_mpi)]
    if steps:
        mean = statistics.geometric_mean(steps)
        print(f"geometric mean of {len(steps)} training cases: {mean:.2f}x")


if __name__ == "__main__":
    main()
