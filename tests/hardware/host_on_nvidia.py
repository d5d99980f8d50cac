#!/usr/bin/env python3
"""Checks on a real NVIDIA GPU that idle time and kernels are traced to the program's own lines.

Usage: tests/hardware/host_on_nvidia.py WAVETAP WORKLOADS [CHECK...]

WORKLOADS is the folder with storm.cu, train.py and programs/. It needs nvcc, PyTorch and
transformers. Run it as a user who is not root.
"""

import subprocess
import sys
from pathlib import Path

from record_on_nvidia import Machine, Recording, main


def line_of(program: Path, comment: str) -> int:
    return next(n for n, text in enumerate(program.read_text().splitlines(), 1) if comment in text)


def idle_ms(recording: Recording, line: int) -> float:
    """The idle time at a line, and in what that has called."""
    causes = [it for it in recording.report["idle"]["causes"] if it["source"]]
    those = [it for it in causes if line in [at["line"] for at in (it["source"], *it["callers"])]]
    return float(sum(it["idle_ns"] for it in those) / 1e6)


def decode(machine: Machine) -> object:
    program = machine.workloads / "programs/decode.py"
    recording = machine.record(sys.executable, program, options="--paused")
    text = subprocess.check_output([machine.wavetap, "report", recording.folder], text=True)
    found = []
    for function, plant, planted_ms in (("BanRepeats.__call__", "A", 96), ("nan_check", "B", 32)):
        line = line_of(program, f"planted {plant}: host work")
        found.append(idle_ms(recording, line))
        assert f"{function} (decode.py:{line})" in text, text
        assert 0.8 < found[-1] / planted_ms < 1.3, found
    assert not recording.problems(), recording.problems()
    return f"{found} ms of the planted 96 and 32"


def backward_pass(machine: Machine) -> object:
    program = machine.workloads / "train.py"
    recording = machine.record(sys.executable, program, 5, options="--torch")
    lines, modules = recording.groups("line"), recording.groups("module")
    forward, backward = (line_of(program, it) for it in ("model(x)", "loss.backward()"))
    assert lines[f"train.py:{backward}"] > lines[f"train.py:{forward}"] > 1000, lines
    assert lines[None] == 0, lines
    assert modules[None] < lines[f"train.py:{backward}"] / 2, modules
    return dict(modules.most_common(3))


def cuda_program(machine: Machine) -> object:
    source = machine.workloads / "storm.cu"
    subprocess.run(["nvcc", "-O2", "-g", "-o", machine.scratch / "lines", source], check=True)
    lines = machine.record(machine.scratch / "lines", 1000).groups("line")
    [(place, count)] = lines.most_common(1)
    text = source.read_text().splitlines()[int(str(place).removeprefix("storm.cu:")) - 1]
    assert count >= 1000 and "<<<" in text, lines
    return place


if __name__ == "__main__":
    sys.exit(main({it.__name__: it for it in (decode, backward_pass, cuda_program)}))
