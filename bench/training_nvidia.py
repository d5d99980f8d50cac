#!/usr/bin/env python3
"""What a paused recording, stacks and `--torch` cost a training job, beside PyTorch's own profiler.

WORKLOADS is the folder with train.py. It needs an NVIDIA GPU and PyTorch.
"""

import argparse
import gzip
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pairs import interleaved, ratio
from record_nvidia import figure

# Runs a command, and prints when it ended.
STAMP = '"$@"; echo ended $(date +%s.%N)'
# Runs a script with stacks turned on in PyTorch's profiler.
WITH_STACKS = """
import functools, runpy, sys, torch
torch.profiler.profile = functools.partial(torch.profiler.profile, with_stack=True)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
# Runs a script that waits for its turn before each step, and says how long the one before took.
# The two threads that launch, of which only one runs at a time, are held to one core.
TAKE_TURNS = """
import os, pathlib, time, torch
began, record_function = 0, torch.profiler.record_function
def next_step(name):
    global began
    took = time.perf_counter() - began
    for thread in () if began else pathlib.Path("/proc/self/task").iterdir():
        if int(thread.name) == os.getpid() or "autograd" in (thread / "comm").read_text():
            os.sched_setaffinity(int(thread.name), [max(os.sched_getaffinity(0))])
    input(f"took {took}\\n")
    began = time.perf_counter()
    return record_function(name)
torch.profiler.record_function = next_step
"""
PEER = "PyTorch's profiler"


def take_step(run: subprocess.Popen[str]) -> float:
    print(file=run.stdin, flush=True)
    return last_step_ms(run)


def last_step_ms(run: subprocess.Popen[str]) -> float:
    for line in run.stdout or ():
        if line.startswith("took"):
            return float(line.split()[1]) * 1e3
    sys.exit(f"{run.args!r} ended early")


def one_round(commands: Mapping[str, Sequence[object]], steps: int) -> dict[str, float]:
    """Milliseconds a step. A shared machine's speed changes within seconds, so steps alternate."""
    pipe = subprocess.PIPE
    runs = {
        name: subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True)
        for name, command in commands.items()
    }
    for run in runs.values():
        last_step_ms(run)
    times = interleaved({name: partial(take_step, run) for name, run in runs.items()}, steps)
    # The time that it takes to stop and to write its trace is not counted against it.
    runs[PEER].kill()
    for run in runs.values():
        run.communicate("\n")
    return {name: round(statistics.mean(own), 2) for name, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetap", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    wavetap = options.wavetap.resolve()
    script = (options.workloads / "train.py", options.steps + 1)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paused, operators, stacks, no_stacks = (
            (wavetap, "record", "--force", "-o", folder / name, *flags, "--")
            for name, *flags in (
                ("paused", "--paused"),
                ("torch", "--torch"),
                ("stacks",),
                ("plain", "--no-stacks"),
            )
        )

        ended = figure("ended", *operators, "sh", "-c", STAMP, "sh", sys.executable, *script)
        report = [str(wavetap), "report", str(folder / "torch"), "--by", "operator"]
        subprocess.run(report, check=True, capture_output=True)
        print(f"report: {time.time() - ended:.2f} s after the program's exit", flush=True)

        trace = folder / "trace.json"
        figure("ms_per_step", sys.executable, "-c", WITH_STACKS, *script, trace)
        with trace.open("rb") as plain, gzip.open(folder / "trace.gz", "wb") as packed:
            shutil.copyfileobj(plain, packed)
        stored = sum(it.stat().st_size for it in (folder / "torch").rglob("*") if it.is_file())
        zipped = (folder / "trace.gz").stat().st_size
        print(f"stored: {stored} bytes, {stored / zipped:.3f} of the gzipped trace", flush=True)

        train = (sys.executable, "-u", "-c", TAKE_TURNS + WITH_STACKS, *script)
        commands = {
            "bare": train,
            "paused": (*paused, *train),
            "no stacks": (*no_stacks, *train),
            "stacks": (*stacks, *train),
            "--torch": (*operators, *train),
            PEER: (*train, trace),
        }
        rounds = []
        for _ in range(options.rounds):
            rounds.append(one_round(commands, options.steps))
            print("ms a step:", rounds[-1], flush=True)

    for pair in (("paused", "bare"), ("stacks", "no stacks")):
        print(*pair, sep=" against ", end=": ")
        print(ratio(*([it[name] for it in rounds] for name in pair)))
    ours, theirs = ([it[name] - it["bare"] for it in rounds] for name in ("--torch", PEER))
    print("time added by --torch, against PyTorch's:", ratio(ours, theirs))


if __name__ == "__main__":
    main()
