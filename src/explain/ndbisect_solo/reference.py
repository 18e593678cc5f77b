"""The op in float64, which tells rounding from a bug."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .calls import Array, Call, Inputs, Obstacle
from .pieces import size
from .trials import Bench


@dataclass
class Wide:
    lines: list[str]
    outputs: list[Array]
    # Of a sum of products, for the measured output: the sum of each element's terms' sizes, and their number.
    magnitudes: Array | None = None
    terms: int = 0


def is_real(call: Call) -> bool:
    dtype = call.outputs[call.measured].dtype
    return "float" in dtype or "complex" in dtype


def compute(framework: Any, bench: Bench, inputs: Inputs, call: Call) -> Wide:
    linear = framework.sums_products(call) and "complex" not in call.outputs[call.measured].dtype
    changes = [abs, lambda tensor: tensor**0] if linear else []
    obstacles = []
    for way in framework.ways(call):
        try:
            lines = framework.body(call, way, inputs, wide=True)
            outputs, *bounds = bench.once(lines, *changes)
        except Obstacle as obstacle:
            obstacles.append(obstacle)
            continue
        if outputs[call.measured].dtype not in (np.float64, np.complex128):
            raise Obstacle("it computes in a type of its own")
        if not bounds:
            return Wide(lines, outputs)
        magnitudes, counts = (each[call.measured] for each in bounds)
        # On ones, a sum counts its terms.
        terms = (
            size(call.arguments[0]) / max(counts.size, 1)
            if "mean" in call.op.lower()
            else counts.max(initial=1)
        )
        return Wide(lines, outputs, magnitudes, max(math.ceil(terms), 1))
    raise obstacles[0]


def save(parts: list[Wide], measured: int, are_rows: bool, folder: Path) -> dict[str, Any]:
    """Joins the results of a run's calls, which are blocks of rows or the parts of a sum."""

    def join(name: str, arrays: list[Array]) -> None:
        np.save(folder / name, np.array(np.concatenate(arrays) if are_rows else sum(arrays), order="C"))

    join("exact.npy", [part.outputs[measured] for part in parts])
    terms = [part.terms for part in parts]
    if all(terms):
        join("magnitudes.npy", [part.magnitudes for part in parts])
    return {"exact": True, "terms": (max(terms) if are_rows else sum(terms)) if all(terms) else 0}
