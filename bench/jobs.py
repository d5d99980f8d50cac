"""Times `wavetap report` on whole jobs: beside Holistic Trace Analysis, and at 1,024 ranks.

    cargo build --release --no-default-features -p wavetap -p wavetap-profile --bins --examples
    python3 bench/jobs.py target/release

Needs ../shared, scripts/setup-tests, GNU time, and 2 GB in the temporary folder.
"""

import argparse
import gzip
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from pytorch_trace import SHARED, TOOLS, Measurement, measure, median

Target = tuple[str, float, bool]
PEER = Path(__file__).resolve().parents[1] / "tests/peers/hta_breakdown.py"
# What each further copy of a rank's step adds to these keys.
STRIDES = {b'"ts": ': 25_000, b'"correlation": ': 10**5, b'"External id": ': 10**5, b"Step#": 1}


def launched_only(trace: bytes) -> bytes:
    """Without the work of the step before, which the peer would drop and wavetap count."""
    whole = json.loads(trace)
    events = whole["traceEvents"]
    calls = {it["args"]["correlation"] for it in events if it.get("cat") == "cuda_runtime"}
    known = calls | {None}
    whole["traceEvents"] = [it for it in events if it.get("args", {}).get("correlation") in known]
    return json.dumps(whole).encode()


def lengthen(trace: bytes, copies: int) -> bytes:
    """The one step of a real rank, repeated."""
    start = trace.index(b"[", trace.index(b'"traceEvents"')) + 1
    end = trace.rindex(b"]")
    pieces = re.split(b"(" + b"|".join(STRIDES) + rb")(\d+)", trace[start:end])
    numbers = [(int(it), STRIDES[key]) for key, it in zip(pieces[1::3], pieces[2::3], strict=True)]
    steps = []
    for copy in range(copies):
        pieces[2::3] = [b"%d" % (number + copy * stride) for number, stride in numbers]
        steps.append(b"".join(pieces))
    return trace[:start] + b",".join(steps) + trace[end:]


def against_peer(wavetap: Path, folder: Path, rounds: int) -> list[Target]:
    sources = (SHARED / "data/profiles/kineto/v100-8ranks-dlrm").glob("*.gz")
    traces = [launched_only(gzip.decompress(path.read_bytes())) for path in sources]
    copies = -(-(10**9) // sum(map(len, traces)))
    size = sum(
        (folder / f"{number}.json").write_bytes(lengthen(trace, copies))
        for number, trace in enumerate(traces)
    )
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(measure([wavetap, "report", "--json", folder]))
        theirs.append(measure([TOOLS / "python-peers/bin/python", PEER, folder]))
    both = json.loads(ours[0].output)["job"]["ranks"], json.loads(theirs[0].output)["ranks"]
    for own, other in zip(*both, strict=True):
        if any(own[f"{it}_ns"] != 1000 * other[f"{it}_us"] for it in ("compute", "idle")):
            sys.exit(f"wavetap finds {own}, and the peer {other}")
    # The peer times itself, so that starting Python is not held against it.
    peer_seconds = statistics.median(json.loads(run.output)["seconds"] for run in theirs)
    own = median(ours)
    show(f"wavetap, 8 ranks, {size / 1e6:.0f} MB", own)
    print(f"Holistic Trace Analysis: {peer_seconds:.1f} s, and in its largest process", end=" ")
    print(f"{median(theirs).peak_bytes / 1e6:.0f} MB")
    speedup = peer_seconds / own.seconds
    return [("At least 30 times faster", speedup, speedup >= 30)]


def at_scale(build: Path, folder: Path, rounds: int) -> list[Target]:
    sizes = [(1024, 10**8), (1024, 10**7), (102, 10**7)]
    for number, size in enumerate(sizes):
        generator = build / "examples/generate_job"
        subprocess.run([generator, folder / str(number), *map(str, size)], check=True)
    runs: list[list[Measurement]] = [[] for _ in sizes]
    for _ in range(rounds):
        for number, own in enumerate(runs):
            own.append(measure([build / "wavetap", "report", folder / str(number)]))
    whole, *tenths = map(median, runs)
    for (ranks, dispatches), run in zip(sizes, [whole, *tenths], strict=True):
        if "Straggler: Rank 77 " not in run.output or "in k41," not in run.output:
            sys.exit(f"the slow rank was not found:\n{run.output}")
        show(f"generated, {ranks} ranks, {dispatches:,} dispatches", run)
    growth = whole.seconds / min(tenth.seconds for tenth in tenths)
    return [
        ("Under 2 GB", whole.peak_bytes / 1e9, whole.peak_bytes < 2e9),
        ("At most 11 times the time of the quicker tenth", growth, growth <= 11),
    ]


def show(name: str, run: Measurement) -> None:
    print(f"{name}: {run.seconds:.2f} s, {run.peak_bytes / 1e6:.0f} MB", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of a release build")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory() as folder:
        targets = against_peer(build / "wavetap", Path(folder), arguments.rounds)
    with tempfile.TemporaryDirectory() as folder:
        targets += at_scale(build, Path(folder), arguments.rounds)
    for target, figure, is_met in targets:
        print(f"{target}: {figure:.2f}, {'met' if is_met else 'MISSED'}")
    return 0 if all(is_met for *_, is_met in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
