"""Records a torchrun job on a real GPU, from outside the launcher and from inside.

    python3 tests/hardware/job_on_nvidia.py target/release/wavetap

Needs PyTorch with NCCL. With one GPU, NCCL gets one rank, and two ranks share the GPU without it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROGRAM = """
import os, sys, torch, torch.distributed as distributed
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
values = torch.ones(1 << 20, device="cuda")
if sys.argv[1] == "nccl":
    distributed.init_process_group("nccl")
    for _ in range(10):
        distributed.all_reduce(values.mul_(0.5))
    torch.cuda.synchronize()
    distributed.destroy_process_group()
torch.cuda.synchronize()
"""


# Two ranks call NCCL through ctypes, as vLLM does. It takes them for two hosts, so one GPU will do.
CAPTURED = """
import ctypes, os, sys, torch, torch.distributed as distributed
rank = int(os.environ["RANK"])
os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
torch.cuda.set_device(rank % torch.cuda.device_count())
values = torch.ones(1000, device="cuda")
class Id(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]
nccl, ids, handle = ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND), [Id()], ctypes.c_void_p()
assert nccl.ncclGetUniqueId(ctypes.byref(ids[0])) == 0
distributed.init_process_group("gloo")
ids = [bytes(ids[0])]
distributed.broadcast_object_list(ids)
assert nccl.ncclCommInitRank(ctypes.byref(handle), 2, Id.from_buffer_copy(ids[0]), rank) == 0
def all_reduce(count):
    place = ctypes.c_void_p(values.data_ptr())
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    assert nccl.ncclAllReduce(place, place, ctypes.c_size_t(count), 7, 0, handle, stream) == 0
all_reduce(10)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, capture_error_mode="thread_local"):
    all_reduce(1000)
graph.replay()
torch.cuda.synchronize()
torch.cuda.profiler.start()
all_reduce(500)
for _ in range(3):
    graph.replay()
torch.cuda.synchronize()
"""


def hide_nccl(folder: str) -> str:
    """A copy of NCCL that wavetap does not know for one, and so follows as it does a static one."""
    original = next(Path(sys.prefix).rglob("libnccl.so.2")).read_bytes()
    copy = Path(folder, "libhidden.so")
    copy.write_bytes(original.replace(b"ncclCommInitAll\0", b"ncclCommInitAl_\0"))
    return str(copy)


def captured_collectives(wavetap: Path, *, is_hidden: bool) -> list[tuple[int, int, bool]]:
    """The bytes of each, the ranks that it was found in, and whether it has its kernel's time."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    launcher += ["--nproc-per-node", "2", "--no-python", sys.executable, "-c", CAPTURED]
    recorder = [str(wavetap), "record", "--paused", "-o", "profile", "--"]
    with tempfile.TemporaryDirectory() as folder:
        nccl = hide_nccl(folder) if is_hidden else "libnccl.so.2"
        subprocess.run([*recorder, *launcher, nccl], cwd=folder, check=True, timeout=120)
        report = json.loads(subprocess.check_output([wavetap, "report", "--json"], cwd=folder))
    found = report["job"]["collectives"]
    return sorted((it["bytes"] or 0, it["found"], bool(it["total_ns"])) for it in found)


def record(wavetap: Path, ranks: int, what: str, *, is_inside: bool) -> Any:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    launcher += ["--nproc-per-node", str(ranks), "--no-python"]
    recorder = [str(wavetap), "record", "-o", "profile", "--"]
    start = launcher + recorder if is_inside else recorder + launcher
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*start, sys.executable, "-c", PROGRAM, what], cwd=folder, check=True)
        return json.loads(subprocess.check_output([wavetap, "report", "--json"], cwd=folder))


def main() -> int:
    wavetap = Path(sys.argv[1]).resolve()
    gpus = len(json.loads(subprocess.check_output([wavetap, "devices", "--json"]))["gpus"])
    checks, expected = {}, [(2000, 2, True)] + [(4000, 2, True)] * 3
    for way in ("wrappers", "plugin"):
        captured = captured_collectives(wavetap, is_hidden=way == "plugin")
        checks[f"{way}: ctypes and a graph: {captured}"] = captured == expected
    for where in ("outside", "inside"):
        job = record(wavetap, gpus, "nccl", is_inside=where == "inside")["job"]
        found = [it for it in job["collectives"] if it["bytes"] == 4 << 20]
        numbers = sorted(it["sequence"] for it in found)
        checks[f"{where}: ten all-reduces, in a row"] = numbers == list(range(10))
        checks[f"{where}: each in all ranks"] = all(it["found"] == gpus for it in found)
        crowded = record(wavetap, gpus + 1, "alone", is_inside=where == "inside")
        ranks = [it["rank"] for it in crowded["job"]["ranks"]]
        checks[f"{where}: every rank"] = ranks == list(range(gpus + 1))
        codes = [it["code"] for it in crowded["findings"] if it["severity"] != "info"]
        checks[f"{where}: the shared GPU"] = codes == ["gpu_shared"]
    for name, holds in checks.items():
        print("ok    " if holds else "FAILED", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
