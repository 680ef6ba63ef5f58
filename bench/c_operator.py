#!/usr/bin/env python3
"""Time mish written in C beside the same formula written as nodes.

usage: c_operator.py PIPECC
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from runs import output_of, step_times

Node = dict[str, Any]

MISH = "float mish(float x) { return x * tanhf(log1pf(expf(x))); }\n"
LAYERS, BATCH, MICROBATCH, WIDTH = 6, 512, 64, 512
ROUNDS, STEPS = 15, 12


def node(op: str, output: str, *inputs: object) -> Node:
    return {"op": op, "inputs": inputs, "outputs": [output]}


def mish(form: str, x: str, y: str) -> list[Node]:
    if form == "C":
        return [node("mish", y, x)]
    soft = [node("Softplus", f"{y}.soft", x)]
    if form == "Exp, Add, Log":
        soft = [
            node("Exp", f"{y}.exp", x),
            node("Add", f"{y}.sum", f"{y}.exp", 1),
            node("Log", f"{y}.soft", f"{y}.sum"),
        ]
    return [*soft, node("Tanh", f"{y}.gate", f"{y}.soft"), node("Mul", y, x, f"{y}.gate")]


def model(layer: str, form: str) -> dict[str, Any]:
    """With Mul for its layers, a model does little but mish."""
    weight = f"f32[{WIDTH},{WIDTH}]" if layer == "MatMul" else {"type": f"f32[{WIDTH}]", "init": 1}
    nodes = []
    for i in range(LAYERS):
        nodes += [node(layer, f"h{i}", f"x{i}", f"w{i}"), *mish(form, f"h{i}", f"x{i + 1}")]
    return {
        "sources": ["mish.c"],
        "inputs": {"x0": f"f32[batch,{WIDTH}]"},
        "parameters": {f"w{i}": weight for i in range(LAYERS)},
        "nodes": [*nodes, node("ReduceMean", "loss", f"x{LAYERS}")],
        "loss": "loss",
        "train": {"batch": BATCH, "microbatch": MICROBATCH},
    }


def step_seconds(pipecc: str, stages: Path) -> float:
    data, log = stages.parent / "x0.npy", stages / "log.jsonl"
    run = [pipecc, "run", stages, f"--data=x0={data}", f"--steps={STEPS}", "--threads=1"]
    output_of(*run, "--log", log, "--save", stages / "w")
    return statistics.median(step_times(log, warm_up=1))


def compare(pipecc: str, folder: Path, layer: str, count: int) -> None:
    forms = {form: folder / form[0] for form in ("C", "Softplus", "Exp, Add, Log")}
    for form, stages in forms.items():
        (folder / "model.json").write_text(json.dumps(model(layer, form)))
        flags = f"--stages={count}", "--schedule=1f1b"
        output_of(pipecc, folder / "model.json", "-o", stages, *flags)
    rounds = [
        {f: step_seconds(pipecc, stages) for f, stages in forms.items()} for _ in range(ROUNDS)
    ]
    ratios = [
        f"{statistics.median(times['C'] / times[form] for times in rounds):.3f} of {form}"
        for form in list(forms)[1:]
    ]
    step = statistics.median(times["C"] for times in rounds)
    print(f"{layer:6} --stages {count}: {step * 1e3:.1f} ms a step in C, {'; '.join(ratios)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        (top / "mish.c").write_text(MISH)
        np.save(
            top / "x0.npy", np.random.default_rng(0).standard_normal((BATCH, WIDTH), np.float32)
        )
        for kind in ("MatMul", "Mul"):
            for stage_count in (1, 3):
                compare(sys.argv[1], top, kind, stage_count)
