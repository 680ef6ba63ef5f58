"""The folder that the compiler writes, and what it prints about its passes."""

import numpy as np
import pytest

from support import tensor_files
from support.cases import CASES
from support.command import call, pipecc
from support.compare import assert_same_training, same_bits
from support.model import classifier
from support.stages import Stages, compile_model, emitted_files

PASSES = [
    "import",
    "differentiate",
    "partition",
    "passthrough",
    "fuse",
    "inplace",
    "memory",
    "schedule",
]
# Between them: convolutions, attention, odd names, idle stages, replicas and recomputation.
LAYOUTS = {
    "tied_transformer": "--cuts h0,h1.attention --replicas 2",
    "resnet_hybrid": "--stages 2 --schedule pipedream --recompute always",
    "awkward_names": "--cuts a/b,main",
    "odd_stages": "--cuts frozen,bare,middle,squashed,last",
}
# As users' stages are, though a sanitized pipecc's are not. Some warnings need it.
OPTIMIZED = "-DPIPECC_ARCH=-march=native -O2"


def compile_case(name, folder):
    return Stages(CASES / name / "model.json", folder, *LAYOUTS[name].split())


@pytest.mark.parametrize("name", LAYOUTS)
def test_same_bytes_every_time(name, tmp_path):
    one, other = (compile_case(name, tmp_path / folder).folder for folder in ("one", "another"))
    assert {"stage0.c", "stage1.c", "CMakeLists.txt", "plan.json"} <= emitted_files(one).keys()
    assert emitted_files(one) == emitted_files(other)


@pytest.mark.parametrize(
    "name",
    [n if n == "tied_transformer" else pytest.param(n, marks=pytest.mark.full) for n in LAYOUTS],
)
def test_gcc_and_clang_build_without_warning_and_agree(name, tmp_path):
    data, init = (
        tensor_files.load(CASES / name / f"{part}.safetensors") for part in ("data", "init")
    )
    results = []
    for compiler in ("gcc", "clang-22"):
        stages = compile_case(name, tmp_path / compiler)
        words = "-S", stages.folder, "-B", stages.folder / "build", OPTIMIZED
        output = call("cmake", *words, env={"CC": compiler})
        output += call("cmake", "--build", stages.folder / "build")
        assert "warning:" not in output and "CMake Warning" not in output, output
        assert (stages.folder / "build" / "stage1").is_file()
        results.append(stages.train(data, init, "--steps", 2))
    assert_same_training(*results, init)


def test_code_uses_the_models_names_and_holds_no_weights(tmp_path):
    model = classifier()
    small = emitted_files(compile_model(model, tmp_path / "small", "--cuts", "act").folder)
    assert b"hidden" in small["stage0.c"] and b"logits" in small["stage1.c"]
    model.spec["parameters"] |= {
        "hidden.weight": "f32[70000,5]",
        "hidden.bias": {"type": "f32[70000]", "init": {"normal": 0.1}},
        "head.weight": "f32[3,70000]",
    }
    large = emitted_files(compile_model(model, tmp_path / "large", "--cuts", "act").folder)
    assert small.pop("runtime.tar.gz") == large.pop("runtime.tar.gz")
    assert sum(map(len, large.values())) < 3 * sum(map(len, small.values()))


def test_folder_can_be_moved_after_building_and_compiled_into_again(tmp_path):
    model = classifier()
    stages = compile_model(model, tmp_path, "--cuts", "hidden,act")
    before = stages.train(model.data, model.weights)
    stages.folder = stages.folder.rename(tmp_path / "moved here")
    assert same_bits(stages.train(model.data, model.weights).weights, before.weights)

    model.spec["train"]["optimizer"] = {"type": "sgd", "lr": 1e-6}
    stages = Stages(model.write(tmp_path / "model.json"), stages.folder, "--cuts", "act")
    assert not (stages.folder / "stage2.c").exists()
    for name, weights in stages.train(model.data, model.weights).weights.items():
        np.testing.assert_allclose(
            weights, model.weights[name], atol=1e-4, err_msg="a stale build ran"
        )


def test_defaults_then_the_file_then_flags(tmp_path):
    def replicas(*flags):
        return [
            stage["replicas"] for stage in compile_model(model, tmp_path, *flags).plan["stages"]
        ]

    model = classifier()
    assert replicas() == [1, 1]
    model.spec["pipeline"] = {"cuts": ["hidden", "act"], "replicas": 2}
    assert replicas() == [2, 2, 2]
    assert replicas("--stages", 2, "--replicas", "3,1") == [3, 1]


def dump(folder, flag, status=0):
    model = CASES / "inplace_hazards" / "model.json"
    return pipecc(model, "-o", folder, "--cuts", "gate,two", flag, status=status)


@pytest.mark.parametrize("name", PASSES)
def test_dump_of_one_pass_is_part_of_the_whole_dump(name, tmp_path):
    one, whole = dump(tmp_path, f"--dump-ir={name}"), dump(tmp_path, "--dump-ir")
    assert name in one
    assert 3 < len(one.splitlines()) < len(whole.splitlines())
    assert set(one.splitlines()) <= set(whole.splitlines())


def test_dump_shows_the_models_names_and_the_reasons_of_the_inplace_pass(tmp_path):
    assert "%over_saved" in dump(tmp_path, "--dump-ir=import")
    text = dump(tmp_path, "--dump-ir=inplace")
    rows = Stages(CASES / "inplace_hazards" / "model.json", tmp_path, "--cuts", "gate,two").plan[
        "inplace"
    ]
    assert len(rows) == 6
    for row in rows:
        assert row["reason"] and row["reason"] in text


def test_dumping_changes_no_output(tmp_path):
    model = classifier()
    plain = emitted_files(compile_model(model, tmp_path).folder)
    assert emitted_files(compile_model(model, tmp_path, "--dump-ir").folder) == plain


@pytest.mark.parametrize(
    "flags, told", [("", True), ("--stages 1", False), ("--schedule pipedream", False)]
)
def test_a_pipeline_that_cannot_overlap_is_pointed_out(flags, told, tmp_path):
    model = classifier().write(tmp_path / "model.json")
    output = pipecc(model, "-o", tmp_path / "stages", "--microbatch", 8, *flags.split())
    assert ("take turns" in output) == told


def test_unknown_pass_lists_the_known_ones(tmp_path):
    output = dump(tmp_path, "--dump-ir=polish", status=2)
    assert all(name in output for name in ["polish", *PASSES])


def test_a_file_of_the_users_own_is_never_replaced(tmp_path):
    own = tmp_path / "CMakeLists.txt"
    own.write_text("project(mine)\n")
    output = pipecc(classifier().write(tmp_path / "model.json"), "-o", tmp_path, status=1)
    assert "CMakeLists.txt" in output
    assert own.read_text() == "project(mine)\n" and not (tmp_path / "stage0.c").exists()


def test_a_batch_norm_and_its_activation_are_one_kernel_each_way(tmp_path):
    model = classifier()
    hidden, _, *rest = model.spec["nodes"]
    model.spec["nodes"] = [hidden]
    model.node("BatchNormalization", ["hidden", *model.batch_norm_state("norm", 7)], "norm")
    model.node("Relu", ["norm"], "act", inplace=True)
    model.spec["nodes"] += rest
    file = model.write(tmp_path / "model.json")
    text = pipecc(file, "-o", tmp_path / "out", "--stages", 1, "--dump-ir=fuse")
    assert text.split("evaluate,")[0].count("kernel over [4,7]") == 2
