"""Eight steps. In the sixth, $FAULT changes a tensor behind the back of PyTorch."""

import ctypes
import os

import torch

FAULT = os.environ.get("FAULT")
torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 32))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
buffer = torch.zeros(16, 32)
shared = buffer.numpy()
for step in range(8):
    batch = torch.randn(16, 32)
    buffer.add_(1)
    shared[3, 5] += FAULT == "numpy" and step == 5
    hidden = model(batch + buffer)
    if FAULT == "memory" and step == 5:
        ctypes.c_float.from_address(hidden.data_ptr() + 400).value = 7
    loss = hidden.tanh().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(sum(each.detach().double().sum().item() for each in model.parameters()).hex())
