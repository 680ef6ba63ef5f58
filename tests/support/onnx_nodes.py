"""ONNX's own tests of single nodes, which the installed package makes on demand."""

import functools
import warnings

from onnx.backend.test.loader import load_model_tests

NEWEST_OPSET = 25


@functools.cache
def node_tests():
    """Each is in its operator's latest version, so those past pipecc's are tried as its newest."""
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    for case in cases:
        for opset in case.model.opset_import:
            if not opset.domain:
                opset.version = min(opset.version, NEWEST_OPSET)
    return cases
