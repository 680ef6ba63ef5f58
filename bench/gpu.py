#!/usr/bin/env python3
"""Time training in bf16 with pipecc and with PyTorch, on one GPU.

usage: gpu.py PIPECC [WORKLOAD ...] [--eager-only]
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor

import pytorch_gpu
from runs import output_of, step_times

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from support import tensor_files  # noqa: E402

CHUNKS, STEPS = 4, 20
# The model and its microbatch.
WORKLOADS = {
    "gpt2-small": ("gpt2", 1),
    "gpt2-large": ("gpt2", 16),
    "resnet50-small": ("resnet50", 8),
    "resnet50-large": ("resnet50", 128),
}


def sample(name: str, rows: int) -> dict[str, Tensor]:
    if name == "gpt2":
        ids = torch.randint(pytorch_gpu.VOCABULARY, (2, rows, pytorch_gpu.POSITIONS))
        return {"tokens": ids[0], "labels": ids[1]}
    return {"x": torch.randn(rows, 3, 224, 224), "label": torch.randint(1000, (rows,))}


def time_pipecc(
    pipecc: str, name: str, data: dict[str, Tensor], microbatch: int, folder: Path
) -> float:
    model = json.loads((ROOT / "models" / f"{name}.json").read_text())
    if name == "gpt2":
        model["inputs"] = dict.fromkeys(data, f"i64[batch,{pytorch_gpu.POSITIONS}]")
    model["train"] |= {"batch": CHUNKS * microbatch, "microbatch": microbatch}
    model["pipeline"] = {"stages": 1}
    (folder / "model.json").write_text(json.dumps(model))
    rows = tensor_files.save(folder / "data.safetensors", {k: v.numpy() for k, v in data.items()})
    command = [pipecc, "train", folder / "model.json", "-o", folder / "stages", "--data", rows]
    command += ["--target", "cuda", "--precision", "bf16", "--log", folder / "log.jsonl"]
    output_of(*command, "--steps", pytorch_gpu.WARM_UP + STEPS)
    times = step_times(folder / "log.jsonl", pytorch_gpu.WARM_UP + 1)
    return CHUNKS * microbatch / statistics.median(times)


def compare(pipecc: str, workload: str, modes: list[str]) -> None:
    name, microbatch = WORKLOADS[workload]
    data = sample(name, CHUNKS * microbatch)
    with tempfile.TemporaryDirectory() as folder:
        ours = time_pipecc(pipecc, name, data, microbatch, Path(folder))
    print(f"{workload:15} pipecc {ours:8.1f} samples/s", flush=True)
    x, labels = data.values()
    for mode in modes:
        theirs = pytorch_gpu.samples_per_second(name, x, labels, CHUNKS, mode, STEPS)
        torch.cuda.empty_cache()
        print(f"{'':15} {ours / theirs:.2f}x PyTorch {mode} ({theirs:.1f} samples/s)", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipecc")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--eager-only", action="store_true", help="torch.compile takes minutes")
    options = parser.parse_args()
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for chosen in options.workloads:
        compiled = [] if options.eager_only else ["default", "reduce-overhead"]
        compare(options.pipecc, chosen, ["eager", *compiled])
