"""The help, the man page and the completion agree with what the commands take."""

import json
import re
import shlex
import shutil

import pytest

from support import onnx_graph, tensor_files
from support.command import PIPECC, ROOT, call, pipecc
from support.model import classifier
from support.stages import compile_model
from support.sweeps import sample

COMMANDS = ["", *re.findall(r"^ +pipecc ([a-z]+) ", pipecc("--help"), re.M)]
MAN_PAGE = pipecc("--man-page").replace("\\-", "-")


def help_of(command):
    return pipecc(*command.split(), "--help")


def flags_in(text):
    return set(re.findall(r"^  (--?[a-z-]+)", text, re.M))


FLAGS = {command: flags_in(help_of(command)) for command in COMMANDS}
ALL_FLAGS = set().union(*FLAGS.values())


def examples_of(command):
    return re.findall(r"^  pipecc (.*)", help_of(command).partition("Examples:")[2], re.M)


def offered(*words):
    return [line.split("\t")[0] for line in pipecc("--complete", *words).splitlines()]


def test_version_is_the_changelogs_newest():
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert pipecc("--version") == pipecc("run", "--version") == f"pipecc {newest}\n"


def test_stages_of_another_version_are_refused(tmp_path):
    stages = compile_model(classifier(), tmp_path)
    assert f"pipecc {stages.plan['version']}\n" == pipecc("--version")
    (stages.folder / "plan.json").write_text(json.dumps(stages.plan | {"version": "0.1.9"}))
    said = pipecc("run", stages.folder, "--steps", 0, status=1)
    assert "0.1.9" in said and "compile the model again" in said


def test_each_command_shows_only_its_own():
    assert len(COMMANDS) == 7
    assert "--resume" in FLAGS["run"] - FLAGS[""] and "--cuts" in FLAGS[""] - FLAGS["run"]
    assert FLAGS["train"] == FLAGS["run"] | FLAGS[""] and not FLAGS["operators"]
    assert help_of("run") == pipecc("--help", "run") == pipecc("run", "stages", "-h")


@pytest.mark.parametrize("command", sample(COMMANDS, ["", "run", "verify"]))
def test_a_command_takes_the_flags_that_it_lists_and_no_others(command):
    misplaced = re.compile("is a flag of|is fixed when|takes no arguments|unknown flag")
    for flag in ALL_FLAGS:
        # The empty word ends the parsing, after the flag has been judged.
        said = pipecc(*command.split(), f"{flag}=1", "", status=2)
        assert bool(misplaced.search(said)) == (flag not in FLAGS[command]), (flag, said)


@pytest.mark.parametrize("command", COMMANDS)
def test_completion_and_man_page_agree_with_the_help(command):
    assert set(offered(*command.split(), "-")) == FLAGS[command] | {"--help", "--version"}
    assert FLAGS[command] <= set(re.findall(r"^\\fB(\S+?)\\fR", MAN_PAGE, re.M))
    assert examples_of(command)
    for example in examples_of(command):
        assert f"pipecc {example}\n" in MAN_PAGE


def test_the_manual_names_every_flag():
    manual = " ".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert not ALL_FLAGS - set(re.findall(r"--?[a-z][a-z-]*", manual))


def test_completion_of_values():
    assert offered("pr") == ["profile", ":files"]
    assert offered("m.json", "--target", "") == ["cpu", "cuda"]
    assert offered("run", "d", "--lr-decay", "c") == ["cosine"]
    assert offered("m.json", "--dump-ir=inp") == ["--dump-ir=inplace"]
    assert offered("run", "d", "--data", "") == offered("m.json", "--dump-ir", "") == [":files"]
    assert offered("run", "d", "--steps", "") == offered("run", "d", "--resume=") == []


@pytest.mark.parametrize(
    "line, word, wanted",
    [
        ("pipecc tr", "tr", ["train", "trips"]),
        ("pipecc run a\\ b --res", "--res", ["--resume", "--restarts"]),
        ("pipecc m.json --precision ", "", ["f32", "tf32", "bf16"]),
        ("pipecc m.json --precision=b", "b", ["bf16"]),
    ],
)
def test_bash_completion(line, word, wanted, tmp_path):
    (tmp_path / "trips").touch()
    script = (
        'cd "$1"; . "$2"; COMP_LINE=$3 COMP_POINT=${#3}; _pipecc "$4" "$5"; echo "${COMPREPLY[@]}"'
    )
    completion = ROOT / "share" / "completion" / "pipecc.bash"
    assert (
        call("bash", "-c", script, "", tmp_path, completion, line, PIPECC, word).split() == wanted
    )


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_completion():
    completion = ROOT / "share" / "completion" / "pipecc.fish"
    script = 'source $argv[1]; complete --do-complete "$argv[2] m.json --precision b"'
    assert call("fish", "--no-config", "-c", script, completion, PIPECC).split() == ["bf16"]


def test_the_examples_run(tmp_path):
    model = classifier(rows=64)
    model.write(tmp_path / "model.json")
    onnx_graph.save(onnx_graph.perceptron()[0], tmp_path)
    for name in ("train", "test"):
        tensor_files.save(tmp_path / f"{name}.safetensors", model.data)
    for command in COMMANDS:
        for example in examples_of(command):
            line = f"cd {shlex.quote(str(tmp_path))} && {shlex.quote(str(PIPECC))} {example}"
            call("bash", "-o", "pipefail", "-c", line)
    for made in ("outputs.safetensors", "stages/dump.safetensors", "plain.json", "times.json"):
        assert (tmp_path / made).is_file()
