"""--debug and `pipecc verify`."""

import re

import numpy as np
import pytest

from cuda_host.harness import CUDA, machine, needs_toolkit
from support import tensor_files
from support.cases import CASES
from support.command import PIPECC, call, pipecc
from support.compare import assert_mentions
from support.model import Model, classifier
from support.stages import Stages, compile_model

pytestmark = pytest.mark.xdist_group("debugging")


def fragile():
    """Sound on its own data. All from `shifted` to `masked` is one kernel, in the second stage."""
    model = Model(batch=8, microbatch=4)
    model.rows("x", model.normal(16, 5))
    for name in ("under", "power", "over"):
        model.rows(name, np.ones((16, 6), np.float32))
    hidden = model.node("Tanh", [model.linear("x", "hidden", 5, 6)], "act")
    scaled = model.node("Mul", [model.node("Add", [hidden, 2.0], "shifted"), "under"], "scaled")
    root = model.node("Sqrt", [scaled], "root")
    grown = model.node("Exp", [model.node("Mul", [root, "power"], "raised")], "grown")
    model.node("Div", [grown, "over"], "ratio")
    scores = model.linear("ratio", "scores", 6, 3)
    mask = model.constant("mask", np.array([0, -np.inf, 0], np.float32))
    chances = model.node("Softmax", [model.node("Add", [scores, mask], "masked")], "chances")
    model.squared_loss(chances, model.rows("target", model.normal(16, 3)))
    model.spec["outputs"] = [chances]
    return model


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_model(fragile(), tmp_path_factory.mktemp("debug"), "--cuts", "act")


def debug(stages, model, *flags, status=1):
    _, words = stages.new_run(model.data, model.weights)
    return pipecc(*words, "--no-shuffle", "--debug", *flags, status=status)


def test_debug_lets_a_mask_pass_and_trains_alike(stages):
    model = fragile()
    checked, plain = (stages.train(model.data, model.weights, *f) for f in (["--debug"], []))
    for name, wanted in plain.weights.items():
        np.testing.assert_allclose(checked.weights[name], wanted, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("under", -1, "the forward of node 'root' (Sqrt) produced NaN"),
        ("power", 1000, "the forward of node 'grown' (Exp) produced infinity"),
        ("over", 0, "the forward of node 'ratio' (Div) produced infinity"),
        ("under", 0, "the backward of node 'root' (Sqrt) produced"),
        ("power", np.nan, "the input 'power' holds NaN"),
        ("over", np.inf, "the input 'over' holds infinity"),
    ],
)
def test_debug_names_the_first_node(name, value, message, stages):
    model = fragile()
    model.data[name][14, 3] = value
    place = "step 2, microbatch 1, in stage 1", "1 of the elements of f32[4,6], first at [2,3]"
    assert_mentions(debug(stages, model), message, *place)


def test_debug_names_a_weight_and_works_for_prediction(stages, tmp_path):
    model = fragile()
    model.weights["hidden.weight"][1, 1] = np.nan
    output = debug(stages, model, "--predict", tmp_path / "out")
    assert_mentions(output, "'hidden.weight' holds NaN", "node 'hidden'", "stage 0")


def plant(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)


def branches():
    """`first` is alive while `second` is made."""
    model = Model(batch=4, microbatch=4)
    model.rows("x", model.normal(4, 8))
    parts = [model.linear("x", name, 8, 8) for name in ("first", "second")]
    model.spec["outputs"] = [model.node("Mul", parts, "product")]
    return model


POINTER = r"(float \*{} = \(float \*\)\(frame->scratch \+ )(\d+)"


@pytest.mark.parametrize("fault", ["overlap", "early death"])
def test_debug_catches_a_planted_lifetime_fault(fault, tmp_path):
    model = branches()
    stages = compile_model(model, tmp_path, "--stages", 1)
    stages.predict(model.data, model.weights, "--debug")
    stages.folder /= "debug"
    source = stages.folder / "stage0.c"
    if fault == "overlap":
        offset = re.search(POINTER.format("first"), source.read_text())[2]
        plant(source, POINTER.format("second"), rf"\g<1>{offset}")
        wanted = "node 'second' (Gemm) puts 'second' in memory that is in use"
    else:
        death = re.search(r"rt_poison\(frame, \w+, first, \d+\);", source.read_text())[0]
        plant(source, r"/\* second: ", death + r"\g<0>")
        wanted = "reads 'first' from dead memory"
    files, words = stages.new_run(model.data, model.weights)
    assert_mentions(pipecc(*words, "--predict", files / "out", status=1), "lifetime", wanted)


def verify(stages, model, *flags, status=0):
    files, (_, *words) = stages.new_run(model.data, model.weights)
    (files / "scratch").mkdir()
    output = call(
        PIPECC, "verify", *words, *flags, status=status, env={"TMPDIR": files / "scratch"}
    )
    assert not list((files / "scratch").iterdir())
    return output


