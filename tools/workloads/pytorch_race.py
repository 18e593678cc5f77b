"""Repeats an op whose threads add to the same elements, and prints how often it differs from the time before.

python pytorch_race.py ROWS REPEATS
"""

import sys

import torch

rows, repeats = map(int, sys.argv[1:])
torch.manual_seed(0)
values, places = torch.randn(rows, 32), torch.randint(100, (rows,))
results = (torch.zeros(100, 32).index_put_((places,), values, accumulate=True) for _ in range(repeats + 1))
last, changes = next(results), 0
for result in results:
    changes += not torch.equal(result, last)
    last = result
print("rate", changes / repeats)
