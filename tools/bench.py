#!/usr/bin/env python3
"""Measures what tracing costs, beside each framework's own tool. docs/performance.md gives the method.

Exits with 1 if a target is missed or tracing changes a result, and with 2 if it cannot measure.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from bench_diff import report_diff

ROOT = Path(__file__).resolve().parents[1]
ENVS = Path(os.environ.get("NDBISECT_TEST_ENVS", ROOT / ".envs"))
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)
PEER_ROUNDS = 3
DIFF_ROUNDS = 3
LONG_RUN_FACTOR = 20
LARGEST_MEMORY_RATIO = 1.01
MIB = 1 << 20


class Trouble(Exception):
    pass


@dataclass(frozen=True)
class Workload:
    name: str
    environment: str
    program: str
    arguments: tuple[str, ...]
    steps: int
    target: float
    peer: str | None = None

    def command(self, steps: int) -> list[str]:
        python = ENVS / self.environment / "bin" / "python"
        if not python.exists():
            raise Trouble(f"there is no {self.environment} environment: run tools/setup {self.environment}")
        program = ROOT / "tools" / "workloads" / self.program
        return [str(python), str(program), *self.arguments, "--steps", str(steps)]


MLP = Workload("mlp", "torch", "pytorch_models.py", ("mlp",), 1000, 2.5, "DebugMode")
WORKLOADS = [
    MLP,
    Workload("cnn", "torch", "pytorch_models.py", ("cnn",), 15, 1.4, "DebugMode"),
    Workload("gpt", "torch", "pytorch_models.py", ("gpt",), 15, 2.0, "DebugMode"),
    Workload("keras-cnn", "tensorflow", "keras_cnn.py", (), 15, 1.3, "enable_dump_debug_info"),
    Workload("jax-mlp", "jax", "jax_mlp.py", (), 15, 1.2),
    Workload("sgemm", "scipy", "sgemm.py", (), 60, 1.15),
    Workload("llama", "llama", "llama_generation.py", (), 32, 1.3),
]


@dataclass
class Run:
    seconds: float
    result: str
    peak_bytes: int
    ops: int = 0
    trace_bytes: int = 0


@dataclass
class Rounds:
    plain: list[Run] = field(default_factory=list)
    traced: list[Run] = field(default_factory=list)
    peer: list[Run] = field(default_factory=list)

    def slowdowns(self, runs: list[Run]) -> list[float]:
        """Each run over the plain run of its own round, so that drift in the machine's speed cancels."""
        return [
            run.seconds / plain.seconds for run, plain in zip(runs, self.plain[-len(runs) :], strict=True)
        ]


def run(command: list[str]) -> Run:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | ONE_THREAD)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    printed = dict(line.partition(" ")[::2] for line in text.splitlines())
    if process.returncode or not {"seconds", "result"} <= printed.keys():
        raise Trouble(f"{' '.join(command)} failed with status {process.returncode}:\n{text}")
    return Run(float(printed["seconds"]), printed["result"], usage.ru_maxrss * 1024)


def run_traced(ndbisect: Path, command: list[str]) -> Run:
    """A run counts only if its trace is whole: a probe that gave up would cost nothing."""
    with tempfile.TemporaryDirectory(prefix="ndbisect-bench-") as folder:
        traced = run([str(ndbisect), "trace", "-o", folder, "--", *command])
        shown = subprocess.run([ndbisect, "show", "--json", folder], stdout=subprocess.PIPE, check=False)
        if not shown.stdout:
            raise Trouble(f"the trace of {' '.join(command)} cannot be read")
        summary = json.loads(shown.stdout)
        traced.ops = sum(process["ops"] for process in summary["processes"])
        if summary["problems"] or not traced.ops:
            raise Trouble(f"the trace of {' '.join(command)} is not whole: {summary['problems']}")
        traced.trace_bytes = sum(file.stat().st_size for file in Path(folder).iterdir())
    return traced


