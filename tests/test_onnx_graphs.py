"""What ONNX graphs mean: opsets, functions, control flow, and layers written out in pieces."""

import re

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx.reference import ReferenceEvaluator

from reference.reductions import softmax
from support.command import ROOT, pipecc
from support.compare import assert_mentions, assert_same_values
from support.onnx_graph import BOOL, INT64, constant, graph, model, node, normal, save
from support.stages import Stages


def assert_as_onnx_computes(made, folder, data):
    got = Stages(save(made, folder), folder / "stages").predict(data, None)
    for output, want in zip(
        made.graph.output, ReferenceEvaluator(made).run(None, data), strict=True
    ):
        assert_same_values(got[output.name], want, output.name)


def operators_in(dump, task="predict"):
    section = re.search(rf"^{task}[^\n]*forward:\n((?:  .*\n)*)", dump, re.MULTILINE)[1]
    return re.findall(r"= (\w+)", section)


def test_opset_11_means_what_it_did(tmp_path):
    nodes = [
        node("Softmax", "x", "soft"),
        node("Unsqueeze", "soft", "tall", axes=[1]),
        node("Split", "tall", "a b", axis=3, split=[1, 3]),
        node("ReduceSum", "b", "sum", axes=[3]),
        node("Dropout", "sum", "kept", ratio=0.25),
        node("Squeeze", "kept", "y", axes=[1, 3]),
    ]
    x = normal(2, 3, 4)
    got = Stages(
        save(model(nodes, {"x": [2, 3, 4]}, opset=11), tmp_path), tmp_path / "stages"
    ).predict({"x": x}, None)
    assert_same_values(got["y"], softmax(x.reshape(2, 12)).reshape(x.shape)[..., 1:].sum(2), "y")


def test_range_too_long_to_fold_stays_integers(tmp_path):
    nodes = [
        *(constant(name, n, np.int64) for name, n in [("start", 0), ("end", 600), ("step", 2)]),
        node("Range", "start end step", "even"),
        node("Gather", "x even", "y", axis=1),
    ]
    assert_as_onnx_computes(model(nodes, {"x": [2, 600]}), tmp_path, {"x": normal(2, 600)})


def leaky_function():
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    body = [leaky, node("Clip", "b low", "c")]
    defaults = [helper.make_attribute("slope", 0.5)]
    return helper.make_function(
        "local",
        "Leaky",
        ["a", "low"],
        ["c"],
        body,
        [helper.make_opsetid("", 16)],
        attribute_protos=defaults,
    )


def test_functions_branches_loops_and_sequences(tmp_path):
    branches = {
        f"{side}_branch": graph([node(op, "second", side)], outputs=side)
        for side, op in (("then", "Neg"), ("else", "Exp"))
    }
    body = graph(
        [
            node("Cast", "turn", "real", to=1),
            node("Mul", "x real", "term"),
            node("Add", "total term", "sum"),
            node("Less", "turn two", "go"),
        ],
        {"turn": (INT64, []), "going": (BOOL, []), "total": [2, 6]},
        "go sum term",
    )
    nodes = [
        constant("two", 2, np.int64),
        constant("nine", 9, np.int64),
        constant("low", -0.2),
        node("Leaky", "x", "first", domain="local"),
        node("Leaky", "first low", "second", domain="local", slope=3.0),
        node("Size", "x", "size"),
        node("Less", "nine size", "large"),
        node("If", "large", "chosen", **branches),
        node("Loop", "nine large chosen", "looped terms", body=body),
        node("SplitToSequence", "looped two", "parts", axis=1),
        node("SequenceAt", "parts two", "last"),
        node("SequenceInsert", "parts last two", "more"),
        node("ConcatFromSequence", "more", "y", axis=1, new_axis=1),
    ]
    x = normal(2, 6)
    made = model(nodes, {"x": [2, 6]}, "y terms", functions=[leaky_function()])
    got = Stages(save(made, tmp_path), tmp_path / "stages").predict({"x": x}, None)
    parts = np.split(3 * x - np.where(x > 0, x, np.maximum(1.5 * x, -0.2)), 3, axis=1)
    assert_same_values(got["y"], np.stack([*parts, parts[2]], 1), "y")
    assert_same_values(got["terms"], np.stack([0 * x, x, 2 * x]), "terms")


def test_control_flow_must_be_known_and_must_end(tmp_path):
    def refusal(nodes, **options):
        return pipecc(
            save(model(nodes, {"x": (BOOL, [])}, **options), tmp_path),
            "-o",
            tmp_path / "stages",
            status=1,
        )

    branch = graph([constant("one", 1)], outputs="one")
    assert_mentions(
        refusal([node("If", "x", "y", then_branch=branch, else_branch=branch)]),
        "If",
        "compile time",
    )
    call = node("Again", "x", "y", domain="local")
    endless = helper.make_function("local", "Again", ["x"], ["y"], [call], [])
    assert_mentions(refusal([call], functions=[endless]), "nested")
    body = graph([], {"turn": (INT64, []), "go": (BOOL, []), "kept": (BOOL, [])}, "go kept")
    assert_mentions(refusal([node("Loop", "_ _ x", "y", body=body)]), "Loop", "more than")


NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "root": 2**0.5,
    "cubic": 0.044715,
    "slope": (2 / np.pi) ** 0.5,
    "eps": 1e-3,
    "zero": 0,
    "hidden": -np.inf,
}
LAST = {"axes": [-1]}
TANH = [
    node("Pow", "x three", "a"),
    node("Mul", "a cubic", "b"),
    node("Add", "x b", "c"),
    node("Mul", "c slope", "d"),
    node("Tanh", "d", "e"),
    node("Add", "e one", "f"),
]


