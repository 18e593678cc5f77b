"""Makes a notebook of the cells that a kernel has run, for a child to run again."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError

MOST_NOTEBOOKS = 64


def saved_cells(path: Path) -> list[str]:
    """The text of each cell, or "" for one without code."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell["source"]).strip() if cell["cell_type"] == "code" else "" for cell in cells]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def parse_counts(text: str, last: int) -> list[int]:
    counts: list[int] = []
    for part in filter(None, text.split(",")):
        found = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) <= last:
            raise UsageError(f"--after takes numbers of cells that have run, such as 1,3-5, not {part!r}")
        counts += range(int(found[1]), int(found[2] or found[1]) + 1)
    return counts


class History:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.current = ""
        # Of the cells from before the extension was loaded, only recent IPythons know which failed.
        self.failed = set(getattr(shell.history_manager, "exceptions", ()))
        self.unknown = 0 if hasattr(shell.history_manager, "exceptions") else len(self.texts()) - 2
        shell.events.register("pre_run_cell", self.begin)
        shell.events.register("post_run_cell", self.end)

    def texts(self) -> list[str]:
        """By execution count, which starts at 1."""
        return list(self.shell.history_manager.input_hist_raw)

    def begin(self, info: Any) -> None:
        self.current = info.raw_cell

    def end(self, result: Any) -> None:
        if result and not result.success and result.info.store_history:
            self.failed.add(len(self.texts()) - 1)

    def find_saved(self, folder: Path, text: str) -> tuple[str, list[str]]:
        """The notebook that holds the running cell. A kernel is not always told which is its own."""
        told = [self.shell.user_ns.get("__vsc_ipynb_file__"), os.environ.get("JPY_SESSION_NAME")]
        paths = [
            folder / Path(path).name for path in told if isinstance(path, str) and path.endswith(".ipynb")
        ]
        ran = {each.strip() for each in self.texts()} - {""}
        books = [
            (path.name, saved_cells(path))
            for path in paths or sorted(folder.glob("*.ipynb"))[:MOST_NOTEBOOKS]
        ]
        holding = [book for book in books if text.strip() in book[1]]
        return max(holding, key=lambda book: len(ran.intersection(book[1])), default=("", []))

    def notebook(self, body: str, after: str | None) -> dict[str, Any]:
        texts = self.texts()
        whole = self.current if body.strip() in self.current else "%%ndbisect\n" + body
        count = len(texts) - (texts[-1].strip() == whole.strip())
        folder = Path(self.shell.starting_dir)
        name, saved = self.find_saved(folder, whole)

        def cell(number: int, text: str, source: str, tags: list[str]) -> dict[str, Any]:
            label = (
                f"{name}, cell {saved.index(text.strip()) + 1}" if text.strip() in saved else f"In [{number}]"
            )
            return {
                "cell_type": "code",
                "source": source,
                "metadata": {"ndbisect": {"name": label}, "tags": tags},
            }

        counts = (
            [n for n in range(1, count) if n not in self.failed]
            if after is None
            else parse_counts(after, count - 1)
        )
        cells = [
            cell(n, texts[n], texts[n], ["ndbisect-earlier", *["raises-exception"] * (n <= self.unknown)])
            for n in counts
            if texts[n].strip() and not texts[n].lstrip().startswith("%%ndbisect")
        ]
        # Blank lines stand for the magic's own, so that the rest keep their numbers.
        lines_before = whole.count("\n", 0, whole.rfind(body.strip()))
        cells.append(cell(count, whole, "\n" * lines_before + body.lstrip("\n"), []))
        directory = folder if after is None else Path.cwd()
        return {
            "nbformat": 4,
            "nbformat_minor": 4,
            "metadata": {"ndbisect": {"directory": str(directory)}},
            "cells": cells,
        }
