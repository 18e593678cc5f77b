"""The variables and interpreters of the two runs. Imports no NumPy, which reads some of them as it loads."""

from __future__ import annotations

import os
import re
from typing import Any

# Recorded because they can change what a program does, but nothing that one op on a CPU computes.
IRRELEVANT = r"PYTHONHASHSEED|(KERAS|NCCL|CU|JAX|NVIDIA|TORCH|XLA|TF_CUDNN|TF_USE).*"


def is_thread_count(name: str) -> bool:
    return name.endswith("_THREADS") and "INTEROP" not in name


def noted(manifest: dict[str, Any], prefix: str) -> dict[str, str]:
    names = {key.removeprefix(prefix): key for key in manifest["notes"] if key.startswith(prefix)}
    return {name: manifest["notes"][key] for name, key in names.items() if not re.fullmatch(IRRELEVANT, name)}


class Settings:
    def __init__(self, manifests: list[dict[str, Any]]) -> None:
        a, b = (noted(manifest, "env.") for manifest in manifests)
        self.shared = {name: value for name, value in a.items() if b.get(name) == value}
        a, b = (noted(manifest, "env.") | noted(manifest, "path.") for manifest in manifests)
        names = sorted(name for name in a | b if a.get(name) != b.get(name))
        self.differing = [{name: side.get(name) for name in names} for side in (a, b)]
        interpreters = [manifest["notes"]["interpreter"] for manifest in manifests]
        self.interpreters = interpreters if interpreters[0] != interpreters[1] else [None, None]

    def variables(self, side: int, with_threads: bool) -> dict[str, str | None]:
        return {
            name: value
            for name, value in self.differing[side].items()
            if with_threads or not is_thread_count(name)
        }

    def adopt(self) -> None:
        """Run A's, but for a thread count that the runs disagree on: the framework's own call sets that."""
        os.environ.update(self.shared)
        for name, value in self.differing[0].items():
            if value is None or is_thread_count(name):
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
