"""The part `diff` of tools/bench.py: time and memory of comparing generated traces, against their size."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

OPS_PER_STEP = 100
OPS = 10_000_000
GROWTH = 10
RANKS = 1024
RANK_STEPS = 100
OPEN_FILES = 1024
MIB = 1 << 20
LARGEST_TIME_RATIO = 2.0
LARGEST_PEAK = 256 * MIB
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
    # The limit is low enough for a scaled-down run to stream too, and gives windows of the default size.
    environment = os.environ | {"NDBISECT_DIFF_MEMORY": "128"}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, env=environment, preexec_fn=limit_files)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1) or (process.returncode and command[1] != "diff"):
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output.read())


@dataclass(frozen=True)
class Bench:
    ndbisect: Path
    folder: Path
    rounds: int
    print_row: Callable[..., None]

    def generate(self, name: str, **settings: int) -> Path:
        path = self.folder / name
        shutil.rmtree(path, ignore_errors=True)
        words = [f"{key}={value}" for key, value in settings.items()]
        use(self.ndbisect.parent / "tools" / "generate_trace", path, *words)
        return path

    def measure(self, case: str, a: Path, steps: int, ranks: int = 1, extra: int = 0) -> tuple[float, int]:
        """Returns the median time over that of inflating, and the peak. B has a fault in its last step."""
        b = self.generate(
            "b", steps=steps, ranks=ranks, rank=ranks - 1, computed=steps - 1, extra=extra, seed=1
        )
        floors, runs = [], []
        for _ in range(self.rounds):
            floors.append(use(self.ndbisect.parent / "tools" / "inflate_trace", *a.iterdir(), *b.iterdir()))
            runs.append(use(self.ndbisect, "diff", "--json", a, b))
        report = json.loads(runs[-1].output)
        first = report.get("first") or {}
        if (first.get("step"), first.get("rank")) != (steps - 1, ranks - 1):
            raise ValueError(f"diff did not find the fault in the case '{case}'")
        ratios = [run.seconds / max(floor.seconds, 1e-6) for run, floor in zip(runs, floors, strict=True)]
        peak = max(run.peak_bytes for run in runs)
        self.print_row(
            case,
            f"{report['ops']['a']:,}",
            f"{statistics.median(run.seconds for run in runs):.2f} s",
            f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})",
            f"{peak / MIB:.0f} MiB",
        )
        return statistics.median(ratios), peak


def report_diff(ndbisect: Path, scale: float, rounds: int, print_row: Callable[..., None]) -> dict[str, bool]:
    """Prints a row for each case, and returns whether each target was met."""
    steps = max(2, round(OPS * scale / OPS_PER_STEP))
    equal, inserted, ranked = [], [], []
    with tempfile.TemporaryDirectory(prefix="ndbisect-bench-") as folder:
        bench = Bench(ndbisect, Path(folder), rounds, print_row)
        for count in steps, steps * GROWTH:
            a = bench.generate("a", steps=count)
            equal.append(bench.measure("diverging at the end", a, count))
            inserted.append(bench.measure("the same, with 1% inserted", a, count, extra=10))
        count = max(2, round(RANK_STEPS * min(1, scale)))
        for ranks in RANKS // 4, RANKS:
            a = bench.generate("a", steps=count, ranks=ranks)
            ranked.append(bench.measure(f"{ranks:,} ranks", a, count, ranks))
    return {
        "at most twice the time of inflating": all(ratio <= LARGEST_TIME_RATIO for ratio, _ in equal),
        "at most 256 MiB": all(peak <= LARGEST_PEAK for _, peak in equal + inserted),
        "time linear in ops": all(large[0] <= small[0] * SLACK for small, large in (equal, inserted)),
        "memory flat": all(large[1] <= small[1] * SLACK for small, large in (equal, inserted)),
        "time linear in ranks": ranked[1][0] <= ranked[0][0] * SLACK,
    }
