"""Operators written in C: against the same source run by a C compiler, and finite differences."""

import json
import platform
import re
import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper, save

import test_operators
from cuda_host.harness import CUDA, machine, needs_toolkit
from operator_cases.case import Case, real
from operator_cases.written_in_c import CASES, SOURCE
from reference import graph, training
from support.c_operators import add_source, references
from support.command import PIPECC, ROOT, call, pipecc
from support.compare import assert_mentions, assert_same_training, assert_same_values
from support.model import Model
from support.random_c import random_function
from support.stages import Stages, compile_model, emitted_files

pytestmark = pytest.mark.xdist_group("c_operators")

TRAINED = [case for case in CASES if "operand" in case.roles.values()]
MISH = "float mish(float x) { return x * tanhf(log1pf(expf(x))); }\n"
FOCAL_LOSS = (ROOT / "models" / "focal_loss.c").read_text()


@pytest.fixture(scope="module", autouse=True)
def reference_operators(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, function in references(SOURCE, tmp_path_factory.mktemp("reference")).items():
            patch.setitem(graph.OPERATORS, name, function)
        yield


def run_cases(cases, form, folder, *flags):
    return test_operators.run_together(cases, form, folder, *flags, source=SOURCE)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return run_cases(TRAINED, "parameters", tmp_path_factory.mktemp("c"))


@pytest.mark.parametrize("case", TRAINED, ids=lambda case: case.name)
def test_value_and_gradient(case, trained):
    test_operators.assert_trained(case, trained)


@pytest.mark.parametrize("form", ["inputs", "constants"])
def test_values(form, tmp_path):
    """Among constants, expf overflows where it does in C."""
    left_out = TRAINED if form == "inputs" else [c for c in CASES if "far_out" in c.name]
    cases = [case for case in CASES if case not in left_out]
    predicted = run_cases(cases, form, tmp_path).predicted
    for case in cases:
        test_operators.assert_values(case, {n: predicted[n] for n in case.outputs}, training=False)


@needs_toolkit
@pytest.mark.full
def test_as_cuda(tmp_path):
    with machine():
        result = run_cases(TRAINED, "parameters", tmp_path, *CUDA)
    for case in TRAINED:
        test_operators.assert_trained(case, result)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.full) for n in (1, 2, 3))])
def test_random_functions(seed, tmp_path, monkeypatch):
    cases = [Case(f"random{8 * seed + i}", real(5, 7), real(7)) for i in range(8)]
    source = "".join(random_function(case.op, case.op) for case in cases)
    for name, function in references(source, tmp_path).items():
        monkeypatch.setitem(graph.OPERATORS, name, function)
    result = test_operators.run_together(cases, "parameters", tmp_path, source=source)
    for case in cases:
        test_operators.assert_trained(case, result)


def one_node(folder, source, op, *inputs):
    model = add_source(Model(batch=2, microbatch=2), folder, source)
    model.rows("x", model.normal(2, 3))
    model.spec["outputs"] = [model.node(op, inputs or ["x"], "y")]
    return model


def test_vector_functions_keep_their_digits(tmp_path):
    small, large = np.geomspace(1e-20, 0.99, 400), np.geomspace(1, 1e30, 400)
    ranges = {
        "log1p": [small, -small, large],
        "expm1": [small, -small, np.linspace(-80, 80, 400)],
        "exp2": [small, np.linspace(-125, 127.9, 400)],
        "log2": [small, large],
    }
    model = add_source(Model(batch=1, microbatch=1), tmp_path, SOURCE)
    for name, parts in ranges.items():
        model.node(f"c_{name}", [model.rows(name, np.float32([parts]))], f"{name}.y")
    model.spec["outputs"] = [f"{name}.y" for name in ranges]
    got = compile_model(model, tmp_path, "--stages", 1).predict(model.data, None)
    for name, x in model.data.items():
        np.testing.assert_allclose(got[f"{name}.y"], getattr(np, name)(np.float64(x)), rtol=5e-7)


# ---- Whole models ----


def perceptron(activation):
    model = Model(batch=8, microbatch=2)
    x = model.rows("x", model.normal(24, 4))
    for layer in range(2):
        x = activation(model, model.linear(x, f"fc{layer}", 4, 4), f"act{layer}")
    model.squared_loss(model.linear(x, "head", 4, 2), model.rows("target", model.normal(24, 2)))
    return model


def in_c(model, x, y):
    return model.node("mish", [x], y, inplace=True)


@pytest.mark.parametrize(
    "flags", ["--stages 1", "--cuts act0,fc1 --recompute always --replicas 2,1,1"]
)
def test_mish_trains_as_the_built_in(flags, tmp_path):
    model = add_source(perceptron(in_c), tmp_path, MISH)
    got = compile_model(model, tmp_path, *flags.split()).train(model.data, model.weights)
    want = training.train(perceptron(lambda model, x, y: model.node("Mish", [x], y)), 3)
    assert_same_training(got, want, model.weights)


