"""Keeps a GPU waiting in Python, through the library that its argument names.

Tests find lines by the words in their comments.
"""

import ctypes
import gc
import sys
import threading
import time

launch = ctypes.CDLL(sys.argv[1]).launch
libc = ctypes.CDLL(None)


def spin(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(20_000))  # spins


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)  # type: ignore[misc]
def größer(_one: int, _other: int) -> int:
    time.sleep(0.02)  # sleeps
    return 0


def step() -> None:
    launch(1)  # launches
    spin(0.03)  # calls spin
    libc.qsort((ctypes.c_int * 2)(), 2, 4, größer)  # sorts


def hog() -> None:
    sum(range(15_000_000))  # hogs


for _ in range(10):
    step()  # steps
launch(1)

garbage = [[number] for number in range(300_000)]
for _ in range(10):
    gc.collect()  # collects
launch(1)

thread = threading.Timer(0.05, hog)
thread.start()
time.sleep(0.06)  # waits for the lock
launch(1)
