"""The forms that an ONNX file comes in, sound and damaged."""

import json
import random
import subprocess

import numpy as np
import onnx
import pytest
from google.protobuf.json_format import MessageToJson
from onnx import helper

from support import tensor_files
from support.command import ENVIRONMENT, PIPECC, ROOT, SANITIZER_REPORT, pipecc
from support.compare import assert_mentions, assert_same_training, same_bits
from support.onnx_graph import FLOAT, constant, graph, model, node, normal, perceptron, save
from support.stages import Stages, Trained, emitted_files


def compiled(file, folder, *flags):
    """All but the recipe, which names the file."""
    pipecc(file, "-o", folder, *flags)
    return {name: data for name, data in emitted_files(folder).items() if name != "recipe.bin"}


def refusal(file, *flags):
    return pipecc(file, "-o", file.parent / "stages", *flags, status=1)


def test_every_form_compiles_to_the_same_bytes(tmp_path):
    made, tensors = perceptron()
    made.graph.node.extend(
        [
            constant("low", [-np.inf, -1, 0]),
            node("Max", "y low", "z"),
            node("Gelu", "z", "out", approximate="tanh"),
        ]
    )
    made.graph.output[0].name = "out"
    want = compiled(save(made, tmp_path), tmp_path / "binary")
    assert same_bits(tensor_files.load(tmp_path / "binary" / "initial.safetensors"), tensors)

    assert compiled(save(made, tmp_path, "model.json"), tmp_path / "snake") == want
    (tmp_path / "model.json").write_text(MessageToJson(made))
    assert "opType" in (tmp_path / "model.json").read_text()
    assert compiled(tmp_path / "model.json", tmp_path / "camel") == want

    listed = onnx.ModelProto.FromString(made.SerializeToString())
    for tensor, (name, array) in zip(listed.graph.initializer, tensors.items()):
        tensor.CopyFrom(helper.make_tensor(name, FLOAT, array.shape, array.ravel()))
    assert compiled(save(listed, tmp_path), tmp_path / "listed") == want
    save(made, tmp_path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert compiled(tmp_path / "model.onnx", tmp_path / "external") == want


@pytest.mark.parametrize(
    "how, words",
    [("outside", "outside"), ("link", "outside"), ("short", "cut short"), ("gone", "weights.bin")],
)
def test_external_data_that_must_not_or_cannot_be_read(how, words, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    made = perceptron()[0]
    save(made, folder, save_as_external_data=True, location="weights.bin", size_threshold=0)
    (folder / "weights.bin").rename(tmp_path / "secret")
    if how == "outside":
        made.graph.initializer[0].external_data[0].value = "../secret"
        (folder / "model.onnx").write_bytes(made.SerializeToString())
    elif how == "link":
        (folder / "weights.bin").symlink_to(tmp_path / "secret")
    elif how == "short":
        (folder / "weights.bin").write_bytes((tmp_path / "secret").read_bytes()[:-1])
    assert words in refusal(folder / "model.onnx")


@pytest.mark.full
def test_weights_past_two_gibibytes(tmp_path):
    rows, made = 2**19 + 8, model([node("Gather", "table x", "y")], {"x": (7, ["batch"])})
    table = made.graph.initializer.add(
        name="table", data_type=FLOAT, dims=[rows, 1024], data_location=1
    )
    table.external_data.add(key="location", value="table.bin")
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * 4096)
        file.write(normal(1024).tobytes())
    pipecc(save(made, tmp_path), "-o", tmp_path / "stages")
    data = tensor_files.save(tmp_path / "data.safetensors", {"x": np.array([rows - 1])})
    pipecc("run", tmp_path / "stages", "--data", data, "--predict", tmp_path / "y.safetensors")
    assert same_bits(tensor_files.load(tmp_path / "y.safetensors"), {"y": normal(1024)})


def test_deep_nesting_is_refused(tmp_path):
    def field(number, payload):
        size, length = len(payload), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    nested = b""
    for _ in range(5000):
        nested = field(1, field(5, field(6, nested)))
    (tmp_path / "deep.onnx").write_bytes(field(7, nested))
    assert_mentions(refusal(tmp_path / "deep.onnx"), "deep.onnx", "nested")


@pytest.mark.parametrize(
    "content, word",
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"PK\3\4" + bytes(40), "ONNX"),
    ],
)
def test_other_files_are_named_for_what_they_are(content, word, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    assert_mentions(refusal(tmp_path / "model.onnx"), "model.onnx", word)


@pytest.mark.parametrize("count", [60, pytest.param(1500, marks=pytest.mark.full)])
def test_damaged_bytes_never_crash(count, tmp_path):
    rng = random.Random(count)
    sound = onnx.load(ROOT / "tests" / "cases" / "onnx_gpt2" / "export.onnx")
    blob, structure = sound.SerializeToString(), sum(n.ByteSize() for n in sound.graph.node)
    for attempt in range(count):
        damaged = bytearray(blob[: rng.randrange(len(blob))] if attempt % 10 == 0 else blob)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(min(structure, len(damaged)))] = rng.choice(
                [0, 1, 2, 3, 127, 255]
            )
        (tmp_path / "model.onnx").write_bytes(damaged)
        words = [PIPECC, tmp_path / "model.onnx", "-o", tmp_path / "stages", "--loss", "mse"]
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", env=ENVIRONMENT, timeout=60
        )
        assert done.returncode in (0, 1), (attempt, done.stderr)
        assert not SANITIZER_REPORT.search(done.stderr) and "internal" not in done.stderr, attempt


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    branch = graph([node("NonZero", "x", "inner")], outputs="inner")
    nodes = [
        node("Det", "x", "a"),
        node("If", "a", "b", then_branch=branch, else_branch=branch),
        node("Custom", "b", "y", domain="com.example"),
    ]
    output = refusal(save(model(nodes, {"x": [2, 2]}), tmp_path))
    assert_mentions(output, "3 operators", "Det", "NonZero", "com.example.Custom")

    nodes = [{"op": op, "inputs": ["x"], "outputs": [op]} for op in ("Det", "NonZero")]
    (tmp_path / "m.json").write_text(
        json.dumps({"inputs": {"x": "f32[2]"}, "nodes": nodes, "outputs": ["Det"]})
    )
    assert_mentions(refusal(tmp_path / "m.json"), "Det", "NonZero")


