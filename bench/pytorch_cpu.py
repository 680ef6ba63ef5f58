#!/usr/bin/env python3
"""Time one PyTorch training configuration on two cores; print one JSON line.

usage: pytorch_cpu.py WORKLOAD MODE [--compile] [--channels-last] [--seconds S]

MODE is `single` (one process, two threads, gradient accumulation), `ddp` (two processes) or a
two-stage torch.distributed.pipelining schedule: `gpipe`, `1f1b`. Every mode does the same
arithmetic: float32, the workload's batch and microbatch, one optimizer step per batch.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe

from workloads import WORKLOADS

SCHEDULES = {"gpipe": ScheduleGPipe, "1f1b": Schedule1F1B}


class Contiguous(nn.Module):
    """Gloo sends only row-major tensors, so a channels-last stage converts at its edges."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        x = x.view_as(x)
        if x.requires_grad:
            x.register_hook(Tensor.contiguous)
        return self.inner(x.contiguous(memory_format=torch.channels_last)).contiguous()


def vectorize_inductor() -> None:
    """conda-forge's PyTorch fails Inductor's vector probe, as Sleef is a separate library."""
    from torch._inductor import config, cpu_vec_isa

    for sleef in Path(sys.prefix, "lib").glob("libsleef.so"):
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.valid_vec_isa_list():
        sys.exit("torch.compile would emit scalar code, which is no fair peer")


def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2), labels.flatten())


def make_step(args: argparse.Namespace, rank: int) -> Callable[[], None]:
    work = WORKLOADS[args.workload]
    torch.manual_seed(0)
    layers, (x, y) = work.layers(), work.sample(work.batch)
    count = work.batch // work.microbatch
    if args.mode in SCHEDULES:
        layers = layers[work.cut :] if rank else layers[: work.cut]
    model: nn.Module = nn.Sequential(*layers)
    if args.compile:
        vectorize_inductor()
        # Sequential.compile() goes layer by layer, and gives up after eight shapes.
        model = cast(nn.Module, torch.compile(model, dynamic=False))
    if args.channels_last:
        model = Contiguous(model.to(memory_format=torch.channels_last))
    optimizer = (
        torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
        if work.adamw
        else torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    )

    if args.mode in SCHEDULES:
        stage = PipelineStage(model, rank, 2, torch.device("cpu"))
        schedule = SCHEDULES[args.mode](stage, count, loss_fn=loss_of)

        def gradients() -> None:
            schedule.step(target=y, return_outputs=False) if rank else schedule.step(x)
    else:
        pieces = list(zip(x.chunk(count), y.chunk(count)))
        no_sync = contextlib.nullcontext
        if args.mode == "ddp":
            model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
            pieces, no_sync = pieces[rank::2], model.no_sync

        def gradients() -> None:
            for i, (inputs, labels) in enumerate(pieces, 1):
                with no_sync() if i < len(pieces) else contextlib.nullcontext():
                    (loss_of(model(inputs), labels) / len(pieces)).backward()

    def step() -> None:
        optimizer.zero_grad()
        gradients()
        optimizer.step()

    return step


def measure(rank: int, args: argparse.Namespace, rendezvous: str) -> None:
    alone = args.mode == "single"
    torch.set_num_threads(2 if alone else 1)
    if not alone:
        dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=2)
    step, times, done = make_step(args, rank), [], torch.zeros(1)
    while not done:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
        done[0] = len(times) >= 7 and sum(times[2:]) >= args.seconds
        if not alone:
            dist.broadcast(done, 0)
    peak = torch.tensor([resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])
    if not alone:
        dist.all_reduce(peak)
        time.sleep(0.2)  # or Gloo can deadlock as it shuts down
        dist.destroy_process_group()
    if rank == 0:
        rate = WORKLOADS[args.workload].batch / statistics.median(times[2:])
        print(
            json.dumps(
                {
                    **vars(args),
                    "samples_per_s": round(rate, 2),
                    "peak_mib": round(peak.item()),
                    "first_step_s": round(times[0], 2),
                    "torch": torch.__version__,
                }
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("mode", choices=["single", "ddp", *SCHEDULES])
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        if options.mode == "single":
            measure(0, options, "")
        else:
            mp.spawn(measure, (options, f"{folder}/store"), nprocs=2)
