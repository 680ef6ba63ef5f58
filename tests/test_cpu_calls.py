"""What a stage gets of the CPU's library calls. tests/unit checks their arithmetic."""

import json
import platform
import re
from pathlib import Path

import pytest

from support.cases import LAYOUTS
from support.command import call
from support.compare import assert_same_training
from support.stages import Stages


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors have one set")
@pytest.mark.parametrize("arch, registers", [("x86-64", "xmm"), ("x86-64-v3", "ymm")])
def test_a_stage_keeps_to_its_instruction_set(arch, registers, tmp_path):
    if arch == "x86-64-v3" and " avx2 " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    layout = LAYOUTS["tied_transformer-0"]
    stages = layout.compile(tmp_path)
    build = stages.folder / "build"
    call("cmake", "-S", stages.folder, "-B", build, f"-DPIPECC_ARCH=-march={arch} -O2")
    assert_same_training(layout.train(stages), layout.want, layout.init)
    code = call("objdump", "--disassemble=rt_multiply_block", build / "stage0")
    assert max(re.findall(r"%([xyz]mm)", code)) == registers


def test_attention_takes_memory_in_proportion_to_its_sequence(tmp_path):
    def peak_bytes(positions):
        model = {
            "inputs": {"x": f"f32[batch,4,{positions},16]"},
            "parameters": {"w": "f32[16,16]"},
            "nodes": [
                {"op": "MatMul", "inputs": ["x", "w"], "outputs": ["q"]},
                {"op": "Attention", "inputs": ["q", "q", "q"], "outputs": ["y"]},
                {"op": "ReduceMean", "inputs": ["y"], "outputs": ["loss"]},
            ],
            "loss": "loss",
        }
        (path := tmp_path / f"{positions}.json").write_text(json.dumps(model))
        stages = Stages(path, tmp_path / str(positions), "--stages", 1, "--batch", 1)
        return stages.plan["stages"][0]["peak_bytes"]

    assert peak_bytes(8192) <= 8 * peak_bytes(1024)
