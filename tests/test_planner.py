"""The cost model's predictions, and the planner's choices. Nothing here is built or timed."""

import itertools
import json
import re

import numpy as np
import pytest

from support.command import ROOT, pipecc
from support.compare import assert_mentions
from support.stages import Stages

FLUSHING = ["1f1b", "zb-h1", "interleaved", "zb-v", "dualpipe-v", "eager-1f1b", "zb-h2", "gpipe"]
TWO_PIECES = {"interleaved", "zb-v", "dualpipe-v"}
FREE = {"bandwidth": 1e30, "latency": 0}
MODELS = ROOT / "models"


def write(path, content):
    path.write_text(json.dumps(content))
    return path


def products(folder, widths, microbatches):
    """A chain of products named 0, 1, ...; the last node is the loss."""
    names = ["x", *map(str, range(len(widths) - 1))]
    nodes = [
        {"op": "MatMul", "inputs": [x, f"w{y}"], "outputs": [y]} for x, y in zip(names, names[1:])
    ]
    nodes.append(
        {"op": "SoftmaxCrossEntropyLoss", "inputs": [names[-1], "label"], "outputs": ["loss"]}
    )
    return write(
        folder / "model.json",
        {
            "inputs": {"x": f"f32[batch,{widths[0]}]", "label": "i64[batch]"},
            "parameters": {
                f"w{i}": f"f32[{a},{b}]" for i, (a, b) in enumerate(zip(widths, widths[1:]))
            },
            "nodes": nodes,
            "loss": "loss",
            "train": {"batch": 64 * microbatches, "microbatch": 64},
        },
    )


def plan_of(file, folder, *flags):
    return Stages(file, folder / "stages", *flags).plan


def replicas_of(plan):
    return [stage["replicas"] for stage in plan["stages"]]


@pytest.mark.parametrize("p, m", [(2, 4), (3, 9), (4, 8), (4, 20), (7, 14)])
@pytest.mark.parametrize(
    "schedule, k", [("1f1b", 1), ("interleaved", 2), ("zb-h1", 3), ("zb-v", 6)]
)
def test_idle_share_with_equal_times(schedule, k, p, m, tmp_path):
    pieces = 2 * p if schedule in TWO_PIECES else p
    times = {str(i): {"forward": 1, "backward": 1, "weights": 1} for i in range(pieces)}
    cluster = {
        "device": {"bandwidth": 1e30, "launch": 0},
        "within_host": FREE,
        "profile": {"update": 0, "nodes": times},
    }
    flags = [
        "--cuts",
        ",".join(map(str, range(pieces - 1))),
        "--cluster",
        write(tmp_path / "cluster.json", cluster),
    ]
    plan = plan_of(
        products(tmp_path, [4] * (pieces + 1), m), tmp_path, "--schedule", schedule, *flags
    )
    assert plan["idle_share"] == pytest.approx((p - 1) / (k * m + p - 1))


def every_layout(n_nodes, workers):
    for schedule, n_stages in itertools.product(FLUSHING, range(1, workers + 1)):
        pieces = n_stages * (2 if schedule in TWO_PIECES else 1)
        for replicas in itertools.product(range(1, workers + 1), repeat=n_stages):
            for cuts in (
                itertools.combinations(range(n_nodes - 1), pieces - 1)
                if sum(replicas) == workers
                else []
            ):
                split = ["--cuts", ",".join(map(str, cuts))] if cuts else ["--stages", 1]
                yield ["--schedule", schedule, "--replicas", ",".join(map(str, replicas)), *split]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 12))]
)
def test_choice_equals_exhaustive_search(seed, tmp_path):
    rng = np.random.default_rng(seed)
    widths, workers = rng.choice([32, 256, 1024, 4096], 5), 3 + seed % 2
    file = products(tmp_path, widths, int(rng.integers(3, 9)))
    cluster = write(
        tmp_path / "cluster.json", {"within_host": {"bandwidth": 10 ** rng.uniform(8, 10)}}
    )
    flags = ["--cluster", cluster, "--memory", "1T"]
    best = min(
        plan_of(file, tmp_path, *flags, *layout)["step_seconds"]
        for layout in every_layout(5, workers)
    )
    chosen = plan_of(file, tmp_path, *flags, "--workers", workers)
    assert sum(replicas_of(chosen)) == workers
    assert chosen["step_seconds"] == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("model, stages", [("resnet50", 3), ("gpt2", 4)])
