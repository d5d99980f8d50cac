#!/usr/bin/env python3
"""Checks capture on demand, PyTorch's operators and the tracks on a real NVIDIA GPU.

Usage: tests/hardware/capture_on_nvidia.py WAVETAP WORKLOADS [CHECK...]

WORKLOADS is the folder with storm.cu, train.py and programs/. It needs nvcc and PyTorch.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from record_on_nvidia import Machine, Recording, main


def report(machine: Machine, folder: Path, by: str) -> Any:
    command = [machine.wavetap, "report", str(folder), "--json", "--by", by]
    return json.loads(subprocess.check_output(command))


def grids(machine: Machine, folder: Path) -> list[int]:
    groups = report(machine, folder, "grid")["groups"]
    return sorted(group["grid"][0] for group in groups for _ in range(group["count"]))


def server(machine: Machine) -> None:
    folder, pipe = machine.scratch / "server", subprocess.PIPE
    record = [machine.wavetap, "record", "--paused", "-o", str(folder), "--"]
    command = [*record, str(machine.scratch / "scenarios"), "serve"]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as recorder:

        def ask(*requests: int) -> None:
            assert recorder.stdin and recorder.stdout
            for request in requests:
                print(request, file=recorder.stdin, flush=True)
                assert recorder.stdout.readline()

        def capture(action: str) -> None:
            subprocess.run([machine.wavetap, "capture", action, folder], check=True)

        # Kernels are still queued at each start and stop.
        ask(1, 2, 1, 2)
        capture("start")
        ask(3, 4)
        capture("stop")
        assert (live := grids(machine, folder)) == [3, 3, 4, 4], live
        ask(5, 6, 5, 6)
        # Long enough for CUPTI to be finalized. Graphs that it has traced must still run.
        time.sleep(1.5)
        ask(3, 4)
        capture("start")
        ask(7)
        capture("stop")
        ask(8, 0)
    whole = report(machine, folder, "grid")
    assert (final := grids(machine, folder)) == [3, 3, 4, 4, 7, 7], final
    assert all(it["severity"] == "info" for it in whole["findings"]), whole["findings"]
    assert whole["totals"]["paused_ns"] > 0


def start_and_stop(machine: Machine) -> None:
    for options, expected in [("--paused", [2]), ("", [1, 2])]:
        recording = machine.scenario("start-stop", options)
        assert (grids(machine, recording.folder), recording.problems()) == (expected, {})


def in_range(machine: Machine) -> None:
    recording = machine.scenario("range", "--range request")
    assert (grids(machine, recording.folder), recording.problems()) == ([4], {})


def tracks(machine: Machine) -> object:
    [gpu] = [gpu for gpu in machine.scenario("allocate").report["gpus"] if gpu["dispatches"]]
    most = {track["quantity"]: track["max"] for track in gpu["tracks"]}
    assert most["allocated_bytes"] == (1 << 30) + (2 << 20) < most["memory_bytes"], most
    assert 300 < most["clock_mhz"] < 4000 and 10 < most["power_w"] < 2000, most
    assert 10 < most["temperature_c"] < 110 and "throttled_percent" in most, most
    return most


def time_by_operator(machine: Machine, recording: Recording) -> Counter[str]:
    times: Counter[str] = Counter()
    for group in report(machine, recording.folder, "operator")["groups"]:
        # A copy from pageable memory takes as long as the host does, which varies from run to run.
        if group["transfer"] != "host_to_device":
            times[group["name"]] += group["total_ns"]
    return times


def operators(machine: Machine) -> object:
    train, steps = [sys.executable, str(machine.workloads / "train.py")], 50
    trace = machine.scratch / "trace.json"
    subprocess.run([*train, str(steps), str(trace)], check=True, capture_output=True)
    events = json.loads(trace.read_text())["traceEvents"]
    names = {it["args"]["External id"]: it["name"] for it in events if it.get("cat") == "cpu_op"}
    theirs: Counter[str] = Counter()
    for event in events:
        is_work = event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")
        if is_work and not event["name"].startswith("Memcpy HtoD"):
            theirs[names.get(event["args"].get("External id"), "")] += event["dur"] * 1000
    # The range leaves out the warm-up, which PyTorch's profiler never sees.
    recording = machine.record(*train, steps, options="--torch --range step")
    assert recording.problems() == {}
    ours = time_by_operator(machine, recording)
    ratios = {name: round(ours[name] / total, 3) for name, total in theirs.most_common(10)}
    kernels = sum(event.get("cat") == "kernel" for event in events)
    assert recording.report["totals"]["dispatches"] == kernels, (kernels, ratios)
    assert all(abs(ratio - 1) <= 0.05 for ratio in ratios.values()), ratios

    shapes = {str(it["args"]["Input Dims"]) for it in events if it["name"] == "aten::addmm"}
    groups = report(machine, recording.folder, "operator")["groups"]
    assert {it["shapes"] for it in groups if it["name"] == "aten::addmm"} == shapes
    return ratios


GRAPH = """
import torch
x = torch.ones(64, 64, device="cuda")
(x @ x).sin()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    (x @ x).sin().cos().sin()
graph.replay()
torch.cuda.profiler.start()
for _ in range(5):
    graph.replay()
"""


def operators_in_a_graph(machine: Machine) -> None:
    recording = machine.record(sys.executable, "-c", GRAPH, options="--torch --paused")
    groups = Counter(row["operator"] for row in recording.dispatches())
    assert (groups["aten::sin"], groups["aten::cos"]) == (10, 5) and groups["aten::mm"] >= 5, groups
    assert recording.problems() == {}


def compile_workers(machine: Machine) -> None:
    program = machine.workloads / "programs/mishaps.py"
    cache = str(machine.scratch / "inductor")
    recording = machine.record(sys.executable, program, "compile", TORCHINDUCTOR_CACHE_DIR=cache)
    assert recording.done.returncode == 0 and recording.problems() == {}


if __name__ == "__main__":
    checks = [server, start_and_stop, in_range, tracks, operators]
    checks += [operators_in_a_graph, compile_workers]
    sys.exit(main({check.__name__: check for check in checks}))