@pytest.mark.full
def test_verify_overlooks_the_branch_not_taken(tmp_path):
    model = perceptron(lambda model, x, y: model.node("early", [x], y))
    stages = compile_model(add_source(model, tmp_path, SOURCE), tmp_path)
    _, (_, *words) = stages.new_run(model.data, model.weights)
    assert "agrees" in pipecc("verify", *words)


def test_it_is_fused_like_nodes(tmp_path):
    def as_nodes(model, x, y):
        gate = model.node("Tanh", [model.node("Softplus", [x], f"{y}.soft")], f"{y}.gate")
        return model.node("Mul", [x, gate], y)

    models = [perceptron(as_nodes), perceptron(lambda model, x, y: model.node("mish", [x], y))]
    kernels, stashes = [], []
    for i, model in enumerate(models):
        folder = tmp_path / str(i)
        stages = compile_model(add_source(model, folder, MISH), folder, "--stages", 1)
        kernels.append((stages.folder / "stage0.c").read_text().count("\nstatic void "))
        stashes.append(stages.plan["stages"][0]["pieces"][0]["stash_bytes"])
    assert 0 < kernels[1] <= kernels[0] and stashes[1] == stashes[0]


@pytest.mark.skipif(
    platform.machine() != "x86_64" or platform.libc_ver() < ("glibc", "2.35"),
    reason="the C library has no vector functions",
)
def test_branches_and_library_functions_are_vector_code(tmp_path):
    model = Model(batch=1, microbatch=1)
    add_source(model, tmp_path, SOURCE + "float turn(float x) { return sinf(x) * cosf(x); }")
    x = model.rows("x", model.normal(1, 256))
    for op in ["mish", "ladder", "halve", "turn", "c_round", "c_pow", "guarded"]:
        x = model.linear(x, f"before_{op}", 256, 256)
        x = model.node(op, [x, "x"] if op in ("c_pow", "guarded") else [x], op)
    model.loss("ReduceSum", [x])
    source = compile_model(model, tmp_path, "--stages", 1).folder / "stage0.c"
    flags = "-O2 -fopenmp -fno-math-errno -fno-trapping-math -march=x86-64-v3 -fno-ipa-icf -S -o-"
    code = call("gcc", *flags.split(), f"-I{ROOT}/rtlib", source)
    for name in re.findall(r"over \[1,256\] \*/\nRT_KERNEL\n(\w+)", source.read_text()):
        assert "%ymm" in re.search(rf"^{name}[.\w]*:.*?\.cfi_endproc", code, re.M | re.S)[0], name
    assert set(re.findall(r"_ZGV\w+_(\w+)", code)) == {"sinf", "cosf", "powf"}


