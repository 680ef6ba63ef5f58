"""Data in the forms that people keep it. The same rows train the same bits in any of them."""

import io
import os
import zipfile

import numpy as np
import pytest

from support import tensor_files
from support.command import PIPECC, finish, pipecc, started
from support.compare import assert_mentions, same_bits
from support.model import Model, classifier
from support.processes import await_in_run, logged_lines
from support.stages import compile_model

pytestmark = pytest.mark.xdist_group("data_files")

ROWS = 27
X = np.random.default_rng(0).integers(4, size=(ROWS, 5)).astype(np.float32)  # exact in any type
LABEL = np.random.default_rng(1).integers(3, size=ROWS)
LENGTH = 4


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_model(classifier(), tmp_path_factory.mktemp("data"), "--cuts", "act")


@pytest.fixture(autouse=True)
def in_awkward_folder(tmp_path, monkeypatch):
    (tmp_path / "mes données").mkdir()
    monkeypatch.chdir(tmp_path / "mes données")


def data_flags(origins):
    return [word for origin in origins for word in ("--data", origin)]


def train(stages, *origins):
    return stages.train(None, None, "--epochs", 2, *data_flags(origins), shuffle=True).weights


def refusal(stages, *origins, flags=()):
    return pipecc("run", stages.folder, *data_flags(origins), *flags, status=1)


@pytest.fixture(scope="module")
def wanted(stages):
    return stages.train({"x": X, "label": LABEL}, None, "--epochs", 2, shuffle=True).weights


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def write(name, blob):
    with open(name, "wb") as file:
        file.write(blob)


def npy_files(x, label, version=None):
    write("x.npy", npy(x, version))
    write("y.npy", npy(label, version))
    return "x.npy", "label=y.npy"


def npz(save):
    save("set.npz", x=X, label=LABEL, notes=np.array(["not", "numbers"]))
    return ["set.npz"]


def npz_with_other_names():
    np.savez("a:b.npz", x_train=X, y_train=LABEL, x_test=X[:3])
    return "x=a:b.npz:x_train", "label=a:b.npz:y_train"


