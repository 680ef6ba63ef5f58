"""What "equal to rounding" means, and loose matching of messages."""

import re

import numpy as np

CHANGE_TOLERANCE = 2e-3  # of how far training moved the tensor
ROUNDING = 2e-6  # of the tensor's own size
LOSS_TOLERANCE = 2e-4
VALUE_TOLERANCE = 2e-5  # of the element's size plus that of a typical one


def assert_same_losses(got, want):
    assert np.isfinite(want).all()
    assert len(got) == len(want)
    np.testing.assert_allclose(got, want, rtol=LOSS_TOLERANCE, atol=LOSS_TOLERANCE)


def assert_same_training(got, want, init):
    assert_same_losses(got.losses, want.losses)
    assert got.weights.keys() == want.weights.keys()
    for name, tensor in want.weights.items():
        tensor = np.asarray(tensor, np.float64)
        assert got.weights[name].shape == tensor.shape, name
        error = np.linalg.norm(got.weights[name] - tensor)
        change = np.linalg.norm(init[name] - tensor)
        allowed = CHANGE_TOLERANCE * change + ROUNDING * (np.linalg.norm(tensor) + tensor.size**0.5)
        assert error <= allowed, (
            f"{name!r} is off by {error:.3g}; training moved it by {change:.3g}"
        )


def assert_same_values(got, want, name, tolerance=VALUE_TOLERANCE):
    assert got.shape == want.shape, name
    if want.dtype.kind != "f":
        assert got.dtype == want.dtype, name
        np.testing.assert_array_equal(got, want, err_msg=name)
        return
    assert got.dtype.kind == "f", name
    sizes = np.abs(want[np.isfinite(want)])
    typical = max(1, np.median(sizes)) if sizes.size else 1
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * typical, err_msg=name)


def same_bits(one, other):
    return one.keys() == other.keys() and all(one[n].tobytes() == other[n].tobytes() for n in one)


def assert_same_run(got, want):
    assert same_bits(got.weights, want.weights) and got.losses == want.losses


def assert_mentions(output, *words):
    """Each word stands on its own, outside the folder names of any path."""
    text = re.sub(r"/[^\s'\"]*/", " ", output)
    for word in map(str, words):
        assert re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text), f"no {word!r} in:\n{output}"
