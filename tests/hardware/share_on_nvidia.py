#!/usr/bin/env python3
"""Checks on a real NVIDIA GPU that a program's own profiler works under wavetap.

Usage: tests/hardware/share_on_nvidia.py WAVETAP WORKLOADS [CHECK...]

WORKLOADS is the folder with storm.cu and programs/. It needs nvcc, PyTorch, Triton and JAX.
"""

import gzip
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from record_on_nvidia import Machine, Recording, main

# Two captures of ours and two profiles of PyTorch's take turns, each over a graph and two kernels.
TURNS = """
import json, time, torch
x = torch.ones(8, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x.sin_()
def work():
    graph.replay(), x.t().cos(), torch.cuda._sleep(2_000_000), torch.cuda.synchronize()
profiles = []
for _ in range(2):
    with torch.profiler.profile() as profile:
        work()
    profiles.append(profile)
    # With TEARDOWN_CUPTI, PyTorch finalizes CUPTI in a later call.
    # A graph's replay does not survive that.
    for _ in range(2):
        time.sleep(0.5), torch.cuda.synchronize()
    torch.cuda.profiler.start(), work(), torch.cuda.profiler.stop()
    time.sleep(1), work()
for profile in profiles:
    profile.export_chrome_trace("own.json")
    events = json.load(open("own.json"))["traceEvents"]
    kernels = [it for it in events if it.get("cat") == "kernel"]
    operators = [it["name"] for it in events if it.get("cat") == "cpu_op"]
    waits = [it["ts"] + it["dur"] for it in events if it.get("name") == "cudaDeviceSynchronize"]
    is_on_time = abs(min(waits) - kernels[-1]["ts"] - kernels[-1]["dur"]) < 20_000
    print([it["name"][:40] for it in kernels], is_on_time, operators)
"""

JAX = """
import jax, jax.numpy as numpy
x = numpy.ones(1000)
def run(function, times):
    for _ in range(times):
        function(x).block_until_ready()
run(numpy.sin, 10)
with jax.profiler.trace("jax"):
    run(numpy.cos, 20)
run(numpy.tanh, 30)
"""


def alone(machine: Machine, *arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=machine.scratch, text=True)


def count(recording: Recording, word: str) -> int:
    return sum(it["dispatches"] for it in recording.report["kernels"] if word in it["name"])


def pytorch(machine: Machine) -> None:
    program = machine.workloads / "programs/own_profiler.py"
    for options in ("--paused", "", "--torch"):
        recording = machine.record(sys.executable, program, options=options)
        seen = [line.split(" saw ")[1] for line in recording.done.stdout.splitlines()]
        assert seen == ["200 of 200 kernels", "400 of 400 kernels"], options
        ours = [count(recording, f"{it}_kernel") for it in ("sin", "cos", "tanh", "exp", "sqrt")]
        assert ours == ([0] * 5 if options == "--paused" else [100, 0, 300, 0, 500]), ours
        assert ("other_profiler" in recording.problems()) == (options != "--paused")
        assert set(recording.problems()) <= {"other_profiler", "paused", "nothing_recorded"}


def pytorch_in_turns(machine: Machine) -> None:
    expected = alone(machine, "-c", TURNS)
    for teardown in ("0", "1"):
        options = "--paused --torch"
        recording = machine.record(
            sys.executable, "-c", TURNS, options=options, TEARDOWN_CUPTI=teardown
        )
        assert recording.done.stdout == expected, expected
        assert [count(recording, it) for it in ("::sin", "::cos", "spin")] == [2] * 3
        if teardown == "0":
            assert recording.problems() == {}
            spins = [row for row in recording.dispatches() if "spin" in row["kernel"]]
            calls = {row["correlation"]: int(row["start_ns"]) for row in recording.table("calls")}
            delays = [int(row["start_ns"]) - calls[row["correlation"]] for row in spins]
            assert all(-1e4 < delay < 1e8 for delay in delays), delays


def proton(machine: Machine) -> object:
    def leaves(node: Any) -> Iterator[tuple[str, int]]:
        if node["metrics"].get("time (ns)"):
            yield node["frame"]["name"][:20], node["metrics"]["count"]
        for child in node["children"]:
            yield from leaves(child)

    def take_profile() -> dict[str, int]:
        path = machine.scratch / "kernels.hatchet"
        found = dict(leaves(json.loads(path.read_text())[0]))
        path.unlink()
        return found

    program = [machine.workloads / "programs/matmuls.py", "--proton"]
    alone(machine, *program)
    expected = take_profile()
    for options in ("--paused", ""):
        recording = machine.record(sys.executable, *program, options=options)
        assert recording.done.returncode == 0 and take_profile() == expected, options
        assert ("other_profiler" in recording.problems()) == (options == "")
    assert count(recording, "matmul_bf16") == 1
    return expected


def jax(machine: Machine) -> None:
    for options in ("--paused", ""):
        recording = machine.record(
            sys.executable, "-c", JAX, options=options, XLA_PYTHON_CLIENT_PREALLOCATE="false"
        )
        [trace] = (machine.scratch / "jax").rglob("*.trace.json.gz")
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
        trace.unlink()
        theirs = Counter(it["name"] for it in events if "kernel_details" in it.get("args", {}))
        assert list(theirs.values()) == [20], theirs
    ours = sorted(it["dispatches"] for it in recording.report["kernels"])
    assert ours[-2:] == [10, 30] and set(recording.problems()) == {"other_profiler"}, ours


def finalize_amid_launches(machine: Machine) -> object:
    recording = machine.scenario("churn")
    assert (recording.done.returncode, recording.done.stdout) == (0, "0\n")
    assert set(recording.problems()) == {"other_profiler"}, recording.problems()
    return recording.kernels()


if __name__ == "__main__":
    checks = [finalize_amid_launches, pytorch, pytorch_in_turns, proton, jax]
    sys.exit(main({check.__name__: check for check in checks}))
