"""The training of before.py, in functions."""

import torch
from layers import build
from torch import nn


@torch.no_grad()
def update(network):
    for parameter in network.parameters():
        parameter.sub_(parameter.grad * 0.1)
    network.zero_grad()


def main():
    network, criterion = build(), nn.MSELoss()
    for _ in range(3):
        prediction = network(torch.rand(6, 8))
        error = criterion(prediction, torch.rand(6, 4))
        print(f"{error.item():.3f}")
        error.backward()
        update(network)


torch.set_num_threads(1)
torch.manual_seed(0)
main()
