"""A call of an op as a probe recorded it, and the files of a script that makes the call again."""

from __future__ import annotations

import hashlib
import itertools
import json
import keyword
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Array = Any


class Obstacle(Exception):
    """Why the op cannot be called again, as a clause."""


@dataclass(frozen=True)
class Code:
    """An argument that is already an expression."""

    text: str


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    source: Path | bytes | None  # a file or the memory that it spans; None if the op does not read its values
    misalignment: int = 0  # in elements, from a multiple of 64 bytes
    traits: tuple[str, ...] = ()
    whole: Tensor | None = None  # of which it is a piece
    cut: str = ""  # the subscript that takes that piece

    def values(self) -> Array:
        """NumPy has no bfloat16, which is the upper half of a float32."""
        if not re.fullmatch(r"bool|u?int\d+|b?float\d+|complex(64|128)", self.dtype):
            raise Obstacle(f"it has a tensor of {self.dtype}, which NumPy cannot hold")
        stored = np.dtype("uint16" if self.dtype == "bfloat16" else self.dtype)
        if isinstance(self.source, bytes):
            strides = [stride * stored.itemsize for stride in self.strides] if self.source else None
            array = np.ndarray(self.shape, stored, self.source, strides=strides or None).copy()
        else:
            array = np.load(str(self.source))
        if self.dtype == "bfloat16":
            return np.array(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
        return array


@dataclass(frozen=True)
class Numbers:
    """A few integers that TensorFlow takes as a tensor, such as a shape or axes."""

    dtype: str
    values: Any


class Call:
    """Reads a capture's manifest, and the note that src/runtime/call_note.h describes."""

    def __init__(self, folder: Path, manifest: dict[str, Any], measured: int) -> None:
        self.folder, self.manifest = folder, manifest
        self.op: str = manifest["op"]
        self.notes: dict[str, str] = manifest["notes"]
        self.record: dict[str, Any] = json.loads(self.notes["call"])
        self.mode = dict(setting.split("=", 1) for setting in (manifest["mode"] or "").split())
        self.tensors = [each for each in manifest["operands"] if each["role"] == "tensor"]
        self.arguments: list[Any] = self.read(self.record["arguments"])
        self.draws = any(each["role"] == "generator" for each in manifest["operands"])
        written = [each for each in self.tensors if each["written"]]
        # What it gave in the run, and which of those the report is about.
        self.outputs = [Tensor(each["dtype"], tuple(each["shape"]), (), self.file(each)) for each in written]
        self.measured = next(
            (i for i, each in enumerate(written) if each is manifest["operands"][measured]), 0
        )

    def file(self, operand: dict[str, Any]) -> Path | None:
        return None if operand["absent"] else self.folder / operand["file"]

    def find(self, tensor: dict[str, Any]) -> Path:
        reason = "the trace does not read its values"
        for operand in self.tensors:
            if all(operand[key] == tensor[key] for key in ("digest", "dtype", "shape")):
                reason, file = operand["absent"], self.file(operand)
                if file:
                    return file
        raise Obstacle(f"an input was not saved: {reason}")

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict) or "device" in value or "generator" in value:
            return value
        if "obstacle" in value:
            raise Obstacle(f"it is given {value['obstacle']}")
        if "text" in value:
            return bytes.fromhex(value["text"]).decode(errors="replace")
        if "bits" in value:
            parts = [struct.unpack("d", struct.pack("q", bits))[0] for bits in value["bits"]]
            return parts[0] if len(parts) == 1 else complex(*parts)
        memory = bytes.fromhex(value["memory"]) if "memory" in value else None
        source = self.find(value) if "digest" in value else memory
        shape, strides = tuple(value["shape"]), tuple(value.get("strides", ()))
        tensor = Tensor(
            value["dtype"], shape, strides, source, value["misalignment"], (*value["traits"].split(),)
        )
        is_shape = memory and tensor.dtype in ("int32", "int64") and len(shape) < 2 and not tensor.traits
        if is_shape and self.record["framework"] == "tensorflow":
            return Numbers(tensor.dtype, tensor.values().tolist())
        return tensor


def widened(dtype: str) -> str:
    return "complex128" if "complex" in dtype else "float64" if "float" in dtype else dtype


def literal(value: Any) -> str:
    if isinstance(value, Code):
        return value.text
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    text = ascii(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text


def is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def variable(name: str) -> str:
    """A name for an argument that hides none of the script's own."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    taken = {"torch", "tf", "np", "load", "laid_out", "part", "results", "generator", "op", "float", "min"}
    return name if is_plain(name) and name not in taken else f"the_{name}"


class Inputs:
    """Names the arrays that scripts load. Equal arrays share a file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: dict[bytes, str] = {}
        self.known: dict[Tensor, str] = {}

    def add(self, name: str, array: Array) -> str:
        digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).digest()
        if digest not in self.names:
            files = (f"{name}{number if number > 1 else ''}.npy" for number in itertools.count(1))
            self.names[digest] = next(file for file in files if file not in self.names.values())
            np.save(self.folder / self.names[digest], array)
        return literal(self.names[digest])

    def load(self, name: str, tensor: Tensor) -> str:
        whole = tensor.whole or tensor
        if whole not in self.known:
            self.known[whole] = self.add(name, whole.values())
        return f"load({self.known[whole]}){tensor.cut}"

    def remove_unused(self, script: str) -> None:
        for name in self.names.values():
            if literal(name) not in script:
                (self.folder / name).unlink()
