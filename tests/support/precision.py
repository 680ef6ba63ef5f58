"""How far results in a lower precision may lie from those in float32."""

import numpy as np

ROUNDOFF = {"tf32": 2.0**-11, "bf16": 2.0**-8}


def relative_errors(got, want):
    """By the norm, where roundings add up at worst. Operands are of order 1, even if a sum is 0."""
    for name, values in want.items():
        finite = np.isfinite(values)
        np.testing.assert_array_equal(got[name][~finite], values[~finite], err_msg=name)
        size = max(np.linalg.norm(values[finite]), finite.sum() ** 0.5, 1)
        yield name, np.linalg.norm(got[name][finite] - values[finite]) / size


def flat(weights, names):
    return np.concatenate([weights[name].ravel() for name in names], dtype=np.float64)


def assert_near_training(got, want, init, precision):
    """No path through the cases rounds over 64 times, so values drift by 8 roundoffs at most.

    That share of the ReLUs may flip, which moves a gradient by the share's square root.
    """
    drift = 8 * ROUNDOFF[precision]
    np.testing.assert_allclose(got.losses, want.losses, rtol=drift, atol=drift)
    ours, theirs, start = (flat(w, want.weights) for w in (got.weights, want.weights, init))
    assert np.linalg.norm(ours - theirs) <= drift**0.5 * np.linalg.norm(theirs - start)
