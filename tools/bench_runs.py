"""The parts of tools/bench.py that compare whole runs: other frameworks, memory and races."""

import os
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from measuring import MIB, Row, Run, Trouble, row_of, run, run_traced, workload

MEMORY_STEPS = (1_000, 20_000)
RACES = {"often": "all over", "seldom": "in one row"}
RACE_REPEATS = 2_000
# Rates count as equal within this many points.
RACE_SLACK = 5


@dataclass(frozen=True)
class Workload:
    title: str
    environment: str
    program: str
    steps: int
    target: float
    peer: str | None = None


FRAMEWORKS = {
    "keras": Workload("Keras CNN", "tensorflow", "keras_cnn.py", 15, 1.3, "enable_dump_debug_info"),
    "jax": Workload("JAX MLP", "jax", "jax_mlp.py", 15, 1.2),
    "sgemm": Workload("`sgemm`", "scipy", "sgemm.py", 60, 1.15),
    "llama": Workload("llama.cpp", "llama", "llama_generation.py", 32, 1.3),
}


def pairs(ndbisect: Path, command: list[str], rounds: int, threads: int = 1) -> list[tuple[Run, Run]]:
    """Plain and traced, which take turns to go first."""
    made = []
    for index in range(rounds):
        plain = run(command, threads) if index % 2 else None
        traced = run_traced(ndbisect, command, threads)
        made.append((plain or run(command, threads), traced))
    return made


def seconds(done: Run) -> float:
    return float(done.printed["seconds"])


def framework_rows(ndbisect: Path, name: str, scale: float, rounds: int) -> list[Row]:
    chosen = FRAMEWORKS[name]
    steps = max(1, round(chosen.steps * scale))
    command = workload(chosen.environment, chosen.program, "--steps", str(steps))
    runs = pairs(ndbisect, command, rounds)
    if len({done.printed["result"] for pair in runs for done in pair}) != 1:
        raise Trouble(f"tracing changed the result of {chosen.title}")
    usual = statistics.median(seconds(plain) for plain, _ in runs)
    facts = f"a step takes {usual / steps * 1000:.3g} ms"
    if chosen.peer:
        facts += f"; `{chosen.peer}` {seconds(run([*command, '--debug-mode'])) / usual:.1f}x"
        # What it wrote would slow the runs after it.
        os.sync()
    slowdowns = [seconds(traced) / seconds(plain) for plain, traced in runs]
    return [row_of(f"{chosen.title}: slowdown", slowdowns, chosen.target, beside=facts)]


def memory_rows(ndbisect: Path, scale: float) -> list[Row]:
    """The MLP makes the most ops in a given time, so anything kept for each op shows soonest there."""
    rows = []
    for steps in (max(1, round(each * scale)) for each in MEMORY_STEPS):
        command = workload("torch", "pytorch_models.py", "mlp", "--steps", str(steps))
        added = [
            (traced.peak_bytes - plain.peak_bytes) / MIB for plain, traced in pairs(ndbisect, command, 1)
        ]
        rows.append(row_of(f"added peak memory, {steps:,} steps of the MLP", added, 32, "MiB"))
    return rows


def race_rows(ndbisect: Path, scale: float, rounds: int) -> list[Row]:
    rows = []
    for kind, where in RACES.items():
        command = workload("torch", "pytorch_race.py", kind, str(max(1, round(RACE_REPEATS * scale))))
        runs = pairs(ndbisect, command, rounds, threads=2)
        plain, traced = (
            row_of(f"repeats that differ, traced, of an op whose threads meet {where}", rates, unit="%")
            for rates in ([100 * float(pair[side].printed["rate"]) for pair in runs] for side in (0, 1))
        )
        met = traced.median >= plain.median - RACE_SLACK
        rows.append(replace(traced, target="as untraced", met=met, beside=f"untraced {plain.figure()}"))
    return rows
