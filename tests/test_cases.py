"""Each model in cases/, in each layout that it lists, against PyTorch's float64 result."""

import pytest

from support.cases import LAYOUTS
from support.compare import assert_same_training
from support.sweeps import sample

# The layouts, by position in case.json, that `make test` runs. It runs all of a case not named.
SAMPLE = {
    "alexnet_straight": [4],
    "awkward_names": [1],
    "byol": [4],
    "gpipe_data_parallel": [1],
    "gradient_corners": [3],
    "inplace_hazards": [3],
    "odd_stages": [4],
    "onnx_gpt2": [2],
    "onnx_llama": [],
    "onnx_resnet": [],
    "onnx_vit": [],
    "passthrough": [3],
    "resnet_hybrid": [4],
    "tied_transformer": [3],
}


def is_sampled(name):
    case, index = name.rsplit("-", 1)
    return case not in SAMPLE or int(index) in SAMPLE[case]


@pytest.mark.parametrize("name", sample(LAYOUTS, list(filter(is_sampled, LAYOUTS))))
def test_case(name, tmp_path):
    layout = LAYOUTS[name]
    stages = layout.compile(tmp_path)
    assert_same_training(layout.train(stages), layout.want, layout.init)
    layout.assert_plan(stages.plan)
