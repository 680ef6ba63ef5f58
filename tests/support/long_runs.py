"""A model with every kind of state, and runs of it that stop and go on."""

import json
from pathlib import Path

from support import tensor_files
from support.command import PIPECC, call
from support.model import Model
from support.stages import Trained, logged_losses

ADAM = {"type": "adamw", "lr": 0.01, "amsgrad": True}
ENDLESS = 10**9
CUTS = "--cuts", "first,second"
FLUSHING = *CUTS, "--replicas", "2,1,3", "--schedule", "1f1b"
STASHING = *CUTS, "--replicas", "1,2,3", "--schedule", "pipedream"  # delays of 2, 1 and 0


def stateful_model(optimizer=ADAM, activation="Tanh", width=6, dropout=0.2):
    """Dropout, running statistics, a tied layer and an average that after_step keeps.

    It has five steps to an epoch, and is cut at `first` and `second`.
    """
    model = Model(batch=8, microbatch=2, optimizer=optimizer)
    model.rows("x", model.normal(43, width))
    model.rows("label", model.rng.integers(width, size=43))
    hidden = model.linear("x", "in", width, width, layer="tied")
    hidden = model.node(
        "BatchNormalization", [hidden, *model.batch_norm_state("norm", width)], "normal"
    )
    hidden = model.node(activation, [hidden], "first")
    hidden = model.node("Dropout", [model.linear(hidden, "middle", width, width), dropout], "kept")
    average = model.buffer("average", model.normal(width))
    hidden = model.node("Tanh", [model.node("Add", [hidden, average], "shifted")], "second")
    logits = model.linear(
        model.linear(hidden, "last", width, width), "logits", width, width, "tied"
    )
    model.loss("SoftmaxCrossEntropyLoss", [logits, "label"])
    model.after_step("Mul", [average, 0.5], "halved", inplace=True)
    model.after_step("Add", ["halved", "middle.bias"], "averaged", inplace=True)
    return model


class Job:
    """The files of one training, which any number of runs may work on."""

    def __init__(self, stages, model, *flags, before=()):
        self.files, self.inputs = stages.new_run(model.data, model.weights)
        self.stages, self.flags, self.before = stages, flags, before
        self.folder = self.files / "checkpoints"
        self.log, self.saved = self.files / "log.jsonl", self.files / "saved.safetensors"

    def words(self, steps, *flags):
        return [
            *self.before, PIPECC, "run", self.stages.folder, *self.inputs[2:], "--threads", 1,
            "--steps", steps, "--checkpoint", self.folder, "--log", self.log, "--save", self.saved,
            *self.flags, *flags,
        ]  # fmt: skip

    def train(self, steps, *flags):
        output = call(*self.words(steps, *flags))
        return Trained(tensor_files.load(self.saved), logged_losses(self.log), output)

    def refusal(self, steps, *flags, status=1):
        return call(*self.words(steps, *flags), status=status)


def newest_step(folder):
    names = [path.name for path in folder.glob("step-*") if not path.suffix]
    return max((int(name.removeprefix("step-")) for name in names), default=0)


def manifest_of(checkpoint):
    return json.loads((checkpoint / "manifest.json").read_text())


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}
