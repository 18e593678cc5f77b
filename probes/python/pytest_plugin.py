"""Marks each test as a region, with its outcome and the global state that it finds and leaves.

Built into the library by pytest.c. It imports nothing new, runs no op, and never raises.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

# pytest.c provides these.
mark: Callable[[bool, bytes, bytes], None] = globals()["mark"]
threads: Callable[[], int] = globals()["threads"]

_hook = sys.modules["pluggy"].HookimplMarker("pytest")
# Tests replace these, and change the directory.
_relative, _start = os.path.relpath, os.getcwd()
_running: list[dict[str, object]] = []


def _numpy_position(module: Any) -> int:
    state = module.get_state(legacy=False)["state"]
    return hash((*state["key"][:8].tolist(), state["pos"])) & 0xFFFFFFFF


# The keys are those of bisect/causes_tests.c.
_STATES: list[tuple[str, str, Callable[[Any], object]]] = [
    ("random", "random", lambda module: hash(module._inst.getstate()[1]) & 0xFFFFFFFF),
    ("numpy.random", "numpy.random.mtrand", lambda module: _numpy_position(module._rand)),
    ("torch.dtype", "torch", lambda module: str(module._C.get_default_dtype()).replace("torch.", "")),
    ("torch.seed", "torch", lambda module: module._C.default_generator.initial_seed()),
    ("torch.threads", "torch", lambda _: threads() or None),
    ("torch.grad", "torch", lambda module: module._C.is_grad_enabled()),
    ("torch.deterministic", "torch", lambda module: module._C._get_deterministic_algorithms()),
    ("torch.matmul", "torch", lambda module: module._C._get_float32_matmul_precision()),
    ("jax.x64", "jax", lambda module: module.config.jax_enable_x64),
]


def _state() -> dict[str, object]:
    state = {}
    for key, name, read in _STATES:
        # A mock in a module's place must not be called.
        if type(sys.modules.get(name)) is type(sys):
            try:
                state[key] = read(sys.modules[name])
            except Exception:
                continue
    return state


def _mark(begins: bool, name: str, facts: dict[str, object]) -> None:
    lines = [f"{key}={value}".replace("\n", " ") for key, value in facts.items() if value is not None]
    mark(begins, *(text.encode(errors="replace").replace(b"\0", b" ") for text in (name, "\n".join(lines))))


def _place(path: object, line: int) -> str:
    near = _relative(str(path), _start) if os.path.isabs(str(path)) else str(path)
    return f"{os.path.basename(near) if near.startswith('..') else near}:{line}"


def _path(item: Any) -> str:
    return str(getattr(item, "path", None) or item.fspath)


@_hook(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    name = item.nodeid
    # xdist appends a test's group to its id.
    if getattr(item.config.option, "loadgroup", False) and item.get_closest_marker("xdist_group"):
        name = name.rpartition("@")[0] or name
    facts: dict[str, object] = {}
    _running.append(facts)
    _mark(True, name, {"test": _place(_path(item), (item.location[1] or 0) + 1), **_state()})
    yield
    _running.pop()
    _mark(False, name, {**facts, **_state()})


@_hook(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Iterator[None]:
    """A fixture that tests share is no work of the one that happens to need it first."""
    name = f"fixture {fixturedef.argname}" if _running and fixturedef.scope != "function" else None
    if name:
        _mark(True, name, {"fixture": fixturedef.scope})
    yield
    if name:
        _mark(False, name, {})


@_hook(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Iterator[None]:
    yield
    frames = call.excinfo.tb if call.excinfo and _running else None
    place = None
    while frames:
        if frames.tb_frame.f_code.co_filename == _path(item):
            place = _place(_path(item), frames.tb_lineno)
        frames = frames.tb_next
    if place and _running[-1].get("outcome") != "failed":
        _running[-1]["failed_at"] = place


def pytest_runtest_logreport(report: Any) -> None:
    """xdist's controller gets the reports too, but runs no test."""
    if _running and _running[-1].get("outcome") != "failed":
        if report.outcome in ("failed", "skipped") or report.when == "call":
            _running[-1]["outcome"] = (
                "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
            )
        if report.outcome != "failed":
            _running[-1].pop("failed_at", None)


_config: Any = sys.modules["_pytest.config"]
_config.default_plugins = (*_config.default_plugins, __name__)
