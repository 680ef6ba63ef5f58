"""The JSON Schema takes the files that the reader takes, and refuses typical mistakes."""

import json
import re

import pytest
from jsonschema import Draft7Validator

from support import onnx_graph
from support.command import PIPECC, ROOT, pipecc
from support.model import REMOVED, edited

MODELS = [
    *(p for p in sorted((ROOT / "models").rglob("*.json")) if p.parent.name != "clusters"),
    *sorted((ROOT / "tests" / "cases").glob("*/model.json")),
]


@pytest.fixture(scope="module")
def schema():
    return json.loads((PIPECC.parent / "model.schema.json").read_text())


@pytest.fixture(scope="module")
def problems(schema):
    Draft7Validator.check_schema(schema)
    return lambda spec: [error.message for error in Draft7Validator(schema).iter_errors(spec)]


def specimen():
    """A model with one of each kind of object."""
    block = {
        "args": {"n": 3},
        "inputs": ["x"],
        "outputs": ["y"],
        "parameters": {"w": {"type": "f32[n]", "init": {"normal": "=1/n"}}},
        "nodes": [{"op": "Mul", "inputs": ["x", "w"], "outputs": ["y"]}],
    }
    follower = {"of": "a", "decay": 0.9}
    return {
        "$schema": "model.schema.json",
        "inputs": {"x": {"type": "f32[batch,3]"}, "doc": "The data."},
        "constants": {"c": {"type": "f32[3]", "values": [1, 2, "inf"]}},
        "blocks": {"scale": block},
        "nodes": [
            {"block": "scale", "name": "a", "inputs": ["x"]},
            {"block": "scale", "name": "b", "inputs": ["a"], "average": follower},
            {"op": "ReduceMean", "inputs": ["b"], "outputs": ["loss"], "attrs": {"keepdims": 0}},
        ],
        "loss": "loss",
        "train": {"batch": 4, "optimizer": {"type": "sgd"}, "groups": [{"match": ["a"]}]},
        "pipeline": {"stages": 1},
    }


def compiled(spec, folder, status):
    (folder / "model.json").write_text(json.dumps(spec))
    return pipecc(folder / "model.json", "-o", folder / "stages", status=status)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_shipped_models_are_valid(path, problems):
    assert problems(json.loads(path.read_text())) == []


def test_converted_export_is_valid(problems, tmp_path):
    pipecc("convert", ROOT / "tests/cases/onnx_llama/model.json", "-o", tmp_path / "plain.json")
    assert problems(json.loads((tmp_path / "plain.json").read_text())) == []


def test_specimen_is_valid_and_compiles(problems, tmp_path):
    assert problems(specimen()) == []
    compiled(specimen(), tmp_path, status=0)


@pytest.mark.parametrize(
    "path, value",
    [
        ("nodes", REMOVED),
        ("nodes/2/op", "Reducemean"),
        ("nodes/2/op", "If"),
        ("nodes/2/op", "scale"),
        ("nodes/2/outputs", "loss"),
        ("nodes/2/inplace", "true"),
        ("nodes/0/repeat", 0),
        ("nodes/1/average/decay", 2),
        ("blocks/scale/nodes/0/op", "Times"),
        ("blocks/scale/outputs", REMOVED),
        ("blocks/scale/parameters/w", "i64[n]"),
        ("blocks/scale/parameters/w/init", "zeros"),
        ("blocks/scale/parameters/w/init/uniform", 1),
        ("inputs/x", "float32[batch,3]"),
        ("inputs/x", [4, 3]),
        ("constants/c/values", REMOVED),
        ("sources", "ops.c"),
        ("dims", {"n": 3}),
        ("loss", {"type": "mse"}),
        ("opset", 7),
        ("train/batch", "4"),
        ("train/clip_norm", 0),
        ("train/optimizer", "sgd"),
        ("train/optimizer/type", "Adam"),
        ("train/optimizer/betas", [0.9, 0.99]),
        ("train/optimizer", {"type": "adam", "momentum": 0.9}),
        ("train/optimizer/lr", -1),
        ("pipeline/cuts", ["a"]),
        ("pipeline/schedule", "1F1B"),
        ("pipeline/recompute", True),
        ("pipeline/replicas", [0]),
        ("pipeline/memory", "lots"),
    ],
)
def test_both_refuse_a_mistake(path, value, problems, tmp_path):
    spec = edited(specimen(), {path: value})
    assert problems(spec)
    compiled(spec, tmp_path, status=1)


def objects_in(schema):
    """Each part of the schema that lists all the keys of an object."""
    if isinstance(schema, dict):
        if schema.get("additionalProperties") is False:
            yield schema
        yield from objects_in(list(schema.values()))
    elif isinstance(schema, list):
        for item in schema:
            yield from objects_in(item)


def test_it_has_exactly_the_readers_keys(schema, problems, tmp_path):
    def keys_at(spec, path):
        spec = edited(spec, {f"{path}/misspelt".lstrip("/"): 1})
        assert problems(spec)
        said = compiled(spec, tmp_path, status=1)
        return frozenset(re.search("the keys here are (.*)", said)[1].split(", "))

    paths = (
        "/ inputs/x constants/c blocks/scale blocks/scale/parameters/w nodes/0 nodes/1/average "
        "blocks/scale/parameters/w/init nodes/2 train train/groups/0 pipeline"
    )
    read = {keys_at(specimen(), path) for path in paths.split()}
    adam = edited(specimen(), {"train/optimizer/type": "adam"})
    read.add(keys_at(specimen(), "train/optimizer") | keys_at(adam, "train/optimizer"))
    onnx_graph.save(onnx_graph.perceptron()[0], tmp_path)
    export = {"onnx": "model.onnx", "loss": {"type": "cross-entropy"}, "train": {"batch": 2}}
    read.add(keys_at(export, "loss"))
    assert {frozenset(part["properties"]) - {"doc"} for part in objects_in(schema)} == read


def test_every_key_is_described(schema):
    for part in objects_in(schema):
        for key, entry in part["properties"].items():
            if "$ref" in entry:
                entry = schema["definitions"][entry["$ref"].rpartition("/")[2]]
            assert entry.get("description"), key
