"""Model files as editors and people save them, and names that must stay text."""

import json
import os

import pytest

from reference import training
from support import onnx_graph
from support.command import call, pipecc
from support.compare import assert_same_training
from support.model import classifier
from support.stages import Stages, emitted_files

HOSTILE = [
    '"); abort(); /* \\',
    "*/ #error ??/\n#error\r%n",
    "$(touch x) `touch x` ${X};]==]",
    "\u202ereversed \U0001f642 \\u0000",
]


def emitted(blob, folder):
    (folder / "model.json").write_bytes(blob)
    pipecc(folder / "model.json", "-o", folder / "stages")
    return emitted_files(folder / "stages")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t") + "\n\n",
        lambda text: text.replace("\\u00e9", "é"),
        lambda text: text.replace(": 1\n", ": 1.0\n").replace(": 8,", ": 8.0,"),
    ],
    ids=["notepad", "tabs", "unescaped", "points"],
)
def test_spelling_of_the_file_changes_nothing(change, tmp_path):
    text = json.dumps(classifier().spec | {"name": "café"}, indent=1)
    assert change(text) != text
    assert emitted(change(text).encode(), tmp_path) == emitted(text.encode(), tmp_path)


def test_hostile_names_and_awkward_paths_train(tmp_path):
    model = classifier()
    text = json.dumps(model.spec)
    renamed = dict(zip(["x", "act", "head.weight", "logits"], HOSTILE))
    for old, new in renamed.items():
        text = text.replace(json.dumps(old), json.dumps(new))
    model.spec = json.loads(text)
    del model.spec["name"]  # so that it takes the file's, which is not UTF-8
    model.data, model.weights = (
        {renamed.get(name, name): tensor for name, tensor in tensors.items()}
        for tensors in (model.data, model.weights)
    )
    folder = tmp_path / "José's 模型 (1) & co"
    folder.mkdir()
    file = model.write(folder / os.fsdecode(b"gr\xf6\xdfe *\\.json"))
    stages = Stages(file, folder / "my stages", "--cuts", HOSTILE[1])
    got = stages.train(model.data, model.weights)
    assert_same_training(got, training.train(model, steps=3), model.weights)
    assert stages.plan["stages"][0]["sends"][0]["name"] == HOSTILE[1]
    for name, blob in emitted_files(stages.folder).items():
        assert not name.endswith((".c", ".h", ".html")) or "\u202e" not in blob.decode()


def test_flag_that_a_message_offers_is_one_word_to_a_shell(tmp_path):
    name = "it's $(a) b"
    made = onnx_graph.model([onnx_graph.node("Neg", "x", "y")], {"x": [2, name]})
    output = pipecc(onnx_graph.save(made, tmp_path), "-o", tmp_path / "stages", status=1)
    word = output.split("--dim ")[1].strip()
    assert call("sh", "-c", f"printf %s {word}") == f"{name}=SIZE"


@pytest.mark.parametrize(
    "op, source, nearest", [("Rleu", "input", "Relu"), ("Neg", "inptu", "input")]
)
def test_onnx_names_get_the_nearest(op, source, nearest, tmp_path):
    made = onnx_graph.model([onnx_graph.node(op, source, "y")], {"input": [2]})
    output = pipecc(onnx_graph.save(made, tmp_path), "-o", tmp_path / "stages", status=1)
    assert f"did you mean '{nearest}'?" in output
