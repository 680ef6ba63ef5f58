"""What a run measures: its trace, its summary, and the times that `pipecc profile` writes."""

import json
import math
import re
import signal
import time
from collections import Counter
from itertools import pairwise

import pytest

from support import tensor_files
from support.command import PIPECC, call, finish, pipecc, started
from support.compare import assert_mentions, same_bits
from support.model import Model, classifier
from support.stages import compile_model

pytestmark = pytest.mark.xdist_group("trace")

NAME = 'a "model" \\ with\ntwo lines, größe→ %s'
TRACKS = ["stage 0, replica 0", "stage 0, replica 1", "stage 1, replica 0"]
STEPS = 3


@pytest.fixture(scope="module")
def model():
    model = classifier()
    model.spec["name"] = NAME
    return model


@pytest.fixture(scope="module")
def stages(model, tmp_path_factory):
    layout = "--cuts", "act", "--replicas", "2,1", "--schedule", "gpipe", "--microbatch", 2
    return compile_model(model, tmp_path_factory.mktemp("trace"), *layout, "--recompute", "always")


def read_tracks(path):
    """The model's name, and each track's slices by the track's name."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {e.get("tid"): e["args"]["name"] for e in events if e["ph"] == "M"}
    title = names.pop(None)
    slices = [event for event in events if event["ph"] == "X"]
    return title, {name: [s for s in slices if s["tid"] == tid] for tid, name in names.items()}


def runs_of(track, name):
    return [(s["args"]["step"], s["args"]["microbatch"]) for s in track if s["name"] == name]


@pytest.fixture(scope="module")
def traced(stages, model):
    path = stages.folder.parent / "trace.json"
    path.write_text("an earlier trace")
    return stages.train(model.data, model.weights, "--steps", STEPS, "--trace", path), path


def test_trace_has_every_action_on_its_own_track(traced):
    title, tracks = read_tracks(traced[1])
    assert title == NAME
    assert list(tracks) == TRACKS
    for name, microbatches in zip(TRACKS, [(0, 2), (1, 3), (0, 1, 2, 3)], strict=True):
        wanted = [(step + 1, m) for step in range(STEPS) for m in microbatches]
        assert runs_of(tracks[name], "forward") == runs_of(tracks[name], "backward") == wanted
        assert Counter(s["name"] for s in tracks[name])["update"] == STEPS
    first, last = ({s["name"].split()[0] for s in tracks[name]} for name in TRACKS[::2])
    assert {"reduce", "gather"} <= first - last and "report" in first & last
    assert runs_of(tracks[TRACKS[2]], "forward again")


def test_waits_fill_the_gaps(traced):
    _, tracks = read_tracks(traced[1])
    for track in tracks.values():
        assert all(a["ts"] + a["dur"] == b["ts"] for a, b in pairwise(track))
        assert all(s["dur"] >= 0 for s in track)
    waits = {s["name"] for s in tracks[TRACKS[0]] if s["cat"] == "wait"}
    assert waits == {"wait for a message", "wait for room to send", "wait for the group"}


def test_tracks_share_a_clock(traced):
    _, tracks = read_tracks(traced[1])
    starts = [
        {tuple(s["args"].values()): s["ts"] for s in track if s["name"] == "forward"}
        for track in (tracks[TRACKS[0]] + tracks[TRACKS[1]], tracks[TRACKS[2]])
    ]
    assert all(starts[0][key] <= start for key, start in starts[1].items())


def test_summary_is_given_without_a_trace_too(traced, stages, model):
    plain = stages.train(model.data, model.weights, "--steps", STEPS)
    summary = r"a step took [\d.]+ m?s \(predicted [\d.]+ m?s\), with \d+% idle \(predicted \d+%\)"
    assert len(re.findall(summary, plain.output)) == len(re.findall(summary, traced[0].output)) == 1
    assert same_bits(plain.weights, traced[0].weights)


def test_long_run_keeps_its_first_steps(stages, model, tmp_path):
    path = tmp_path / "trace.json"
    _, words = stages.new_run(model.data, model.weights)
    output = pipecc(*words, "--steps", 4000, "--trace", path, "--save", tmp_path / "saved")
    kept = int(re.search(r"a trace of the first (\d+) steps", output)[1])
    assert 100 < kept < 4000
    text = path.read_bytes()
    assert text.count(b'"name":"update"') == kept * len(TRACKS)
    assert len(text) < 50e6 and text.endswith(b"]}\n")


def test_trace_spares_other_files(stages, model):
    files, words = stages.new_run(model.data, model.weights)
    data = files / "data.safetensors"
    before = data.read_bytes()
    assert_mentions(pipecc(*words, "--trace", data, status=1), "--trace", "--data")
    assert data.read_bytes() == before
    assert_mentions(pipecc(*words, "--trace", files / "no" / "trace", status=1), "cannot write")
    best = "--eval-data", data, "--eval-every", 1, "--save-best", files / "best"
    output = pipecc(*words, *best, "--trace", files / "best", status=1)
    assert "--trace and --save-best name the same file" in output


def fussy_model():
    """It needs indices in range, and its loss is NaN on any data."""
    model = Model(batch=8, microbatch=2)
    model.rows("x", model.normal(8, 16))
    model.rows("word", model.rng.integers(2, size=8))
    model.node("Gather", [model.parameter("table", model.normal(2, 16)), "word"], "embedded")
    model.node("Add", [model.linear("x", NAME, 16, 16), "embedded"], "sum")
    model.node("Neg", ["x"], "unused")
    model.node("Sqrt", [model.node("Sub", [model.node("Tanh", ["sum"], "act"), 2.0], "low")], "nan")
    model.squared_loss("nan", model.whole("target", model.normal(16)))
    model.spec["pipeline"] = {"cuts": ["sum"], "replicas": [2, 1]}
    return model


def profile(model, folder, *flags):
    scratch, path = folder / "scratch", folder / "times.json"
    scratch.mkdir()
    words = "profile", model.write(folder / "model.json"), "-o", path, *flags
    call(PIPECC, *words, env={"TMPDIR": str(scratch)})
    assert not list(scratch.iterdir())
    return json.loads(path.read_text())


def test_profile_times_every_node_and_the_link(tmp_path):
    model = fussy_model()
    written = profile(model, tmp_path, "--replicas", 2)
    assert written["profile"]["microbatch"] == 2 and written["profile"]["update"] > 0
    assert all(0 < written["within_host"][key] < math.inf for key in ("bandwidth", "latency"))
    nodes = written["profile"]["nodes"]
    assert list(nodes) == [node["outputs"][0] for node in model.spec["nodes"]]
    assert nodes["unused"] == {"forward": 0, "backward": 0}
    for name in ("embedded", NAME, "act", "nan"):
        assert nodes[name]["forward"] > 0 and nodes[name]["backward"] > 0, name


def test_profile_of_one_process_has_no_link(model, tmp_path):
    data = tensor_files.save(tmp_path / "data.safetensors", model.data)
    written = profile(model, tmp_path, "--replicas", 1, "--data", data)
    assert list(written) == ["doc", "profile"]


def test_interrupted_profile_leaves_nothing(model, tmp_path):
    source = model.write(tmp_path / "model.json")
    words = "profile", source, "-o", tmp_path / "times.json", "--steps", 100000
    with started(PIPECC, *words, env={"TMPDIR": str(tmp_path)}) as run:
        while run.poll() is None and not list(tmp_path.glob("pipecc-*/data.safetensors")):
            time.sleep(0.001)
        run.send_signal(signal.SIGTERM)
        finish(run, status=128 + signal.SIGTERM)
    assert not (tmp_path / "times.json").exists()
    assert not list(tmp_path.glob("pipecc-*/data.safetensors"))


def test_profile_refusals(model, tmp_path):
    source = model.write(tmp_path / "model.json")
    assert_mentions(pipecc("profile", source, status=2), "-o FILE.json")
    assert_mentions(pipecc("profile", source, "-o", "x", "--save", "y", status=2), "--save")
    assert_mentions(pipecc("profile", source, "-o", source, status=1), "will not replace")


def read_profile(output):
    """The rows of the table of nodes, those of the table of operators, and the totals."""
    *_, nodes, operators, totals, _ = output.split("\n\n")

    def rows(table):
        head, *lines = table.splitlines()
        edge = head.index("phase")
        names = ["ms", "share", "runs", "gflops", "of flops", "gb", "of gb"]
        ends = [0, 10, 17, 24, 33, 39, 48, 54]
        return [
            {n: line[a:b].strip(" %") for n, (a, b) in zip(names, pairwise(ends), strict=True)}
            | dict(zip(head[edge:].split(), re.split(r"  +", line[edge:]), strict=True))
            for line in lines
            if not line.endswith(" more")
        ]

    parts = {name: float(ms) for ms, name in re.findall(r"([\d.]+) +[\d.]+%  (\w+)", totals)}
    return rows(nodes), rows(operators), parts


def test_run_profile_names_nodes_and_adds_up(stages, model, traced):
    run = stages.train(model.data, model.weights, "--steps", STEPS, "--profile")
    assert same_bits(run.weights, traced[0].weights)
    assert re.search(r"ceilings of a process: [\d.]+ GFLOP/s .*, [\d.]+ GB/s", run.output)
    nodes, operators, totals = read_profile(run.output)
    times = [float(row["ms"]) for row in nodes]
    assert times == sorted(times, reverse=True)
    products = {(r["node"], r["phase"], r["stage"]): r for r in nodes if r["gflops"]}
    assert set(products) == {
        (node, phase, stage)
        for node, stage in [("hidden", "0"), ("logits", "1")]
        for phase in ("forward", "backward")
    }
    first = products["hidden", "forward", "0"]
    assert first["shapes"].startswith("[2,5] [5,7]") and first["of flops"] and first["of gb"]
    # Four microbatches over two replicas, and each forward is replayed.
    assert first["runs"] == "8" and products["hidden", "backward", "0"]["runs"] == "4"
    assert list(totals) == ["nodes", "update", "exchange", "idle", "other", "in"]
    assert min(totals.values()) > 0
    assert 2 * totals["in"] == pytest.approx(sum(totals.values()), abs=0.005)
    listed = sum(float(row["ms"]) for row in operators)
    assert listed == pytest.approx(totals["nodes"] + totals["update"], abs=0.001 * len(operators))


def test_run_profile_of_prediction(stages, model):
    files, words = stages.new_run(model.data, model.weights)
    nodes, _, totals = read_profile(pipecc(*words, "--predict", files / "out", "--profile"))
    assert {row["phase"] for row in nodes} == {"forward"} and totals["update"] == 0
    assert {row["node"] for row in nodes if row["gflops"]} == {"hidden", "logits"}


def test_run_profile_refuses_the_marks_of_other_stages(stages, model):
    marks = stages.folder / "marks.tsv"
    own = marks.read_text()
    _, words = stages.new_run(model.data, model.weights)
    for text in ("0" * 16 + own[16:], own + "0\t7\t0\t1\t1\ta\tb\tc\td\n", own + "0\t0\n"):
        marks.write_text(text)
        output = pipecc(*words, "--profile", status=1)
        marks.write_text(own)
        assert_mentions(output, "marks.tsv", "compile the model again")