def test_verify_dumps_values_and_gradients(tmp_path):
    model = classifier()
    layout = "--cuts", "hidden", "--replicas", "2,1", "--recompute", "always"
    stages = compile_model(model, tmp_path, *layout)
    names = "act", "hidden", "head.weight"
    dumps = [word for name in names for word in ("--dump", name)]
    output = verify(stages, model, "--no-shuffle", *dumps, "-o", tmp_path / "dump")
    assert_mentions(output, "values", "4 gradients of parameters", "agrees")

    w = {name: tensor.astype(np.float64) for name, tensor in model.weights.items()}
    hidden = model.data["x"][:8] @ w["hidden.weight"].T + w["hidden.bias"]
    act = np.tanh(hidden)
    powers = np.exp(act @ w["head.weight"].T + w["head.bias"])
    slope = (powers / powers.sum(1, keepdims=True) - np.eye(3)[model.data["label"][:8]]) / 8
    d_act = slope @ w["head.weight"]
    by_row = {"hidden": hidden, "act": act, "d.act": d_act, "d.hidden": d_act * (1 - act**2)}
    wanted = {name: rows.reshape(2, 4, 7) for name, rows in by_row.items()}
    wanted |= {"head.weight": w["head.weight"], "d.head.weight": slope.T @ act}
    dumped = tensor_files.load(tmp_path / "dump")
    assert {n: t.shape for n, t in dumped.items()} == {n: t.shape for n, t in wanted.items()}
    for name, tensor in wanted.items():
        np.testing.assert_allclose(dumped[name], tensor, rtol=1e-4, atol=1e-6, err_msg=name)


def test_verify_finds_a_planted_difference(tmp_path):
    model = classifier()
    stages = compile_model(model, tmp_path, "--cuts", "act", "--schedule", "pipedream")
    plant(stages.folder / "stage0.c", r"rt_tanh\((\w+)\)", r"rt_tanh(1.01F * \1)")
    output = verify(stages, model, "--steps", 3, status=1)
    assert_mentions(output, "pipedream does not flush", "'hidden.weight' differs", "layout differs")


def test_verify_a_model_that_only_predicts(tmp_path):
    model = branches()
    stages = compile_model(model, tmp_path)
    assert_mentions(verify(stages, model, "--dump", "first"), "1 predictions", "agrees")
    first = model.data["x"] @ model.weights["first.weight"].T + model.weights["first.bias"]
    dumped = tensor_files.load(stages.folder / "dump.safetensors")
    np.testing.assert_allclose(dumped["first"], first[None], rtol=1e-4, atol=1e-6)


@pytest.mark.full
@pytest.mark.parametrize(
    ("case", "layout"),
    [
        ("tied_transformer", "--stages 2 --schedule zb-v --replicas 2"),
        ("resnet_hybrid", "--stages 3 --schedule pipedream --recompute always --optimizer adam"),
        ("gpipe_data_parallel", "--stages 2 --replicas 2 --sync-batchnorm"),
        ("inplace_hazards", "--cuts gate,two"),
        ("awkward_names", "--cuts a/b,main"),
    ],
)
def test_cases_verify_and_pass_the_checks(case, layout, tmp_path):
    stages = Stages(CASES / case / "model.json", tmp_path, *layout.split())
    words = [f"--{part}={CASES / case / part}.safetensors" for part in ("data", "init")]
    output = pipecc("verify", stages.folder, *words)
    assert "agrees" in output and ("2 replicas too" in output) == ("sync" in layout)
    pipecc("run", stages.folder, *words, "--steps", 2, "--debug")


def test_refusals(tmp_path):
    model = classifier()
    stages = compile_model(model, tmp_path)
    assert_mentions(verify(stages, model, "--dump", "hiden", status=1), "did you mean 'hidden'")
    assert_mentions(verify(stages, model, "--stages", 3, status=2), "fixed when")
    assert_mentions(verify(stages, model, "--tolerance", 0, status=2), "above 0")
    assert_mentions(verify(stages, model, "--data", "-", status=2), "needs a file")
    own = "--dump", "act", "-o", tmp_path / "model.json"
    assert_mentions(verify(stages, model, *own, status=1), "will not replace")
    model.spec["nodes"][1]["op"] = "Relu"
    model.write(tmp_path / "model.json")
    for output in (verify(stages, model, status=1), debug(stages, model)):
        assert_mentions(output, "model.json or pipecc has changed", "compile the model again")


@pytest.mark.parametrize(
    ("words", "nearest"),
    [
        ("trian model.json", "train"),
        ("verfy stages", "verify"),
        ("model.json --replica 2", "--replicas"),
        ("run stages --profil", "--profile"),
        ("verify stages --tolerence 1", "--tolerance"),
        ("model.json --dump-ir=fues", "fuse"),
        ("model.json --dump fuse", "--dump-ir"),
        ("model.json --schedule pipedrem", "pipedream"),
        ("model.json --recompute alway", "always"),
        ("model.json --optimizer adamm", "adam"),
    ],
)
def test_misspelt_words_suggest_the_nearest(words, nearest):
    assert f"did you mean '{nearest}'?" in pipecc(*words.split(), status=2)


@needs_toolkit
@pytest.mark.full
def test_checks_on_a_gpu(tmp_path):
    model = fragile()
    model.constant("table", model.normal(100, 3))
    model.node("Gather", ["table", model.rows("row", model.rng.integers(100, size=16))], "taken")
    model.spec["outputs"].append("taken")
    stages = compile_model(model, tmp_path, *CUDA, "--cuts", "act")
    with machine(devices=2):
        assert_mentions(verify(stages, model), "agrees")
        taken = stages.predict(model.data, model.weights, "--profile")["taken"]
        model.data["under"][14, 3] = -1
        assert_mentions(debug(stages, model), "node 'root' (Sqrt) produced NaN", "step 2")
    table = np.float32(model.spec["constants"]["table"]["values"]).reshape(100, 3)
    np.testing.assert_array_equal(taken, table[model.data["row"]])


@pytest.mark.full
def test_checks_and_profile_under_mpi(mpi, stages, here):
    model = fragile()
    assert_mentions(
        debug(stages, model, *here, "--profile", status=0), "over 2 processes", "scores"
    )
    model.data["under"][14, 3] = -1
    assert_mentions(debug(stages, model, *here), "node 'root' (Sqrt) produced NaN")
