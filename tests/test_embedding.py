"""A program that drives a model through pipecc.h gets what a run does, and stays in charge."""

import contextlib
import os
import re
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from cuda_host.harness import CUDA, needs_toolkit
from support import tensor_files
from support.command import PIPECC, ROOT, call, pipecc
from support.compare import assert_mentions, assert_same_run, same_bits
from support.embedding import (
    BROKEN,
    COMPILER,
    REFUSED,
    Failure,
    build_host,
    build_library,
    hosting,
    process_status,
)
from support.long_runs import stateful_model
from support.model import Model, classifier
from support.processes import wait_until
from support.stages import Stages, Trained, compile_model

pytestmark = pytest.mark.xdist_group("embedding")
full = pytest.mark.full
needs_cpp = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
F32, I64, BOOL = 0, 2, 3


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("host"))


def rows_of(data, first, count):
    return {name: tensor[first : first + count] for name, tensor in data.items()}


def batch_of(model, step):
    batch, rows = model.spec["train"]["batch"], len(model.data["label"])
    return rows_of(model.data, step % (rows // batch) * batch, batch)


@contextlib.contextmanager
def failing(*words, status=REFUSED):
    with pytest.raises(Failure) as caught:
        yield
    assert caught.value.status == status, caught.value.message
    assert_mentions(caught.value.message, *words)


def assert_trained_like(host, losses, want):
    logged = np.float32(want.losses).tolist()  # the log has only as many digits as a float needs
    assert_same_run(Trained(host.weights(), losses), Trained(want.weights, logged))


# ---- The same result as a run ----


@pytest.mark.parametrize(
    "layout",
    [
        "--cuts first,second --replicas 2,1,2 --schedule pipedream",
        pytest.param("--stages 1", marks=full),
        pytest.param("--stages 1 --replicas 2 --sync-batchnorm", marks=full),
        pytest.param("--cuts first,second --schedule zb-h1 --recompute always", marks=full),
        pytest.param("--cuts first,second --schedule pipedream-2bw", marks=full),
        pytest.param("--cuts first,second --schedule pipedream-vsync --microbatch 8", marks=full),
        pytest.param("--cuts in,first,second --schedule zb-v", marks=full),
        pytest.param("--cuts first --precision bf16", marks=full),
    ],
)
def test_steps_among_predictions_and_bad_batches_give_the_bits_of_a_run(layout, program, tmp_path):
    model, steps = stateful_model(), 7
    model.spec["outputs"] = ["logits"]
    if "pipedream " not in f"{layout} ":
        model.spec["train"]["clip_norm"] = 0.5
    stages = compile_model(model, tmp_path, *layout.split())
    flags = ["--steps", steps, "--seed", 5, "--threads", 1]
    want = stages.train(model.data, model.weights, *flags)
    predicted = stages.predict(model.data, want.weights, "--threads", 1)
    onednn = {"LD_LIBRARY_PATH": str(PIPECC.parent / "onednn")} if "bf16" in layout else {}

    with hosting(program, build_library(stages), **onednn) as host:
        host.create(seed=5)
        host.step(batch_of(model, 3))  # which loading must leave no trace of
        host.load(model.weights)
        losses = []
        for step in range(steps):
            batch = batch_of(model, step)
            if step == 2:
                host.predict(43, model.data, predicted)
            elif step == 3:
                with failing("index", 6, "outside"):
                    host.step(batch | {"label": np.append(batch["label"][:-1], 6)})
            elif step == 4:
                with failing("NaN", "step 5", "element 0", "x"):
                    host.step(batch | {"x": batch["x"] * np.float32("nan")})
            losses.append(host.step(batch))
        assert_trained_like(host, losses, want)
        for rows in 43, 1, 2, 40:
            part = rows_of(predicted, 0, rows)
            assert same_bits(host.predict(rows, rows_of(model.data, 0, rows), part), part)


def test_odd_inputs_and_outputs_in_one_process(program, tmp_path):
    model = Model(batch=4, microbatch=2)
    model.rows("ids", model.rng.integers(5, size=(7, 3)))
    model.rows("keep", model.rng.random((7, 3, 1)) < 0.7)
    model.rows("label", model.rng.integers(3, size=(7, 4)))
    model.whole("shift", model.normal(4))
    vectors = model.node("Gather", [model.parameter("table", model.normal(5, 4)), "ids"], "vectors")
    kept = model.node("Where", ["keep", model.node("Add", [vectors, "shift"], "moved"), 0], "kept")
    model.loss("SoftmaxCrossEntropyLoss", [kept, "label"])
    turned = model.node("Transpose", [kept], "turned", perm=[1, 0, 2])
    model.spec["outputs"] = [turned, model.node("Neg", ["shift"], "fixed"), "loss"]
    stages = compile_model(model, tmp_path, "--stages", 1)
    whole = {"shift": model.data["shift"]}
    two, four = (rows_of(model.data, 0, rows) | whole for rows in (2, 4))
    want = stages.predict(two, model.weights, "--threads", 2)
    moved = model.weights["table"][model.data["ids"]] + model.data["shift"]
    all_rows = {"turned": np.where(model.data["keep"], moved, 0).transpose(1, 0, 2)}

    with hosting(program, build_library(stages)) as host:
        host.create(threads=2)
        assert not host.stages()
        name, batch, rate, step_inputs, predict_inputs, outputs = host.describe()
        assert (name, batch, rate) == ("tested", 4, 0.1)
        assert step_inputs == predict_inputs
        assert step_inputs == {
            "ids": (I64, 0, 3, [1, 3]),
            "keep": (BOOL, 0, 3, [1, 3, 1]),
            "label": (I64, 0, 4, [1, 4]),
            "shift": (F32, -1, 4, [4]),
        }
        assert outputs == {
            "turned": (F32, 1, 12, [3, 1, 4]),
            "fixed": (F32, -1, 4, [4]),
            "loss": (F32, -1, 1, []),
        }
        host.load(model.weights)
        for _ in range(2):  # the labels that one counts must not add to the next one's
            assert same_bits(host.predict(2, two, want), want)
        with failing("loss", "blends"):
            host.predict(7, model.data, {"loss": want["loss"]})
        with failing("index", 9):
            host.predict(2, two | {"ids": two["ids"] * 0 + 9}, want)
        with failing("keep", "bool", 2):
            host.step(four | {"keep": np.full((4, 3), 2, np.uint8).view(bool)})
        assert same_bits(host.predict(7, model.data, all_rows), all_rows)
        trained = stages.train(four, model.weights, "--threads", 2)
        assert_trained_like(host, [host.step(four)], trained)


@full
@pytest.mark.parametrize("case", ["onnx_resnet", "onnx_gpt2"])
def test_an_export_starts_from_the_weights_that_came_with_it(case, program, tmp_path):
    folder = ROOT / "tests" / "cases" / case
    data = tensor_files.load(folder / "data.safetensors")
    stages = Stages(folder / "model.json", tmp_path / "stages")
    want = stages.train(data, None, "--steps", 2, "--threads", 2)
    with hosting(program, build_library(stages)) as host:
        for _ in range(2):
            host.create(threads=2)
            batch = host.describe()[1]
            assert_trained_like(
                host, [host.step(rows_of(data, i * batch, batch)) for i in (0, 1)], want
            )
            host.ask("destroy")


@full
def test_a_model_with_no_loss_only_predicts(program, tmp_path):
    model = classifier()
    del model.spec["loss"], model.spec["nodes"][-1]
    stages = compile_model(model, tmp_path)
    want = stages.predict(model.data, model.weights, "--threads", 1)
    with hosting(program, build_library(stages)) as host:
        host.create()
        host.load(model.weights)
        with failing("loss", "cannot train"):
            host.step(batch_of(model, 0))
        assert same_bits(host.predict(24, model.data, want), want)


# ---- A guest, with the default layout ----

MODEL = classifier()
BATCH = batch_of(MODEL, 0)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_model(MODEL, tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="module")
def two_steps(stages):
    return stages.train(MODEL.data, None, "--steps", 2, "--threads", 1)


@pytest.fixture(scope="module")
def library(stages, two_steps):
    assert not list(stages.folder.glob("build/*.so")), "a run must not pay for the library"
    return build_library(stages)


@pytest.fixture
def host(program, library):
    with hosting(program, library) as host:
        host.create()
        yield host


@contextlib.contextmanager
def between_steps(host, want):
    """What happens in the block must leave training as it was."""
    first = host.step(BATCH)
    yield
    assert_trained_like(host, [first, host.step(batch_of(MODEL, 1))], want)


def test_the_learning_rate_is_that_of_the_flag(host, stages):
    want = stages.train(MODEL.data, None, "--steps", 2, "--threads", 1, "--lr", 0.37)
    host.ask("rate", 0.37)
    with between_steps(host, want):
        for rate in "nan", "inf", -1:
            with failing("learning rate"):
                host.ask("rate", rate)


def test_bad_arrays_are_refused(host, two_steps):
    x, label = BATCH["x"], BATCH["label"]
    logits = np.zeros((8, 3), np.float32)
    with between_steps(host, two_steps):
        for inputs, words in [
            ({"x": x}, ["label", "missing"]),
            ({"x": x, "lable": label}, ["lable", "label"]),
            ({"x": x, None: label}, ["no name"]),
            ({"x": x[:7], "label": label}, ["x", 35, "f32[8,5]"]),
            ({"x": x, "label": label.astype(np.int32)}, ["label", "PIPECC_I64", "PIPECC_I32"]),
            ({"x": (77, 40, None), "label": label}, ["x", "unknown type"]),
            ({"x": (F32, 40, None), "label": label}, ["x", "NULL"]),
            ({"x": x, "label": label * 0 - 1}, ["loss", "index", -1]),
            ({"x": x * np.float32("inf"), "label": label}, ["NaN", "step 2"]),
        ]:
            with failing(*words):
                host.step(inputs)
        with failing("x", "twice"):
            host.ask("step", 2, *list(host.words_for({"x": x}, "input"))[1:] * 2)
        with failing("n_inputs"):
            host.ask("step", -1)
        for rows, outputs, words in [
            (0, {"logits": logits}, ["rows", 0]),
            (2**55, {"logits": logits}, ["too large"]),
            (8, {"logits": logits[:7]}, ["logits", 21, 24]),
            (8, {"hidden": logits}, ["no output", "hidden"]),
        ]:
            with failing(*words):
                host.predict(rows, {"x": x}, outputs)


def test_bad_files_are_refused(host, two_steps):
    cut = host.folder / "cut.safetensors"
    cut.write_bytes(tensor_files.encode(MODEL.weights)[:-1])
    lacking = {name: w for name, w in MODEL.weights.items() if name != "head.bias"}
    with between_steps(host, two_steps):
        for command, path, words in [
            ("load", host.folder / "absent", ["absent", "No such file"]),
            ("load", host.folder, ["not a regular file"]),
            ("load", __file__, ["not a safetensors file"]),
            ("load", cut, ["cut short"]),
            ("load", "", ["empty"]),
            ("save", None, ["NULL"]),
            ("save", host.folder, ["a folder"]),
            ("save", host.folder / "absent" / "weights", ["No such file"]),
            ("save", "a/" * 3000, ["too long"]),
        ]:
            with failing(*words):
                host.ask(command, path)
        with failing("no tensor", "head.bias"):
            host.load(lacking)
        with failing("head.bias", "f32[2]", "f32[3]"):
            host.load(lacking | {"head.bias": np.zeros(2, np.float32)})


@pytest.mark.parametrize("rank", [0, 1])
def test_a_save_that_cannot_be_written_loses_nothing(rank, host, two_steps):
    path = host.folder / "weights"
    path.write_text("earlier")
    process = [host.process.pid, *host.stages()][rank]
    limits = resource.prlimit(process, resource.RLIMIT_FSIZE)
    with between_steps(host, two_steps):
        resource.prlimit(process, resource.RLIMIT_FSIZE, (100, limits[1]))
        with failing("weights", "File too large"):
            host.ask("save", path)
        resource.prlimit(process, resource.RLIMIT_FSIZE, limits)
        assert path.read_text() == "earlier"
        assert not list(host.folder.glob(".*"))


def test_paths_follow_the_callers_folder(host, two_steps):
    host.ask("change_folder", host.folder)
    tensor_files.save(host.folder / "from", two_steps.weights)
    host.ask("load", "from")
    host.ask("save", "to")
    assert same_bits(tensor_files.load(host.folder / "to"), two_steps.weights)
    host.ask("load", None)
    with between_steps(host, two_steps):
        pass


def test_one_handle_at_a_time_and_none_in_a_fork(host, two_steps):
    with between_steps(host, two_steps):
        with failing("one handle"):
            host.create()
        with failing("fork"):
            host.ask("step_in_fork", *host.words_for(BATCH, "input"))
    host.ask("destroy")
    with failing("handle", "NULL"):
        host.step(BATCH)
    with failing("threads", -1):
        host.create(threads=-1)


def test_the_threads_of_a_parallel_region_take_turns(host):
    want = [host.step(BATCH) for _ in range(5)][-1], host.weights()
    host.ask("load", None)
    with failing("label", "missing"):
        host.ask("step_in_four_threads", *host.words_for({"x": BATCH["x"]}, "input"))
    host.ask("step_in_four_threads", *host.words_for(BATCH, "input"))
    assert host.step(BATCH) == want[0] and same_bits(host.weights(), want[1])


def test_the_callers_settings_stay_its_own(program, library, two_steps):
    with hosting(program, library) as host:
        host.ask("be_unusual")
        before = host.ask("settings")
        host.create()
        host.load(MODEL.weights)
        host.ask("load", None)
        with between_steps(host, two_steps):
            os.killpg(host.process.pid, signal.SIGINT)  # as from a terminal
        assert host.ask("settings") == before
        os.kill(*host.stages(), signal.SIGKILL)
        with failing("stage 1", "ended", status=BROKEN):
            host.step(BATCH)
        host.ask("destroy")
        assert host.ask("settings") == before


def holdings(host):
    folder = Path(f"/proc/{host.process.pid}")
    shared = [line for line in (folder / "maps").read_text().splitlines() if "memfd" in line]
    return sorted(os.listdir(folder / "fd")), shared, host.stages()


@pytest.mark.parametrize(
    "blow, words", [(signal.SIGKILL, ["killed", "signal 9"]), (signal.SIGSTOP, ["stopped for 1 s"])]
)
def test_a_lost_stage_breaks_only_its_handle(blow, words, program, library, two_steps):
    with hosting(program, library, PIPECC_TIMEOUT="1") as host:
        host.ask("destroy")
        before = holdings(host)
        host.create()
        host.step(BATCH)
        os.kill(*host.stages(), blow)
        for again in lambda: host.step(BATCH), host.weights:
            with failing("stage 1", *words, status=BROKEN):
                again()
        host.ask("destroy")
        host.create()
        with between_steps(host, two_steps):
            pass
        host.ask("destroy")
        assert holdings(host) == before


def test_the_stages_die_with_the_caller(host):
    (stage,) = host.stages()
    host.process.kill()
    host.process.wait()
    wait_until(lambda: process_status(stage)[0] in "XZ")


def test_a_moved_library_needs_its_own_stages(program, library, two_steps, tmp_path):
    with hosting(program, shutil.copy(library, tmp_path)) as host:
        with failing("stage1", "beside"):
            host.create()
        shutil.copy(shutil.which("false"), tmp_path / "stage1")
        with failing("stage 1", "status 1"):
            host.create()
        shutil.copy(library.with_name("stage0"), tmp_path / "stage1")
        with failing("one compilation"):
            host.create()
        shutil.copy(library.with_name("stage1"), tmp_path)
        host.create()
        with between_steps(host, two_steps):
            pass


def test_only_the_api_is_exported(library):
    exported = re.findall(r"(\w+)$", call("nm", "-D", "--defined-only", library), re.MULTILINE)
    declared = re.findall(r"(pipecc_\w+)\(", (ROOT / "rtlib" / "pipecc.h").read_text())
    assert sorted(exported) == sorted(declared)


@needs_cpp
def test_the_header_suits_old_c_and_cpp(library):
    header = library.parent / "include" / "pipecc.h"
    for words in [COMPILER, "-std=c99", "-xc"], ["c++", "-std=c++11", "-xc++"]:
        call(*words, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", header)


@full
@needs_toolkit
def test_cuda_stages_say_that_they_have_no_library(tmp_path):
    stages = compile_model(MODEL, tmp_path, *CUDA)
    with pytest.raises(AssertionError, match="CUDA stages cannot be embedded"):
        build_library(stages)


# ---- What users start from ----

CPP_PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(user CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_subdirectory(stages)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE pipecc_model)
"""
CPP_PROGRAM = """
#include <iostream>
#include <pipecc.h>
#include <vector>

int main()
{
    std::vector<float> x(8 * 5, 1);
    std::vector<int64_t> label(8);
    PipeccInput inputs[] = {{"x", PIPECC_F32, &x[0], 40}, {"label", PIPECC_I64, &label[0], 8}};
    for (int threads : {1, 1, 2}) {
        Pipecc *pipecc = pipecc_create(0, threads);
        std::cout << pipecc_step(pipecc, inputs, 2, nullptr) << pipecc_last_error() << "\\n";
        pipecc_destroy(pipecc);
    }
}
"""


@full
@needs_cpp
def test_a_cpp_project_with_a_bf16_model(tmp_path):
    compile_model(MODEL, tmp_path, "--precision", "bf16")
    (tmp_path / "CMakeLists.txt").write_text(CPP_PROJECT)
    (tmp_path / "user.cpp").write_text(CPP_PROGRAM)
    call("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    call("cmake", "--build", tmp_path / "build", "--target", "user")
    # Only oneDNN minds another number of threads, and it serves only processors that have bf16.
    last = f"{BROKEN}a bf16 model must" if "_bf16" in Path("/proc/cpuinfo").read_text() else "0\n"
    assert call(tmp_path / "build" / "bin" / "user").startswith(f"0\n0\n{last}")


def test_the_example_learns_and_so_does_the_manuals_python(tmp_path):
    example, stages, build = ROOT / "models" / "embedding", tmp_path / "stages", tmp_path / "b b"
    pipecc(example / "spirals.json", "-o", stages)
    call("cmake", "-S", example, "-B", build, f"-DSTAGES={stages}")
    call("cmake", "--build", build, "--target", "train")
    assert "libdnnl" not in call("ldd", build / "train")
    output = call(build / "train", tmp_path / "weights.safetensors")
    assert float(re.search(r"accuracy (\S+)%", output)[1]) > 98
    assert tensor_files.load(tmp_path / "weights.safetensors")["fc3.weight"].shape == (3, 64)

    library = build / "stages" / "libpipecc_model.so"
    page = (ROOT / "docs" / "embedding.md").read_text()
    script = re.search(r"```python\n(.*?)```", page, re.S)[1]
    script = script.replace("stages/build/libpipecc_model.so", str(library))
    sanitizer = re.findall(r"/\S+/libasan\S+", call("ldd", library))
    variables = {"LD_PRELOAD": " ".join(sanitizer), "ASAN_OPTIONS": "detect_leaks=0"}
    assert float(call(sys.executable, "-c", script, env=variables)) < 0.1
