"""The part `diff` of tools/bench.py: time and memory of comparing generated traces, against their size."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import MIB, Row, Trouble, over, row_of

OPS_PER_STEP = 100
OPS = 10_000_000
GROWTH = 10
MOST_ROUNDS = 3
RANKS = 1024
RANK_GROWTH = 4
RANK_STEPS = 50
OPEN_FILES = 1024
LARGEST_TIME_RATIO = 2.0
LARGEST_PEAK_MIB = 256
# Growth counts as linear, and memory as flat, within this factor.
SLACK = 1.25


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    output: bytes


def limit_files() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard), hard))


def use(*command: str | Path) -> Usage:
    environment = {name: value for name, value in os.environ.items() if name != "NDBISECT_DIFF_MEMORY"}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, env=environment, preexec_fn=limit_files)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1) or (process.returncode and command[1] != "diff"):
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output.read())


@dataclass(frozen=True)
class Case:
    """One value for each round."""

    ops: int
    seconds: list[float]
    over_inflating: list[float]
    peaks_mib: list[float]


@dataclass(frozen=True)
class Bench:
    ndbisect: Path
    folder: Path

    def generate(self, name: str, **settings: int) -> Path:
        path = self.folder / name
        shutil.rmtree(path, ignore_errors=True)
        words = [f"{key}={value}" for key, value in settings.items()]
        use(self.ndbisect.parent / "tools" / "generate_trace", path, *words)
        return path

    def measure(self, a: Path, steps: int, rounds: int, ranks: int = 1, extra: int = 0) -> Case:
        """Against a second run that has a fault in its last step."""
        b = self.generate(
            "b", steps=steps, ranks=ranks, rank=ranks - 1, computed=steps - 1, extra=extra, seed=1
        )
        floors, runs = [], []
        for _ in range(rounds):
            floors.append(use(self.ndbisect.parent / "tools" / "inflate_trace", *a.iterdir(), *b.iterdir()))
            runs.append(use(self.ndbisect, "diff", "--json", a, b))
        report = json.loads(runs[-1].output)
        first = report.get("first") or {}
        if (first.get("step"), first.get("rank")) != (steps - 1, ranks - 1):
            raise Trouble(f"diff did not find the fault in {steps:,} steps on {ranks:,} ranks")
        seconds = [run.seconds for run in runs]
        return Case(
            report["ops"]["a"],
            seconds,
            over(seconds, [floor.seconds for floor in floors]),
            [run.peak_bytes / MIB for run in runs],
        )


def diff_rows(ndbisect: Path, scale: float, rounds: int) -> list[Row]:
    """Only the first two rows are measured more than once."""
    rounds = min(rounds, MOST_ROUNDS)
    steps = max(2, round(OPS * scale / OPS_PER_STEP))
    rank_steps = max(2, round(RANK_STEPS * min(1, scale)))
    with tempfile.TemporaryDirectory(prefix="ndbisect-bench-") as folder:
        bench = Bench(ndbisect, Path(folder))
        a = bench.generate("a", steps=steps)
        equal, inserted = bench.measure(a, steps, rounds), bench.measure(a, steps, 1, extra=10)
        large = bench.measure(bench.generate("a", steps=steps * GROWTH), steps * GROWTH, 1, extra=10)
        few, many = (
            bench.measure(bench.generate("a", steps=rank_steps, ranks=ranks), rank_steps, 1, ranks)
            for ranks in (RANKS // RANK_GROWTH, RANKS)
        )
    return [
        row_of(
            f"diff of {equal.ops:,} ops a side, over inflating both", equal.over_inflating, LARGEST_TIME_RATIO
        ),
        row_of("its peak memory", equal.peaks_mib, LARGEST_PEAK_MIB, "MiB"),
        row_of(
            f"with 1% inserted: time for each op at {large.ops:,}, over that at {inserted.ops:,}",
            over(large.seconds, inserted.seconds, GROWTH),
            SLACK,
        ),
        row_of("the same for peak memory", over(large.peaks_mib, inserted.peaks_mib), SLACK),
        row_of(
            f"time for each of {RANKS:,} ranks, over that of {RANKS // RANK_GROWTH}",
            over(many.seconds, few.seconds, RANK_GROWTH),
            SLACK,
        ),
    ]
