"""The critical path of PyTorch traces, and the time to find it, beside Holistic Trace Analysis.

    python3 bench/critical_path.py target/release/wavetap [TRACE...]

Needs ../shared, scripts/setup-tests and GNU time.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pytorch_trace import SHARED, TOOLS, measure, median

PEER = Path(__file__).resolve().parents[1] / "tests/peers/hta_critical_path.py"
TRACES = ["h200/torch-train.json.gz", "nvidia/train3.json.gz", "planted/hidden_sync.json.gz"]


def shares(times: dict[str, float]) -> str:
    whole = sum(times.values())
    parts = [f"{name} {time / whole:.0%}" for name, time in times.items() if time > whole / 200]
    return f"{whole / 1e3:.0f} ms: " + ", ".join(parts)


def compare(wavetap: str, trace: Path) -> None:
    runs = [measure([wavetap, "report", "--json", trace]) for _ in range(5)]
    parts = json.loads(runs[0].output)["critical_path"]["parts"]
    seconds = median(runs).seconds
    print(trace.name)
    print(f"  wavetap, {seconds:.3f} s:", shares({it["kind"]: it["ns"] / 1e3 for it in parts}))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(trace, folder)
        command = [str(TOOLS / "python-peers/bin/python"), str(PEER), folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print("  the peer fails:", done.stderr.splitlines()[-1])
        return
    peer = json.loads(done.stdout.splitlines()[-1])
    factor = peer["seconds"] / seconds
    print(f"  peer, {peer['seconds']:.1f} s ({factor:.0f} times as long):", shares(peer["bounds"]))


if __name__ == "__main__":
    for path in [Path(it) for it in sys.argv[2:]] or [SHARED / "data" / it for it in TRACES]:
        compare(sys.argv[1], path)