def test_focal_loss_is_the_papers(tmp_path):
    def paper(score, target, alpha, gamma):
        p = 1 / (1 + np.exp(-score))
        p_t, alpha_t = np.where(target, p, 1 - p), np.where(target, alpha, 1 - alpha)
        return -alpha_t * (1 - p_t) ** gamma * np.log(p_t)

    model = add_source(Model(batch=8, microbatch=4), tmp_path, FOCAL_LOSS)
    score = model.linear(model.rows("x", model.normal(16, 4, scale=3)), "score", 4, 3)
    target = model.rows("target", np.float32(model.rng.random((16, 3)) < 0.3))
    each = model.node("focal_loss", [score, target, 0.25, 1.5], "each")
    model.loss("ReduceMean", [each], keepdims=0)
    got = compile_model(model, tmp_path).train(model.data, model.weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(graph.OPERATORS, "focal_loss", paper)
        assert_same_training(got, training.train(model, 2), model.weights)


OVERRIDES = """
float through(float x) { return roundf(x); }
float through_grad(float x) { return 1; }

float quantize(float x, float step) { return step * through(x / step); }

float tamed(float x) { return x; }
float tamed_grad(float x, float dy) { return fminf(fmaxf(dy, -0.5f), 0.5f); }

float product(float x, float w) { return x * w; }
float product_grad(float x, float w) { return 3; }

float both(float x, float w) { return x * w; }
float both_grad_x(float x, float w, float dy) { return -dy * w; }
float both_grad_w(float x, float w) { return both(x, x); }

float noisy(float x) { return x; }
float noisy_grad(float x, float dy) { return dy + sqrtf(x); }
float above(float x) { return x > 0 ? noisy(x) : 0; }
"""


def test_a_gradient_written_by_hand_replaces_the_derived_one(tmp_path):
    model = Model(batch=1, microbatch=1, optimizer={"type": "sgd", "lr": 1})
    add_source(model, tmp_path, OVERRIDES)
    x, w, dy = model.normal(5, 7, scale=2), 0.5 + model.normal(7) ** 2, model.normal(5, 7)
    want = {
        "through": (np.round(x), dy),
        "quantize": (w * np.round(x / w), dy, dy * (np.round(x / w) - x / w)),
        "tamed": (x, np.clip(dy, -0.5, 0.5)),
        "product": (x * w, 3 * dy, dy * x),
        "both": (x * w, -dy * w, dy * x * x),
        "above": (np.maximum(x, 0), np.where(x > 0, dy + np.sqrt(np.abs(x)), 0)),
    }
    model.rows("dy", dy[None])
    for op, (_, *gradients) in want.items():
        inputs = [model.parameter(f"{op}.{i}", (x, w)[i]) for i in range(len(gradients))]
        model.node(op, inputs, op)
    total = model.node("Sum", list(want), "total")
    model.loss("ReduceSum", [model.node("Mul", [total, "dy"], "terms")], keepdims=0)
    got = compile_model(model, tmp_path).train(model.data, model.weights)
    assert got.losses[0] == pytest.approx(sum((y * dy).sum() for y, *_ in want.values()), rel=1e-5)
    for op, (_, *gradients) in want.items():
        for i, gradient in enumerate(gradients):
            name = f"{op}.{i}"
            change = model.weights[name] - got.weights[name]
            assert_same_values(change, gradient.sum(0) if i else gradient, name)


# ---- Files ----


def folded(model, folder):
    """What the compiler makes of the last node for the number 3, with nothing built."""
    model.spec["nodes"][-1]["inputs"] = [3.0]
    model.spec["outputs"] = [model.node("Add", ["x", "y"], "z")]
    dump = pipecc(model.write(folder / "model.json"), "-o", folder / "stages", "--dump-ir=import")
    return next(line for line in dump.splitlines() if "%y " in line or "%z " in line)


def test_files_call_each_other_and_keep_their_static_functions(tmp_path):
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "shared.h").write_text("static inline float twice(float x) { return 2 * x; }")
    helper_in = '#include "shared.h"\nstatic float helper(float x) {{ return twice(x) + {}; }}\n'
    model = one_node(tmp_path, '#include <stdio.h>\nint main(void) { puts("unused"); }', "f")
    calls = "float g(float);\nfloat f(float x) { return g(helper(x)); }"
    add_source(model, tmp_path, helper_in.format(1) + calls, "c/one.c")
    add_source(
        model, tmp_path, helper_in.format(100) + "float g(float x) { return helper(x); }", "c/two.c"
    )
    assert_mentions(folded(model, tmp_path), 114)


def test_a_file_as_windows_saves_it(tmp_path):
    clean = compile_model(one_node(tmp_path, "// é\n" + MISH, "mish"), tmp_path).folder
    before = emitted_files(clean)
    for saved in (("\ufeff// é\r\n" + MISH).encode(), ("// é\r\n" + MISH).encode("cp1252")):
        (tmp_path / "operators.c").write_bytes(saved)
        pipecc(tmp_path / "model.json", "-o", clean)
        assert emitted_files(clean) == before


def test_convert_keeps_the_sources(tmp_path):
    converted = tmp_path / "elsewhere" / "plain.json"
    pipecc("convert", ROOT / "models" / "focal_loss.json", "-o", converted)
    stages = (
        Stages(converted, tmp_path / "a"),
        Stages(ROOT / "models" / "focal_loss.json", tmp_path / "b"),
    )
    assert stages[0].plan["stages"] == stages[1].plan["stages"]


def test_an_exports_custom_operator(tmp_path):
    values = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", 3])] for n in "xy"]
    nodes = [helper.make_node("mish", ["x"], ["y"], domain="mine")]
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("mine", 1)]
    export = helper.make_model(helper.make_graph(nodes, "g", *values), opset_imports=opsets)
    save(export, tmp_path / "export.onnx")
    (tmp_path / "mish.c").write_text(MISH)
    spec = {"onnx": "export.onnx", "sources": ["mish.c"], "train": {"batch": 2}}
    (tmp_path / "model.json").write_text(json.dumps(spec))
    dump = pipecc(tmp_path / "model.json", "-o", tmp_path / "stages", "--dump-ir=import")
    assert_mentions(dump, "Softplus", "Tanh")


def test_without_libclang_it_says_what_is_needed(tmp_path):
    alone = shutil.copy(PIPECC, tmp_path)
    output = call(alone, ROOT / "models" / "focal_loss.json", "-o", tmp_path / "stages", status=1)
    assert_mentions(output, "sources", "libclang")


# ---- Refusals ----

