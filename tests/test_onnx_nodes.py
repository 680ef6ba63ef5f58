"""ONNX's own node tests, from the installed package: each is right, or is refused by name.

Those that compile are merged into a few models, so that they share builds.
"""

import copy
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, compose, helper, numpy_helper

from support.command import ENVIRONMENT, PIPECC, SANITIZER_REPORT
from support.onnx_nodes import node_tests
from support.stages import Stages

ELEMENTS = {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL}
SHARES, LEAST_PASSING = 8, 600
# It counts a window's reach beyond the padding, as ONNX's evaluator does. onnxruntime does not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The inputs that shape a result, by operator.
SHAPE_LIKE = {
    "Reshape": [1], "Expand": [1], "Tile": [1], "Squeeze": [1], "Unsqueeze": [1], "Split": [1],
    "Slice": [1, 2, 3, 4], "Pad": [1, 3], "Resize": [1, 2, 3], "ConstantOfShape": [0],
    "Range": [0, 1, 2], "OneHot": [1], "TopK": [1], "CumSum": [1], "If": [0], "Loop": [0, 1],
}  # fmt: skip


def as_arrays(values):
    return [
        numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
        for value in values
    ]


def is_plain(case):
    graph = case.model.graph
    return all(v.type.tensor_type.elem_type in ELEMENTS for v in [*graph.input, *graph.output])


def load(case):
    """The model with its shape-like inputs made constant, its other inputs, and its outputs."""
    model = copy.deepcopy(case.model)
    graph = model.graph
    inputs, outputs = map(as_arrays, case.data_sets[0])
    data = {v.name: array for v, array in zip(graph.input, inputs)}
    for node in graph.node:
        places = [1] if node.op_type.startswith("Reduce") else SHAPE_LIKE.get(node.op_type, [])
        for name in [
            node.input[i] for i in places if i < len(node.input) and node.input[i] in data
        ]:
            graph.initializer.append(numpy_helper.from_array(data.pop(name), name))
    kept = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for n, a in data.items()
    ]
    del graph.input[:]
    graph.input.extend(kept)
    return model, data, {v.name: a for v, a in zip(graph.output, outputs)}


def is_accepted(case, scratch):
    model = load(case)[0]
    onnx.save(model, scratch / "alone.onnx")
    done = subprocess.run(
        [PIPECC, scratch / "alone.onnx", "-o", scratch / "alone"],
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
    )
    assert done.returncode in (0, 1) and not SANITIZER_REPORT.search(done.stderr), (
        case.name,
        done.stderr,
    )
    named = re.search(r"node '|opset \d+|(input|output|tensor) '", done.stderr)
    assert "internal" not in done.stderr and (done.returncode == 0 or named), (
        case.name,
        done.stderr,
    )
    return done.returncode == 0


def run_together(cases, opset, scratch):
    """Returns what went wrong. A first input of 97 rows keeps the others whole."""
    graph = helper.make_graph(
        [], "all", [helper.make_tensor_value_info("rows", TensorProto.FLOAT, [97])], []
    )
    data, want = {"rows": np.zeros(97, np.float32)}, {}
    for case in cases:
        model, inputs, outputs = load(case)
        own = compose.add_prefix_graph(model.graph, f"{case.name}/")
        for field in ("node", "input", "output", "initializer"):
            getattr(graph, field).extend(getattr(own, field))
        data |= {f"{case.name}/{name}": array for name, array in inputs.items()}
        want |= {f"{case.name}/{name}": array for name, array in outputs.items()}
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]),
        scratch / "all.onnx",
    )
    got = Stages(scratch / "all.onnx", scratch / "all").predict(data, None)
    return [
        name
        for name, array in want.items()
        if (got[name].shape, got[name].dtype) != (array.shape, array.dtype)
        or not np.allclose(
            got[name], array, rtol=1e-3, atol=1e-6 if array.dtype.kind == "f" else 0, equal_nan=True
        )
    ]


@pytest.mark.full
@pytest.mark.parametrize("share", range(SHARES))
def test_right_or_refused(share, tmp_path):
    by_opset = {}
    for case in [c for c in node_tests() if is_plain(c) and c.name != DISPUTED][share::SHARES]:
        if is_accepted(case, tmp_path):
            opsets = case.model.opset_import
            by_opset.setdefault(next(o.version for o in opsets if not o.domain), []).append(case)
    assert sum(map(len, by_opset.values())) >= LEAST_PASSING / SHARES
    assert [
        name for opset, cases in by_opset.items() for name in run_together(cases, opset, tmp_path)
    ] == []
