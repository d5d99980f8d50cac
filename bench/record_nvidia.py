#!/usr/bin/env python3
"""What recording costs on a real NVIDIA GPU, beside a do-nothing CUPTI tracer and Nsight Systems.

WORKLOADS is the folder with storm.cu and floor.cpp. It needs nvcc, with CUPTI in its toolkit.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from pairs import interleaved, ratio

# Runs a command, and prints the peak resident memory of that process alone.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print("peak_kb", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def figure(name: str, *command: object, **variables: str) -> float:
    """The number that a command prints after `name`."""
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    found = re.search(rf"{name} ([\d.]+)", done.stdout)
    if not found:
        sys.exit(f"{command} printed no {name}:\n{done.stderr}")
    return float(found[1])


def build(workloads: Path, scratch: Path) -> tuple[Path, Path]:
    storm, floor = scratch / "storm", scratch / "floor.so"
    toolkit = Path(shutil.which("nvcc") or sys.exit("nvcc is not on PATH")).resolve().parents[1]
    folder = next(toolkit.rglob("libcupti.so")).parent
    shared = ["-shared", "-Xcompiler", "-fPIC", f"-I{next(toolkit.rglob('cupti.h')).parent}"]
    cupti = [f"-L{folder}", "-lcupti", "-lcuda", "-Xlinker", f"-rpath={folder}"]
    builds = [
        subprocess.Popen(["nvcc", "-O2", "-arch=native", workloads / "storm.cu", "-o", storm]),
        subprocess.Popen(["nvcc", "-O2", *shared, workloads / "floor.cpp", "-o", floor, *cupti]),
    ]
    if any(each.wait() for each in builds):
        sys.exit("the workloads did not compile")
    return storm, floor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetap", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--launches", type=int, default=200_000)
    parser.add_argument(
        "--long-run", type=int, default=3_000_000, help="launches, for memory; 0 for none"
    )
    options = parser.parse_args()
    nsys = shutil.which("nsys") or next(Path("/opt/nvidia").rglob("nsys"), None)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        program, floor = build(options.workloads, scratch)
        storm, profile = (program, options.launches), scratch / "profile"
        record = (options.wavetap.resolve(), "record", "-f", "--no-stacks", "-o", profile, "--")
        nsight = (nsys, "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none", "-f", "true")
        runs = {
            "bare": lambda: figure("us_per_launch", *storm),
            "wavetap": lambda: figure("us_per_launch", *record, *storm),
            "do-nothing tracer": lambda: figure(
                "us_per_launch", *storm, API="1", CUDA_INJECTION64_PATH=str(floor)
            ),
            "Nsight Systems": lambda: figure("us_per_launch", *nsight, "-o", scratch / "n", *storm),
        }
        if not nsys:
            del runs["Nsight Systems"]
        times = interleaved(runs, options.rounds)
        bare = statistics.median(times["bare"])
        print(f"bare: {bare:.2f} us a launch")
        for name in list(runs)[1:]:
            line = f"{name} adds {statistics.median(times[name]) - bare:.2f} us"
            if name != "wavetap":
                line += (
                    f"; a launch under wavetap takes {ratio(times['wavetap'], times[name])} of that"
                )
            print(line, flush=True)

        report = json.loads(subprocess.check_output([record[0], "report", profile, "--json"]))
        assert report["totals"]["dispatches"] == options.launches + 1 and not report["findings"]
        stored = sum(path.stat().st_size for path in profile.rglob("*") if path.is_file())
        print(f"stored: {stored / options.launches:.2f} bytes a launch")
        for path in scratch.glob("n.*"):
            print(f"Nsight Systems' {path.suffix}: {path.stat().st_size / options.launches:.1f}")

        for launches in (options.launches, options.long_run) if options.long_run else ():
            measured = (sys.executable, "-c", PEAK_MEMORY, program, launches)
            bare = figure("peak_kb", *measured[:-1], options.launches)
            added = (figure("peak_kb", *record, *measured) - bare) * 1024 / 1e6
            print(f"memory added to the program, {launches} launches: {added:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
