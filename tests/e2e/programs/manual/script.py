"""Two calls in one script, with other results."""

import sys

import ndbisect

for number, name in enumerate(sys.argv[1:] or ["alone", "batch"]):
    with ndbisect.region(name):
        ndbisect.record("result", [1.0, 2.0, 3.0 + number])