def test_auto_is_no_slower_than_any_named_schedule(model, stages, tmp_path):
    flags = f"--stages {stages} --replicas 1 --batch 16 --microbatch 2 --memory 1T".split()
    seconds = {
        name: plan_of(MODELS / f"{model}.json", tmp_path, *flags, "--schedule", name)[
            "step_seconds"
        ]
        for name in ["auto", *FLUSHING]
    }
    assert seconds["auto"] == min(seconds.values()) < seconds["1f1b"]


def test_slow_links_leave_vggs_classifier_unreplicated(tmp_path):
    def plan(cluster, microbatches):
        flags = f"--target cuda --workers 16 --microbatch 64 --batch {64 * microbatches}".split()
        return plan_of(
            MODELS / "vgg16.json", tmp_path, *flags, "--cluster", MODELS / "clusters" / cluster
        )

    for microbatches in (15, 30, 240):
        assert replicas_of(plan("a100-nvlink.json", microbatches)) == [16]
        slow = plan("v100-ethernet.json", microbatches)
        *convolutions, classifier = replicas_of(slow)
        assert min(convolutions) > 1 and (sum(convolutions), classifier) == (15, 1)
        assert re.match("features|flat", slow["stages"][-1]["pieces"][0]["first_node"])


def test_limit_is_met_or_the_least_memory_is_named(tmp_path):
    file, flags = MODELS / "resnet50.json", ["--workers", 4, "--batch", 32, "--microbatch", 4]
    refusal = pipecc(file, "-o", tmp_path / "stages", *flags, "--memory", "50M", status=1)
    least = int(re.search(r"--memory (\d+)M", refusal)[1])
    seconds = []
    for limit in (least, 2 * least, 100 * least):
        plan = plan_of(file, tmp_path, *flags, "--memory", f"{limit}M")
        assert max(stage["peak_bytes"] for stage in plan["stages"]) <= limit << 20
        seconds.append(plan["step_seconds"])
    assert seconds[0] > seconds[2] <= seconds[1]


def test_planner_never_changes_the_result(tmp_path):
    assert_mentions(
        pipecc(MODELS / "alexnet.json", "-o", tmp_path, "--workers", 4, status=1),
        "pipedream",
        "delay",
    )
    plan = plan_of(MODELS / "alexnet.json", tmp_path, "--workers", 4, "--schedule", "pipedream-2bw")
    assert [stage["weight_versions"] for stage in plan["stages"]] == [2] * len(plan["stages"])
    flags = ["--workers", 6, "--sync-batchnorm", "--replicas", 2, "--batch", 16, "--microbatch", 2]
    plan = plan_of(MODELS / "resnet50.json", tmp_path, *flags)
    assert (replicas_of(plan), plan["batch"], plan["microbatch"]) == ([2, 2, 2], 16, 2)


@pytest.mark.parametrize(
    "cluster, words",
    [
        ({"device": {"flop": 1}}, ["flop", "flops"]),
        ({"within_host": {"bandwidth": 0}}, ["bandwidth"]),
        ({"profile": {"nodes": {"elsewhere": {"forward": 1}}}}, ["elsewhere"]),
    ],
)
def test_bad_cluster_file(cluster, words, tmp_path):
    flags = ["--cluster", write(tmp_path / "cluster.json", cluster)]
    assert_mentions(
        pipecc(MODELS / "mlp.json", "-o", tmp_path / "stages", *flags, status=1),
        "cluster.json",
        *words,
    )


def test_two_pieces_need_an_odd_number_of_cuts(tmp_path):
    flags = ["--schedule", "zb-v", "--cuts", "0,1"]
    assert_mentions(
        pipecc(products(tmp_path, [4] * 5, 4), "-o", tmp_path / "stages", *flags, status=1),
        "zb-v",
        "odd",
    )
