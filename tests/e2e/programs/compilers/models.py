"""Runs a small model, eager or compiled: models.py CASE [compile] [fallback] [eps]."""

import sys

import numpy as np
import torch
from torch import nn

case, *flags = sys.argv[1:]


def graph_break():
    if "compile" in flags:
        torch._dynamo.graph_break()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(16, 32, bias=case in ("bias", "step"))
        self.second = nn.Linear(32, 32, bias=False)
        self.norm = nn.LayerNorm(32, 1e-3 if "eps" in flags else 1e-5, elementwise_affine=False)
        self.drop = nn.Dropout(0.5)
        self.head = nn.Linear(32, 4, bias=False)

    def forward(self, x):
        h = torch.relu(self.first(x))
        h = self.second(h)
        if case in ("norm", "broken", "unread"):
            h = self.norm(h)
        if case == "dropout":
            h = self.drop(h)
        if case == "bfloat16":
            h = (h.bfloat16() * 1.1 + 0.3).float()
        if case in ("exact", "broken"):
            graph_break()
        return h if case == "unread" else self.head(h)


def step(x):
    loss = run(x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


torch.set_num_threads(1)
torch.manual_seed(0)
model = Net()
run = model
optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
if "compile" in flags:
    from torch._inductor import config

    # Vector headers and trial builds would take the C++ compiler most of a minute.
    config.cpp.simdlen = 1
    config.cpp.vec_isa_ok = False
    config.fallback_random = "fallback" in flags
    if case == "step":
        step = torch.compile(step)
    else:
        run = torch.compile(model)

for _ in range(2):
    x = torch.randn(64, 16)
    if case == "data":
        x = torch.from_numpy(np.random.default_rng().random((64, 16), dtype="float32"))
    if case == "unread":
        with torch.no_grad():
            run(x)
    else:
        print(step(x).item().hex())
