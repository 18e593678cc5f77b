"""Makes STEPS steps, says so, and waits in the middle of the next until it is ended."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

steps, faulty = int(sys.argv[1]), sys.argv[2:] == ["faulty"]
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.Generator().manual_seed(rank)
for step in range(steps + 1):
    scale = 1.5 if faulty and rank == 1 and step == 2 else 1.0
    batch = torch.randn(4, 8, generator=batches) * scale  # here: scale
    loss = model(batch).square().mean()
    if step == steps:
        Path(f"{os.environ['NDBISECT_JOB']}.{rank}.waits").touch()
        time.sleep(600)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
