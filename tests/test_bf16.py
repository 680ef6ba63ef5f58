"""bf16 on a CPU, with the processor's instructions for it and with oneDNN held to AVX2."""

import platform
import re

import numpy as np
import pytest

import test_operators
import test_random_graphs
from operator_cases import FAMILIES
from operator_cases.models import TRAINED_FORMS, expected_values
from reference import graph
from support import tensor_files
from support.cases import LAYOUTS, NARROWED
from support.command import ENVIRONMENT, ROOT, call, pipecc
from support.compare import assert_mentions, same_bits
from support.model import Model, classifier
from support.precision import ROUNDOFF, assert_near_training, relative_errors
from support.random_graph import random_model
from support.stages import compile_model, read_log
from support.sweeps import sample

BF16 = ("--precision", "bf16")
UNIT = ROUNDOFF["bf16"]
# Not AlexNet, whose eight steps through ReLUs and maxima drift past the bound on either target.
CASES = [*NARROWED, "inplace_hazards-1", "passthrough-1", "onnx_llama-1", "onnx_resnet-0"]
# The most roundings between an operand and a result or gradient, as on a GPU.
ROUNDINGS = {"products": 4, "convolution": 4, "attention": 12}


def each_processor(monkeypatch):
    for limit in ("DEFAULT", "AVX2"):
        monkeypatch.setitem(ENVIRONMENT, "ONEDNN_MAX_CPU_ISA", limit)
        yield limit


def rounded(values):
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def assert_within(got, want, roundings):
    errors = dict(relative_errors(got, want))
    assert not {name: error for name, error in errors.items() if not error <= roundings * UNIT}
    return max(errors.values())


@pytest.mark.parametrize("form", sample(TRAINED_FORMS, ["parameters"]))
@pytest.mark.parametrize("family", sample(ROUNDINGS, ["convolution"]))
def test_operator_family(family, form, tmp_path, monkeypatch):
    """Values against numpy. Gradients against float32's, which other tests hold to numpy."""
    cases = [case for case in FAMILIES[family] if test_operators.fits(case, form)]
    want = test_operators.run_together(cases, form, tmp_path / "f32").change
    for case in cases:
        values = expected_values(case, training=False)
        want |= {f"{name}.value": values[name] for name in case.outputs}
    for _ in each_processor(monkeypatch):
        got = test_operators.run_together(cases, form, tmp_path / "bf16", *BF16)
        values = {f"{name}.value": value for name, value in got.predicted.items()}
        assert assert_within(values | got.change, want, ROUNDINGS[family]) > UNIT / 16


@pytest.mark.parametrize("name", sample(CASES, ["tied_transformer-3"]))
def test_case(name, tmp_path, monkeypatch):
    layout = LAYOUTS[name]
    stages = layout.compile(tmp_path, *BF16)
    for _ in each_processor(monkeypatch):
        assert_near_training(layout.train(stages), layout.want, layout.init, "bf16")


@pytest.mark.parametrize("seed", sample(range(6), []))
def test_random_graph(seed, tmp_path):
    model, steps = random_model(seed), ("--steps", test_random_graphs.STEPS)
    whole = compile_model(model, tmp_path / "f32", "--stages", 1)
    layout, threads = next(test_random_graphs.random_layouts(model, seed))
    stages = compile_model(model, tmp_path / "bf16", *layout, *BF16)
    got, want = (s.train(model.data, model.weights, *steps, *threads) for s in (stages, whole))
    assert_near_training(got, want, model.weights, "bf16")


def test_only_the_product_is_rounded(tmp_path, monkeypatch):
    """The loss is linear, so one step takes from each weight a sum that is known exactly."""
    model = Model(batch=64, microbatch=16, optimizer={"type": "sgd", "lr": 1})
    x, w, slopes = model.normal(64, 96), model.normal(96, 80), model.normal(64, 80)
    y = model.node("MatMul", [model.rows("x", x), model.parameter("w", w)], "y")
    model.loss("ReduceSum", [model.node("Mul", [y, model.rows("slopes", slopes)], "z")], keepdims=0)
    model.spec["outputs"] = [y]
    stages = compile_model(model, tmp_path, "--stages", 1, *BF16)
    for _ in each_processor(monkeypatch):
        got = stages.predict(model.data, model.weights)["y"]
        want = rounded(rounded(x).astype(np.float64) @ rounded(w))
        np.testing.assert_array_equal(got, rounded(got))
        assert np.mean(got == want) > 0.99  # float32's own rounding can tip a near tie

        change = w - stages.train(model.data, model.weights, "--steps", 1).weights["w"]
        gradient = rounded(x).T.astype(np.float64) @ rounded(slopes) / 4
        np.testing.assert_allclose(change, gradient, rtol=0, atol=1e-5)


