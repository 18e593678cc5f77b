"""Where the runs divide a batch differently: the larger call again, with its inputs cut as in the smaller."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from .calls import Array, Call, Code, Numbers, Obstacle, Tensor

MOST_PARTS = 1024
AGREEMENT = (
    1e-7  # relative, in float64: above its rounding even where all terms cancel, and no more than float32 has
)

# Ways to make one output of the pieces' outputs, as the script spells them and as functions.
JOINS: dict[str, Any] = {
    "sum({})": sum,
    "np.mean({}, axis=0)": lambda parts: np.mean(parts, axis=0),
    "{}[0]": lambda parts: parts[0],
}


def size(value: Any) -> int:
    if isinstance(value, Numbers):
        return int(np.size(value.values))
    if isinstance(value, Tensor):
        return math.prod(value.shape)
    return sum(map(size, value)) if isinstance(value, list) else 0


def distance(array: Array, exact: Array) -> float:
    if array.size != exact.size:
        return math.inf
    finite = np.isfinite(exact.ravel())
    gap = array.ravel()[finite].astype(np.result_type(exact, float)) - exact.ravel()[finite]
    return float(np.linalg.norm(gap) / (np.linalg.norm(exact.ravel()[finite]) or 1))


class Division:
    def __init__(self, whole: Call, piece: Call) -> None:
        self.lengths: list[tuple[int, int]] = []  # of each dimension that is cut: in all, and in one piece
        self.call = copy.copy(piece)
        self.call.arguments = self.cut(whole.arguments, piece.arguments)
        counts = {math.ceil(total / each) for total, each in self.lengths}
        if len(counts) != 1 or max(counts) > MOST_PARTS:
            raise Obstacle("its inputs in one run are not pieces of those in the other")
        self.parts = counts.pop()
        self.rows, self.piece_rows = min(self.lengths)

    def cut_tensor(self, whole: Tensor, piece: Tensor) -> Tensor:
        axes = [axis for axis, (a, b) in enumerate(zip(whole.shape, piece.shape)) if a != b]
        if not axes and len(whole.shape) == len(piece.shape):
            return replace(whole, strides=piece.strides, misalignment=piece.misalignment)
        if len(axes) != 1 or len(whole.shape) != len(piece.shape):
            raise Obstacle("its inputs have other shapes in the two runs, and not just in the batch")
        return replace(piece, whole=whole, cut=self.subscript(axes[0], whole.shape, piece.shape))

    def subscript(self, axis: int, whole: tuple[int, ...], piece: tuple[int, ...]) -> str:
        length = piece[axis]
        if not 0 < length < whole[axis]:
            raise Obstacle("its inputs in one run are not pieces of those in the other")
        self.lengths.append((whole[axis], length))
        return f"[{':, ' * axis}{length} * part : {length} * (part + 1)]"

    def cut(self, whole: Any, piece: Any) -> Any:
        if isinstance(whole, list) and isinstance(piece, list) and len(whole) == len(piece):
            return [self.cut(a, b) for a, b in zip(whole, piece)]
        if size(whole) != size(piece):
            whole, piece = as_tensor(whole), as_tensor(piece)
        if isinstance(whole, Tensor) and isinstance(piece, Tensor):
            return self.cut_tensor(whole, piece)
        if type(whole) is not type(piece) or isinstance(whole, list):
            raise Obstacle("it has other arguments in the two runs")
        if isinstance(whole, Numbers):
            return Numbers(whole.dtype, self.cut(whole.values, piece.values))
        # A number that follows the batch is the length of a shape; the last piece may be shorter.
        if type(whole) is int and 0 < piece < whole:
            return Code(f"min({piece}, {whole} - {piece} * part)") if whole % piece else piece
        return whole


def as_tensor(value: Any) -> Any:
    """Labels are as few as the numbers of a shape, but follow the batch."""
    if not isinstance(value, Numbers):
        return value
    array = np.array(value.values, value.dtype)
    return Tensor(value.dtype, array.shape, (), array.tobytes())


def find_join(parts: list[Array], whole: Array) -> tuple[str, float]:
    """The way to join an output's pieces that comes nearest the whole, and how near that is."""
    if all(part.shape == whole.shape for part in parts):
        gap, join = min((distance(function(parts), whole), join) for join, function in JOINS.items())
        return ("sum({})" if distance(sum(parts), whole) <= AGREEMENT else join), gap
    axis = next((i for i, (a, b) in enumerate(zip(parts[0].shape, whole.shape)) if a != b), 0)
    return f"np.concatenate({{}}, axis={axis})", distance(np.concatenate(parts, axis), whole)


def body(piece: list[str], parts: int, joins: list[str] | None) -> list[str]:
    """Without `joins`, it returns every output of every piece."""
    lines = ["", "def piece(part):", *(f"    {line}" if line else "" for line in piece), ""]
    lines.append(f"parts = list(zip(*(arrays(piece(part)) for part in range({parts}))))")
    if joins is None:
        return [*lines, "return parts"]
    return [*lines, f"return [{', '.join(join.format(f'parts[{i}]') for i, join in enumerate(joins))}]"]
