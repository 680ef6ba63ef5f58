#!/usr/bin/env python3
"""Time the compiler on large graphs, and on graphs of a tenth the size.

usage: graphs.py PIPECC [--nodes N] [--shapes S,...] [--forms F,...] [--layouts L,...] [--keep DIR]

Each row has the processor seconds and the peak memory of one compile, without the build, and how
many times those of the smaller graph they are. The ONNX form needs the onnx package.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from runs import output_of

WIDTH = 16
TRAINING = "--batch 8 --microbatch 2 --optimizer adam"
LAYOUTS = {
    "default": "",
    "replicas": "--stages 4 --replicas 2",
    "recompute": "--recompute always --schedule 1f1b",
    "planned": "--workers 8",
}


class Graph:
    """From the input x to the last node's value, both [batch, WIDTH]."""

    def __init__(self) -> None:
        self.nodes: list[tuple[str, list[str], str]] = []
        self.parameters: dict[str, list[int]] = {}

    def node(self, op: str, *inputs: str) -> str:
        self.nodes.append((op, list(inputs), f"n{len(self.nodes)}"))
        return self.nodes[-1][2]

    def parameter(self, *shape: int) -> str:
        name = f"p{len(self.parameters)}"
        self.parameters[name] = list(shape)
        return name

    def layer(self, x: str) -> str:
        return self.node("MatMul", x, self.parameter(WIDTH, WIDTH))


def chain(graph: Graph, nodes: int) -> None:
    x = "x"
    while len(graph.nodes) < nodes:
        x = graph.node("Relu", graph.node("Add", graph.layer(x), graph.parameter(WIDTH)))


def residual(graph: Graph, nodes: int) -> None:
    x = "x"
    while len(graph.nodes) < nodes:
        normal = graph.node("LayerNormalization", x, graph.parameter(WIDTH), graph.parameter(WIDTH))
        x = graph.node("Add", x, graph.layer(graph.node("Relu", graph.layer(normal))))


def fan(graph: Graph, nodes: int) -> None:
    """One value feeds every branch, and all of them are alive until one node adds them up."""
    x = graph.layer("x")
    graph.node("Sum", *(graph.node("Tanh", graph.layer(x)) for _ in range(nodes // 2)))


def skips(graph: Graph, nodes: int) -> None:
    """As in a U-Net, the second half reads every value of the first."""
    values = ["x"]
    while len(graph.nodes) < nodes // 2:
        values.append(graph.layer(values[-1]))
    x = values.pop()
    for value in reversed(values):
        x = graph.node("Add", x, value)


def parameters(graph: Graph, nodes: int) -> None:
    x = "x"
    for index in range(nodes):
        x = graph.node("Mul" if index % 2 else "Add", x, graph.parameter(WIDTH))


def shared(graph: Graph, nodes: int) -> None:
    """An unrolled recurrence on one weight."""
    x, weight = "x", graph.parameter(WIDTH, WIDTH)
    while len(graph.nodes) < nodes:
        x = graph.node("Tanh", graph.node("MatMul", x, weight))


def elementwise(graph: Graph, nodes: int) -> None:
    x = graph.layer("x")
    for index in range(nodes):
        x = graph.node(("Tanh", "Neg", "Sigmoid", "Abs")[index % 4], x)


SHAPES: dict[str, Callable[[Graph, int], None]] = {
    shape.__name__: shape
    for shape in (chain, residual, fan, skips, parameters, shared, elementwise)
}


def write_json(graph: Graph, path: Path) -> list[str]:
    graph.node("ReduceMean", graph.nodes[-1][2])
    model = {
        "inputs": {"x": f"f32[batch,{WIDTH}]"},
        "parameters": {name: f"f32{shape}" for name, shape in graph.parameters.items()},
        "nodes": [{"op": op, "inputs": ins, "outputs": [out]} for op, ins, out in graph.nodes],
        "outputs": [graph.nodes[-2][2]],
        "loss": graph.nodes[-1][2],
    }
    path.write_text(json.dumps(model))
    return []


def write_onnx(graph: Graph, path: Path) -> list[str]:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", WIDTH])
        for name in ("x", graph.nodes[-1][2])
    )
    rng = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(rng.standard_normal(shape, np.float32), name)
        for name, shape in graph.parameters.items()
    ]
    nodes = [helper.make_node(op, ins, [out]) for op, ins, out in graph.nodes]
    whole = helper.make_graph(nodes, "graph", [x], [y], weights)
    onnx.save(helper.make_model(whole, opset_imports=[helper.make_opsetid("", 20)]), path)
    return ["--loss", "mse"]


FORMS = {"json": write_json, "onnx": write_onnx}


def compile_once(pipecc: str, model: Path, flags: list[str]) -> tuple[float, float]:
    """Seconds and MiB. GNU time starts it, or this process's own memory would count as its peak."""
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder) / "usage"
        output_of("time", "-f", "%U %S %M", "-o", usage, pipecc, model, "-o", folder, *flags)
        user, system, peak = map(float, usage.read_text().split())
        return max(user + system, 0.01), peak / 1024


def measure(args: argparse.Namespace, shape: str, form: str, folder: Path) -> None:
    models = []
    for nodes in (args.nodes // 10, args.nodes):
        SHAPES[shape](graph := Graph(), nodes)
        models.append(folder / f"{shape}-{nodes}.{form}")
        flags = FORMS[form](graph, models[-1]) + TRAINING.split()
    for layout in args.layouts.split(","):
        small, large = (
            compile_once(args.pipecc, model, flags + LAYOUTS[layout].split()) for model in models
        )
        print(
            f"{shape:12} {form:5} {layout:10} {large[0]:6.2f} s {large[0] / small[0]:5.1f}x"
            f" {large[1]:6.0f} MiB {large[1] / small[1]:5.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipecc")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--shapes", default=",".join(SHAPES))
    parser.add_argument("--forms", default=",".join(FORMS))
    parser.add_argument("--layouts", default=",".join(LAYOUTS))
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for shape in args.shapes.split(","):
            for form in args.forms.split(","):
                measure(args, shape, form, args.keep or Path(scratch))
