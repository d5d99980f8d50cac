"""Times `wavetap report` on a PyTorch trace, against Perfetto's engine and at ten times its length.

Each export of the trace is timed against that report.

    python3 bench/pytorch_trace.py target/release/wavetap

Needs ../shared, scripts/setup-tests, GNU time, and 2.5 GB in the temporary folder.
"""

import argparse
import gzip
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
TOOLS = Path(os.environ.get("WAVETAP_TEST_TOOLS") or Path.home() / ".cache/wavetap-tests")
COPIES = 10
EXPORTS = ["pftrace", "json", "csv", "html"]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_bytes: float
    output: str


def measure(command: Sequence[str | Path]) -> Measurement:
    """Runs it under GNU time: a child of this script would count the script's memory as its own."""
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%U %S %M", *command], capture_output=True, text=True, check=True
    )
    seconds = time.perf_counter() - start
    user, system, kibibytes = map(float, done.stderr.splitlines()[-1].split())
    return Measurement(seconds, user + system, kibibytes * 1024, done.stdout)


def lengthen(trace: bytes, destination: Path) -> None:
    """Writes the events of `trace` several times, each time later and with other correlations."""
    start = trace.index(b"[", trace.index(b'"traceEvents"')) + 1
    end = trace.rindex(b"]")
    # A time in microseconds has its seconds before its last six digits.
    number = rb'("ts": (?=\d{7})|"correlation": )(\d+(?=\d{6}\.)|\d+)'
    pieces = re.split(number, trace[start:end])
    numbers = [int(digits) for digits in pieces[2::3]]
    keys = pieces[1::3]
    steps = {}
    for key in set(keys):
        values = [value for own, value in zip(keys, numbers, strict=True) if own == key]
        steps[key] = max(values) - min(values) + 1
    with destination.open("wb") as out:
        out.write(trace[:start])
        for copy in range(COPIES):
            pieces[2::3] = [
                b"%d" % (value + copy * steps[key])
                for key, value in zip(keys, numbers, strict=True)
            ]
            out.write(b"," if copy else b"")
            out.write(b"".join(pieces))
        out.write(trace[end:])
        out.flush()
        os.fsync(out.fileno())


def totals(report: Measurement) -> tuple[int, int]:
    parsed = json.loads(report.output)
    if warnings := [it for it in parsed["findings"] if it["severity"] != "info"]:
        sys.exit(f"the trace was not read as whole: {warnings}")
    return parsed["totals"]["dispatches"], parsed["totals"]["kernel_ns"]


def median(runs: Sequence[Measurement]) -> Measurement:
    return Measurement(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
        max(run.peak_bytes for run in runs),
        runs[0].output,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetap", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.json"), Path(folder, "long.json")
        trace = gzip.decompress((SHARED / "data/nvidia/train100.json.gz").read_bytes())
        short.write_bytes(trace)
        lengthen(trace, long)
        sizes = [f"{path.stat().st_size / 1e6:.0f} MB" for path in (short, long)]
        report = [arguments.wavetap.resolve(), "report", "--json"]
        commands: dict[str, list[str | Path]] = {
            f"Perfetto, {sizes[0]}": [
                "node",
                SHARED / "peers/perfetto.js",
                TOOLS / "viztracer-1.1.1",
                short,
            ],
            f"wavetap, {sizes[0]}": [*report, short],
            f"wavetap, {sizes[1]}": [*report, long],
        }
        for ending in EXPORTS:
            commands[f"to .{ending}"] = [report[0], "export", short, "-o", f"{folder}/out.{ending}"]
        runs: dict[str, list[Measurement]] = {name: [] for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                runs[name].append(measure(command))

    medians = {name: median(measurements) for name, measurements in runs.items()}
    peer, once, tenfold, *exports = medians.values()
    kernels, kernel_ns = totals(once)
    if peer.output.split() != [str(kernels), "kernels", str(kernel_ns), "ns"]:
        sys.exit(f"wavetap finds {kernels} kernels in {kernel_ns} ns, Perfetto {peer.output}")
    if totals(tenfold) != (COPIES * kernels, COPIES * kernel_ns):
        sys.exit(f"the long trace has {totals(tenfold)}, not ten times the short one")

    print(f"| Median of {arguments.rounds} | Time | CPU time | Peak memory |\n|---|---|---|---|")
    for name, it in medians.items():
        print(f"| {name} | {it.seconds:.3f} s | {it.cpu_seconds:.2f} s", end=" ")
        print(f"| {it.peak_bytes / 1e6:.0f} MB |")
    speedup, share = peer.seconds / once.seconds, once.peak_bytes / peer.peak_bytes
    growth, gigabytes = tenfold.seconds / once.seconds, tenfold.peak_bytes / 1e9
    targets = [
        ("At least 15 times faster than Perfetto", f"{speedup:.1f}", speedup >= 15),
        ("At most a third of its memory", f"{share:.3f}", share <= 1 / 3),
        ("Ten times as long in at most 11 times the time", f"{growth:.1f}", growth <= 11),
        ("and under 1 GB", f"{gigabytes:.3f}", gigabytes < 1),
    ]
    for ending, export in zip(EXPORTS, exports, strict=True):
        times = export.seconds / once.seconds
        targets.append((f".{ending} in 1.5 times the report's time", f"{times:.2f}", times <= 1.5))
    print("\n| Target | Measured | Met |\n|---|---|---|")
    for target, figure, is_met in targets:
        print(f"| {target} | {figure} | {'yes' if is_met else 'NO'} |")
    return 0 if all(is_met for *_, is_met in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
