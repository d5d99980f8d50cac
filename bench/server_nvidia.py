#!/usr/bin/env python3
"""What a server pays on an NVIDIA GPU around a capture, beside PyTorch's profiler.

SERVER is programs/server.py. The servers take turns request by request, on one core.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from pairs import interleaved, ratio


class Server:
    def __init__(self, command: list[str], stack: ExitStack) -> None:
        pipe = subprocess.PIPE
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        )

    def read(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline())

    def ask(self, request: str) -> float:
        print(request, file=self.process.stdin, flush=True)
        return float(self.read())

    def pin_main_thread(self, core: int) -> None:
        pid = self.process.pid
        for each in [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
            if "python" in Path(f"/proc/{each}/comm").read_text():
                os.sched_setaffinity(int(each), {core})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetap")
    parser.add_argument("server")
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        serve = [sys.executable, options.server]
        commands = dict.fromkeys(["bare", "bare again", "torch.profiler"], serve)
        profiles = {"wavetap": f"{folder}/plain", "wavetap --torch": f"{folder}/torch"}
        for name, profile in profiles.items():
            record = [options.wavetap, "record", "--paused", *name.split()[1:], "-o", profile]
            commands[name] = [*record, "--", *serve]
        servers = {name: Server(command, stack) for name, command in commands.items()}
        for server in servers.values():
            assert server.read() == "ready\n"
            server.pin_main_thread(max(os.sched_getaffinity(0)))

        def measure(phase: str, rounds: int) -> None:
            for kind in ("eager", "graph"):
                runs = {name: partial(server.ask, kind) for name, server in servers.items()}
                interleaved(runs, 3)
                times = interleaved(runs, rounds)
                for name in list(servers)[1:]:
                    print(
                        f"{phase}, {kind}, {name}: {ratio(times[name], times['bare'])}", flush=True
                    )

        def capture(action: str) -> None:
            servers["torch.profiler"].ask(action)
            for profile in profiles.values():
                subprocess.run([options.wavetap, "capture", action, profile], check=True)

        measure("before", options.rounds)
        capture("start")
        measure("during", options.rounds // 3)
        capture("stop")
        time.sleep(1)
        measure("after", options.rounds)


if __name__ == "__main__":
    main()
