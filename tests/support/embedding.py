"""A model's library, driven through embedding_host.c in a process of its own."""

import ast
import contextlib
import os
import re
import select
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from support import tensor_files
from support.command import ENVIRONMENT, HANG_SECONDS, PIPECC, ROOT, call

REFUSED, BROKEN = 1, 2
TYPES = ["float32", "int32", "int64", "bool"]
COMPILER = os.environ.get("CC", "cc")


def build_host(folder):
    package = (PIPECC.parent / "pipeccConfig.cmake").read_text()
    sanitizers = re.findall(r"-f[^;\"]+", re.search(r"PIPECC_LINK_FLAGS .*", package)[0])
    source = Path(__file__).with_name("embedding_host.c")
    flags = ["-D_GNU_SOURCE", "-fopenmp", f"-I{ROOT}", *sanitizers]
    call(COMPILER, *flags, source, "-o", folder / "host", "-ldl", "-lm")
    return folder / "host"


def build_library(stages):
    build = stages.folder / "build"
    call("cmake", "-S", stages.folder, "-B", build)
    call("cmake", "--build", build, "--target", "pipecc_model")
    return build / "libpipecc_model.so"


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status, self.message = status, message


class Host:
    """Arrays are by name. A tuple (type, count, file) stands for one that NumPy could not make."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def ask(self, *words):
        line = "\t".join("NULL" if word is None else str(word) for word in words)
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        assert select.select([self.process.stdout], [], [], HANG_SECONDS)[0], f"{words[0]} hangs"
        answer = self.process.stdout.readline()
        match = re.fullmatch(r"(\d)\t(.*)\n", answer)
        assert match, f"the library printed or died: {answer}{self.process.communicate()[0]}"
        if match[1] != "0":
            raise Failure(int(match[1]), match[2])
        return match[2]

    def words_for(self, arrays, stem):
        yield len(arrays)
        for index, (name, array) in enumerate(arrays.items()):
            if isinstance(array, np.ndarray):
                path = self.folder / f"{stem}{index}"
                path.write_bytes(array.tobytes())
                array = TYPES.index(array.dtype.name), array.size, path
            yield from (name, *array)

    def create(self, seed=0, threads=1):
        self.ask("create", seed, threads)

    def describe(self):
        return ast.literal_eval(self.ask("describe"))

    def load(self, weights):
        self.ask("load", tensor_files.save(self.folder / "init.safetensors", weights))

    def weights(self):
        self.ask("save", self.folder / "saved.safetensors")
        return tensor_files.load(self.folder / "saved.safetensors")

    def step(self, inputs):
        return float.fromhex(self.ask("step", *self.words_for(inputs, "input")))

    def predict(self, rows, inputs, like):
        blank = {name: np.zeros_like(array) for name, array in like.items()}
        self.ask(
            "predict", rows, *self.words_for(inputs, "input"), *self.words_for(blank, "output")
        )
        return {
            name: np.fromfile(self.folder / f"output{index}", array.dtype).reshape(array.shape)
            for index, (name, array) in enumerate(like.items())
        }

    def stages(self):
        """The ids of the processes that the library has started."""
        return sorted(
            int(path.parent.name)
            for path in Path("/proc").glob("[0-9]*/stat")
            if process_status(path.parent.name)[1] == self.process.pid
        )


def process_status(pid):
    """Its state's letter and its parent; X and 0 once it is gone."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
    except OSError:
        return "X", 0
    return state, int(parent)


@contextlib.contextmanager
def hosting(program, library, **variables):
    """Unless it was killed, the host must end well, and with nothing printed: no leak either."""
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [program, library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=ENVIRONMENT | variables,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Host(process, Path(folder))
            if process.returncode != -signal.SIGKILL:
                assert (process.communicate(timeout=HANG_SECONDS)[0], process.returncode) == ("", 0)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
