"""Repeats an op whose two threads add to the same elements, and prints how often it differs from the last.

python pytorch_race.py often|seldom REPEATS
"""

import sys

import torch

ROWS, WIDTH = 2_000, 32

torch.manual_seed(0)
if sys.argv[1] == "often":
    places = torch.randint(100, (ROWS,))
else:
    # The threads meet in one row, in the middle of each one's half: only which of them is ahead decides.
    places = torch.arange(ROWS)
    places[3 * ROWS // 4] = ROWS // 4
values, base, repeats = torch.randn(ROWS, WIDTH), torch.randn(ROWS, WIDTH), int(sys.argv[2])
results = (base.index_put((places,), values, accumulate=True) for _ in range(repeats + 1))
last, changes = next(results), 0
for result in results:
    changes += not torch.equal(result, last)
    last = result
print("rate", changes / repeats)
