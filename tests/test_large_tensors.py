"""Tensors of more than 2^31 elements. These tests need about 9 GiB of memory."""

import numpy as np
import pytest

from support.model import Model
from support.stages import compile_model

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("large")]

ROWS, WIDTH = 2**16 + 8, 2**15
PICKED = [0, 2**15, 2**16 - 1, 2**16, ROWS - 1]  # the last two lie wholly past element 2^31


def test_loops_and_calls_index_past_two_to_the_31(tmp_path):
    """A loop writes it; a gather, a product and a reduction read it. Small integers stay exact."""
    model = Model(batch=1, microbatch=1)
    down = model.rng.integers(8, size=(ROWS, 1)).astype(np.float32)
    across = model.rng.integers(8, size=(1, WIDTH)).astype(np.float32)
    weights = model.rng.integers(2, size=(WIDTH, 2)).astype(np.float32)
    vast = model.node("Max", [model.whole("down", down), model.whole("across", across)], "vast")
    model.spec["outputs"] = [
        model.node("Gather", [vast, model.whole("picked", np.array(PICKED))], "rows"),
        model.node("MatMul", [vast, model.whole("weights", weights)], "product"),
        model.node("ReduceSum", [vast, [0]], "sums", keepdims=0),
    ]
    stages = compile_model(model, tmp_path, "--stages", 1)
    assert stages.plan["stages"][0]["peak_bytes"] > 4 * 2**31
    got = stages.predict(model.data, None)

    kinds, kind_of = np.maximum(np.arange(8)[:, None], across), down[:, 0].astype(int)
    np.testing.assert_array_equal(got["rows"], kinds[kind_of[PICKED]])
    np.testing.assert_array_equal(got["product"], (kinds @ weights)[kind_of])
    np.testing.assert_array_equal(got["sums"], np.bincount(kind_of) @ kinds)


def test_data_past_two_to_the_32_is_read(tmp_path):
    """The file is sparse, so it takes little room."""
    width, rows = 2**20, 2**12 + 2
    data = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (rows, width))
    data[:, -1] = np.arange(rows) % 251
    data.flush()
    model = Model(batch=1, microbatch=1)
    model.rows("x", np.zeros((1, width), np.float32))
    model.spec["outputs"] = [model.node("Slice", ["x", [-1], [width], [1]], "last")]
    got = compile_model(model, tmp_path, "--stages", 1).predict(
        None, None, "--data", tmp_path / "x.npy"
    )
    np.testing.assert_array_equal(got["last"][:, 0], np.arange(rows) % 251)
