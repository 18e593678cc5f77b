"""Steps of two pieces. With argv[1], the second step has another factor, and adds its gradients to zeros."""

import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
weight = torch.randn(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.1)
for step in range(3):
    other = len(sys.argv) > 1 and step == 1
    optimizer.zero_grad(set_to_none=not other)
    factor = torch.full([4], 2.0 if other else 3.0)
    for data in torch.randn(2, 4):
        (weight * factor + data.tanh()).square().sum().backward()
    optimizer.step()
