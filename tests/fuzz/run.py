"""Runs the fuzzers from their seeds, and fails at the first finding."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz.seeds import LARGEST, SEEDS

RUNS = {"model_file": 2500, "onnx": 6000}  # the others are quicker
USUAL_RUNS = 30_000
# A model may rightly ask for more memory than there is, and is then refused.
SANITIZERS = {
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=512:"
    "malloc_context_size=0:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def fuzz(build, name, seconds, seed):
    """A timed run adds to the corpus in the build folder. A short one always starts afresh."""
    with tempfile.TemporaryDirectory() as temporary:
        seeds = Path(temporary) / "seeds"
        seeds.mkdir()
        for number, blob in enumerate(SEEDS[name]()):
            (seeds / f"{number:04}").write_bytes(blob)
        assert any(seeds.iterdir()), f"{name} has no seeds"
        corpus = build / "corpus" / name if seconds else seeds
        corpus.mkdir(parents=True, exist_ok=True)
        length = f"-max_total_time={seconds}" if seconds else f"-runs={RUNS.get(name, USUAL_RUNS)}"
        limits = f"-max_len={LARGEST}", "-timeout=20", "-rss_limit_mb=4000", "-malloc_limit_mb=0"
        flags = (
            length,
            *limits,
            f"-seed={seed}",
            "-entropic=0",
            "-print_funcs=0",
            f"-artifact_prefix={build}/{name}-",
        )
        result = subprocess.run(
            [build / f"fuzz_{name}", *flags, corpus, seeds],
            cwd=temporary,
            env=os.environ | SANITIZERS,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    if result.returncode != 0:
        sys.exit(f"{result.stdout[-8000:]}\n{name}: a finding, which is saved in {build}")
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stdout)[-1]
    print(f"{name}: {runs} inputs reached {edges} edges, with no finding", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", choices=SEEDS)
    parser.add_argument("--seconds", type=int, help="for each, in place of a fixed number of runs")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in [options.only] if options.only else SEEDS:
        fuzz(options.build.resolve(), name, options.seconds, options.seed)
