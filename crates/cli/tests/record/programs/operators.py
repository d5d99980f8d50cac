"""Launches kernels from within PyTorch's operators, through the library that its argument names."""

import ctypes
import sys
import threading
from typing import Any

import torch  # type: ignore[import-not-found]

kernels = ctypes.CDLL(sys.argv[1])
launch = kernels.launch


def scale(x: Any, _factor: float, _bias: Any) -> Any:
    launch(x.numel())
    return x.clone()


class Layer(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_context: Any, x: Any) -> Any:
        return torch.ops.test.scale(x, 2.0, None)

    @staticmethod
    def backward(_context: Any, gradient: Any) -> Any:
        launch(1)
        return gradient


library = torch.library.Library("test", "DEF")
library.define("scale(Tensor x, float factor, Tensor? bias) -> Tensor")
library.impl("scale", scale, "CPU")


def two_operators_with_one_kernel() -> None:
    torch.ops.test.scale(torch.ones(4, 8), 2.0, None)
    torch.ops.test.scale(torch.ones(32), 2.0, None)


launch(1)
if sys.argv[2:] == ["graph"]:
    launch(1)
    kernels.capture_and_replay(ctypes.CFUNCTYPE(None)(two_operators_with_one_kernel))
    sys.exit()
for _ in range(3):
    with torch.profiler.record_function("step"):
        Layer.apply(torch.ones(4, 8, requires_grad=True)).sum().backward()
many_sizes = (torch.ones(1, 2, 1, 3, 1, 5), 2.0, torch.ones(7))
thread = threading.Thread(target=torch.ops.test.scale, args=many_sizes)
thread.start()
thread.join()
