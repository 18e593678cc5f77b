"""The part of tools/bench.py that times `explain` from two traces of steps to the op of a late fault."""

import json
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

from measuring import Row, Trouble, row_of, start

PROGRAM = Path(__file__).resolve().parent / "workloads" / "late_fault.py"
STEPS = 10_000
LEAST_STEPS = 200
LARGEST_RATIO = 2.5
MOST_ROUNDS = 3


def narrow_rows(ndbisect: Path, python: Path, scale: float, rounds: int) -> list[Row]:
    steps = max(LEAST_STEPS, round(STEPS * scale))
    fault = steps * 9 // 10
    command = python, "-B", PROGRAM, str(steps)
    with tempfile.TemporaryDirectory(prefix="ndbisect-bench-") as folder:

        def run(*words: str | Path, status: int = 0, **variables: str) -> tuple[float, str]:
            variables |= {"XDG_STATE_HOME": folder, "TMPDIR": folder}
            began = time.perf_counter()
            process = start(words, 1, variables, cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
            output, errors = process.communicate()
            if process.returncode != status:
                raise Trouble(f"{words[0]} {words[1]} ended with status {process.returncode}:\n{errors}")
            return time.perf_counter() - began, output

        for name, step in ("a", -1), ("b", fault):
            run(ndbisect, "trace", "-o", name, "--detail", "step", "--", *command, FAULT_STEP=str(step))
        ratios = []
        for _ in range(min(rounds, MOST_ROUNDS)):
            plain, _ = run(*command)
            seconds, output = run(ndbisect, "explain", "--json", "a", "b", status=1)
            first = json.loads(output)["first"]
            if (first["op"], first["step"]) != ("aten::mul", fault):
                raise Trouble(f"explain named {first['op']} in step {first['step']}, and not the fault")
            ratios.append(seconds / plain)
    return [
        row_of(
            f"explain names a fault at step {fault:,} of {steps:,}, in untraced runs", ratios, LARGEST_RATIO
        )
    ]
