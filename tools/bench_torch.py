"""The parts `mlp`, `cnn` and `gpt` of tools/bench.py: each level of detail, against the floor."""

import contextlib
import math
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import Row, Trouble, count_ops, over, row_of, show, start, workload

TURN_STEPS = {"mlp": 100, "cnn": 2, "gpt": 1}
STEP_TARGETS = {"mlp": 1.2, "cnn": 1.02, "gpt": 1.02}
LEVELS = {
    "op": [],
    "outputs": ["--detail", "outputs"],
    "sketch": ["--sketch"],
    "step": ["--detail", "step"],
}
TURNS = 7
PEER_TURNS = 2
SECONDS_AN_OP = 3e-6
# OpenMP's workers spin for a while after their last region.
PAUSE = 0.05


class Player:
    """A training run that takes its steps when it is told to."""

    def __init__(self, command: list[str], threads: int, stack: contextlib.ExitStack) -> None:
        self.command = command
        self.process = stack.enter_context(
            start(command, threads, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )

    def take(self, steps: int) -> float:
        """Returns the seconds that a step took."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(steps, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().split()
        if answer[:1] != ["seconds"]:
            raise Trouble(f"{' '.join(self.command)} failed")
        return float(answer[1]) / steps

    def result(self) -> str:
        return self.process.communicate()[0]


@dataclass(frozen=True)
class Work:
    """Of one step."""

    ops: int
    read: int
    written: int
    trace_bytes: float


def hashed_bytes(operands: list[Any]) -> int:
    def element_size(dtype: str) -> int:
        bits = re.search(r"\d+", dtype)
        return int(bits[0]) // 8 if bits else 1

    def stored(operand: Any) -> int:
        strides = operand.get("strides") or [1] * len(operand["shape"])
        return math.prod(size for size, stride in zip(operand["shape"], strides, strict=True) if stride)

    tensors = [operand for operand in operands if operand["role"] == "tensor" and operand["digest"]]
    return sum(stored(tensor) * element_size(tensor["dtype"]) for tensor in tensors)


def work_of(ndbisect: Path, trace: Path) -> Work:
    summary = show(ndbisect, trace, "--step", "2")
    ops = summary["records"]
    return Work(
        len(ops),
        sum(hashed_bytes(op["inputs"]) for op in ops),
        sum(hashed_bytes(op["outputs"]) for op in ops),
        sum(file.stat().st_size for file in trace.iterdir()) / count_ops(summary),
    )


def play(
    ndbisect: Path, name: str, threads: int, levels: list[str], steps: int, folder: str
) -> dict[str, list[float]]:
    """Starts a run for each level, and lets them take turns, so that drift in the machine's speed cancels."""
    command = workload("torch", "pytorch_models.py", name, "--turns")
    times = defaultdict(list)
    with contextlib.ExitStack() as stack:
        players = {"plain": Player(command, threads, stack)}
        for level in levels:
            tracer = [str(ndbisect), "trace", "-o", f"{folder}/{level}", *LEVELS[level], "--"]
            players[level] = Player(tracer + command, threads, stack)
        order = list(players)
        for level in order:
            players[level].take(steps)
        for _ in range(TURNS):
            order = order[1:] + order[:1]
            for level in order:
                time.sleep(PAUSE * (threads > 1))
                times[level].append(players[level].take(steps))
        if len({player.result() for player in players.values()}) != 1:
            raise Trouble(f"tracing changed the weights of {name} on {threads} threads")
    for level in levels:
        show(ndbisect, f"{folder}/{level}")
    return times


def peer_slowdown(name: str, steps: int) -> float:
    command = workload("torch", "pytorch_models.py", name, "--turns")
    with contextlib.ExitStack() as stack:
        plain, peer = Player(command, 1, stack), Player([*command, "--debug-mode"], 1, stack)
        ratios = [peer.take(steps) / plain.take(steps) for _ in range(PEER_TURNS + 1)]
        for player in plain, peer:
            player.result()
    return statistics.median(ratios[1:])


def torch_rows(ndbisect: Path, name: str, scale: float, launches: int, read_speed: float) -> list[Row]:
    """`read_speed` is that of one core from memory, in bytes a second."""
    steps = max(1, round(TURN_STEPS[name] * scale))
    one: dict[str, list[float]] = defaultdict(list)
    two: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="ndbisect-bench-") as folder:
        for launch in range(launches):
            for threads, levels, times in (1, list(LEVELS), one), (2, ["op"], two):
                turns = play(ndbisect, name, threads, levels, steps, f"{folder}/{launch}-{threads}")
                for level, seconds in turns.items():
                    times[level] += seconds
        work = work_of(ndbisect, Path(folder, "0-1", "op"))
    plain, label = statistics.median(one["plain"]), name.upper()
    slowdowns = {level: over(one[level], one["plain"]) for level in LEVELS}
    added = {level: [(each - 1) * plain for each in slowdowns[level]] for level in LEVELS}
    usual = {level: statistics.median(slowdowns[level]) for level in LEVELS}

    facts = f"a step takes {plain * 1000:.3g} ms; DebugMode {peer_slowdown(name, steps):.1f}x"
    rows = [row_of(f"{label}: slowdown", slowdowns["op"], beside=facts)]
    for level, size in ("op", work.read + work.written), ("outputs", work.written):
        floor = size / read_speed + work.ops * SECONDS_AN_OP
        facts = f"{usual[level]:.2f}x; floor {1 + floor / plain:.2f}x: {work.ops} ops, {size / 1e6:.3g} MB"
        ratios = [each / floor for each in added[level]]
        rows.append(
            row_of(f"{label}: `--detail {level}`, added time over the floor's", ratios, 1.1, beside=facts)
        )

    on_two = over(two["op"], two["plain"])
    ratios = [each / usual["op"] for each in on_two]
    facts = f"{statistics.median(on_two):.2f}x"
    rows.append(row_of(f"{label}: slowdown on two threads over that on one", ratios, 1.1, beside=facts))
    ratios = [each / statistics.median(added["op"]) for each in added["sketch"]]
    facts = f"{usual['sketch']:.2f}x"
    rows.append(row_of(f"{label}: added time with `--sketch` over that without", ratios, 2, beside=facts))
    rows.append(row_of(f"{label}: `--detail step`", slowdowns["step"], STEP_TARGETS[name]))
    if name == "gpt":
        rows.append(row_of(f"{label}: trace size for each op", [work.trace_bytes], 96, "bytes"))
    return rows