def zip64():
    """With the limit lowered, every size and offset goes into the zip64 records."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        with zipfile.ZipFile("set.npz", "w") as archive:
            archive.writestr("x.npy", npy(X), zipfile.ZIP_DEFLATED)
            archive.writestr("label.npy", npy(LABEL))
            archive.comment = b"a comment"
    return ["set.npz"]


def mixed_shards():
    os.mkdir("set")
    np.savez("set/part-2.npz", x=X[:5].astype(np.uint8), label=LABEL[:5])
    np.savez_compressed("set/part-9.npz", x=X[:0], label=LABEL[:0])
    write("set/part-10.safetensors", tensor_files.encode({"x": X[5:], "label": LABEL[5:]}))
    write("set/README.md", b"Not a shard.")
    write("set/._part-2.npz", b"What macOS leaves behind.")
    return ["set"]


def npy_shards():
    os.mkdir("set")
    for i, part in enumerate(np.array_split(X, 12)):
        np.save(f"set/x-{i}.npy", part)
    np.save("set/label.npy", LABEL)
    return ["set/"]


def pattern():
    for i, rows in enumerate(np.array_split(np.arange(ROWS), 3)):
        np.savez(f"train{i}.npz", x=X[rows], label=LABEL[rows])
    np.savez("test0.npz", x=X, label=LABEL)
    return ["train*.npz"]


FORMS = {
    "npy": lambda: npy_files(X, LABEL),
    "version 3": lambda: npy_files(X, LABEL, (3, 0)),
    "uint8 and int32": lambda: npy_files(X.astype(np.uint8), LABEL.astype(np.int32)),
    "float64": lambda: npy_files(X.astype(np.float64), LABEL.astype(np.float64)),
    "float16 and a column": lambda: npy_files(X.astype(np.float16), LABEL[:, None]),
    "big-endian Fortran": lambda: npy_files(np.asfortranarray(X, ">f4"), LABEL.astype(">i2")),
    "npz": lambda: npz(np.savez),
    "deflated npz": lambda: npz(np.savez_compressed),
    "npz with other names": npz_with_other_names,
    "zip64": zip64,
    "mixed shards": mixed_shards,
    "npy shards": npy_shards,
    "pattern": pattern,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_trains_the_same_bits(stages, wanted, form):
    assert same_bits(train(stages, *FORMS[form]()), wanted)


def test_rows_in_order_run_across_shards(stages):
    got = stages.predict(None, None, *data_flags(npy_shards()))
    assert same_bits(got, stages.predict({"x": X}, None))


def test_weights_of_any_real_type_are_loaded_by_value(stages):
    init = {n: np.round(w * 32) / 32 for n, w in classifier().weights.items()}
    as_bf16 = (init["head.weight"].view(np.uint32) >> 16).astype(np.uint16).view("V2")
    given = init | {
        "hidden.weight": init["hidden.weight"].astype(np.float16),
        "hidden.bias": init["hidden.bias"].astype(np.float64),
        "head.weight": as_bf16,
    }
    assert same_bits(stages.train(None, given, "--steps", 0).weights, init)


# ---- Refusals ----


@pytest.mark.parametrize(
    "blob, words",
    [
        (npy(LABEL + 0.5), ["cannot hold", "element 0"]),
        (npy(np.full(ROWS, 2**63, np.uint64)), ["cannot hold", 2**63]),
        (npy(LABEL)[:-1], ["cut short"]),
        (npy(LABEL)[:40], ["cut short"]),
        (npy(LABEL) * 2, ["more"]),
        (npy(LABEL.astype(object)), ["Python objects"]),
        (npy(LABEL.astype(np.complex64)), ["c8"]),
        (npy(LABEL[:-1]), [ROWS, ROWS - 1]),
        (b"version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
        (LABEL.tobytes(), ["label=y.npy:uint16"]),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, list) else "",
)
def test_bad_labels_are_named(stages, blob, words):
    origins = npy_files(X, LABEL)
    write("y.npy", blob)
    assert_mentions(refusal(stages, *origins), "y.npy", *words)


def test_damaged_archives_are_named(stages):
    npz(np.savez_compressed)
    with open("set.npz", "rb") as file:
        blob = file.read()
    write("set.npz", blob[:-30])
    assert_mentions(refusal(stages, "set.npz"), "set.npz", "cut short")
    write("set.npz", blob[:150] + bytes([blob[150] ^ 1]) + blob[151:])
    assert_mentions(refusal(stages, "set.npz"), "set.npz", "x", "damaged")


def test_misspelt_names_get_the_nearest(stages):
    np.savez("set.npz", x=X, labels=LABEL)
    np.save("lable.npy", LABEL)
    assert "did you mean 'labels'?" in refusal(stages, "set.npz")
    assert "did you mean 'labels'?" in refusal(stages, "label=set.npz:lables")
    assert "did you mean 'label'?" in refusal(stages, "lable.npy")
    assert "did you mean 'label'?" in refusal(stages, "lable=lable.npy")


def test_shard_with_no_input_is_not_passed_over(stages):
    mixed_shards()
    np.savez("set/part-3.npz", images=X)
    assert_mentions(refusal(stages, "set"), "set/part-3.npz", "images")


def test_outputs_never_replace_a_shard(stages):
    words = "run", stages.folder, *data_flags(mixed_shards())
    assert_mentions(pipecc(*words, "--save", "set/part-10.safetensors", status=1), "overwrite")


def test_file_truncated_during_a_run_is_named(stages, tmp_path):
    log = tmp_path / "log.jsonl"
    flags = data_flags(npy_files(np.tile(X, (100, 1)), np.tile(LABEL, 100)))
    with started(PIPECC, "run", stages.folder, *flags, "--steps", 10**8, "--log", log) as run:
        await_in_run(run, lambda: logged_lines(log))
        os.truncate("x.npy", 1000)
        assert_mentions(finish(run, 1), "x.npy", "cut short")


# ---- Tokens ----


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """Its outputs are the rows that it was given."""
    model = Model(batch=2, microbatch=2)
    for name in ("ids", "labels"):
        model.node("Neg", [model.rows(name, np.zeros((2, LENGTH), np.int64))], f"-{name}")
    model.spec["outputs"] = ["-ids", "-labels"]
    stages = compile_model(model, tmp_path_factory.mktemp("tokens"), "--stages", 1)

    def rows(*origins):
        outputs = stages.predict(None, None, *data_flags(origins))
        return (-outputs["-ids"]).tolist(), (-outputs["-labels"]).tolist()

    rows.stages = stages
    return rows


def sequences(*starts):
    return [list(range(start, start + LENGTH)) for start in starts]


def test_tokens_are_cut_into_sequences_with_the_next_as_labels(echo):
    np.arange(60000, 60012, dtype=np.uint16).tofile("train.bin")  # one short of three sequences
    assert echo("ids,labels=train.bin:uint16") == (sequences(60000, 60004), sequences(60001, 60005))
    same = sequences(60000, 60004, 60008)
    assert echo("ids=train.bin:uint16", "labels=train.bin:uint16") == (same, same)


def test_no_sequence_spans_two_shards(echo):
    os.mkdir("set")
    header = np.array([20240801, 7, 9] + [0] * 253, np.int32)
    np.arange(7, dtype=np.uint32).tofile("set/0.bin")
    write("set/1.bin", header.tobytes() + np.arange(100, 109, dtype=np.uint32).tobytes())
    assert echo("ids,labels=set:uint32") == (sequences(0, 100, 104), sequences(1, 101, 105))
    output = refusal(echo.stages, "ids,labels=set:uint16", flags=["--predict", "outputs"])
    assert_mentions(output, "set/1.bin", "another type")


def test_tokens_may_be_numpy_arrays_flat_or_in_rows(echo):
    np.save("flat.npy", np.arange(10))
    np.save("rows.npy", np.arange(10).reshape(2, LENGTH + 1))
    assert echo("ids,labels=flat.npy") == (sequences(0, 4), sequences(1, 5))
    assert echo("ids,labels=rows.npy") == (sequences(0, 5), sequences(1, 6))


def test_flat_rows_take_any_shape_of_their_size(echo):
    squares = np.arange(8).reshape(2, 2, 2)
    np.savez("set.npz", ids=np.asfortranarray(squares), labels=squares)
    assert echo("set.npz") == (sequences(0, 4), sequences(0, 4))
