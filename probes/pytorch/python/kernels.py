"""Reads the code that Inductor has generated for a region: its kernels, and the lines that they come from.

It uses only what a cached graph has too, and changes nothing that is saved in the cache.
"""

from __future__ import annotations

import bisect
import linecache
import re
import struct
import sys
import weakref
from collections.abc import Callable
from typing import Any

Frame = tuple[str, str, int]
# The index of an argument, its name, and the generated line that allocates it (0 for an input of the region).
Buffer = tuple[int, str, int]

# Set by fused.c.
make_site: Callable[[list[Frame]], int] = globals()["make_site"]
record: Callable[[str, int, bool, list[tuple[str, object]]], None] = globals()["record"]

DEFINITION = re.compile(r"^(\w+) = async_compile\.cpp_pybinding\(\[(.*?)\], r?'''(.*?)'''", re.M | re.S)
STATEMENT = re.compile(r"\s+(\w+)(?: = |\((.*)\)$)")
FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)\n(?!  File )(.*)')
OPTIMIZER = re.compile(
    r'/torch/optim/(?!lr_scheduler)\w+\.py", line \d+, in (step|_(single|multi)_tensor_\w+)\n'
)

plans: dict[int, tuple[object, tuple[bytes | None, bool]]] = {}


class Kernel:
    """Stands in for a C++ kernel among the globals of the generated module."""

    def __init__(self, name: str, types: str, code: str) -> None:
        self.name = name
        self.function: Any = None
        self.calls: dict[int, tuple[list[Buffer], list[Buffer]]] = {}
        kinds = re.findall(r"'(.*?)'", types)
        self.writes = [i for i, kind in enumerate(kinds) if "*" in kind and not kind.startswith("const")]
        self.reads = [i for i, kind in enumerate(kinds) if "*" in kind and i not in self.writes]
        # One that is an output first holds nothing when the kernel starts.
        self.reads += [
            i
            for i, parameter in enumerate(re.findall(r"\* (in_out_ptr\d+)[,)]", code))
            if not re.search(rf"out_ptr\d+ = {parameter};", code)
        ]

    def add_call(self, line: int, arguments: list[str], assigned: dict[str, int]) -> None:
        buffers = [(i, name, assigned.get(name, 0)) for i, name in enumerate(arguments)]
        reads = [buffer for buffer in buffers if buffer[0] in self.reads]
        writes = [buffer for buffer in buffers if buffer[0] in self.writes]
        self.calls[line] = reads, sorted(writes, key=lambda buffer: buffer[2])

    def __call__(self, *arguments: object) -> object:
        line = sys._getframe(1).f_lineno
        reads, writes = self.calls.get(line, ([], []))
        record(
            self.name,
            writes[-1][2] if writes else line,
            False,
            [(name, arguments[i]) for i, name, _ in reads if i < len(arguments)],
        )
        result = self.function(*arguments)
        for i, name, allocated in writes:
            if i < len(arguments):
                record(self.name, allocated, True, [(name, arguments[i])])
        return result


def wrap_kernels(source: str, scope: dict[str, Any]) -> None:
    kernels = {name: Kernel(name, types, code) for name, types, code in DEFINITION.findall(source)}
    assigned: dict[str, int] = {}
    for line, text in enumerate(source.split("\n"), 1):
        statement = STATEMENT.match(text)
        if statement and statement[2] is None:
            assigned[statement[1]] = line
        elif statement and statement[1] in kernels:
            kernels[statement[1]].add_call(line, statement[2].split(", "), assigned)
    for name, kernel in kernels.items():
        kernel.function = scope.get(name)
        if callable(kernel.function) and not isinstance(kernel.function, Kernel):
            scope[name] = kernel


def present_line(file: str, line: int, text: str) -> int | None:
    """A cached graph has the lines of the program that first compiled it, which may have been edited."""
    if linecache.getline(file, line).strip() == text:
        return line
    found = [at for at, other in enumerate(linecache.getlines(file), 1) if other.strip() == text]
    return found[0] if len(found) == 1 else None


def site_of(stack: str | None, loaded: set[object]) -> int:
    frames = []
    for file, line, function, text in reversed(FRAME.findall(stack or "")):
        present = present_line(file, int(line), text.strip()) if file in loaded else None
        if present:
            frames.append((file, function, present))
    return make_site(frames) if frames else 0


def site_table(graph: Any) -> bytes:
    """For each generated line, the address of a call site or 0."""
    contexts = graph.cache_linemap or []
    spaces = [
        object.__getattribute__(m, "__dict__") for m in list(sys.modules.values()) if type(m) is type(sys)
    ]
    loaded = {space.get("__file__") for space in spaces}
    # A notebook's cells are no modules.
    loaded |= {file for file, entry in list(linecache.cache.items()) if len(entry) > 1 and entry[1] is None}
    sites = {stack: site_of(stack, loaded) for stack in {stack for _, stack in contexts}}
    starts = [line for line, _ in contexts]
    places = [bisect.bisect_right(starts, line) for line in range(graph.source_code.count("\n") + 2)]
    return struct.pack(f"{len(places)}P", *(sites[contexts[at - 1][1]] if at else 0 for at in places))


def is_update(graph: Any) -> bool:
    """Dynamo drops the scope by which an optimizer marks its step."""
    stacks = {stack or "" for _, stack in graph.cache_linemap or []}
    return bool(graph.mutated_input_idxs) and any(OPTIMIZER.search(stack) for stack in stacks)


def prepare(graph: Any) -> tuple[bytes | None, bool]:
    """Makes a CPU graph's kernels record themselves. Returns its site table and is_update."""
    key = id(graph)
    if key not in plans:
        alive = weakref.ref(graph, lambda _: plans.pop(key, None))
        update = is_update(graph)
        plans[key] = alive, (None, update)
        if set(graph.device_types) <= {"cpu"}:
            cache = sys.modules["torch._inductor.codecache"].PyCodeCache
            for module in cache.modules if hasattr(cache, "modules") else cache.cache.values():
                if getattr(module, "key", None) == graph.cache_key:
                    wrap_kernels(graph.source_code, vars(module))
            plans[key] = alive, (site_table(graph), update)
    return plans[key][1]
