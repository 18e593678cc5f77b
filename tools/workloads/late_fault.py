"""The MLP of pytorch_models.py for argv[1] steps. In step $FAULT_STEP, one product has another factor."""

import os
import sys

import torch
from pytorch_models import mlp
from torch.nn import functional as F

torch.manual_seed(0)
torch.set_num_threads(1)
fault = int(os.environ.get("FAULT_STEP", -1))
model, batch, _ = mlp()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for step in range(int(sys.argv[1])):
    x, y = batch()
    optimizer.zero_grad()
    F.cross_entropy(model(x) * (1.001 if step == fault else 1.0), y).backward()
    optimizer.step()
