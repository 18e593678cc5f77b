"""Six steps on tensors too large for --detail outputs to hash as inputs. argv[1] is the fourth's fault."""

import ctypes
import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.Dropout(0.1), torch.nn.Linear(64, 32))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
data = torch.randn(6, 16, 32).numpy()
table = torch.zeros(16, 32)
shared = table.numpy()
for step in range(6):
    fault = sys.argv[1] if step == 3 else None
    data[step, 2, 3] += fault == "data"
    table.add_(1)
    shared[3, 5] += fault == "numpy"
    if fault == "draw":
        torch.rand(3)
    with torch.autocast("cpu", enabled=fault == "autocast"):
        hidden = model(torch.from_numpy(data[step]) + table).float()
    hidden = hidden * (1.5 if fault == "argument" else 1.25)
    if fault == "rows":
        hidden[4:6].mul_(2)
    if fault == "log":
        hidden.detach().norm().item()
    if fault == "memory":
        ctypes.c_float.from_address(hidden.data_ptr() + 400).value = 7
    loss = (hidden.sigmoid() if fault == "op" else hidden.tanh()).t().mean()
    optimizer.zero_grad()
    loss.backward()
    if fault == "gradient":
        model[0].weight.grad.clamp_(-1e-5, 1e-5)
    optimizer.step()
    if fault == "weight":
        model[2].weight.data.mul_(0.999)
print(sum(each.detach().double().sum().item() for each in model.parameters()).hex())
