"""Five steps of a jitted function on one GPU, and three all-reduces over two."""

import importlib
from typing import Any

# The type checker runs where these are not installed.
jax = importlib.import_module("jax")
numpy = importlib.import_module("numpy")


def step(values: Any) -> Any:
    for layer in range(6):
        values = jax.numpy.sort(jax.numpy.tanh(values * 2 + layer), axis=layer % 2) + values.sum(
            axis=0
        )
    return values


compiled = jax.jit(step)
state = jax.device_put(numpy.ones((128, 128), numpy.float32))
for _ in range(5):
    state = compiled(state).block_until_ready()

summed = jax.pmap(lambda values: jax.lax.psum(values * 2, "gpu"), axis_name="gpu")
for _ in range(3):
    summed(numpy.ones((2, 1 << 16), numpy.float32)).block_until_ready()
print("done")