def rms(x):
    return [
        node("Pow", f"{x} two", "a"),
        node("ReduceMean", "a", "b", **LAST),
        node("Add", "b eps", "c"),
        node("Sqrt", "c", "d"),
    ]


def attention(*mask):
    return [
        node("Transpose", "x", "k", perm=[0, 1, 3, 2]),
        node("Mul", "x half", "q"),
        node("Mul", "k half", "l"),
        node("MatMul", "q l", "s"),
        *mask,
        node("Add", "s mask", "t"),
        node("Softmax", "t", "p"),
        node("IsNaN", "p", "bad"),
        node("Where", "bad zero p", "w"),
        node("MatMul", "w x", "y"),
    ]


def triangle(**attrs):
    return [
        constant("square", [32, 32], np.int64),
        node("Expand", "hidden square", "all"),
        node("Trilu", "all whole", "mask", **attrs),
    ]


# What each is written as, an operator that must then be in the IR, and one that must not.
PATTERNS = {
    "gelu_tanh": ([*TANH, node("Mul", "x half", "g"), node("Mul", "g f", "y")], "GeluTanh", "Tanh"),
    "not_gelu": ([*TANH, node("Mul", "x slope", "g"), node("Mul", "g f", "y")], "Tanh", "GeluTanh"),
    "gelu_erf": (
        [
            node("Div", "x root", "a"),
            node("Erf", "a", "b"),
            node("Add", "one b", "c"),
            node("Mul", "x c", "d"),
            node("Mul", "d half", "y"),
        ],
        "Gelu",
        "Erf",
    ),
    "silu": ([node("Sigmoid", "x", "a"), node("Mul", "x a", "y")], "Silu", "Sigmoid"),
    "rms": ([*rms("x"), node("Div", "one d", "e"), node("Mul", "x e", "y")], "Normalize", "Div"),
    "layer_norm": (
        [
            node("ReduceMean", "x", "m", **LAST),
            node("Sub", "x m", "n"),
            *rms("n"),
            node("Div", "n d", "y"),
        ],
        "Normalize",
        "Div",
    ),
    "not_rms": ([node("Neg", "x", "n"), *rms("n"), node("Div", "x d", "y")], "Div", "Normalize"),
    "causal": (attention(*triangle()), "Attend", "Softmax"),
    "not_causal": (attention(*triangle(upper=0)), "Add", "IsNaN"),
    "group_norm": (
        [
            constant("groups", [0, 2, -1], np.int64),
            node("Reshape", "x groups", "a"),
            constant("ones", [1, 1]),
            constant("zeros", [0, 0]),
            node("InstanceNormalization", "a ones zeros", "b"),
            node("Shape", "x", "shape"),
            node("Reshape", "b shape", "y"),
        ],
        "Expand",
        "Join",
    ),
    "rotary": (
        [
            node("Split", "x", "a b", axis=-1),
            node("Neg", "b", "c"),
            node("Concat", "c a", "d", axis=-1),
            node("Cos", "x", "cos"),
            node("Sin", "x", "sin"),
            node("Mul", "x cos", "e"),
            node("Mul", "d sin", "f"),
            node("Add", "e f", "y"),
        ],
        "Sub",
        "Neg",
    ),
}


def written_out(names):
    nodes = [constant(name, value) for name, value in NUMBERS.items()] + [
        constant("whole", 1, np.int64),
        node("Abs", "input", "size"),
        node("Sub", "size one", "x"),
    ]
    shared = {output for made in nodes for output in made.output}
    for name in names:
        for made in PATTERNS[name][0]:
            nodes.append(type(made).FromString(made.SerializeToString()))
            for listed in nodes[-1].input, nodes[-1].output:
                listed[:] = [value if value in shared else f"{name}.{value}" for value in listed]
    return model(nodes, {"input": [2, 4, 32, 8]}, " ".join(f"{name}.y" for name in names), opset=17)


@pytest.mark.parametrize("name", PATTERNS)
def test_layer_is_recognised_or_left_alone(name, tmp_path):
    operators = operators_in(
        pipecc(save(written_out([name]), tmp_path), "-o", tmp_path / "stages", "--dump-ir=import")
    )
    assert PATTERNS[name][1] in operators and PATTERNS[name][2] not in operators


@pytest.mark.filterwarnings("ignore:invalid value")
def test_recognised_layers_keep_their_values(tmp_path):
    assert_as_onnx_computes(written_out(PATTERNS), tmp_path, {"input": 2 * normal(2, 4, 32, 8)})


def test_written_out_causal_attention_is_fused_on_a_gpu(tmp_path):
    flags = ["--target", "cuda", "--precision", "bf16", "--dump-ir=import"]
    assert "FusedAttention" in pipecc(
        save(written_out(["causal"]), tmp_path), "-o", tmp_path / "stages", *flags
    )


def test_what_depends_on_constants_is_prepared_once_and_never_sent(tmp_path):
    file = ROOT / "tests" / "cases" / "onnx_llama" / "model.json"
    dump = pipecc(file, "-o", tmp_path, "--stages", 3, "--dump-ir=schedule")
    sections = re.findall(r"^train, stage \d (\w+):\n((?:  .*\n)*)", dump, re.MULTILINE)
    assert {phase for phase, lines in sections if "= Cos" in lines} == {"prepare"}
    sent = [
        send["name"]
        for stage in Stages(file, tmp_path, "--stages", 3).plan["stages"]
        for send in stage["sends"]
    ]
    assert {"cos", "sin", "mul", "mul_1"}.isdisjoint(sent)
