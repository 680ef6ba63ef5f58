"""Training as one process that accumulates over microbatches, with each schedule's delay.

Gradients are finite differences, so models must be tiny. Every parameter must be trained, and
every node must lead to the loss.
"""

import math

import numpy as np

from reference import differences
from reference.graph import evaluate, operands, widen
from reference.optimizers import make_optimizer
from reference.reductions import label_weights
from support.stages import Trained


def microbatches_of(model, step):
    batch, rows = model.spec["train"]["batch"], model.spec["train"]["microbatch"]
    data = widen(model.data)
    batched = [name for name, type_ in model.spec["inputs"].items() if "[batch" in type_]
    first = step % (len(data[batched[0]]) // batch) * batch
    starts = range(first, first + batch, rows)
    return [data | {name: data[name][start : start + rows] for name in batched} for start in starts]


def adjustments(nodes, passes):
    """For each microbatch, what makes the plain forward pass into the step's function.

    A StopGradient keeps its value when the weights move. A mean cross-entropy counts by its share
    of the step's labels.
    """
    adjust = [{} for _ in passes]
    for node in nodes:
        name, attrs = node["outputs"][0], node.get("attrs", {})
        if node["op"] == "StopGradient":
            for own, values in zip(adjust, passes):
                own[name] = lambda _, held=values[name]: held
        if node["op"] == "SoftmaxCrossEntropyLoss" and attrs.get("reduction", "mean") == "mean":
            ignored = attrs.get("ignore_index")
            counts = [
                label_weights(*operands(node, v)[1:], ignore_index=ignored).sum() for v in passes
            ]
            for own, share in zip(adjust, np.divide(counts, np.mean(counts) or 1)):
                own[name] = lambda loss, share=share: loss * share
    return adjust


def loss_function(model, weights, step):
    """The step's loss as a function of weights near the given ones."""
    nodes, loss = model.spec["nodes"], model.spec["loss"]
    microbatches = microbatches_of(model, step)
    adjust = adjustments(nodes, [evaluate(nodes, m | weights, True) for m in microbatches])
    pairs = list(zip(microbatches, adjust))
    return lambda moved: np.mean([evaluate(nodes, m | moved, True, a)[loss] for m, a in pairs])


def stage_delays(schedule, replicas, microbatches):
    stashing = [math.ceil(sum(replicas[s + 1 :]) / microbatches) for s in range(len(replicas))]
    if schedule == "pipedream":
        return stashing
    same = {"gpipe": 0, "1f1b": 0, "pipedream-vsync": stashing[0], "pipedream-2bw": 1}[schedule]
    return [same] * len(replicas)


def running_statistics(model):
    norms = [node for node in model.spec["nodes"] if node["op"] == "BatchNormalization"]
    return {name for node in norms for name in node["inputs"][3:]}


def tensor_delays(model, cuts, delay_of_stage):
    delays, stage = dict.fromkeys(model.weights, 0), 0
    for node in model.spec["nodes"]:
        for name in node["inputs"]:
            if isinstance(name, str) and name in delays:
                delays[name] = max(delays[name], delay_of_stage[stage])
        stage += node["outputs"][0] in cuts
    return delays | dict.fromkeys(running_statistics(model), 0)


def clipped(gradients, norm, limit):
    return {name: g * min(1, limit / (norm + 1e-6)) for name, g in gradients.items()}


def train(model, steps, cuts=(), schedule="1f1b", replicas=None, rates=None, own_settings=None):
    """`rates` has each step's, and `own_settings` some parameters' lr_scale and weight_decay."""
    spec, settings = model.spec, model.spec["train"]
    count = settings["batch"] // settings["microbatch"]
    by_stage = stage_delays(schedule, replicas or [1] * (len(cuts) + 1), count)
    delays = tensor_delays(model, cuts, by_stage)
    own = {name: dict((own_settings or {}).get(name, {})) for name in spec["parameters"]}
    scales = {name: own[name].pop("lr_scale", 1) for name in own}
    optimizers = {name: make_optimizer(settings["optimizer"] | own[name]) for name in own}
    rates = rates or [make_optimizer(settings["optimizer"]).lr] * steps
    statistics = running_statistics(model)
    versions, losses, norms = [widen(model.weights)], [], []
    for step in range(steps):
        read = {name: versions[max(0, step - delay)][name] for name, delay in delays.items()}
        loss = loss_function(model, read, step)
        losses.append(loss(read))
        gradients = {name: differences.gradient(loss, read, name) for name in optimizers}
        norms.append(math.sqrt(sum(np.sum(g * g) for g in gradients.values())))
        gradients = clipped(gradients, norms[-1], settings.get("clip_norm", math.inf))
        for name, optimizer in optimizers.items():
            optimizer.lr = scales[name] * rates[step]
        for microbatch in microbatches_of(model, step):
            values = evaluate(spec["nodes"], microbatch | read, True)
            read = read | {name: values[name] for name in statistics}
        newest = versions[-1] | {name: read[name] for name in statistics}
        newest |= {
            name: update(newest[name], gradients[name]) for name, update in optimizers.items()
        }
        values = evaluate(spec.get("after_step", []), newest, True)
        versions.append({name: values[name] for name in newest})
    return Trained(versions[-1], losses, norms=norms)
