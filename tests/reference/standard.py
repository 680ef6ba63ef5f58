"""The onnx package's reference, for every operator that has none of its own here."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def run(op, *operands, **attrs):
    given = {f"in{i}": np.asarray(x) for i, x in enumerate(operands) if x is not None}
    inputs = [f"in{i}" if x is not None else "" for i, x in enumerate(operands)]
    if "value" in attrs:
        attrs["value"] = numpy_helper.from_array(np.array([attrs["value"]]))
    node = helper.make_node(op, inputs, ["a", "b"] if op == "TopK" else ["a"], **attrs)
    values = [
        [helper.make_empty_tensor_value_info(n) for n in names] for names in (given, node.output)
    ]
    graph = helper.make_graph([node], op, *values)
    return tuple(ReferenceEvaluator(graph, opsets={"": 24}).run(None, given))
