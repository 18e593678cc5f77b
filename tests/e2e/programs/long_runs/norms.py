"""Two models with running statistics take turns, for twelve steps. argv[1] is the fault from step 4 on."""

import sys
import weakref

import torch
from torch import nn


def train(models, optimizers):
    data = torch.randn(8, 4)
    for step in range(12):
        fault = sys.argv[1] if step >= 4 else None
        optimizers[0].param_groups[0]["lr"] = 0.02 if fault == "rate" else 0.01
        models[0][1].momentum = 0.2 if fault == "momentum" else 0.1
        models[0].scratch += fault == "scratch"
        optimizers[step % 2].zero_grad()
        models[step % 2](data).square().mean().backward()
        optimizers[step % 2].step()


def main():
    models = [nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)) for _ in range(2)]
    models[0].register_buffer("scratch", torch.zeros(2), persistent=False)
    models[1].register_buffer("opaque", torch.ones(2, 2).to_mkldnn())
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.01) for model in models]
    if sys.argv[1] == "variable":
        _extra = nn.Sequential(models[0], nn.BatchNorm1d(3))
    train(models, optimizers)
    return weakref.WeakSet(models + optimizers)


torch.manual_seed(0)
torch.set_num_threads(1)
torch.optim.SGD([torch.ones(1)])  # The first imports modules, which leaves its callers' frames in cycles.
assert not main()
