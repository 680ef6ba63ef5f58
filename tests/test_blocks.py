"""A call of a block means the plain nodes that it stands for, and a bad one is located."""

import copy
import json

import pytest

from reference import training
from support.command import pipecc
from support.compare import assert_mentions, assert_same_training
from support.model import Model, make_node
from support.stages import Stages


def node(op, inputs, output, inplace=False, **attrs):
    return make_node(op, inputs, [output], attrs, inplace)


def call(block, name, *inputs, **keys):
    return {"block": block, "name": name, "inputs": list(inputs)} | keys


def block(inputs, *nodes, outputs=("y",), **keys):
    return {"inputs": list(inputs), "outputs": list(outputs), "nodes": list(nodes)} | keys


BLOCKS = {
    "doc": "Free text, not a block.",
    "linear": block(
        ["x"],
        node("Gemm", ["x", "weight", "bias"], "y", transB="=3//2"),
        args={"in": None, "out": 2},
        parameters={"weight": "f32[out,in]", "bias": "f32[out]"},
    ),
    "residual": block(
        ["x", "gain"],
        call("linear", "up", "x", args={"in": "=width", "out": "=(4*width-2)/2"}),
        node("Tanh", ["up"], "act", inplace=True),
        call("linear", "down", "act", args={"in": "=2*width-1"}),
        node("Mul", ["down", "gain"], "scaled"),
        node("Sum", ["x", "scaled", "=1/depth"], "y"),
        args={"width": 2, "depth": None},
    ),
}


def write(spec, folder):
    path = folder / "blocks.json"
    path.write_text(json.dumps(spec))
    return path


def start():
    """A model to write out node by node, and the same file before any of those nodes."""
    model = Model(batch=4, microbatch=2)
    model.rows("x", model.normal(12, 2))
    model.rows("goal", model.normal(12, 2))
    return model, copy.deepcopy(model.spec) | {"blocks": copy.deepcopy(BLOCKS)}


def finish(model, spec, result):
    """Puts the same loss on both."""
    plain = len(model.spec["nodes"])
    model.squared_loss(result, "goal")
    spec["nodes"] += model.spec["nodes"][plain:]
    spec["loss"] = "loss"


def residual(model, x, name, depth, output):
    act = model.node("Tanh", [model.linear(x, f"{name}.up", 2, 3)], f"{name}.act", inplace=True)
    scaled = model.node("Mul", [model.linear(act, f"{name}.down", 3, 2), 0.5], f"{name}.scaled")
    return model.node("Sum", [x, scaled, 1 / depth], output)


def stack():
    """Nesting, a repeat with its index, formulas, and a literal as a block's input."""
    model, spec = start()
    spec["nodes"] = [call("residual", "h", "x", 0.5, repeat=3, first=1, args={"depth": "=index"})]
    x = residual(model, "x", "h.1", 1, "h.1")
    x = residual(model, x, "h.2", 2, "h.2")
    finish(model, spec, residual(model, x, "h.3", 3, "h"))
    return model, spec


def shared_and_averaged():
    """Two calls of one prefix, and a third whose weights follow theirs."""
    model, spec = start()
    sizes = {"args": {"in": 2}}
    spec["nodes"] = [
        call("linear", "one", "x", prefix="online", **sizes),
        call("linear", "two", "one", prefix="online", **sizes),
        call("linear", "target", "two", average={"of": "online", "decay": 0.75}, **sizes),
    ]
    x = model.linear(model.linear("x", "one", 2, 2, "online"), "two", 2, 2, "online")
    for part, shape in ("weight", (2, 2)), ("bias", (2,)):
        target = model.buffer(f"target.{part}", model.normal(*shape))
        model.after_step("Mul", [target, 0.75], f"{part}.kept", inplace=True)
        share = model.after_step("Mul", [f"online.{part}", 0.25], f"{part}.share")
        model.after_step("Add", [target, share], f"{part}.new", inplace=True)
    finish(model, spec, model.linear(x, "target", 2, 2))
    return model, spec


def overwriting_and_tied():
    """A block overwrites its caller's value, and another reads the weight of one it called."""
    model, spec = start()
    spec["blocks"]["squash"] = block(["x"], node("Tanh", ["x"], "y", inplace=True))
    spec["blocks"]["tied"] = block(
        ["x"],
        call("linear", "fc", "x", args={"in": 2}),
        call("squash", "squashed", "fc"),
        node("MatMul", ["fc", "fc.weight"], "back"),
        node("Mul", ["back", "signs"], "y"),
        constants={"signs": {"type": "f32[2]", "values": [1, "=-1"]}},
    )
    spec["nodes"] = [call("tied", "out", "x", prefix="")]
    model.node("Tanh", [model.linear("x", "fc", 2, 2)], "squashed", inplace=True)
    back = model.node("MatMul", ["fc", "fc.weight"], "back")
    finish(model, spec, model.node("Mul", [back, [1.0, -1.0]], "out"))
    return model, spec


@pytest.mark.parametrize("make", [stack, shared_and_averaged, overwriting_and_tied])
def test_blocks_train_like_their_expansion(make, tmp_path):
    model, spec = make()
    stages = Stages(write(spec, tmp_path), tmp_path / "stages")
    got = stages.train(model.data, model.weights)
    assert_same_training(got, training.train(model, 3), model.weights)


def sent(stages):
    return [send["name"] for send in stages.plan["stages"][0]["sends"] if send["gradient"]]


