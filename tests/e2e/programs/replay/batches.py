"""Adds up a gradient over 64 samples, so many at a time."""

import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
layer, samples = torch.nn.Linear(300, 40), torch.randn(64, 300)
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
for batch in samples.split(int(sys.argv[1])):
    layer(batch).square().sum().backward()
optimizer.step()
