#!/usr/bin/env python3
"""Follows the guide on a real NVIDIA GPU, and records a very long run.

Usage: tests/hardware/newcomer_on_nvidia.py WAVETAP WORKLOADS [CHECK...]

WORKLOADS is the folder with storm.cu. It needs nvcc, PyTorch, curl, and
permission to read the GPU's counters.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from record_on_nvidia import Machine, main

ROOT = Path(__file__).resolve().parents[2]


def guide(machine: Machine) -> object:
    """Runs the page's own commands, but for the sections that need AMD, Slurm or others' files."""
    sections = (ROOT / "docs/guide.md").read_text().split("\n## ")
    page = "".join(it for it in sections if not re.match(r".*(AMD|Slurm|else's file)", it))
    blocks = re.findall(r"```(sh|console)\n(.*?)```", page, re.DOTALL)
    commands = "".join(
        text if kind == "sh" else "".join(re.findall(r"^\$ (.*\n)", text, re.MULTILINE))
        for kind, text in blocks
    )
    for program in ("train.py", "serve.py", "image.cu"):
        shutil.copy(ROOT / "examples" / program, machine.scratch)
    (machine.scratch / "wavetap").symlink_to(machine.wavetap)
    variables = os.environ | {"PATH": f"{machine.scratch}:{os.environ['PATH']}"}
    script = f"wavetap doctor\n{commands}"
    said = subprocess.check_output(
        ["bash", "-c", script], cwd=machine.scratch, env=variables, text=True
    )
    unwrapped = " ".join(said.split())
    expected = ["All checks passed", "next_batch (train.py:10)", "At image.cu:16", "faster blend"]
    for words in [*expected, "serve_forever", "exit status 1"]:
        assert words in unwrapped, f"no {words!r} in:\n{said}"
    return [line for line in said.splitlines() if re.match(r"A step|.*faster +blend", line)]


def ten_million(machine: Machine) -> None:
    recording = machine.record(machine.scratch / "storm", 10_000_000)
    assert (recording.kernels(), recording.problems()) == ({"tiny": 10_000_001}, {})


if __name__ == "__main__":
    sys.exit(main({check.__name__: check for check in [guide, ten_million]}))
