"""Times `wavetap metrics` on a grown MI200 workload, against pandas merely reading its files.

    python3 bench/workload_metrics.py target/release/wavetap

Needs ../shared, `pip install pandas`, GNU time, and 1 GB in the temporary folder.
"""

import argparse
import csv
import itertools
import json
import math
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from pytorch_trace import SHARED, Measurement, measure

# One has few kernels and the other 167, each of which gets every metric.
WORKLOADS = ["mi200_vcopy_kfd_node_id", "omniperf1_mi200_mixbench"]
NUMBERS = {"Dispatch_ID", "Index"}
NAMES = {"Kernel_Name", "KernelName"}
TIMES = {"Start_Timestamp", "End_Timestamp", "BeginNs", "EndNs", "DispatchNs", "CompleteNs"}

# The files that rocprof-compute reads. pandas times itself, so that starting Python and importing
# it do not count against it.
READ = """
import json, pathlib, sys, time, pandas
folder = pathlib.Path(sys.argv[1])
start, cpu = time.perf_counter(), time.process_time()
tables = [pandas.read_csv(file) for file in [folder / "pmc_perf.csv", *folder.glob("SQ_*.csv")]]
print(json.dumps([time.perf_counter() - start, time.process_time() - cpu, len(tables[0])]))
"""


def grow(source: Path, folder: Path, dispatches: int, kernels: int = 0) -> None:
    """Repeats the rows of each file, with new dispatch ids and each round ten seconds later.

    With `kernels`, the dispatches take turns at that many new names.
    """
    folder.mkdir()
    for file in source.glob("*.csv"):
        with file.open(newline="") as lines:
            header, *rows = csv.reader(lines)
        if NUMBERS.isdisjoint(header):
            shutil.copy(file, folder)
            continue
        number = next(place for place, name in enumerate(header) if name in NUMBERS)
        times = [place for place, name in enumerate(header) if name in TIMES]
        names = [place for place, name in enumerate(header) if name in NAMES and kernels]
        with (folder / file.name).open("w", newline="") as out:
            writer = csv.writer(out, lineterminator="\n")
            writer.writerow(header)
            for count, original in zip(range(dispatches), itertools.cycle(rows)):
                row = original.copy()
                row[number] = str(count)
                for place in times:
                    row[place] = str(int(row[place]) + count // len(rows) * 10**10)
                for place in names:
                    row[place] = f"kernel{count % kernels}()"
                writer.writerow(row)
    os.sync()


def read_with_pandas(folder: Path, dispatches: int) -> Measurement:
    run = measure([sys.executable, "-c", READ, folder])
    seconds, cpu_seconds, rows = json.loads(run.output)
    if rows != dispatches:
        sys.exit(f"pandas read {rows} rows")
    return Measurement(seconds, cpu_seconds, run.peak_bytes, "")


def check(grown: str, original: str, dispatches: int) -> None:
    """Repeated rows leave the extremes of every metric as they were."""
    gpu, before = (json.loads(output)["gpus"][0] for output in (grown, original))
    if gpu["dispatches"] != dispatches:
        sys.exit(f"wavetap counted {gpu['dispatches']} dispatches")
    for metric, was in zip(gpu["metrics"], before["metrics"], strict=True):
        if was["min"] != was["max"] and not math.isclose(metric["max"], was["max"]):
            sys.exit(f"{metric['id']} has changed")


def compare(wavetap: Path, source: Path, dispatches: int, rounds: int) -> list[Measurement]:
    """Prints a row for pandas and one for wavetap, and gives their medians."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "workload"
        grow(source, folder, dispatches)
        size = sum(file.stat().st_size for file in folder.iterdir())
        command: list[str | Path] = [wavetap, "metrics", "--json"]
        pairs = [
            (read_with_pandas(folder, dispatches), measure([*command, folder]))
            for _ in range(rounds)
        ]
    check(pairs[-1][1].output, measure([*command, source]).output, dispatches)
    medians = []
    for name, runs in zip(["pandas", "wavetap"], zip(*pairs, strict=True), strict=True):
        median = Measurement(
            statistics.median(run.seconds for run in runs),
            statistics.median(run.cpu_seconds for run in runs),
            statistics.median(run.peak_bytes for run in runs),
            "",
        )
        figures = f"{median.seconds:8.3f} {median.cpu_seconds:8.2f} {median.peak_bytes / 1e6:8.0f}"
        print(f"  {dispatches:>10,} {size / 1e6:6.0f}  {name:<8}{figures}", flush=True)
        medians.append(median)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetap", type=Path)
    parser.add_argument("--dispatches", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in WORKLOADS:
        print(f"{name}\n  dispatches     MB  {'':<8}{'wall s':>8} {'CPU s':>8} {'peak MB':>8}")
        source = SHARED / "data/workloads" / name
        (pandas, short), (_, long) = (
            compare(options.wavetap.resolve(), source, times * options.dispatches, options.rounds)
            for times in (1, 10)
        )
        print(
            f"  wavetap takes {short.seconds / pandas.seconds:.2f} of pandas' time (target: 0.25)"
        )
        print(f"  ten times the work takes {long.seconds / short.seconds:.1f} times (target: 11)")
        print(f"  and {long.peak_bytes / 1e6:.0f} MB (target: 1000)")


if __name__ == "__main__":
    main()
