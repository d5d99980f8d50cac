#!/usr/bin/env python3
"""Checks `wavetap record` on a real NVIDIA GPU.

Usage: tests/hardware/record_on_nvidia.py WAVETAP WORKLOADS [CHECK...]

WORKLOADS is the folder with storm.cu, train.py and programs/. It needs nvcc and PyTorch. With
WAVETAP_CUPTI set, the checks that do not use PyTorch run on that CUPTI.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Recording:
    wavetap: str
    folder: Path
    done: "subprocess.CompletedProcess[str]"
    report: Any

    def kernels(self) -> dict[str, int]:
        return {k["name"].split("(")[0]: k["dispatches"] for k in self.report["kernels"]}

    def problems(self) -> dict[str, str]:
        """A GPU may be throttled whatever wavetap does."""
        findings = [f for f in self.report["findings"] if f["code"] != "throttled"]
        return {f["code"]: f["message"] for f in findings if f["severity"] != "info"}

    def table(self, name: str) -> list[dict[str, str]]:
        command = [self.wavetap, "export", str(self.folder), "--format", "csv", "--table", name]
        text = subprocess.check_output([*command, "-o", "-"], text=True)
        return list(csv.DictReader(text.splitlines()))

    def dispatches(self) -> list[dict[str, str]]:
        return self.table("dispatches")

    def groups(self, by: str) -> Counter[str | None]:
        command = [self.wavetap, "report", str(self.folder), "--json", "--by", by]
        counts: Counter[str | None] = Counter()
        for group in json.loads(subprocess.check_output(command))["groups"]:
            counts[group["name"]] += group["count"]
        return counts


class Machine:
    def __init__(self, wavetap: str, workloads: Path, scratch: Path) -> None:
        self.wavetap, self.workloads, self.scratch = wavetap, workloads, scratch
        self.last: Recording | None = None
        sources = [workloads / "storm.cu", workloads / "programs/threads.cu"]
        sources += [Path(__file__).with_name("scenarios.cu")]
        nvcc = ["nvcc", "-O2", "-lineinfo", "-arch=native", "-lcuda", "-o"]
        builds = [subprocess.Popen([*nvcc, scratch / source.stem, source]) for source in sources]
        assert all(build.wait() == 0 for build in builds)

    def record(self, *command: object, options: str = "", **variables: str) -> Recording:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        record = [self.wavetap, "record", "-o", str(folder), *options.split(), "--"]
        done = subprocess.run(
            [*record, *map(str, command)],
            cwd=self.scratch,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        report = json.loads(subprocess.check_output([self.wavetap, "report", folder, "--json"]))
        self.last = Recording(self.wavetap, folder, done, report)
        return self.last

    def scenario(self, name: str, options: str = "", **variables: str) -> Recording:
        return self.record(self.scratch / "scenarios", name, options=options, **variables)


CHECKS: dict[str, Callable[[Machine], object]] = {}


def check(function: Callable[[Machine], object]) -> Callable[[Machine], object]:
    CHECKS[function.__name__] = function
    return function


@check
def last_kernel(machine: Machine) -> object:
    recording = machine.record(machine.scratch / "storm", 10, "x")
    assert recording.kernels() == {"tiny": 11, "straggler": 1}
    assert [finding["code"] for finding in recording.report["findings"]] == ["running_at_exit"]
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    [gpu] = [gpu for gpu in recording.report["gpus"] if gpu["dispatches"]]
    assert gpu["uuid"] in subprocess.check_output(query, text=True).split()
    assert (gpu["identity"], gpu["cuda"]) == ("exact", 0) and gpu["smi"] is not None
    return gpu["name"], recording.report["processes"][0]["runtimes"]


@check
def everything(machine: Machine) -> None:
    recording = machine.scenario("everything")
    assert (recording.kernels(), recording.problems()) == ({"with_shared": 1, "after": 1}, {})
    sizes = {transfer["kind"]: transfer["bytes"] for transfer in recording.report["transfers"]}
    kinds = ["fill", "device_to_host", "device_to_device", "host_to_device"]
    assert sizes == {kind: 1 << (17 + place) for place, kind in enumerate(kinds)}
    assert [each["name"] for each in recording.report["ranges"]] == ["transfers"]
    calls = {call["name"]: call["count"] for call in recording.report["calls"]}
    assert (calls["cudaLaunchKernel"], calls["cuLaunchKernel"], calls["cudaMemcpy"]) == (1, 1, 3)
    [row] = [row for row in recording.dispatches() if "with_shared" in row["kernel"]]
    columns = ["grid_x", "grid_y", "grid_z", "workgroup_x", "workgroup_y", "lds_bytes"]
    assert [int(row[column]) for column in columns] == [128, 6, 2, 32, 2, 1024]
    assert int(row["vgprs"]) > 0


@check
def graph(machine: Machine) -> None:
    recording = machine.scenario("graph")
    assert (recording.kernels(), recording.problems()) == ({"before": 500, "after": 500}, {})
    rows = recording.dispatches()
    assert len({row["correlation"] for row in rows}) == 10
    assert len({row["stream"] for row in rows}) == 2


@check
def details(machine: Machine) -> None:
    recording = machine.scenario("details", "--paused")
    assert recording.problems() == {}
    rows = recording.dispatches()
    twins = [row for row in rows if row["kernel"].startswith("twin")]
    seen = Counter((row["kernel"], row["grid_x"], row["graph"]) for row in twins)
    expected = {("twin", "1", graph): 1 for graph in ("true", "false")}
    assert seen == expected | {("twin #2", "2", graph): 2 for graph in ("true", "false")}, seen
    assert len({row["code_object"] for row in twins}) == 2
    assert all(row["code_object"] for row in rows), rows
    assert [row["scratch_bytes"] for row in rows if "with_stack" in row["kernel"]] == ["4096"] * 2

    streams = {row["kernel"].split("(")[0]: row["stream"] for row in rows}
    calls = sorted(recording.table("calls"), key=lambda call: int(call["start_ns"]))
    waits = [call for call in calls if call["stream"] or call["event"]]
    event = waits[0]["event"]
    assert event and [(call["name"], call["stream"], call["event"]) for call in waits] == [
        ("cudaEventRecord", streams["twin"], event),
        ("cudaStreamWaitEvent", streams["after"], event),
        ("cudaEventSynchronize", "", event),
        ("cudaStreamSynchronize", streams["after"], ""),
        ("cudaStreamSynchronize", streams["before"], ""),
    ], waits
    copies = {row["bytes"]: row["pageable"] for row in recording.table("transfers")}
    assert copies == {"400": "true", "800": "false"}, copies


@check
def ranges_of_a_domain(machine: Machine) -> None:
    groups = machine.record(machine.scratch / "threads", "domain").groups("range")
    assert groups == {"lib: A": 100, "lib: B": 200, None: 301}, groups


@check
def storm(machine: Machine) -> None:
    recording = machine.record(machine.scratch / "storm", 200_000)
    calls = {call["name"]: call["count"] for call in recording.report["calls"]}
    assert recording.kernels() == {"tiny": 200_001} and recording.problems() == {}
    assert calls["cudaLaunchKernel"] == 200_001, calls


@check
def hardware_trace(machine: Machine) -> object:
    recording = machine.record(machine.scratch / "storm", 10, WAVETAP_CUDA_HW_TRACE="1")
    assert recording.kernels() == {"tiny": 11}
    is_blackwell = int(recording.dispatches()[0]["arch"].removeprefix("sm_")) >= 100
    assert ("no_hardware_trace" in recording.problems()) != is_blackwell
    return recording.problems()


@check
def refused(machine: Machine) -> object:
    recording = machine.scenario("refused")
    assert recording.kernels() == {"after": 1}
    message = recording.problems()["launch_refused"]
    assert "1 launch of store(float*) on GPU 0" in message
    return message


@check
def fault(machine: Machine) -> object:
    for name, blocking in [("fault", "0"), ("seen-fault", "0"), ("fault", "1")]:
        recording = machine.scenario(name, CUDA_LAUNCH_BLOCKING=blocking)
        problems = recording.problems()
        assert "ILLEGAL_ADDRESS" in problems["gpu_fault"] and "launches_missing" not in problems
        assert "store(float*)" in problems["gpu_fault"]
    assert "The kernel was store(float*)." in problems["gpu_fault"]
    assert recording.kernels() == {"before": 1}
    return problems["gpu_fault"]


@check
def hang(machine: Machine) -> object:
    recording = machine.scenario("hang", "--exit-timeout 0.5")
    assert (recording.kernels(), recording.report["totals"]["unfinished"]) == ({"before": 1}, 1)
    assert "spin" in recording.problems()["unfinished"]
    return recording.problems()


@check
def fork(machine: Machine) -> None:
    recording = machine.scenario("fork")
    assert (recording.kernels(), recording.problems()) == ({"spin": 4}, {})
    assert len(recording.report["processes"]) == 4


@check
def reset(machine: Machine) -> None:
    recording = machine.scenario("reset")
    assert (recording.kernels(), recording.problems()) == ({"before": 1, "spin": 1}, {})


@check
def threads(machine: Machine) -> None:
    recording = machine.scenario("threads")
    assert (recording.kernels(), recording.problems()) == ({"store": 100_000}, {})


@check
def window(machine: Machine) -> object:
    recording = machine.scenario("steady", "--delay 1.5 --duration 0.5")
    totals = recording.report["totals"]
    assert recording.problems() == {}
    assert 200 < totals["dispatches"] <= 251 and abs(totals["launches"] - totals["dispatches"]) <= 1
    return totals


@check
def kill(machine: Machine) -> object:
    recording = machine.scenario("kill")
    [process] = recording.report["processes"]
    lost_ms = (int(recording.done.stdout) - process["complete_until_unix_ns"]) / 1e6
    assert recording.done.returncode == -9 and process["cut_short"] and 0 < lost_ms < 1000
    assert recording.kernels()["spin"] >= (1000 - lost_ms) / 2.2
    return f"complete up to {lost_ms:.0f} ms before the end"


@check
def other_profiler(machine: Machine) -> None:
    replaced = ["env", "-u", "CUDA_INJECTION64_PATH", machine.scratch / "storm", 10]
    assert "other_profiler" in machine.record(*replaced).problems()


@check
def pytorch(machine: Machine) -> object:
    train, steps = [sys.executable, str(machine.workloads / "train.py")], 50
    trace = machine.scratch / "trace.json"
    subprocess.run([*train, str(steps), str(trace)], check=True, capture_output=True)
    events = json.loads(trace.read_text())["traceEvents"]
    theirs = [event["dur"] * 1000 for event in events if event.get("cat") == "kernel"]
    # The difference between two runs leaves out the warm-up, which PyTorch's profiler never sees.
    short, long = (machine.record(*train, count) for count in (1, 1 + steps))
    assert long.problems() == {}
    count, time = (
        long.report["totals"][key] - short.report["totals"][key]
        for key in ("dispatches", "kernel_ns")
    )
    figures = f"{count} kernels against {len(theirs)}, {time / sum(theirs):.4f} times the time"
    assert count == len(theirs) and abs(time / sum(theirs) - 1) < 0.03, figures
    return figures


@check
def short_kernels(machine: Machine) -> object:
    short = [sys.executable, str(machine.workloads / "programs/short.py")]
    trace = machine.scratch / "short.json"
    subprocess.run([*short, str(trace)], check=True, capture_output=True)
    events = [
        it for it in json.loads(trace.read_text())["traceEvents"] if it.get("cat") == "kernel"
    ]
    theirs = statistics.median(it["dur"] * 1000 for it in events if "OnSelf_add" in it["name"])
    rows = machine.record(*short).dispatches()
    ours = statistics.median(int(it["duration_ns"]) for it in rows if "OnSelf_add" in it["kernel"])
    assert abs(ours - theirs) < 64, (ours, theirs)
    return f"{ours:.0f} ns against {theirs:.0f}"


def main(checks: Mapping[str, Callable[[Machine], object]]) -> int:
    wavetap, workloads, *chosen = sys.argv[1:]
    names, failed = chosen or list(checks), 0
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(os.path.abspath(wavetap), Path(workloads).resolve(), Path(scratch))
        for name in names:
            try:
                print("ok  ", name, checks[name](machine) or "", flush=True)
            except (AssertionError, LookupError, OSError, ValueError, subprocess.SubprocessError):
                failed += 1
                print("FAIL", name, traceback.format_exc(limit=-1), flush=True)
                if machine.last:
                    last = machine.last
                    print(last.done.stdout, last.done.stderr, last.kernels(), flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(CHECKS))
