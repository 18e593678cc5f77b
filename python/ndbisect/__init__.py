"""Shows ndbisect the values of code that none of its probes sees.

Unless the program runs under ndbisect, these functions do nothing. The manual is docs/api.md.
"""

from __future__ import annotations

import array
import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any

__all__ = ["record", "region", "scope", "step", "traced"]

# The numbers of ndbisect.h, with each type by NumPy's kind and its size in bytes.
_CONFSTR = 0x6E646269
_DTYPES = {"b1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "u1": 6, "u2": 7, "u4": 8, "u8": 9}
_DTYPES |= {"f2": 10, "f4": 12, "f8": 13, "c8": 15, "c16": 16, "m8": 5, "M8": 5}
_KINDS = {"?": "b"} | dict.fromkeys("bhilqn", "i") | dict.fromkeys("BHILQNc", "u") | dict.fromkeys("efd", "f")


def _connect() -> Any:
    try:
        os.confstr(_CONFSTR)
    except (AttributeError, OSError, ValueError):
        return None
    import ctypes
    from ctypes import PYFUNCTYPE, c_char_p, c_int, c_void_p

    class Table(ctypes.Structure):
        _fields_ = (
            ("version", ctypes.c_uint64),
            ("record", PYFUNCTYPE(None, c_char_p, c_void_p, c_int, c_int, c_char_p, c_char_p)),
            ("step", PYFUNCTYPE(None)),
            ("scope_begin", PYFUNCTYPE(None, c_char_p)),
            ("scope_end", PYFUNCTYPE(None)),
            ("use_python_lines", PYFUNCTYPE(None)),
            ("region_begin", PYFUNCTYPE(None, c_char_p, c_char_p)),
            ("region_end", PYFUNCTYPE(None, c_char_p, c_char_p)),
        )

    table = ctypes.POINTER(Table)()
    ctypes.CDLL(None).confstr(_CONFSTR, ctypes.byref(table), ctypes.c_size_t(ctypes.sizeof(table)))
    table.contents.use_python_lines()
    return table.contents


_api = _connect()


def _encode(name: str) -> bytes:
    return str(name).encode(errors="backslashreplace")


def _send(
    name: str, data: int | bytes, dtype: int, shape: Sequence[int], strides: Sequence[int] = ()
) -> None:
    sizes, steps = array.array("q", shape).tobytes(), array.array("q", strides).tobytes()
    _api.record(_encode(name), data, dtype, len(shape), sizes, steps or None)


def _send_array(name: str, value: Any) -> None:
    layout = value.__array_interface__
    order, code, shape = layout["typestr"][0], layout["typestr"][1:].partition("[")[0], layout["shape"]
    if code[0] in "SU":
        return _send(name, value.tobytes(), _DTYPES["u1"], (*shape, value.itemsize))
    dtype, size, strides = _DTYPES[code], int(code[1:]), layout.get("strides") or ()
    if order == ">" or any(stride % size for stride in strides):
        return _send(name, value.astype(value.dtype.newbyteorder("<")).tobytes(), dtype, shape)
    if isinstance(layout["data"], tuple):
        return _send(name, int(layout["data"][0]), dtype, shape, [stride // size for stride in strides])
    # A Pillow image gives its bytes in place of their address.
    data = memoryview(layout["data"]).tobytes()
    if strides or len(data) != size * math.prod(shape):
        raise TypeError
    return _send(name, data, dtype, shape)


def _send_buffer(name: str, view: memoryview, shape: Sequence[int] | None) -> None:
    _send(name, view.tobytes(), _DTYPES[f"{_KINDS[view.format.lstrip('@=<')]}{view.itemsize}"], shape or ())


def _send_value(name: str, value: Any) -> None:
    if hasattr(value, "__array_interface__"):
        _send_array(name, value)
    elif isinstance(value, complex):
        _send(name, array.array("d", (value.real, value.imag)).tobytes(), _DTYPES["c16"], ())
    elif isinstance(value, (int, float, list, tuple)):
        many = isinstance(value, (list, tuple))
        items: Any = value if many else [value]
        if not all(isinstance(number, Real) for number in items):
            raise TypeError
        code = "q" if all(isinstance(number, Integral) for number in items) else "d"
        _send_buffer(name, memoryview(array.array(code, items)), [len(items)] if many else ())
    else:
        view = memoryview(_encode(value) if isinstance(value, str) else value)
        _send_buffer(name, view, view.shape)


def traced() -> bool:
    """Whether the program runs under ndbisect: for values that take work to prepare."""
    return _api is not None


def record(name: str, value: object) -> None:
    """Hash a NumPy array, a number, a list of numbers, a text or a buffer, now.

    Anything else is counted as uncovered: the program must not fail only when it is traced.
    """
    if _api is not None:
        try:
            _send_value(name, value)
        except Exception:
            _send(name, 0, 0, ())


def step() -> None:
    """Say that a step has finished: a time step, an iteration, an update."""
    if _api is not None:
        _api.step()


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    """Make `name` the layer of this thread's ops, in a `with` block or a decorated function. Scopes nest."""
    if _api is not None:
        _api.scope_begin(_encode(name))
    try:
        yield
    finally:
        if _api is not None:
            _api.scope_end()


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext ndbisect` offers `%%ndbisect`; the manual is docs/notebooks.md."""
    import importlib.machinery

    # The module that is built into a traced Python is no package, and knows no folder.
    if "__path__" not in globals():
        found = importlib.machinery.PathFinder.find_spec(__name__)
        if not (found and found.origin):
            raise ImportError("add the folder that `ndbisect --python-path` prints to sys.path")
        globals()["__path__"] = found.submodule_search_locations
    shell.register_magics(importlib.import_module(f"{__name__}._magic").NdbisectMagics)


@contextlib.contextmanager
def region(name: str) -> Iterator[None]:
    """Name what this process does in a `with` block or a decorated function, to compare it as DIR:NAME."""
    marking = _api is not None and _api.version >= 2
    if marking:
        _api.region_begin(_encode(name), None)
    try:
        yield
    finally:
        if marking:
            _api.region_end(_encode(name), None)
