"""Evaluates the nodes of a model file."""

import functools

import numpy as np

from reference import elementwise, movement, recurrent, reductions, standard, windows

OPERATORS = elementwise.OPERATORS | movement.OPERATORS | reductions.OPERATORS | windows.OPERATORS
OPERATORS |= recurrent.OPERATORS


def widen(tensors):
    return {n: t.astype(np.float64) if t.dtype.kind == "f" else t for n, t in tensors.items()}


def operands(node, values):
    def operand(given):
        if isinstance(given, str):
            return values[given] if given else None
        return np.array(given) if isinstance(given, list) else given

    return [operand(given) for given in node["inputs"]]


def evaluate(nodes, values, training, adjust=None):
    """Returns every value by name, as it is after the last node.

    `adjust` maps the name of a node's first output to a function that replaces that value.
    """
    values, one_tensor = dict(values), {}
    for node in nodes:
        op, inputs, outputs = node["op"], node["inputs"], node["outputs"]
        mode = {"training": training} if op in ("BatchNormalization", "Dropout") else {}
        operator = OPERATORS.get(op) or functools.partial(standard.run, op)
        with np.errstate(all="ignore"):
            result = operator(*operands(node, values), **node.get("attrs", {}), **mode)
        results = [np.asarray(r) for r in (result if isinstance(result, tuple) else [result])]
        if adjust and outputs[0] in adjust:
            results[0] = adjust[outputs[0]](results[0])
        values.update(zip(outputs, results))
        if op == "BatchNormalization":
            values.update(zip(inputs[3:], results[1:]))
        if node.get("inplace"):
            names = one_tensor.setdefault(inputs[0], {inputs[0]})
            names.add(outputs[0])
            one_tensor[outputs[0]] = names
            values.update(dict.fromkeys(names, results[0]))
    return values


def predict(model, data, weights):
    """Every value in evaluation mode, with all rows at once."""
    return evaluate(model.spec["nodes"], widen(data | weights), training=False)
