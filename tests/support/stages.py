"""A folder of emitted stages, and runs of it."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import tensor_files
from support.command import pipecc


@dataclass
class Trained:
    weights: dict
    losses: list
    output: str = ""
    norms: list | None = None  # of the gradients


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def logged_losses(path):
    return [line["loss"] for line in read_log(path) if "loss" in line]


class Stages:
    def __init__(self, model_file, folder, *flags):
        self.folder = folder
        pipecc(model_file, "-o", folder, *flags)

    @property
    def plan(self):
        return json.loads((self.folder / "plan.json").read_text())

    def new_run(self, data, init):
        """A fresh folder for the files of one run, and the words that start that run."""
        files = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder.parent))
        words = ["run", self.folder]
        if data is not None:
            words += ["--data", tensor_files.save(files / "data.safetensors", data)]
        if init:
            words += ["--init", tensor_files.save(files / "init.safetensors", init)]
        return files, words

    def train(self, data, init, *flags, shuffle=False):
        files, words = self.new_run(data, init)
        saved, log = files / "saved.safetensors", files / "log.jsonl"
        order = [] if shuffle else ["--no-shuffle"]
        output = pipecc(*words, "--save", saved, "--log", log, *order, *flags)
        return Trained(tensor_files.load(saved), logged_losses(log), output)

    def predict(self, data, init, *flags):
        files, words = self.new_run(data, init)
        pipecc(*words, "--predict", files / "outputs.safetensors", *flags)
        return tensor_files.load(files / "outputs.safetensors")


def compile_model(model, folder, *flags):
    folder.mkdir(exist_ok=True)
    return Stages(model.write(folder / "model.json"), folder / "stages", *flags)


def emitted_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
