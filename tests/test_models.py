"""Every model in models/ compiles to its layout, and trains there with no starting weights."""

import json
import math
import re

import numpy as np
import pytest

from support import tensor_files
from support.command import ROOT, pipecc
from support.stages import Stages, logged_losses

MODELS = sorted(path.stem for path in (ROOT / "models").glob("*.json"))
MOST_BYTES = 4 << 30
STEPS = 2

# Each stage's replicas, and the number of classes.
EXPECTED = {
    "alexnet": ([1, 1, 1, 1], 1000),
    "byol": ([2, 2], None),
    "fashion_cnn": ([1, 1], 10),
    "focal_loss": ([1, 1], 10),
    "gpipe_ddp": ([2, 2, 2], 10),
    "gpt2": ([1, 1], 50257),
    "mlp": ([1, 1], 10),
    "passthrough": ([1, 1, 1], 10),
    "resnet50": ([2, 1, 1], 1000),
    "vgg16": ([3, 1], 1000),
}
# As torchvision and Hugging Face count them: without running statistics.
PARAMETERS = {"alexnet": 61100840, "gpt2": 124439808, "resnet50": 25557032, "vgg16": 138357544}


def model_file(name):
    return ROOT / "models" / f"{name}.json"


def compile_example(name, folder):
    return Stages(model_file(name), folder / "stages")


@pytest.mark.parametrize("name", MODELS)
def test_compiles_without_warning_to_its_layout(name, tmp_path):
    assert "warning" not in pipecc(model_file(name), "-o", tmp_path).replace(str(tmp_path), "")
    stages = json.loads((tmp_path / "plan.json").read_text())["stages"]
    assert [stage["replicas"] for stage in stages] == EXPECTED[name][0]
    assert sum(stage["replicas"] * stage["peak_bytes"] for stage in stages) < MOST_BYTES


def test_alexnet_stashes_a_version_for_each_later_stage(tmp_path):
    stages = compile_example("alexnet", tmp_path).plan["stages"]
    assert [stage["weight_versions"] for stage in stages] == [4, 3, 2, 1]


def test_passthrough_values_are_sent_after_those_with_a_gradient(tmp_path):
    for stage in compile_example("passthrough", tmp_path).plan["stages"][:2]:
        gradients = {send["name"]: send["gradient"] for send in stage["sends"]}
        assert gradients["skip"] and not gradients["mask"]
        assert list(gradients.values()) == sorted(gradients.values(), reverse=True)


def random_data(name, classes):
    spec, rng = json.loads(model_file(name).read_text()), np.random.default_rng(0)
    rows = STEPS * spec["train"]["batch"]
    data = {}
    for input_name, type_ in spec["inputs"].items():
        shape = [rows, *map(int, re.findall(r",(\d+)", type_))]
        is_real = type_.startswith("f32")
        data[input_name] = (
            rng.standard_normal(shape, np.float32) if is_real else rng.integers(classes, size=shape)
        )
    return data


def saved_shapes(path):
    """Reads only the header: the weights of the larger models take half a gigabyte."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return {name: entry["shape"] for name, entry in header.items() if name != "__metadata__"}


@pytest.mark.full
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize("name", MODELS)
def test_trains_in_its_layout(name, tmp_path):
    classes = EXPECTED[name][1]
    data = tensor_files.save(tmp_path / "data.safetensors", random_data(name, classes))
    saved, log = tmp_path / "saved.safetensors", tmp_path / "log.jsonl"
    stages = compile_example(name, tmp_path)
    pipecc("run", stages.folder, "--data", data, "--save", saved, "--log", log)

    losses = logged_losses(log)
    assert len(losses) == STEPS and np.isfinite(losses).all()
    # Sound starting weights guess evenly; BYOL's two distances between unit vectors are about 2.
    even = {"byol": 4, "focal_loss": 0.7 * 0.25 * math.log(2)}.get(name) or math.log(classes)
    assert losses[0] == pytest.approx(even, rel=0.25)
    if name in PARAMETERS:
        sizes = [math.prod(s) for key, s in saved_shapes(saved).items() if ".running_" not in key]
        assert sum(sizes) == PARAMETERS[name]
