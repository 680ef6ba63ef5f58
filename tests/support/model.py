"""Builds a model file together with its starting weights."""

import json
import math

import numpy as np

ELEMENTS = {"float32": "f32", "int32": "i32", "int64": "i64", "bool": "bool"}
SGD = {"type": "sgd", "lr": 0.1, "momentum": 0.9}
REMOVED = object()  # as the value of an edit


def edited(spec, edits):
    """Each edit's key is a path into the model file, such as "nodes/0/op"."""
    for path, value in edits.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
        holder = spec
        for key in parents:
            holder = holder[key]
        if value is REMOVED:
            del holder[last]
        else:
            holder[last] = value
    return spec


def type_of(tensor):
    return f"{ELEMENTS[tensor.dtype.name]}[{','.join(map(str, tensor.shape))}]"


def make_node(op, inputs, outputs, attrs, inplace=False):
    node = {"op": op, "inputs": list(inputs), "outputs": outputs}
    return node | ({"attrs": attrs} if attrs else {}) | ({"inplace": True} if inplace else {})


class Model:
    def __init__(self, batch, microbatch, optimizer=SGD, seed=0):
        self.rng = np.random.default_rng(seed)
        self.weights, self.data = {}, {}
        self.spec = {
            "name": "tested",
            "inputs": {},
            "parameters": {},
            "nodes": [],
            "train": {"batch": batch, "microbatch": microbatch, "optimizer": dict(optimizer)},
        }

    def normal(self, *shape, scale=1.0):
        return np.asarray(scale * self.rng.standard_normal(shape), np.float32)

    def rows(self, name, tensor):
        """An input whose first axis counts rows."""
        self.spec["inputs"][name] = type_of(tensor).replace(f"[{len(tensor)}", "[batch")
        self.data[name] = tensor
        return name

    def whole(self, name, tensor):
        """An input that every microbatch gets whole."""
        self.spec["inputs"][name] = type_of(tensor)
        self.data[name] = tensor
        return name

    def parameter(self, name, tensor, section="parameters"):
        """A name that exists is shared, as when a layer is called twice."""
        if name not in self.weights:
            self.spec.setdefault(section, {})[name] = type_of(tensor)
            self.weights[name] = tensor
        return name

    def buffer(self, name, tensor):
        return self.parameter(name, tensor, "buffers")

    def constant(self, name, tensor):
        values = [v if math.isfinite(v) else str(v) for v in tensor.ravel().tolist()]
        self.spec.setdefault("constants", {})[name] = {"type": type_of(tensor), "values": values}
        return name

    def node(self, op, inputs, output, inplace=False, **attrs):
        outputs = [output] if isinstance(output, str) else output
        self.spec["nodes"].append(make_node(op, inputs, outputs, attrs, inplace))
        return output

    def after_step(self, op, inputs, output, inplace=False):
        self.spec.setdefault("after_step", []).append(make_node(op, inputs, [output], {}, inplace))
        return output

    def linear(self, x, name, features, width, layer=None):
        layer = layer or name
        weight = self.parameter(
            f"{layer}.weight", self.normal(width, features, scale=features**-0.5)
        )
        bias = self.parameter(f"{layer}.bias", self.normal(width, scale=0.3))
        return self.node("Gemm", [x, weight, bias], name, transB=1)

    def batch_norm_state(self, layer, width):
        return [
            self.parameter(f"{layer}.weight", 1 + self.normal(width, scale=0.2)),
            self.parameter(f"{layer}.bias", self.normal(width, scale=0.3)),
            self.buffer(f"{layer}.running_mean", self.normal(width, scale=0.3)),
            self.buffer(f"{layer}.running_var", 1 + self.normal(width, scale=0.5) ** 2),
        ]

    def loss(self, op, inputs, **attrs):
        self.spec["loss"] = self.node(op, inputs, "loss", **attrs)

    def squared_loss(self, x, target):
        error = self.node("Sub", [x, target], "error")
        self.loss("ReduceMean", [self.node("Mul", [error, error], "squared")], keepdims=0)

    def write(self, path):
        path.write_text(json.dumps(self.spec, indent=1))
        return path


def classifier(rows=24, optimizer=SGD):
    """Two layers from 5 features to 3 classes; `act` is the place to cut. Label -100 is ignored."""
    model = Model(batch=8, microbatch=4, optimizer=optimizer)
    model.rows("x", model.normal(rows, 5))
    model.rows("label", model.rng.integers(3, size=rows))
    hidden = model.node("Tanh", [model.linear("x", "hidden", 5, 7)], "act")
    logits = model.linear(hidden, "logits", 7, 3, layer="head")
    model.loss("SoftmaxCrossEntropyLoss", [logits, "label"], ignore_index=-100)
    model.spec["outputs"] = [logits]
    return model
