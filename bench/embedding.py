#!/usr/bin/env python3
"""Time a step through a model's library against a step of `pipecc run`, on the same rows.

usage: embedding.py PIPECC STAGES [--steps N] [--rounds N]

The two take turns. Each figure is the median over the rounds of the mean step after a warm-up.
"""

import argparse
import ctypes
import statistics
import tempfile
import time
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from runs import output_of, step_times

TYPES = ["float32", "int32", "int64", "bool"]
BATCHES, WARM_UP = 4, 2
Arrays = dict[str, np.ndarray]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("row_axis", c_int),
        ("rank", c_int),
        ("dims", c_int64 * 8),
        ("count", c_int64),
    ]


class Model(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("batch", c_int64),
        ("learning_rate", c_double),
        ("counts", c_int * 3),
        ("step_inputs", POINTER(Tensor)),
    ]


class Input(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("type", c_int), ("values", c_void_p), ("count", c_int64)]


def open_library(stages: Path) -> ctypes.CDLL:
    output_of("cmake", "-S", stages, "-B", stages / "build")
    output_of("cmake", "--build", stages / "build", "--target", "pipecc_model")
    library = ctypes.CDLL(str(stages / "build" / "libpipecc_model.so"))
    library.pipecc_create.restype = c_void_p
    library.pipecc_model.restype = POINTER(Model)
    library.pipecc_last_error.restype = c_char_p
    return library


def create(library: ctypes.CDLL) -> c_void_p:
    handle = library.pipecc_create(c_uint64(0), 0)
    if not handle:
        raise SystemExit(library.pipecc_last_error().decode())
    return c_void_p(handle)


def draw_data(library: ctypes.CDLL) -> Arrays:
    """Numbers from 0 to 10, which suit any input that has rows."""
    handle, random = create(library), np.random.default_rng(0)
    model = library.pipecc_model(handle).contents
    data = {}
    for tensor in model.step_inputs[: model.counts[0]]:
        shape = BATCHES * model.batch, *tensor.dims[1 : tensor.rank]
        data[tensor.name.decode()] = (10 * random.random(shape)).astype(TYPES[tensor.type])
    library.pipecc_destroy(handle)
    return data


def inputs_of(data: Arrays, batch: int) -> ctypes.Array[Input]:
    inputs = (Input * len(data))()
    for index, (name, array) in enumerate(data.items()):
        rows = np.split(array, BATCHES)[batch]
        kind = TYPES.index(array.dtype.name)
        inputs[index] = Input(name.encode(), kind, rows.ctypes.data, rows.size)
    return inputs


def time_library(library: ctypes.CDLL, data: Arrays, steps: int) -> float:
    handle, batches = create(library), [inputs_of(data, batch) for batch in range(BATCHES)]
    library.pipecc_set_learning_rate(handle, c_double(1e-5))
    for step in range(WARM_UP + steps):
        if step == WARM_UP:
            start = time.perf_counter()
        if library.pipecc_step(handle, batches[step % BATCHES], len(data), None):
            raise SystemExit(library.pipecc_last_error().decode())
    seconds = time.perf_counter() - start
    library.pipecc_destroy(handle)
    return seconds / steps


def time_run(args: argparse.Namespace, folder: Path) -> float:
    files = "--data", folder / "data", "--save", folder / "weights", "--log", folder / "log"
    flags = "--no-shuffle", "--lr", 1e-5, "--steps", WARM_UP + args.steps
    output_of(args.pipecc, "run", args.stages, *files, *flags)
    return statistics.mean(step_times(folder / "log", WARM_UP))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("pipecc")
    parser.add_argument("stages", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    library = open_library(args.stages.resolve())
    data = draw_data(library)
    with tempfile.TemporaryDirectory() as folder:
        save_file(data, Path(folder) / "data")
        rounds = [
            (time_run(args, Path(folder)), time_library(library, data, args.steps))
            for _ in range(args.rounds)
        ]
    run, embedded = map(statistics.median, zip(*rounds))
    print(f"run {1e3 * run:.3f} ms, library {1e3 * embedded:.3f} ms: {embedded / run:.2f} times")


if __name__ == "__main__":
    main()
