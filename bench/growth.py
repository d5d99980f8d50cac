"""Runs every command that reads a profile on inputs of many shapes, at one and ten times the size.

    cargo build --release -p wavetap -p wavetap-profile --bins --examples
    python3 bench/growth.py target/release/wavetap [--shapes names,files] [--commands 'report*']

Prints how many times the CPU time and the peak memory grow, and fails if any grows more than 12
times. Needs GNU time, and ../shared for the shapes with counters.
"""

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from shapes import SHAPES

MOST_GROWTH = 12
MOST_CPU_SECONDS = 60

# IN is the input, and OUT a path that does not exist. What follows `view IN` is the route to ask.
COMMANDS = {
    "report": "report IN",
    "report-json": "report IN --json",
    "report-gpu": "report IN --gpu all",
    "report-kernel": "report IN --kernel k",
    "report-window": "report IN --from 1us --to 5ms",
    **{f"report-{by}": f"report IN --by {by}" for by in ["range", "operator", "grid"]},
    "import": "import IN -o OUT",
    **{
        f"export-{name}": f"export IN --format {name} -o OUT"
        for name in ["perfetto", "chrome", "csv", "html"]
    },
    "diff": "diff IN IN",
    "metrics": "metrics IN",
    "metrics-json": "metrics IN --json",
    "roofline": "roofline IN",
    "isa": "isa IN",
    "isa-json": "isa IN --json",
    "view": "view IN profile?",
    "view-kernels": "view IN kernels?",
    "view-metrics": "view IN metrics?per=kernel&",
    "view-roofline": "view IN roofline?",
    "view-isa": "view IN isa?",
    "sql": "sql QUERY IN",
}
QUERY = "select kernel, count(*) from dispatches group by kernel"


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    peak_megabytes: float


class Failure(Exception):
    pass


def limit_cpu() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: list[str]) -> int:
    """Gives the peak memory in KiB. Without GNU time between, it would count this script's too."""
    done = subprocess.run(
        ["time", "-f", "%M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=limit_cpu,
    )
    *said, peak = done.stderr.splitlines()
    if done.returncode != 0:
        raise Failure(" ".join(said)[-200:])
    return int(peak)


def ask(command: list[str], route: str) -> int:
    """Starts the viewer, and gives its peak memory in KiB once it has answered."""
    with subprocess.Popen(
        [*command, "--port", "0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=limit_cpu,
    ) as server:
        try:
            for line in server.stdout or []:
                if found := re.search(r"(http://127\.0\.0\.1:\d+)/\S*(token=[^\s&#]+)", line):
                    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                    direct.open(f"{found[1]}/api/{route}{found[2]}").read()
                    status = Path(f"/proc/{server.pid}/status").read_text()
                    return int(status.split("VmHWM:")[1].split()[0])
            raise Failure("the viewer ended")
        except OSError as error:
            raise Failure(str(error)) from error
        finally:
            server.terminate()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def cost(wavetap: Path, line: str, source: Path, out: Path, rounds: int) -> Cost:
    """The least of each figure over the rounds. No round finds a cache that another has left."""
    words = {"IN": str(source), "OUT": str(out), "QUERY": QUERY}
    command = [str(wavetap), *(words.get(word, word) for word in line.split())]
    seconds, peaks = [], []
    for _ in range(rounds):
        remove(out)
        if source.is_dir():
            remove(source / "caches")
        before = cpu_of_children()
        peaks.append(ask(command[:-1], command[-1]) if command[1] == "view" else run(command))
        seconds.append(cpu_of_children() - before)
    return Cost(min(seconds), min(peaks) * 1024 / 1e6)


def chosen(names: Iterable[str], patterns: str) -> list[str]:
    found = [name for name in names if any(fnmatch(name, it) for it in patterns.split(","))]
    return found or sys.exit(f"nothing matches {patterns}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("wavetap", type=Path, help="a release build")
    parser.add_argument("--shapes", default="*", help=", ".join(SHAPES))
    parser.add_argument("--commands", default="*", help=", ".join(COMMANDS))
    parser.add_argument("--stored", action="store_true", help="import each input first")
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for later runs")
    options = parser.parse_args()
    wavetap = options.wavetap.resolve()
    commands = chosen(COMMANDS, options.commands)
    refusal = subprocess.run([wavetap, "sql", "", "/dev/null"], capture_output=True).stderr
    if "sql" in commands and b"built without" in refusal:
        commands.remove("sql")

    worst = 0.0
    print(f"{'':<21}{'':<16}{'CPU seconds':^22}{'peak MB':^22}")
    for name in chosen(SHAPES, options.shapes):
        with tempfile.TemporaryDirectory() as scratch:
            shape, sources = SHAPES[name], []
            (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
            for size in (times * round(shape.size * options.scale) for times in (1, 10)):
                source = folder / f"{name}-{size}{shape.suffix}"
                if not source.exists():
                    shape.write(source, size, wavetap)
                if options.stored and not (source / "wavetap.json").exists():
                    stored = Path(scratch) / f"stored-{size}"
                    run([str(wavetap), "import", str(source), "-o", str(stored)])
                    source = stored
                sources.append(source)
            for command in commands:
                print(f"{name:<21}{command:<16}", end="", flush=True)
                try:
                    small, large = (
                        cost(wavetap, COMMANDS[command], it, Path(scratch, "out"), options.rounds)
                        for it in sources
                    )
                except Failure as failure:
                    worst = float("inf")
                    print(f"failed: {failure}")
                    continue
                time = large.cpu_seconds / small.cpu_seconds
                memory = large.peak_megabytes / small.peak_megabytes
                worst = max(worst, time, memory)
                print(
                    f"{small.cpu_seconds:7.3f}{large.cpu_seconds:8.3f} ×{time:<5.1f}"
                    f"{small.peak_megabytes:7.0f}{large.peak_megabytes:8.0f} ×{memory:<5.1f}"
                    f"{' too much' if max(time, memory) > MOST_GROWTH else ''}"
                )
    print(f"The largest growth is {worst:.1f} times.")
    return 0 if worst <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
