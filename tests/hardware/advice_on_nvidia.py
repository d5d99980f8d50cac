#!/usr/bin/env python3
"""Checks on a real NVIDIA GPU that advice names the planted line and predicts what its fix saves.

Usage: tests/hardware/advice_on_nvidia.py WAVETAP WORKLOADS [CHECK...]

WORKLOADS is the folder with storm.cu, planted.py and programs/. It needs nvcc and PyTorch.
"""

import subprocess
import sys
from functools import partial

from record_on_nvidia import Machine, main

CODES = {
    "host_batch": "host_work",
    "hidden_sync": "sync",
    "pageable_copy": "pageable_copy",
    "tiny_kernels": "launch_bound",
    "allocator_churn": "allocation",
    "no_tensor_cores": "precision",
    "off_the_path": None,
    "healthy": None,
}

# programs/train.py with the advice followed: pinned batches that are made ahead of time, no wait
# for the loss, and the step in a graph.
FOLLOWED = """
import pathlib, sys, time
program = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(program.parent))
sys.argv = ["train.py", "--fixed"]
exec(program.read_text().split("def step")[0].replace("1e-4)", "1e-4, capturable=True)"))
ready = list(batches)
x, y = (it.cuda() for it in ready[0])
def step():
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        logits, tokens = model(x)
        loss = nn.functional.cross_entropy(logits, y)
    loss.backward(), optimizer.step(), optimizer.zero_grad()
    return tokens.detach()
with torch.cuda.stream(torch.cuda.Stream()):
    similarity_check([step() for _ in range(3)][-1])
torch.cuda.synchronize()
similarity_check(torch.zeros(64, 196, 768, device="cuda"))
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    tokens = step()
graph.replay(), similarity_check(tokens), torch.cuda.synchronize()
start = time.perf_counter()
for i in range(WARM, STEPS):
    x.copy_(ready[i][0], non_blocking=True), y.copy_(ready[i][1], non_blocking=True)
    graph.replay()
    if i == 7:
        similarity_check(tokens)
torch.cuda.synchronize()
print((time.perf_counter() - start) * 1e3 / (STEPS - WARM))
"""


def last_figure(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def planted(case: str, machine: Machine) -> object:
    program = machine.workloads / "planted.py"
    advice = machine.record(sys.executable, program, case, "broken", 30).report["advice"]
    if CODES[case] is None:
        assert not advice, advice
        return "no advice"
    broken, fixed = (last_figure(program, case, it, 30) for it in ("broken", "fixed"))
    share, truth = advice[0]["saving_share"], 1 - fixed / broken
    line = program.read_text().splitlines()[advice[0]["source"]["line"] - 1]
    assert advice[0]["code"] == CODES[case] and line.endswith("# planted"), advice
    assert abs(share - truth) <= 0.1, (share, truth)
    return f"{share:.2f} against {truth:.2f}"


def followed(machine: Machine) -> object:
    program = machine.workloads / "programs/train.py"
    recording = machine.record(sys.executable, program, options="--paused --torch")
    print(subprocess.check_output([machine.wavetap, "report", recording.folder], text=True))
    predicted = recording.report["with_all_advice"]["new_step_ns"] / 1e6
    measured = last_figure("-c", FOLLOWED, program)
    assert abs(measured / predicted - 1) <= 0.15, (predicted, measured)
    assert recording.report["step"]["flop_utilisation"]
    return f"{predicted:.1f} ms predicted, {measured:.1f} measured"


if __name__ == "__main__":
    sys.exit(main({"followed": followed} | {case: partial(planted, case) for case in CODES}))
