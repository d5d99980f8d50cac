"""Times wavetap on a rocprofv3 kernel trace and on its import, against DuckDB on the same files.

    python3 bench/kernel_csv.py target/release/wavetap

Needs `pip install duckdb`, GNU time, and 6 GB in the temporary folder.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb

# isort: split
from pytorch_trace import Measurement, measure

Command = Sequence[str | Path]

# 200 kernels with names of 20 to 200 characters, on 8 GPUs with 2 streams each. A stream has 16
# rows in turn. Each kernel ends before the next starts.
TRACE = """
COPY (SELECT
    'KERNEL_DISPATCH' AS Kind, 'Agent ' || (2 + i // 16 % 8) AS Agent_Id,
    1 + i // 16 % 16 AS Queue_Id, 1 + i // 16 % 16 AS Stream_Id, 834304 AS Thread_Id,
    i + 1 AS Dispatch_Id, kernel AS Kernel_Id,
    'void kernel_' || kernel || '<float>(' || repeat('float const*, ', kernel % 13) || 'int)'
        AS Kernel_Name,
    3 * i + 1 AS Correlation_Id, start AS Start_Timestamp,
    start + 2000 + (hash(i, 1) % 9000)::BIGINT AS End_Timestamp,
    kernel % 4 * 4096 AS LDS_Block_Size, 0 AS Scratch_Size, 8 + kernel % 30 * 4 AS VGPR_Count,
    0 AS Accum_VGPR_Count, 32 AS SGPR_Count,
    256 AS Workgroup_Size_X, 1 AS Workgroup_Size_Y, 1 AS Workgroup_Size_Z,
    (1 + kernel) * 4096 AS Grid_Size_X, 1 AS Grid_Size_Y, 1 AS Grid_Size_Z
FROM (SELECT i, (hash(i) % 200)::BIGINT AS kernel,
             1550151853029637 + i * 12000 + (hash(i, 2) % 1000)::BIGINT AS start
      FROM range({rows}) AS rows(i))
) TO '{path}' (FORCE_QUOTE (Kind, Agent_Id, Kernel_Name))
"""

# DuckDB times its own query, so that starting Python does not count against it.
DUCKDB = """
import duckdb, json, sys, time
duckdb.execute("SET enable_progress_bar = false")
start = time.perf_counter()
rows = duckdb.execute(sys.argv[1]).fetchall()
print(json.dumps({"seconds": time.perf_counter() - start, "rows": rows}))
"""
PEER = f"DuckDB {duckdb.__version__}"


def duck(query: str) -> Command:
    return [sys.executable, "-c", DUCKDB, query]


def compare(
    title: str, peer: Command, ours: dict[str, tuple[Command, float]], rounds: int
) -> dict[str, Measurement]:
    """Runs the commands in turn, and gives the medians. Each of `ours` has its target ratio."""
    commands = {PEER: peer} | {name: command for name, (command, _) in ours.items()}
    runs: dict[str, list[Measurement]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(measure(command))
    print(f"{title:<38}{'wall s':>8} {'CPU s':>8} {'peak MB':>8}")
    medians = {}
    for name, own in runs.items():
        seconds = [
            json.loads(run.output)["seconds"] if name == PEER else run.seconds for run in own
        ]
        median = medians[name] = Measurement(
            statistics.median(seconds),
            statistics.median(run.cpu_seconds for run in own),
            statistics.median(run.peak_bytes for run in own),
            own[-1].output,
        )
        line = f"{median.seconds:8.3f} {median.cpu_seconds:8.2f} {median.peak_bytes / 1e6:8.0f}"
        if name != PEER:
            line += f"  {median.seconds / medians[PEER].seconds:.2f} (target: {ours[name][1]})"
        print(f"  {name:<36}{line}", flush=True)
    return medians


def on_table(wavetap: Path, table: Path, stored: Path, rounds: int) -> Measurement:
    """Leaves the import in `stored`, and gives the report."""
    sums = f"""SELECT Kernel_Name, count(*), sum(End_Timestamp - Start_Timestamp)
               FROM '{table}' GROUP BY Kernel_Name"""
    report = (wavetap, "report", "--json", table)
    medians = compare("Totals of the CSV file", duck(sums), {"report": (report, 1)}, rounds)
    kernels = json.loads(medians["report"].output)["kernels"]
    ours = [[kernel["name"], kernel["dispatches"], kernel["total_ns"]] for kernel in kernels]
    if sorted(ours) != sorted(json.loads(medians[PEER].output)["rows"]):
        sys.exit("wavetap and DuckDB disagree")

    copy = duck(f"COPY (FROM '{table}') TO '{table.with_suffix('.parquet')}'")
    store = (wavetap, "import", "--force", table, "-o", stored)
    compare("From CSV to Parquet", copy, {"import": (store, 1)}, rounds)
    return medians["report"]


def on_store(wavetap: Path, stored: Path, rows: int, rounds: int) -> list[Measurement]:
    """Gives the whole report, with and without the caches."""
    bare = stored.with_suffix(".bare")
    shutil.copytree(stored, bare, ignore=shutil.ignore_patterns("caches"))
    os.sync()
    duration = "end_ns - start_ns"
    sums = f"""SELECT gpu, kernel, count(*), sum({duration}), min({duration}), max({duration})
               FROM '{stored}/dispatches/*/*.parquet' GROUP BY ALL"""
    middle_us, window_us = rows * 12 // 2, rows * 12 // 500
    window = ("--from", f"{middle_us}us", "--to", f"{middle_us + window_us}us")
    report = (wavetap, "report", "--json")
    ours: dict[str, tuple[Command, float]] = {
        "report": ((*report, stored), 0.5),
        "report --gpu": ((*report, stored, "--gpu", "Agent 3"), 0.5),
        "report without caches": ((*report, bare), 2),
        "report --kernel": ((*report, bare, "--kernel", "kernel_7<"), 2),
        "report of 0.2% of the time": ((*report, bare, *window), 4),
    }
    medians = compare("Totals of the stored profile", duck(sums), ours, rounds)
    return [medians["report"], medians["report without caches"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetap", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    wavetap = options.wavetap.resolve()

    with tempfile.TemporaryDirectory() as folder:
        table, stored = Path(folder, "1_kernel_trace.csv"), Path(folder, "stored")
        duckdb.execute("SET enable_progress_bar = false")
        duckdb.execute(TRACE.format(rows=options.rows, path=table))
        reports = [on_table(wavetap, table, stored, options.rounds)]
        reports += on_store(wavetap, stored, options.rows, options.rounds)
        if len({report.output for report in reports}) > 1:
            sys.exit("the stored profile gives another report than its source")


if __name__ == "__main__":
    main()
