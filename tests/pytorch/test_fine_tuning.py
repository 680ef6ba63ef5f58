"""Runs docs/fine-tuning.md as it is written. It downloads a model."""

import re
import sys

import pytest

from support.command import PIPECC, ROOT, call

pytest.importorskip("transformers")


@pytest.mark.full
def test_pytorch_sees_the_loss_that_pipecc_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "pipecc").symlink_to(PIPECC)
    blocks = re.findall(
        r"```(python|sh)\n(.*?)```", (ROOT / "docs" / "fine-tuning.md").read_text(), re.DOTALL
    )
    output = "".join(
        call(sys.executable if kind == "python" else "sh", "-c", code) for kind, code in blocks
    )
    print(output)
    ours, theirs = map(float, re.findall(r"test loss ([\d.]+)", output))
    assert ours == pytest.approx(theirs, abs=2e-4)
