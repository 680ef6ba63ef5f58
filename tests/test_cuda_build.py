"""CUDA stages against the real toolkit, which needs no GPU to compile, link and plan."""

import os

import pytest

from cuda_host.harness import CUDA, HERE, needs_toolkit
from support.cases import LAYOUTS
from support.command import PIPECC, ROOT, call
from support.model import Model, classifier
from support.stages import Stages, compile_model
from support.sweeps import sample

pytestmark = needs_toolkit
together = pytest.mark.xdist_group("cuda_build")

BUILDS = {
    name: (layout.folder / "model.json", *layout.flags) for name, layout in LAYOUTS.items()
} | {
    f"{name}-{precision}": (ROOT / "models" / f"{name}.json", "--precision", precision)
    for name, precision in [("gpt2", "bf16"), ("resnet50", "bf16"), ("fashion_cnn", "tf32")]
}


def build(stages, *flags):
    folder = stages.folder / "build"
    output = call("cmake", "-S", stages.folder, "-B", folder, env={"CUDAARCHS": "80-real;90-real"})
    output += call("cmake", "--build", folder, "--parallel", len(os.sched_getaffinity(0)), *flags)
    assert "warning" not in output.replace(str(stages.folder), "").lower(), output
    return folder


@pytest.mark.parametrize("name", sample(BUILDS, ["fashion_cnn-tf32"]))
def test_stages_compile_for_sm_80_and_sm_90_and_link(name, tmp_path):
    model_file, *flags = BUILDS[name]
    stages = Stages(model_file, tmp_path / "stages", *CUDA, *flags)
    folder = build(stages)
    for stage in range(len(stages.plan["stages"])):
        binary = (folder / f"stage{stage}").read_bytes()
        assert b"sm_80" in binary and b"sm_90" in binary
        needed = call("readelf", "--dynamic", folder / f"stage{stage}")
        assert "libnccl" in needed and "libdnnl" not in needed


@pytest.mark.full
def test_kernel_with_very_many_totals_fits_in_shared_memory(tmp_path):
    model = Model(batch=8192, microbatch=8192)
    x = model.rows("x", model.normal(8192, 64))
    scaled = [model.node("Mul", [x, i + 2.0], f"scaled{i}") for i in range(70)]
    model.spec["outputs"] = [model.node("ReduceSum", [v, [0]], f"{v}.sum") for v in scaled]
    stages = compile_model(model, tmp_path, *CUDA, "--stages", 1)
    assert (stages.folder / "stage0.cu").read_text().count("keep_part") == 70
    build(stages)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    stages = compile_model(classifier(), tmp_path_factory.mktemp("real"), *CUDA, "--stages", 1)
    with open(stages.folder / "CMakeLists.txt", "a") as file:
        print(f"include([==[{HERE}/real_cudnn/RealPlans.cmake]==])", file=file)
    build(stages)
    return stages


@together
@pytest.mark.parametrize("architecture", sample([80, 90], []))
@pytest.mark.parametrize("kind, count", [("convolution", 70 * 3 * 3), ("attention", 5 * 2)])
def test_real_cudnn_has_an_engine_for_every_graph(kind, count, architecture, stages):
    folder = stages.folder / "build"
    # Only attention needs a driver. Convolutions would try to load their kernels into it.
    driver = {"LD_LIBRARY_PATH": str(folder / "driver")} if kind == "attention" else {}
    assert call(folder / "real_plans", kind, architecture, env=driver).endswith(f"{count} plans\n")


@together
def test_real_stages_say_that_they_need_a_gpu(stages):
    _, words = stages.new_run(classifier().data, None)
    output = call(PIPECC, *words, status=1, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "these stages need a GPU" in output and "--target cpu" in output