@pytest.mark.parametrize("cut", ["h.1", "h.2", "h"])
def test_cut_names_a_round_or_a_whole_repeat(cut, tmp_path):
    assert sent(Stages(write(stack()[1], tmp_path), tmp_path / "stages", "--cuts", cut)) == [cut]


def test_cut_at_a_call_comes_after_its_last_node(tmp_path):
    _, spec = stack()
    spec["blocks"]["pair"] = block(
        ["x"], node("Sin", ["x"], "y"), node("Cos", ["x"], "z"), outputs=["y", "z"]
    )
    spec["nodes"][1:1] = [
        call("pair", "waves", "h", outputs=["sine", "cosine"]),
        node("Mul", ["sine", "cosine"], "product"),
    ]
    spec["nodes"][3]["inputs"][0] = "product"
    spec["pipeline"] = {"cuts": ["waves"]}
    assert sorted(sent(Stages(write(spec, tmp_path), tmp_path / "stages"))) == ["cosine", "sine"]


def linear(name="fc", **keys):
    return call("linear", name, "x", **{"args": {"in": 2}} | keys)


def alone(*nodes, **keys):
    """One call, `use`, of a block `odd` with these nodes."""
    return {"odd": block(["x"], *nodes, **keys)}, [call("odd", "use", "x")]


def with_formula(text):
    return alone(node("Mul", ["x", text], "y"), args={"width": 2})


def chain(depth, calls):
    """Each block calls the next, `calls` times over."""
    blocks = {
        f"b{i}": block(["x"], call(f"b{i + 1}", "y", "x", repeat=calls)) for i in range(depth)
    }
    return blocks | {f"b{depth}": block(["x"], node("Neg", ["x"], "y"))}, [call("b0", "use", "x")]


NEGATE = node("Neg", ["x"], "y")

# More blocks and the model's nodes, then what the message must mention besides the file.
BAD_BLOCKS = {
    "unknown_block": (({}, [call("liner", "fc", "x")]), ["liner", "linear"]),
    "unknown_key": (({}, [linear(repeats=2)]), ["repeats", "repeat"]),
    "unknown_argument": (({}, [linear(args={"in": 2, "outs": 3})]), ["fc", "outs", "out"]),
    "missing_argument": (({}, [linear(args={})]), ["fc", "linear", "in"]),
    "argument_not_a_number": (({}, [linear(args={"in": "two"})]), ["fc", "two"]),
    "fractional_size": (({}, [linear(args={"in": "=5/2"})]), ["fc", "weight", 2.5]),
    "input_count": (({}, [linear(inputs=["x", "goal"])]), ["fc", 1, 2]),
    "output_count": (({}, [linear(outputs=["a", "b"])]), ["fc", 1, 2]),
    "no_name": (({}, [linear("")]), ["name", "outputs"]),
    "same_name": (({}, [linear(), linear(outputs=["other"])]), ["fc", "prefix"]),
    "sharing_other_sizes": (
        ({}, [linear(), linear("wide", prefix="fc", args={"in": 2, "out": 5})]),
        ["fc.weight", "wide", 5],
    ),
    "shapes_inside": (({}, [linear(args={"in": 7})]), ["linear", "fc", 7]),
    "no_rounds": (({}, [linear(repeat=0)]), ["fc", "repeat"]),
    "first_alone": (({}, [linear(first=1)]), ["fc", "first", "repeat"]),
    "average_of_nothing": (
        ({}, [linear(average={"of": "online", "decay": 0.9})]),
        ["fc.weight", "online.weight"],
    ),
    "decay_above_one": (({}, [linear(average={"of": "online", "decay": 2})]), ["fc", "decay"]),
    "outside_name": (alone(node("Add", ["x", "goal"], "y")), ["odd", "use", "goal"]),
    "output_not_written": (alone(node("Neg", ["x"], "z")), ["odd", "use", "y"]),
    "written_twice": (alone(NEGATE, NEGATE), ["odd", "use", "y"]),
    "no_nodes": (alone(), ["odd", "nodes"]),
    "batch_in_a_weight": (alone(NEGATE, parameters={"w": "f32[batch]"}), ["odd", "w", "batch"]),
    "misspelt_formula": (with_formula("=2*widht"), ["odd", "use", "widht", "width"]),
    "unfinished_formula": (with_formula("=2*(width"), ["odd", "use", "formula"]),
    "division_by_zero": (with_formula("=1//(width-2)"), ["odd", "use", "zero"]),
    "overflow": (with_formula("=9223372036854775807*width"), ["odd", "use", "large"]),
    "deep_formula": (with_formula("=" + "(" * 5000), ["odd", "use", "deeply"]),
    "recursion": (alone(call("odd", "y", "x")), ["odd", "itself"]),
    "deep_nesting": (chain(100, 1), ["nested"]),
    "vast_repeat": (chain(1, 1_000_000), ["expand"]),
    "vast_expansion": (chain(6, 1000), ["expand"]),
}


@pytest.mark.parametrize("name", BAD_BLOCKS)
def test_bad_block(name, tmp_path):
    (blocks, nodes), words = BAD_BLOCKS[name]
    _, spec = start()
    spec["blocks"] |= blocks
    spec |= {"nodes": nodes, "outputs": [nodes[0]["name"] or "x"]}
    output = pipecc(write(spec, tmp_path), "-o", tmp_path / "stages", status=1)
    assert_mentions(output, "blocks.json", *words)
    assert not (tmp_path / "stages").exists()
