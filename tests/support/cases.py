"""The models in cases/, each with its data, its layouts and PyTorch's float64 results."""

import json
from dataclasses import dataclass
from pathlib import Path

from support import tensor_files
from support.command import ROOT
from support.stages import Stages, Trained

CASES = ROOT / "tests" / "cases"


@dataclass
class Layout:
    """One of the `runs` of a case.json."""

    folder: Path
    flags: list
    result: str
    losses: list
    plan: dict  # what plan.json must say

    def tensors(self, name):
        return tensor_files.load(self.folder / f"{name}.safetensors")

    @property
    def init(self):
        return self.tensors("init")

    @property
    def want(self):
        return Trained(self.tensors(self.result), self.losses)

    def compile(self, folder, *flags):
        return Stages(self.folder / "model.json", folder / "stages", *self.flags, *flags)

    def train(self, stages):
        return stages.train(self.tensors("data"), self.init, "--steps", len(self.losses))

    def assert_plan(self, plan):
        for stage in plan["stages"]:
            for piece in {send.get("piece") for send in stage["sends"]}:
                order = [send["gradient"] for send in stage["sends"] if send.get("piece") == piece]
                assert order == sorted(order, reverse=True), "passthrough values must be sent last"
        for stage, most in zip(plan["stages"], self.plan.get("weight_versions_at_most", [])):
            assert stage["weight_versions"] <= most
        sent = {s["name"]: s["gradient"] for stage in plan["stages"] for s in stage["sends"]}
        for name, gradient in self.plan.get("send_gradient", {}).items():
            assert sent.get(name, False) == gradient, name
        rows = {row["node"]: row for row in plan.get("inplace", [])}
        for node, kept in self.plan.get("inplace_kept", {}).items():
            assert rows[node]["kept"] == kept, node
            assert rows[node]["reason"], node


def read_layouts():
    for path in sorted(CASES.glob("*/case.json")):
        case = json.loads(path.read_text())
        for index, run in enumerate(case["runs"]):
            losses = case["losses"][run["result"]]
            layout = Layout(path.parent, run["flags"], run["result"], losses, run.get("plan", {}))
            yield f"{path.parent.name}-{index}", layout


# By the case's name and the layout's position, such as "byol-2".
LAYOUTS = dict(read_layouts())
# Those that both targets also train in a lower precision.
NARROWED = [
    "byol-3",
    "gpipe_data_parallel-3",
    "odd_stages-4",
    "resnet_hybrid-4",
    "tied_transformer-3",
]