@pytest.mark.parametrize("opset", [10, 26])
def test_opsets_out_of_range(opset, tmp_path):
    assert_mentions(refusal(save(perceptron(opset=opset)[0], tmp_path)), opset, 11, 25)


def test_open_axes_are_bound_by_name(tmp_path):
    file = save(model([node("Relu", "x", "y")], {"x": ["rows", "seq", None]}), tmp_path)
    assert "--dim seq=SIZE" in refusal(file)
    assert "--dim x.2=SIZE" in refusal(file, "--dim", "seq=3")
    flags = ["--dim", "seq=3", "--dim=x.2=5", "--batch", 2]
    assert "f32[2,3,5]" in pipecc(file, "-o", tmp_path / "stages", *flags, "--dump-ir=import")
    assert_mentions(refusal(file, *flags, "--dim", "sep=3"), "sep", "seq")


def test_fixed_batch_is_the_microbatch_also_once_converted(tmp_path):
    file = save(perceptron(rows=4)[0], tmp_path)
    assert "3 microbatches of 4" in pipecc(
        file, "-o", tmp_path / "stages", "--loss", "mse", "--batch", 12
    )
    assert_mentions(refusal(file, "--microbatch", 2), "fixes", 4)
    pipecc("convert", file, "-o", tmp_path / "plain.json")
    assert_mentions(refusal(tmp_path / "plain.json", "--microbatch", 2), "microbatch", 4)


@pytest.mark.parametrize(
    "source",
    [
        "tests/cases/onnx_gpt2/model.json",
        "tests/cases/onnx_llama/model.json",
        "tests/cases/awkward_names/model.json",
        "models/gpt2.json",
    ],
)
def test_converted_model_compiles_to_the_same_stages(source, tmp_path):
    pipecc("convert", ROOT / source, "-o", tmp_path / "plain.json")
    assert json.loads((tmp_path / "plain.json").read_text()).keys().isdisjoint({"onnx", "blocks"})
    assert compiled(tmp_path / "plain.json", tmp_path / "b") == compiled(
        ROOT / source, tmp_path / "a"
    )


@pytest.mark.parametrize("name", ["onnx_resnet", "byol"])
def test_converted_model_with_state_trains_alike(name, tmp_path):
    folder = ROOT / "tests" / "cases" / name
    data, init, want = (
        tensor_files.load(folder / f"{n}.safetensors") for n in ("data", "init", "flush")
    )
    losses = json.loads((folder / "case.json").read_text())["losses"]["flush"]
    pipecc("convert", folder / "model.json", "-o", tmp_path / "plain.json")
    got = Stages(tmp_path / "plain.json", tmp_path / "stages").train(
        data, init, "--steps", len(losses)
    )
    assert_same_training(got, Trained(want, losses), init)


def test_convert_keeps_an_open_batch_open(tmp_path):
    nodes = [
        node("Shape", "x", "rows", end=1),
        constant("rest", [-1], np.int64),
        node("Concat", "rows rest", "shape", axis=0),
        node("Reshape", "x shape", "y"),
    ]
    pipecc(
        "convert",
        save(model(nodes, {"x": ["batch", 2, 3]}), tmp_path),
        "-o",
        tmp_path / "plain.json",
    )
    assert "f32[5,6]" in pipecc(
        tmp_path / "plain.json", "-o", tmp_path / "stages", "--batch", 5, "--dump-ir=import"
    )


def test_convert_replaces_no_file_of_the_users(tmp_path):
    (tmp_path / "plain.safetensors").write_text("mine")
    output = pipecc(
        "convert", save(perceptron()[0], tmp_path), "-o", tmp_path / "plain.json", status=1
    )
    assert_mentions(output, "plain.safetensors")
    assert (tmp_path / "plain.safetensors").read_text() == "mine"
    assert not (tmp_path / "plain.json").exists()
