"""Sweeps, of which `make test` runs a part and `make test-full` all."""

import pytest


def sample(values, chosen):
    """As parameters, of which `make test` runs only the chosen."""
    return [pytest.param(v, marks=[] if v in chosen else [pytest.mark.full]) for v in values]
