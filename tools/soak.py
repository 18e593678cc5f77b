#!/usr/bin/env python3
"""Traces the MLP workload for a long time, and says whether the traced process stays the same size.

Exits with 1 if something grows or the trace is not whole, and with 2 if it cannot measure.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measuring import ENVS, MIB, ROOT

PERIODS = 10
SAMPLES_PER_PERIOD = 9
# What each may gain after the first period, in which tails and caches still fill.
ALLOWANCES = {"resident MiB": 1.0, "anonymous MiB": 1.0, "mappings": 0, "threads": 0, "descriptors": 0}


@dataclass(frozen=True)
class Period:
    seconds: float
    trace_bytes: int
    medians: list[float]  # a descriptor is open for a moment whenever a block is added


def sample(process: Path) -> list[float]:
    """In the order of ALLOWANCES. Idle pages that the kernel drops can hide a leak in the resident size."""
    rollup = (process / "smaps_rollup").read_text()

    def mib(name: str) -> float:
        return int(rollup.split(f"\n{name}:")[1].split()[0]) * 1024 / MIB

    return [
        mib("Rss"),
        mib("Anonymous") + mib("Swap"),
        (process / "maps").read_text().count("\n"),
        len(os.listdir(process / "task")),
        len(os.listdir(process / "fd")),
    ]


def watch(pid: int, seconds: float, trace: Path) -> list[Period]:
    start, periods = time.monotonic(), []
    for period in range(PERIODS):
        samples = []
        for index in range(SAMPLES_PER_PERIOD):
            due = seconds * (period + (index + 1) / SAMPLES_PER_PERIOD) / PERIODS
            time.sleep(max(0, start + due - time.monotonic()))
            samples.append(sample(Path(f"/proc/{pid}")))
        size = sum(file.stat().st_size for file in trace.iterdir())
        medians = [statistics.median(column) for column in zip(*samples, strict=True)]
        periods.append(Period(time.monotonic() - start, size, medians))
        cells = [f"{periods[-1].seconds:.0f}", f"{size / MIB:.0f}", *(f"{round(m, 1):g}" for m in medians)]
        print_row(*cells)
    return periods


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def report_growth(periods: list[Period]) -> bool:
    flat = True
    for column, (name, allowance) in enumerate(ALLOWANCES.items()):
        growth = max(period.medians[column] for period in periods[1:]) - periods[1].medians[column]
        print(f"{name}: {'flat' if growth <= allowance else 'GROWS'} (+{round(growth, 2):g})")
        flat &= growth <= allowance
    return flat


def report_wholeness(ndbisect: Path, trace: Path) -> bool:
    """A comparison reads every block in bounded memory, and is `identical` only if nothing is missing."""
    done = subprocess.run([ndbisect, "diff", "--json", trace, trace], stdout=subprocess.PIPE, check=False)
    report = json.loads(done.stdout)
    if report["verdict"] == "identical":
        print(f"trace: whole, {report['ops']['a']:,} ops, {report['ops']['uncovered']} uncovered")
    else:
        print("trace: NOT WHOLE:", "; ".join(report["reasons"]))
    return bool(report["verdict"] == "identical")


def soak(ndbisect: Path, seconds: float, trace: Path) -> int:
    # The workload outlasts the last sample.
    workload = [ROOT / "tools/workloads/pytorch_models.py", "mlp", "--seconds", str(seconds + 2)]
    command = [ndbisect, "trace", "-o", trace, "--", ENVS / "torch/bin/python", *workload]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment) as launcher:
        assert launcher.stdout
        if not (first_line := launcher.stdout.readline()):
            raise OSError("the workload did not start: run tools/setup torch")
        print_row("seconds", "trace MiB", *ALLOWANCES)
        print_row(*["---"] * (2 + len(ALLOWANCES)))
        periods = watch(int(first_line.split()[1]), seconds, trace)
        launcher.communicate()
    print()
    flat = report_growth(periods)
    return 0 if report_wholeness(ndbisect, trace) and flat else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="record there, and leave the trace")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            return soak(args.build.resolve() / "ndbisect", args.seconds, args.keep or Path(folder) / "trace")
    except OSError as error:
        print(f"soak.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
