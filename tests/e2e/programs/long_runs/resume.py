"""Eight steps, with a checkpoint after five. With words in argv, restores those parts and goes on."""

import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Dropout(0.1), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
data = torch.randn(8, 4, 8)
parts = sys.argv[1:]
if parts:
    saved = torch.load("checkpoint.pt", weights_only=True)
    model.load_state_dict(saved["model"])
    torch.set_rng_state(saved["generator"])
    if "optimizer" in parts:
        optimizer.load_state_dict(saved["optimizer"])
for step in range(5 if parts else 0, 8):
    if step == 5 and not parts:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"generator": torch.get_rng_state()}, "checkpoint.pt")
    optimizer.zero_grad()
    model(data[step]).square().mean().backward()
    optimizer.step()