def measure(ndbisect: Path, command: list[str], count: int, workload: Workload) -> Rounds:
    rounds = Rounds()
    for index in range(count):
        if sys.stderr.isatty():
            print(f"{workload.name}: round {index + 1} of {count}", end="\r", file=sys.stderr)
        for traced in (True, False) if index % 2 else (False, True):
            if traced:
                rounds.traced.append(run_traced(ndbisect, command))
            else:
                rounds.plain.append(run(command))
        # The frameworks' tools take most of the time, and what they write can slow the runs after them.
        if workload.peer and index >= count - PEER_ROUNDS:
            rounds.peer.append(run([*command, "--debug-mode"]))
            os.sync()
    return rounds


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def report_time(ndbisect: Path, workload: Workload, scale: float, count: int) -> bool:
    steps = max(1, round(workload.steps * scale))
    rounds = measure(ndbisect, workload.command(steps), count, workload)
    slowdowns = rounds.slowdowns(rounds.traced)
    met = statistics.median(slowdowns) <= workload.target
    equal = len({each.result for each in rounds.plain + rounds.traced}) == 1
    print_row(
        workload.name,
        f"{statistics.median(each.seconds for each in rounds.plain) / steps * 1000:.2f} ms",
        spread(slowdowns),
        f"{workload.target}x, {'met' if met else 'MISSED'}",
        f"{spread(rounds.slowdowns(rounds.peer))} {workload.peer}" if workload.peer else "none",
        "equal" if equal else "DIFFERENT",
    )
    return met and equal


def report_memory(ndbisect: Path, scale: float) -> bool:
    """The MLP makes the most ops in a given time, so anything kept for each op shows soonest there."""
    print_heading("mlp steps", "ops", "trace", "peak RSS, plain", "peak RSS, traced")
    short_steps = max(1, round(MLP.steps * scale))
    peaks = []
    for steps in (short_steps, short_steps * LONG_RUN_FACTOR):
        plain, traced = run(MLP.command(steps)), run_traced(ndbisect, MLP.command(steps))
        sizes = (traced.trace_bytes, plain.peak_bytes, traced.peak_bytes)
        print_row(f"{steps:,}", f"{traced.ops:,}", *(f"{size / MIB:.1f} MiB" for size in sizes))
        peaks.append(traced.peak_bytes)
    ratio = peaks[1] / peaks[0]
    met = ratio <= LARGEST_MEMORY_RATIO
    print(f"\nTraced peak RSS, long run over short: {ratio:.3f}", end=" ")
    print(f"(at most {LARGEST_MEMORY_RATIO}, {'met' if met else 'MISSED'})")
    return met


def report_comparing(ndbisect: Path, scale: float, count: int) -> bool:
    print_heading("diff", "ops a side", "CPU time", "over inflating both", "peak RSS")
    try:
        targets = report_diff(ndbisect, scale, min(count, DIFF_ROUNDS), print_row)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise Trouble(str(error)) from error
    print("\n" + "; ".join(f"{target}: {'met' if met else 'MISSED'}" for target, met in targets.items()))
    return all(targets.values())


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "this CPU")


def parse_options() -> argparse.Namespace:
    parts = [workload.name for workload in WORKLOADS] + ["memory", "diff"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--rounds", type=int, default=15, help="pairs of runs (default: 15)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the steps of each run")
    parser.add_argument("--ndbisect", type=Path, default=ROOT / "build" / "ndbisect", help="the command")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in parts]:
        parser.error(f"no part is called {unknown[0]!r}; there are {', '.join(parts)}")
    if options.rounds < 1 or not 0 < options.scale < float("inf"):
        parser.error("--rounds and --scale must be positive")
    if not options.ndbisect.is_file():
        parser.error(f"{options.ndbisect} does not exist: build it first")
    options.parts = options.parts or parts
    return options


def main() -> int:
    options = parse_options()
    ndbisect = options.ndbisect.resolve()
    # With one core, work that a tool hands to another thread is counted too.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"One core of {processor()}. Slowdowns are the median (least-most) of {options.rounds} rounds.")
    chosen = [workload for workload in WORKLOADS if workload.name in options.parts]
    if chosen:
        print_heading("workload", "plain step", "ndbisect", "target", "the framework's tool", "result bits")
    try:
        passed = [report_time(ndbisect, workload, options.scale, options.rounds) for workload in chosen]
        if "memory" in options.parts:
            passed.append(report_memory(ndbisect, options.scale))
        if "diff" in options.parts:
            passed.append(report_comparing(ndbisect, options.scale, options.rounds))
    except Trouble as trouble:
        print(f"tools/bench.py: {trouble}", file=sys.stderr)
        return 2
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
