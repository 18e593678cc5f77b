"""What the parts of tools/bench.py and tools/soak.py share: the rows of its table, and running a workload."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ENVS = Path(os.environ.get("NDBISECT_TEST_ENVS", ROOT / ".envs"))
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
MIB = 1 << 20


class Trouble(Exception):
    """Something cannot be measured."""


@dataclass(frozen=True)
class Row:
    measure: str
    median: float
    least: float
    most: float
    target: str = ""
    met: bool = True
    unit: str = "x"
    beside: str = ""

    def figure(self) -> str:
        digits = 2 if self.unit == "x" else 1
        spread = f" ({self.least:.{digits}f}-{self.most:.{digits}f})" if self.least != self.most else ""
        return with_unit(f"{self.median:.{digits}f}", self.unit) + spread


def with_unit(number: str, unit: str) -> str:
    return number + unit if len(unit) == 1 else f"{number} {unit}"


def row_of(
    measure: str, values: Sequence[float], limit: float | None = None, unit: str = "x", beside: str = ""
) -> Row:
    """The spread is the least and the most of a few values, and the quartiles of ten or more."""
    median = statistics.median(values)
    least, most = statistics.quantiles(values)[::2] if len(values) >= 10 else (min(values), max(values))
    target = "" if limit is None else "at most " + with_unit(f"{limit:g}", unit)
    return Row(measure, median, least, most, target, limit is None or median <= limit, unit, beside)


def over(values: Sequence[float], others: Sequence[float], factor: float = 1) -> list[float]:
    return [value / max(other * factor, 1e-6) for value, other in zip(values, others, strict=True)]


def python_of(environment: str) -> Path:
    python = ENVS / environment / "bin" / "python"
    if not python.exists():
        raise Trouble(f"there is no {environment} environment: run tools/setup {environment}")
    return python


def workload(environment: str, program: str, *arguments: str) -> list[str]:
    return [str(python_of(environment)), str(ROOT / "tools" / "workloads" / program), *arguments]


def start(
    command: Sequence[str | Path], threads: int, variables: dict[str, str] | None = None, **options: Any
) -> subprocess.Popen[str]:
    """On as many cores as threads, so that work which a tool hands to another thread is counted too."""
    cores = sorted(os.sched_getaffinity(0))[-threads:]
    if len(cores) < threads:
        raise Trouble(f"this machine has fewer than {threads} cores")
    return subprocess.Popen(
        command,
        env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)) | (variables or {}),
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        text=True,
        **options,
    )


@dataclass(frozen=True)
class Run:
    printed: dict[str, str]  # each line, by its first word
    peak_bytes: int


def run(command: list[str], threads: int = 1) -> Run:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = start(command, threads, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise Trouble(f"{' '.join(command)} failed with status {process.returncode}:\n{text}")
    return Run(dict(line.partition(" ")[::2] for line in text.splitlines()), usage.ru_maxrss * 1024)


def show(ndbisect: Path, trace: str | Path, *options: str) -> Any:
    """A run counts only if its trace is whole: a probe that gave up would cost nothing."""
    shown = subprocess.run([ndbisect, "show", "--json", trace, *options], stdout=subprocess.PIPE, check=False)
    if not shown.stdout:
        raise Trouble(f"the trace {trace} cannot be read")
    summary = json.loads(shown.stdout)
    if summary["problems"] or not count_ops(summary):
        raise Trouble(f"the trace {trace} is not whole: {summary['problems']}")
    return summary


def count_ops(summary: Any) -> int:
    return sum(process["ops"] for process in summary["processes"])


def run_traced(ndbisect: Path, command: list[str], threads: int = 1) -> Run:
    with tempfile.TemporaryDirectory(prefix="ndbisect-bench-") as folder:
        traced = run([str(ndbisect), "trace", "-o", folder, "--", *command], threads)
        show(ndbisect, folder)
    return traced
