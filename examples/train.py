"""Trains a small network on random data. One line keeps the GPU waiting."""

import torch  # type: ignore[import-not-found]

torch.set_float32_matmul_precision("high")
WIDTH = 4096


def next_batch() -> torch.Tensor:
    return torch.randn(1024, WIDTH).cuda()


layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(6)]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for _ in range(40):
    loss = model(next_batch()).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.4f}")
