"""The model of before.py under other names. CHANGE slips a real change into it."""

import os

from torch import nn

CHANGE = os.environ.get("CHANGE")


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.branch = nn.Linear(width, width)

    def forward(self, x):
        if CHANGE == "residual":
            return self.branch(x) * 0.5
        return x + self.branch(x) * (0.4 if CHANGE == "factor" else 0.5)


def build():
    stem = nn.Sequential(
        nn.Linear(8, 16),
        nn.LayerNorm(16, eps=1e-6 if CHANGE == "eps" else 1e-5),
        nn.GELU() if CHANGE == "activation" else nn.ReLU(inplace=True),
    )
    if CHANGE == "order":
        head, block = nn.Linear(16, 4), Residual(16)
    else:
        block, head = Residual(16), nn.Linear(16, 4)
    return nn.Sequential(stem, block, nn.Dropout(0.25), head)
