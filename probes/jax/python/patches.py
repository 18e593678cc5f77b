"""Puts the observer into JAX. Nearly every name here is private, so all are checked first."""

from __future__ import annotations

import atexit
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from . import native
from .observer import Observer

PXLA = "jax._src.interpreters.pxla"
observer = Observer()


def guarded(work: Callable[..., Any], *arguments: Any) -> Any:
    """A fault of the probe switches it off, and never reaches the program."""
    if not observer.watching():
        return None
    observer.thread.busy = True
    try:
        return work(*arguments)
    except Exception as error:
        observer.failed = True
        native.fail(f"this release of JAX is not understood ({work.__name__}: {error!r:.200})")
        return None
    finally:
        observer.thread.busy = False


def execute(original: Any) -> Any:
    def call(self: Any, *arguments: Any) -> Any:
        if native.paused() and not observer.queue.records:
            return original(self, *arguments)
        begun = guarded(observer.before, self, arguments)
        try:
            results = original(self, *arguments)
        except BaseException:
            if begun:
                native.discard(begun.record.op)
            raise
        if begun:
            guarded(observer.after, begun, results)
        return results

    return call


def lower(original: Any) -> Any:
    signature = inspect.signature(original)

    def lowered(computation: Any, arguments: Any, keywords: Any) -> None:
        given = signature.bind(*arguments, **keywords).arguments
        observer.lowered(computation, given["closed_jaxpr"], given["fun_name"], given["donated_invars"])

    def call(*arguments: Any, **keywords: Any) -> Any:
        # Lowering reads the function's constants, which is not the program taking their values.
        busy, observer.thread.busy = observer.thread.busy, True
        try:
            computation = original(*arguments, **keywords)
        finally:
            observer.thread.busy = busy
        guarded(lowered, computation, arguments, keywords)
        return computation

    return call


def compile_(original: Any) -> Any:
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        executable = original(self, *arguments, **keywords)
        guarded(observer.compiled, self, executable)
        return executable

    return call


def put(original: Any) -> Any:
    def call(*values: Any, **keywords: Any) -> Any:
        busy, observer.thread.busy = observer.thread.busy, True
        try:
            results = original(*values, **keywords)
        finally:
            observer.thread.busy = busy
        guarded(observer.put, values, results)
        return results

    return call


def get(original: Any) -> Any:
    def value(self: Any) -> Any:
        values = original.fget(self)
        guarded(observer.exported, self, values)
        return values

    return property(value)


def no_fast_path(_: Any) -> Any:
    """JAX's C++ dispatcher would call an executable without Python from its second call on."""
    return lambda *_, **__: None


PATCHES = [
    (PXLA, "ExecuteReplicated.__call__", execute),
    (PXLA, "lower_sharding_computation", lower),
    (PXLA, "MeshComputation.compile", compile_),
    (PXLA, "MeshExecutable.create_cpp_call", no_fast_path),
    ("jax._src.pjit", "_get_fastpath_data", no_fast_path),
    ("jax._src.dispatch", "_batched_device_put_impl", put),
    ("jax._src.array", "ArrayImpl._value", get),
]


def find(module: str, path: str) -> tuple[Any, str]:
    *classes, name = path.split(".")
    owner = sys.modules.get(module)
    for each in classes:
        owner = getattr(owner, each, None)
    if not hasattr(owner, name):
        raise LookupError(f"it has no {module}.{path}")
    return owner, name


def install() -> None:
    patches = list(PATCHES)
    # Until pmap was built on jit, it had a dispatcher of its own.
    if hasattr(sys.modules["jax._src.api"], "_cpp_pmap"):
        patches.append(("jax._src.api", "_PmapFastpathData", no_fast_path))
    found = [(*find(module, path), wrap) for module, path, wrap in patches]
    primitive = sys.modules["jax._src.dispatch"].device_put_p
    if not native.watch_buffers(
        sys.modules["jax._src.array"].ArrayImpl, functools.partial(guarded, observer.exported)
    ):
        raise LookupError("its arrays have no buffer protocol")
    for owner, name, wrap in found:
        original = getattr(owner, name)
        setattr(owner, name, wrap(original))
        if primitive.impl is original:
            primitive.def_impl(getattr(owner, name))
    atexit.register(guarded, observer.exiting)
    native.attached(f"jax {sys.modules['jax.version'].__version__}")


install()
