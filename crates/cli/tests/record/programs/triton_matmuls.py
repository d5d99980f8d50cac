"""On each GPU, four launches each of two specialisations of one Triton kernel.

For each specialisation it prints the GPU's architecture and the bytes of LDS.
"""

import ctypes
import importlib
import os
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

hip = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])


def ask_hip(function: str) -> int:
    answer = ctypes.c_int()
    assert getattr(hip, function)(ctypes.byref(answer)) == 0, function
    return answer.value


# There is no package of PyTorch for ROCm. Triton only asks it for the current device and stream.
torch = sys.modules["torch"] = ModuleType("torch")
vars(torch).update(
    Tensor=type("Tensor", (), {}),
    version=SimpleNamespace(hip="7.2"),
    cuda=SimpleNamespace(
        is_available=lambda: True,
        get_device_capability=None,
        current_device=lambda: ask_hip("hipGetDevice"),
        set_device=hip.hipSetDevice,
        current_stream=lambda _: SimpleNamespace(cuda_stream=0),
    ),
)

# The type checker runs where these are not installed.
triton = importlib.import_module("triton")
tl = importlib.import_module("triton.language")
triton.runtime.driver.set_active(importlib.import_module("triton.backends.amd.driver").HIPDriver())


def new_matrix() -> SimpleNamespace:
    address = ctypes.c_void_p()
    assert hip.hipMalloc(ctypes.byref(address), ctypes.c_size_t(1 << 20)) == 0
    return SimpleNamespace(dtype=tl.float16, data_ptr=lambda: address.value)


def matmul(source: "Any", result: "Any", size: "tl.constexpr") -> None:  # type: ignore[name-defined]
    indices = tl.arange(0, size)
    offsets = indices[:, None] * size + indices[None, :]
    matrix = tl.load(source + offsets)
    tl.store(result + offsets, tl.dot(matrix, matrix).to(tl.float16))


kernel = triton.jit(matmul)
for gpu in range(ask_hip("hipGetDeviceCount")):
    hip.hipSetDevice(gpu)
    source, result = new_matrix(), new_matrix()
    for size in (32, 64):
        launches = [kernel[(16,)](source, result, size) for _ in range(4)]
        print(launches[0].metadata.target.arch, launches[0].metadata.shared)
    assert hip.hipDeviceSynchronize() == 0
