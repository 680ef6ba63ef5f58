"""Operators written in C, against PyTorch's own."""

import numpy as np
import pytest

from support.c_operators import add_source
from support.compare import assert_same_training
from support.model import Model
from support.stages import Trained, compile_model

torch = pytest.importorskip("torch")
functional = torch.nn.functional

STEPS, BATCH, WIDTH = 10, 32, 48
MISH = "float mish(float x) { return x * tanhf(log1pf(expf(x))); }"


def train_in_pytorch(model):
    w = {
        name: torch.tensor(v.astype(float), requires_grad=True) for name, v in model.weights.items()
    }
    optimizer = torch.optim.SGD(w.values(), lr=0.1, momentum=0.9)
    losses = []
    for step in range(STEPS):
        x, label = (torch.tensor(model.data[n][step * BATCH :][:BATCH]) for n in ("x", "label"))
        for layer in ("fc0", "fc1", "fc2"):
            x = functional.mish(
                functional.linear(x.double(), w[f"{layer}.weight"], w[f"{layer}.bias"])
            )
        loss = functional.cross_entropy(x, label)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return Trained({name: tensor.detach().numpy() for name, tensor in w.items()}, losses)


@pytest.mark.parametrize("stages", [1, 3])
def test_mish(stages, tmp_path):
    model = add_source(Model(batch=BATCH, microbatch=8), tmp_path, MISH)
    rows = model.normal(STEPS * BATCH, WIDTH)
    rows[0] *= 60  # past where expf overflows
    x = model.rows("x", rows)
    for layer in ("fc0", "fc1", "fc2"):
        x = model.node("mish", [model.linear(x, layer, WIDTH, WIDTH)], f"{layer}.mish")
    assert (rows[0] @ model.weights["fc0.weight"].T).max() > np.log(np.finfo(np.float32).max)
    label = model.rows("label", model.rng.integers(WIDTH, size=STEPS * BATCH))
    model.loss("SoftmaxCrossEntropyLoss", [x, label])
    compiled = compile_model(model, tmp_path, "--stages", stages)
    assert len(compiled.plan["stages"]) == stages
    got = compiled.train(model.data, model.weights)
    assert_same_training(got, train_in_pytorch(model), model.weights)