# A $ stands before what is blamed.
REFUSED = {
    "float f(float x) { return x$ }": "expected",
    "float f(float x) { return $nothing(x); }": "nothing",
    "float g(float); float f(float x) { return $g(x); }": "sources",
    "float f(float *$x) { return *x; }": "float *",
    "void $f(float x) {}": "void",
    "int $f(float x) { return x; }": "floats",
    "float $f(int n) { return n; }": "floats",
    "float $f(float x, ...) { return x; }": "variable number",
    "float f(float x) { float $a[2] = {x, x}; return a[0]; }": "float[2]",
    "const float c[] = {1};\nfloat f(float x) { return $c[0]; }": "array",
    "struct { float a; } s;\nfloat f(float x) { return s.$a; }": "struct",
    "float f(float x) { return $*(float *)&x; }": "pointer",
    "float f(float x) { for (unsigned $i = 0; i < 2; i++) x++; return x; }": "unsigned int",
    "float k = 2;\nfloat f(float x) { return $k * x; }": "const",
    "float f(float x) { static float last; $last = x; return last; }": "last",
    "float f(float x) { $goto end; end: return x; }": "goto",
    "float f(float x) { $switch ((int)x) { default: return x; } }": "switch",
    'float f(float x) { $__asm__(""); return x; }': "assembly",
    "float f(float x) { return $({ x; }); }": "statement",
    "float f(float x) { return $x ?: 1; }": "expression",
    '#include <stdio.h>\nfloat f(float x) {\n  $printf("x");\n  return x; }': "printf",
    "#include <stdlib.h>\nfloat f(float x) { return x * $rand(); }": "rand",
    "float f(float x) { return $remainderf(x, 2); }": "remainderf",
    "void g(float x) {}\nfloat f(float x) { $g(x); return x; }": "no number",
    "float (*g)(float);\nfloat f(float x) { return $g(x); }": "pointer",
    "float f(float x) { return x > 1 ? $f(x / 2) : x; }": "recursion",
    "float f(float x) { $while (x > 1) x /= 2; return x; }": "constant bound",
    "float f(float x) { $for (int i = 0; i < 1000000; i++) x++; return x; }": "1024",
    "float f(float x) { float y; if (x > 0) y = x; return $y; }": "no value",
    "float $f(float x) { if (x > 0) return x; }": "without a return",
    "float f(float x) { if (0) $goto end; end: return x; }": "goto",
    "#define AT(i) c[i]\nconst float c[] = {1};\nfloat f(float x) { return $AT(0); }": "array",
    "float f(float x) { return x; }\nfloat $f_grad(void) { return 1; }": "slope",
    "float f(float x) { return x; }\nvoid $f_grad(float x, float *dx) {}": "slope",
}


def refusal(model, folder):
    output = pipecc(model.write(folder / "model.json"), "-o", folder / "stages", status=1)
    assert not (folder / "stages").exists()
    return output


@pytest.mark.parametrize("marked", REFUSED)
def test_refused_at_its_line_and_column(marked, tmp_path):
    before = marked[: marked.index("$")].split("\n")
    output = refusal(one_node(tmp_path, marked.replace("$", ""), "f"), tmp_path)
    assert output.startswith(f"{tmp_path}/operators.c:{len(before)}:{len(before[-1]) + 1}: error:")
    assert REFUSED[marked] in output


def doubling_calls(depth):
    lines = [f"float g{i + 1}(float x) {{ return g{i}(g{i}(x)); }}" for i in range(depth)]
    return "\n".join(
        ["float g0(float x) { return x; }", *lines, f"float f(float x) {{ return g{depth}(x); }}"]
    )


TOO_MUCH = {
    "calls": (doubling_calls(60), "too long"),
    "depth": (f"float f(float x) {{ return x{' + x' * 600}; }}", "nested"),
    "stack": (f"float f(float x) {{ return {'!' * 200000}x; }}", "nest"),
    "size": (MISH + " " * (1 << 20), "at most"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_too_much_is_refused(kind, tmp_path):
    source, words = TOO_MUCH[kind]
    assert words in refusal(one_node(tmp_path, source, "f"), tmp_path)


def test_wrong_uses(tmp_path):
    assert "did you mean 'mish'" in refusal(one_node(tmp_path, MISH, "mishh"), tmp_path)
    assert "too many" in refusal(one_node(tmp_path, MISH, "mish", "x", "x"), tmp_path)
    assert "built-in" in refusal(one_node(tmp_path, MISH.replace("mish", "Mish"), "Mish"), tmp_path)
    twice = add_source(one_node(tmp_path, MISH, "mish"), tmp_path, MISH, "again.c")
    assert_mentions(refusal(twice, tmp_path), "again.c", "operators.c", "twice")
    twice.spec["sources"] = ["absent.c"]
    assert_mentions(refusal(twice, tmp_path), "absent.c", "No such file")
