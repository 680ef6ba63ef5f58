"""Warm-up, decay, parameter groups and the gradient's norm, against PyTorch's own."""

import pytest

from support.compare import assert_same_training
from support.long_runs import Job
from support.model import classifier
from support.stages import Trained, compile_model, read_log

torch = pytest.importorskip("torch")
schedulers = torch.optim.lr_scheduler

STEPS, WARMUP = 20, 4
OPTIMIZERS = {
    "adamw": (torch.optim.AdamW, {"eps": 0.02}),
    "sgd": (torch.optim.SGD, {"momentum": 0.8}),
}
DECAYS = {
    "cosine": lambda optimizer: schedulers.CosineAnnealingLR(optimizer, STEPS - WARMUP),
    "linear --min-lr 0.01": lambda optimizer: schedulers.LinearLR(
        optimizer, 1, 0.2, STEPS - WARMUP
    ),
    "step --lr-decay-steps 5 --lr-factor 0.5": lambda optimizer: schedulers.StepLR(
        optimizer, 5, 0.5
    ),
}


def train_in_pytorch(model, kind, decay):
    w = {name: torch.tensor(values, requires_grad=True) for name, values in model.weights.items()}
    make, settings = OPTIMIZERS[kind]
    groups = [
        {"params": [w["hidden.weight"]]},
        {"params": [w["hidden.bias"]], "weight_decay": 0},
        {"params": [w["head.weight"]], "lr": 0.15},
        {"params": [w["head.bias"]], "lr": 0.15, "weight_decay": 0},
    ]
    optimizer = make(groups, lr=0.05, weight_decay=0.3, **settings)
    warmup = schedulers.LinearLR(optimizer, 1 / WARMUP, total_iters=WARMUP - 1)
    scheduler = schedulers.SequentialLR(optimizer, [warmup, DECAYS[decay](optimizer)], [WARMUP])
    losses, norms, rates = [], [], []
    for step in range(STEPS):
        x, label = (torch.tensor(model.data[n][step % 3 * 8 :][:8]) for n in ("x", "label"))
        hidden = torch.tanh(x @ w["hidden.weight"].T + w["hidden.bias"])
        logits = hidden @ w["head.weight"].T + w["head.bias"]
        loss = torch.nn.functional.cross_entropy(logits, label)
        optimizer.zero_grad()
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(w.values(), float("inf")).item())
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    weights = {name: tensor.detach().numpy() for name, tensor in w.items()}
    return Trained(weights, losses, norms=norms), rates


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_schedules_and_groups(kind, tmp_path):
    model = classifier(optimizer={"type": kind, **OPTIMIZERS[kind][1]})
    model.spec["train"] |= {"groups": [{"match": ["head"], "lr_scale": 3}], "no_decay": ["*.bias"]}
    stages = compile_model(model, tmp_path, "--cuts", "act", "--replicas", "2,1")
    for decay in DECAYS:
        flags = "--lr", 0.05, "--weight-decay", 0.3, "--warmup", WARMUP, "--lr-decay"
        job = Job(stages, model, "--no-shuffle", *flags, *decay.split())
        want, rates = train_in_pytorch(model, kind, decay)
        assert_same_training(job.train(STEPS), want, model.weights)
        lines = read_log(job.log)
        assert [line["lr"] for line in lines] == pytest.approx(rates)
        assert [line["grad_norm"] for line in lines] == pytest.approx(want.norms, rel=1e-4)
