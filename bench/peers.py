"""What suite.py sets pipecc against. Each function runs in a fresh process, and returns seconds."""

import contextlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import onnxruntime
import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from networks import NETWORKS, Sample
from pytorch_cpu import vectorize_inductor

CORES, RATE = 2, 1e-5
WARM_UP, LEAST_STEPS, LEAST_SECONDS = 2, 3, 1.0

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["peers"])


def apart(function: Callable[..., float], *arguments: Any, ranks: int = 0) -> float:
    """With `ranks`, there are that many processes, and each gets its rank as well."""
    extras: list[tuple[int, ...]] = [(rank,) for rank in range(ranks)] or [()]
    with ProcessPoolExecutor(len(extras), processes) as pool:
        return max(
            job.result() for job in [pool.submit(function, *arguments, *extra) for extra in extras]
        )


def median_seconds(step: Callable[[], Any]) -> float:
    times: list[float] = []
    done = torch.zeros(1)
    while not done:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
        done[0] = len(times) >= WARM_UP + LEAST_STEPS and sum(times[WARM_UP:]) >= LEAST_SECONDS
        if dist.is_initialized():
            dist.broadcast(done, 0)
    return statistics.median(times[WARM_UP:])


def loss_of(scores: Tensor, label: Tensor) -> Tensor:
    if scores.dim() == 3:
        scores, label = scores.flatten(0, 1), label.flatten()
    return nn.functional.cross_entropy(scores, label)


def prepared(name: str, compiled: bool, threads: int = CORES) -> tuple[nn.Module, list[Sample]]:
    """The module and a step's microbatches, with images channels-last."""
    torch.set_num_threads(threads)
    network = NETWORKS[name]
    module = network.module().to(memory_format=torch.channels_last)
    pieces = [network.sample(network.microbatch) for _ in range(network.microbatches)]
    for inputs, _ in pieces:
        if "x" in inputs and inputs["x"].dim() == 4:
            inputs["x"] = inputs["x"].contiguous(memory_format=torch.channels_last)
    if compiled:
        vectorize_inductor()
        module.compile()
    return module, pieces


def time_steps(module: nn.Module, pieces: list[Sample], clip: bool) -> float:
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    no_sync = getattr(module, "no_sync", contextlib.nullcontext)

    def step() -> None:
        optimizer.zero_grad()
        for i, (inputs, label) in enumerate(pieces, 1):
            with no_sync() if i < len(pieces) else contextlib.nullcontext():
                (loss_of(module(*inputs.values()), label) / len(pieces)).backward()
        if clip:
            nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimizer.step()

    return median_seconds(step)


def train_alone(name: str, compiled: bool, clip: bool) -> float:
    return time_steps(*prepared(name, compiled), clip)


def train_replica(name: str, compiled: bool, clip: bool, store: Path, rank: int) -> float:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=CORES)
    module, pieces = prepared(name, compiled, threads=1)
    module = nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)
    seconds = time_steps(module, pieces[rank::CORES], clip)
    dist.barrier()
    return seconds


def infer(name: str, compiled: bool, scored: bool) -> float:
    """A batch's outputs, or its loss and accuracy."""
    module, pieces = prepared(name, compiled)
    module.eval()

    @torch.inference_mode()
    def step() -> None:
        for inputs, label in pieces:
            scores = module(*inputs.values())
            if scored:
                loss_of(scores, label)
                (scores.argmax(-1) == label).sum()

    return median_seconds(step)


def infer_with_onnxruntime(name: str, file: Path) -> float:
    """From an export of the module in evaluation mode, optimized as far as both tools can."""
    module, pieces = prepared(name, compiled=False)
    inputs = pieces[0][0]
    if not file.exists():
        arguments = tuple(inputs.values())
        torch.onnx.export(module.eval(), arguments, file, input_names=list(inputs), verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(file, options)
    feeds = [{key: x.contiguous().numpy() for key, x in inputs.items()} for inputs, _ in pieces]
    return median_seconds(lambda: [session.run(None, feed) for feed in feeds])


def train_on_file(name: str, file: Path) -> float:
    """A step on shuffled rows of bytes. The loader indexes whole batches, its fastest way."""
    module, _ = prepared(name, compiled=False)
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    data = safetensors.torch.load_file(file)
    order = torch.randint(len(data["x"]), (10_000, NETWORKS[name].batch))
    rows = iter(DataLoader(TensorDataset(data["x"], data["label"]), None, sampler=order))

    def step() -> None:
        x, label = next(rows)
        optimizer.zero_grad()
        loss_of(module(x.float()), label).backward()
        optimizer.step()

    return median_seconds(step)


def load_and_save(name: str, source: Path, copy: Path) -> float:
    """Into fresh memory, as at the start of a run. The copy is synced, as pipecc's is."""
    torch.set_num_threads(CORES)
    with torch.device("meta"):
        module = NETWORKS[name].module()

    def step() -> None:
        module.to_empty(device="cpu").load_state_dict(safetensors.torch.load_file(source))
        safetensors.torch.save_file(module.state_dict(), copy)
        with copy.open() as file:
            os.fsync(file)

    return median_seconds(step)
