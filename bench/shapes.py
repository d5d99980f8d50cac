"""Generated inputs that each have very many of one thing. `growth.py` reads them."""

import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytorch_trace import SHARED
from workload_metrics import grow

FIRST_US = 1_000_000
PERIOD_US = 20


@dataclass(frozen=True)
class Shape:
    """`write` makes the input at a path, in a size. It is also given the `wavetap` binary."""

    size: int
    write: Callable[[Path, int, Path], None]
    suffix: str = ""


def start_of(launch: int) -> int:
    return FIRST_US + PERIOD_US * launch


def event(category: str, name: str, start: int, length: int, pid: int, tid: int, args: str) -> str:
    where = f'"pid":{pid},"tid":{tid},"ts":{start},"dur":{length}'
    return f'{{"ph":"X","cat":"{category}","name":"{name}",{where},"args":{{{args}}}}}'


def annotation(name: str, start: int, length: int) -> str:
    return event("user_annotation", name, start, length, 100, 100, "")


def launch(
    number: int,
    name: str = "kernel",
    *,
    length: int = 5,
    gpu: int = 0,
    stream: int = 7,
    pid: int = 100,
    tid: int = 100,
    grid: int = 1,
) -> str:
    """A call and its kernel."""
    start, ids = start_of(number), f'"External id":{number + 1},"correlation":{number + 1}'
    call = event("cuda_runtime", "cudaLaunchKernel", start - 3, 2, pid, tid, ids)
    args = f'{ids},"device":{gpu},"stream":{stream},"grid":[{grid},1,1],"block":[64,1,1]'
    return f"{call},\n{event('kernel', name, start, length, gpu, stream, args)}"


def write_trace(path: Path, events: Iterable[str], **more: object) -> None:
    gpu = {"name": "NVIDIA H200", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
    header = {"schemaVersion": 1, "deviceProperties": [{"id": n, **gpu} for n in range(8)], **more}
    with path.open("w") as out:
        out.write(json.dumps(header)[:-1] + ',"traceEvents":[\n')
        out.writelines(f"{each},\n" for each in events)
        out.write(f'{{"name":"Record Window End","ph":"i","pid":"","tid":"","ts":{FIRST_US}}}]}}')


def trace(size: int, events: Callable[[int, int], Iterable[str]]) -> Shape:
    """One PyTorch trace. `events` gives those of one launch, from its number and the size."""

    def write(path: Path, size: int, _: Path) -> None:
        write_trace(path, (each for number in range(size) for each in events(number, size)))

    return Shape(size, write, ".json")


def training(number: int, _: int) -> Iterator[str]:
    if number % 100 == 0:
        yield annotation("step", start_of(number) - 8, 100 * PERIOD_US - 1)
    args = f'"External id":{number + 1},"Input Dims":[[{number % 5},4]]'
    yield event("cpu_op", f"aten::op{number % 7}", start_of(number) - 5, 6, 100, 100, args)
    yield launch(number, f"kernel{number % 50}", length=5 + number % 11, gpu=number % 2)


def nested(name: Callable[[int], str]) -> Callable[[int, int], Iterable[str]]:
    return lambda n, size: [
        annotation(name(n), start_of(n) - 5, 2 * PERIOD_US * (size - n)),
        launch(n),
    ]


def overlapping(number: int, size: int) -> Iterator[str]:
    yield annotation(f"range{number % 9}", start_of(number) - 5, PERIOD_US * size)
    yield launch(number, length=PERIOD_US * size)


def write_files(folder: Path, size: int, _: Path) -> None:
    folder.mkdir()
    for file in range(size):
        pid = 100 + file
        events = (launch(5 * file + n, f"kernel{n}", pid=pid, tid=pid) for n in range(5))
        write_trace(folder / f"trace{file}.json", events)


def write_ranks(folder: Path, size: int, _: Path) -> None:
    folder.mkdir()
    names = ["gemm_kernel", "ncclDevKernel_AllReduce_Sum_f32"]
    for rank in range(size):
        pid, gpu, length = 100 + rank, rank % 8, 15 - rank % 7
        write_trace(
            folder / f"rank{rank}.json",
            (launch(n, names[n % 2], length=length, gpu=gpu, pid=pid, tid=pid) for n in range(100)),
            distributedInfo={"backend": "nccl", "rank": rank, "world_size": size},
            host_name=f"host{rank // 8}",
        )


def write_parts(folder: Path, size: int, wavetap: Path) -> None:
    """A store with one short part for each process, as `record` leaves it."""
    generator = wavetap.parent / "examples/generate_job"
    subprocess.run([generator, folder, str(size), str(10 * size)], check=True)


def counters(size: int, kernels: Callable[[int], int]) -> Shape:
    source = SHARED / "data/workloads/omniperf1_mi200_mixbench"
    return Shape(size, lambda folder, size, _: grow(source, folder, size, kernels(size)))


def samples(size: int, instructions: Callable[[int], int], each: int) -> Shape:
    """rocprofv3's PC samples, `each` to a dispatch."""

    def write(folder: Path, size: int, _: Path) -> None:
        folder.mkdir()
        columns = "Sample_Timestamp Exec_Mask Dispatch_Id Instruction Instruction_Comment"
        with (folder / "1_pc_sampling_host_trap.csv").open("w") as out:
            out.write(",".join([*columns.split(), "Correlation_Id"]) + "\n")
            for sample in range(size):
                line, dispatch = sample * 7919 % instructions(size), 1 + sample // each
                load = f"global_load_dword v{line % 200}, v[0:1], off offset:{line}"
                text = load if line % 5 else "s_waitcnt vmcnt(0)"
                time = 10**12 + 100 * sample
                out.write(f'{time},65535,{dispatch},"{text}",/src/a.cpp:{line},{dispatch}\n')

    return Shape(size, write)


SHAPES = {
    "events": trace(10_000, training),
    "processes": trace(2_000, lambda n, _: [launch(n, pid=100 + n, tid=100 + n)]),
    "threads": trace(2_000, lambda n, _: [launch(n, tid=100 + n)]),
    "streams": trace(5_000, lambda n, _: [launch(n, stream=n)]),
    "names": trace(5_000, lambda n, _: [launch(n, f"void kernel<{n}>(float*)")]),
    "long-names": trace(50, lambda n, _: [launch(n, f"kernel{n}<{'ns::T<int>, ' * 8500}int>()")]),
    "grids": trace(5_000, lambda n, _: [launch(n, grid=1 + n)]),
    "steps": trace(
        5_000, lambda n, _: [annotation(f"ProfilerStep#{n}", start_of(n) - 5, 15), launch(n)]
    ),
    "nested": trace(2_000, nested(lambda n: f"range{n}")),
    "unpopped": trace(2_000, nested(lambda _: "range")),
    "overlapping": trace(2_000, overlapping),
    "files": Shape(500, write_files),
    "ranks": Shape(64, write_ranks),
    "parts": Shape(64, write_parts),
    "counters": counters(500, lambda _: 10),
    "counted-names": counters(300, lambda size: size),
    "samples": samples(50_000, lambda _: 1000, 10**9),
    "sampled-dispatches": samples(20_000, lambda _: 1000, 100),
    "sampled-instructions": samples(20_000, lambda size: size // 5, 10**9),
}