def convolving_model():
    model = Model(batch=16, microbatch=4)
    x = model.rows("x", model.normal(32, 3, 12, 12))
    for layer, shape, groups in [
        ("stem", (32, 3, 3, 3), 1),
        ("depthwise", (32, 1, 3, 3), 32),
        ("pointwise", (64, 32, 1, 1), 1),
        ("wide", (64, 64, 3, 3), 1),
    ]:
        weight = model.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)
        x = model.node("Conv", [x, model.parameter(f"{layer}.weight", weight)], layer, group=groups)
        x = model.node("Tanh", [x], f"{layer}.act")
    x = model.node("AveragePool", [x], "pooled", kernel_shape=[3, 3], strides=[3, 3])
    scores = model.linear(model.node("Flatten", [x], "flat"), "scores", 256, 5)
    model.loss("SoftmaxCrossEntropyLoss", [scores, model.rows("label", np.arange(32) % 5)])
    model.spec["outputs"] = [scores]
    return model


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    flags = ["--cuts", "pointwise.act", "--replicas", "2,1", "--recompute", "never", *BF16]
    return compile_model(convolving_model(), tmp_path_factory.mktemp("pipeline"), *flags), flags


@pytest.mark.xdist_group("bf16")
@pytest.mark.full
def test_same_bits_every_time_and_when_recomputed(pipeline, tmp_path, monkeypatch):
    model, (stages, flags) = convolving_model(), pipeline
    replaying = compile_model(model, tmp_path, *[word.replace("never", "always") for word in flags])
    for _ in each_processor(monkeypatch):
        first, *others = (
            each.train(model.data, model.weights, "--steps", 3, "--threads", 2).weights
            for each in (stages, stages, replaying)
        )
        assert all(same_bits(first, other) for other in others)


@pytest.mark.xdist_group("bf16")
def test_prediction_and_evaluation_read_the_trained_weights(pipeline, tmp_path):
    model, (stages, _) = convolving_model(), pipeline
    files, words = stages.new_run(model.data, model.weights)
    outputs = ["--save", files / "saved.safetensors", "--log", files / "log.jsonl"]
    pipecc(*words, *outputs, "--steps", 12, "--eval-data", files / "data.safetensors")
    weights, log = tensor_files.load(files / "saved.safetensors"), read_log(files / "log.jsonl")
    scores = graph.predict(model, model.data, weights)["scores"]
    assert_within(stages.predict(model.data, weights), {"scores": scores}, 8)
    loss = np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(32), model.data["label"]])
    assert log[-1]["eval_loss"] == pytest.approx(loss, rel=8 * UNIT)
    assert loss < 0.8 * log[0]["loss"]


@pytest.mark.xdist_group("bf16")
def test_what_is_narrow_in_the_emitted_code(pipeline):
    first, second = ((pipeline[0].folder / f"stage{index}.c").read_text() for index in (0, 1))
    assert_mentions(first, "rt_conv_bf16(frame, &stem_conv", "rt_conv_bf16(frame, &depthwise_conv")
    assert_mentions(second, "rt_conv_input_grad_bf16", "rt_average_pool", "RT_PACK_EACH_STEP")
    assert "RT_PACK_EACH_CALL" not in first + second
    assert re.search(r"RtBf16 pointwise_act\[", first), "the message is narrow"


@pytest.mark.xdist_group("bf16")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 instruction set")
def test_loops_over_bf16_are_vectorised(pipeline, tmp_path):
    """All but the one that transposes the input."""
    source = pipeline[0].folder / "stage0.c"
    flags = ["-O2", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-march=x86-64-v3"]
    words = ["gcc", *flags, "-fopt-info-vec", "-I", ROOT / "rtlib", "-S", "-o", tmp_path / "out.s"]
    report = call(*words, source)
    vectorised = {int(line) for line in re.findall(r"\.c:(\d+):\d+: optimized: loop vec", report)}
    text = source.read_text()
    loops = re.finditer(r"#pragma omp simd[^}]*", text)
    loops = [loop for loop in loops if "_bf16(" in loop[0] and "lane * " not in loop[0]]
    assert len(loops) >= 4
    for loop in loops:
        first, last = (text.count("\n", 0, place) + 1 for place in loop.span())
        assert vectorised & set(range(first, last + 1)), loop[0]


def test_tf32_is_refused(tmp_path):
    file = classifier().write(tmp_path / "model.json")
    output = pipecc(file, "-o", tmp_path / "stages", "--precision", "tf32", status=1)
    assert_mentions(output, "cpu", "f32 and bf16")
