"""The experiments: the op with each run's settings, on one thread and in float64; then the reproducer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import pieces, reference
from .calls import Array, Call, Inputs, Obstacle
from .reference import Wide
from .script import Run, Script
from .settings import Settings
from .trials import Bench

SCRIPT = "reproduce.py"
SECONDS = 10  # for which a reproducer waits for a race


@dataclass
class Trial:
    run: Run
    way: str
    threads: int | None  # None where the variables decide
    tries: int
    results: list[list[Array]]
    faithful: bool


def same_bits(a: Array, b: Array) -> bool:
    return bool(a.tobytes() == b.tobytes())


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Replay:
    def __init__(self, framework: Any, calls: list[Call], settings: Settings, folder: Path) -> None:
        self.framework, self.calls, self.settings, self.folder = framework, calls, settings, folder
        self.inputs = Inputs(folder)
        self.bench = Bench(framework, folder, settings.shared)
        sizes = [pieces.size(call.arguments) for call in calls]
        self.whole = int(sizes[1] > sizes[0])
        self.is_divided = sizes[0] != sizes[1] and len(calls[0].arguments) == len(calls[1].arguments)
        self.wides: dict[Path, Wide] = {}
        self.found: dict[str, Any] = {}

    def body(self, call: Call, way: str | None = None, wide: bool = False) -> list[str]:
        lines: list[str] = self.framework.body(call, way or self.framework.ways(call)[0], self.inputs, wide)
        return lines

    def run(self, side: int, lines: list[str], threads: int | None) -> Run:
        setup = self.framework.settings(self.calls[side], self.calls[1 - side], threads)
        variables = self.settings.variables(side, with_threads=not threads)
        return Run(setup + lines, "", variables, self.settings.interpreters[side])

    def threads(self, side: int) -> int | None:
        return int(self.calls[side].mode.get("threads", 0)) or None

    def gave_its_output(self, side: int, outputs: list[Array]) -> bool:
        pairs = [pair for pair in zip(self.calls[side].outputs, outputs) if pair[0].source]
        return bool(pairs) and all(same_bits(tensor.values(), array) for tensor, array in pairs)

    def try_side(self, side: int, threads: int | None, alike: bool) -> Trial:
        """The first way of writing the call that does as the run did; failing that, the first that works."""
        trials, obstacles = [], []
        for way in self.framework.ways(self.calls[side]):
            try:
                run = self.run(side, self.body(self.calls[side], way), threads)
                tries, results = self.bench.repeat(run, seeks_second=alike)
            except Obstacle as obstacle:
                obstacles.append(obstacle)
                continue
            exact = all(self.gave_its_output(each, results[0]) for each in ((0, 1) if alike else (side,)))
            if not (exact or alike or len(results) > 1 or threads == 1):
                tries, results = self.bench.repeat(run, seeks_second=True)
            trials.append(Trial(run, way, threads, tries, results, exact or len(results) > 1))
            if trials[-1].faithful:
                return trials[-1]
        if not trials:
            raise obstacles[-1]
        return trials[0]

    def are_alike(self) -> bool:
        ways = [self.framework.ways(call)[-1] for call in self.calls]
        a, b = (
            self.run(side, self.body(self.calls[side], ways[side]), self.threads(side)) for side in (0, 1)
        )
        return a == b

    def try_sides(self) -> list[Trial]:
        if self.are_alike():
            return [self.try_side(0, self.threads(0), alike=True)]
        trials = [self.try_side(side, self.threads(side), alike=False) for side in (0, 1)]
        if all(trial.faithful for trial in trials) or not self.framework.SETTINGS_CAN_CHANGE:
            return trials
        # Asking for a thread count also keeps the BLAS from using fewer, which a variable does not.
        inherited = [self.try_side(side, None, alike=False) for side in (0, 1)]
        return inherited if all(trial.faithful for trial in inherited) else trials

    def try_one_thread(self, trial: Trial) -> None:
        if self.threads(0) == 1:
            tries, results = trial.tries, trial.results
        else:
            tries, results = self.bench.repeat(self.run(0, self.body(self.calls[0], trial.way), 1))
        self.found.update(single_tries=tries, single_results=len(results))

    def in_float64(self, call: Call) -> Wide:
        if call.folder not in self.wides:
            self.wides[call.folder] = reference.compute(self.framework, self.bench, self.inputs, call)
        return self.wides[call.folder]

    def try_float64(self, judged: list[Call], are_rows: bool, scratch: Path) -> Wide | None:
        """Saves the joined result of the `judged` calls, and returns that of the larger of the two runs'."""
        if not reference.is_real(self.calls[self.whole]):
            return None
        try:
            wide = self.in_float64(self.calls[self.whole])
            if judged:
                parts = [self.in_float64(call) for call in judged]
                self.found |= reference.save(parts, judged[0].measured, are_rows, scratch)
        except Obstacle as obstacle:
            self.found["wide_obstacle"] = str(obstacle)
            return None
        return wide

    def in_pieces(self, trial: Trial, exact: list[Array] | None) -> Run:
        side = 1 - self.whole
        division = pieces.Division(self.calls[self.whole], self.calls[side])
        self.found.update(rows=division.rows, piece_rows=division.piece_rows)
        piece = self.body(division.call, wide=True) if exact else self.body(division.call, trial.way)
        flat = self.bench.once(pieces.body(piece, division.parts, None))[0]
        wholes = exact or self.bench.once(self.body(self.calls[self.whole]))[0]
        parts = [flat[start : start + division.parts] for start in range(0, len(flat), division.parts)]
        joins, gaps = zip(*(pieces.find_join(*pair) for pair in zip(parts, wholes)))
        if exact:
            gap = gaps[self.calls[self.whole].measured]
            if math.isfinite(gap):
                self.found.update(wide_gap=gap, wide_agrees=gap <= pieces.AGREEMENT)
        lines = pieces.body(self.body(division.call, trial.way), division.parts, list(joins))
        return self.run(side, lines, trial.threads)

    def does_same_work(self, wide: Wide) -> bool:
        """A fused op in one run may do more than its counterpart, and their outputs then prove nothing."""
        try:
            if self.body(self.calls[1 - self.whole], wide=True) == wide.lines:
                return True
            other = self.in_float64(self.calls[1 - self.whole])
        except Obstacle:
            return True
        return all(pieces.distance(*pair) <= pieces.AGREEMENT for pair in zip(other.outputs, wide.outputs))

    def label(self, side: int, alone: bool) -> str:
        call, other = self.calls[side], self.calls[1 - side]
        words = [call.op] if call.op != other.op else []
        if self.is_divided:
            whole = side == self.whole
            words.append(
                f"{self.found['rows']} at once" if whole else f"{self.found['piece_rows']} at a time"
            )
        threads = self.threads(side)
        words += (
            [count(threads, "thread")] if threads and (alone or threads != self.threads(1 - side)) else []
        )
        keys = sorted(
            key
            for key in {*call.mode, *other.mode} - {"threads"}
            if call.mode.get(key) != other.mode.get(key)
        )
        words += [f"{key}={call.mode[key]}" for key in keys if key in call.mode]
        variables = self.settings.variables(side, with_threads=False)
        words += [f"{name}={value}" for name, value in variables.items() if value and "PATH" not in name]
        name = "the op" if alone else f"run {'AB'[side]}"
        return (f"{name} ({', '.join(words)})" if words else name).encode("unicode_escape").decode()

    def heading(self, runs: list[Run]) -> list[str]:
        manifest = self.calls[0].manifest
        claim = (
            "gives other results from one call to the next" if len(runs) == 1 else "gives other results in"
        )
        lines = [f"On the same inputs, {manifest['op']} {claim}{'.' if len(runs) == 1 else ':'}"]
        lines += [f"    {run.label}" for run in runs if len(runs) > 1]
        place = [f"{manifest['file']}:{manifest['line']}" if manifest["file"] else None, manifest["layer"]]
        return lines + [f"From {', '.join(filter(None, place))}, step {manifest['step']}."] * any(place)

    def write(self, runs: list[Run], wide: list[str] | None, results: list[list[list[Array]]]) -> None:
        for side, run in enumerate(runs):
            run.label = self.label(side, alone=len(runs) == 1)
        setups = [self.framework.settings(self.calls[i], self.calls[1 - i], self.threads(i)) for i in (0, 1)]
        apart = len(runs) > 1 and bool(
            runs[0].variables
            or runs[0].interpreter
            or (setups[0] != setups[1] and not self.framework.SETTINGS_CAN_CHANGE)
        )
        script = Script(
            self.framework,
            self.settings.shared,
            runs,
            SECONDS,
            len(runs) == 1,
            apart,
            wide,
            self.heading(runs),
        )
        text = script.text()
        (self.folder / SCRIPT).write_text(text)
        # Its own processes would do just as the trials did; runs that share one might not.
        if len(runs) > 1 and not apart:
            shows = self.bench.shows_difference(self.folder / SCRIPT)
        else:
            first, *rest = [outputs for each in results for outputs in each]
            shows = any(not same_bits(*pair) for outputs in rest for pair in zip(first, outputs))
        self.inputs.remove_unused(text)
        self.found.update(script=SCRIPT, shows_difference=shows)

    def carry_out(self, judged: list[Call], are_rows: bool, scratch: Path) -> None:
        trials = self.try_sides()
        self.found.update(
            threads=self.threads(0) or 0,
            tries=trials[0].tries,
            results=len(trials[0].results),
            faithful=all(trial.faithful for trial in trials),
            alike=len(trials) == 1,
        )
        if len(trials) > 1:
            self.found.update(other_tries=trials[1].tries, other_results=len(trials[1].results))
        self.try_one_thread(trials[0])
        wide = self.try_float64(judged, are_rows, scratch)
        runs, results = [trial.run for trial in trials], [trial.results for trial in trials]
        if self.is_divided:
            side = 1 - self.whole
            runs[side] = self.in_pieces(trials[side], wide.outputs if wide else None)
            results[side] = self.bench.repeat(runs[side])[1]
        elif wide and not self.does_same_work(wide):
            self.found.pop("exact", None)
            raise Obstacle("the two calls differ in float64 too, so they have other inputs or do other work")
        self.write(runs, wide.lines if wide else None, results)
