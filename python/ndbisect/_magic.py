"""The magics of `%load_ext ndbisect`. A running kernel cannot be traced, so they run cells in a child."""

from __future__ import annotations

import ast
import html
import json
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class
from IPython.display import display

from ._command import Command
from ._history import History

OWN_OPTIONS = {"--name": True, "--after": True, "--alone": False}


def split_values(text: str) -> list[str]:
    """`1,2` is two values, and `(1,2)` is one."""
    try:
        tree = ast.parse(f"[{text}]", mode="eval").body
    except SyntaxError:
        return text.split(",")
    items = tree.elts if isinstance(tree, ast.List) else []
    return [ast.get_source_segment(f"[{text}]", item) or "" for item in items] or [text]


class Request:
    """The words after %%ndbisect. `known` says of each option whether it takes a value."""

    def __init__(self, words: list[str], known: dict[str, bool]) -> None:
        self.options: list[list[str]] = []
        self.variants: list[list[str]] = [[]]
        rest = iter(words)
        for word in rest:
            name, equals, value = word.partition("=")
            if name in known and not equals and known[name]:
                self.options.append([name, next(rest, "")])
            elif name in known:
                self.options.append([name, value] if equals else [name])
            elif equals and name.isidentifier():
                self.add_parameter(name, split_values(value))
            else:
                raise UsageError(f"%%ndbisect does not take {word!r}; see `%ndbisect?`")

    def add_parameter(self, name: str, values: list[str]) -> None:
        if len(values) > 2:
            raise UsageError(f"give {name} one value, or two to compare")
        count = max(len(values), len(self.variants))
        self.variants = [[*self.variants[-(i > 0)], f"{name}={values[-(i > 0)]}"] for i in range(count)]

    def take(self, name: str) -> str | None:
        values = [option[-1] for option in self.options if option[0] == name]
        self.options = [option for option in self.options if option[0] != name]
        return values[-1] if values else None

    def words_for(self, known: dict[str, bool]) -> list[str]:
        return [word for option in self.options if option[0] in known for word in option]

    def refuse_others(self, *known: dict[str, bool]) -> None:
        for name, *_ in self.options:
            if not any(name in options for options in known):
                raise UsageError(f"{name} has no effect here; see `%ndbisect?`")


@magics_class
class NdbisectMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.history = History(shell)
        self.traces: dict[str, Path] = {}
        self.folder: Path | None = None

    @line_cell_magic
    def ndbisect(self, line: str, cell: str | None = None) -> None:
        """Run a cell in a traced child, after the cells that have run in this kernel.

        ::

            %%ndbisect                  twice, and compare; takes the options of `ndbisect check`
            %%ndbisect size=1,2         once with each value of the variable, and compare
            %%ndbisect --name a size=1  once, and keep the trace under that name
            %ndbisect diff a b          any command, with the names of traces

        `--after 1,3-5` runs only those earlier cells, by their numbers in In [N], and `--alone` runs none.
        """
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise UsageError(f"%ndbisect: {error}") from None
        command = Command()
        if cell is None:
            self.report(command, *(str(self.traces.get(word, word)) for word in words or ["--help"]))
        else:
            self.run_cell(command, words, cell)

    def new_folder(self) -> Path:
        if not (self.folder and self.folder.is_dir()):
            self.folder = Path(tempfile.mkdtemp(prefix="ndbisect-cells-"))
        return Path(tempfile.mkdtemp(prefix="", dir=self.folder))

    def run_cell(self, command: Command, words: list[str], body: str) -> None:
        check, trace, diff = map(command.options, ("check", "trace", "diff"))
        request = Request(words, trace | diff | check | OWN_OPTIONS)
        name, after = request.take("--name"), "" if request.take("--alone") else request.take("--after")
        if name is not None and (not name or len(request.variants) > 1):
            raise UsageError("--name needs a name, and names one run: give each parameter one value")
        notebook = self.new_folder() / "cells.ipynb"
        notebook.write_text(json.dumps(self.history.notebook(body, after)), encoding="utf-8")
        if name is None and len(request.variants) == 1:
            request.refuse_others(check)
            self.report(
                command, "check", *request.words_for(check), "--", str(notebook), *request.variants[0]
            )
            return
        if request.take("-o") or request.take("--output"):
            raise UsageError("-o is for a cell that runs twice; these traces are kept under their names")
        diff = {option: valued for option, valued in diff.items() if option not in trace}
        request.refuse_others(trace, {} if name else diff)
        sketch = ["--sketch"] if request.words_for({"--tolerance": True}) else []
        paths = []
        for variant in request.variants:
            label = name or ",".join(variant)
            self.traces[label] = path = self.new_folder() / re.sub(r"[^\w=,.-]|^\.", "_", label)[:100]
            flags = [*request.words_for(trace), *sketch]
            command.run("trace", "-o", str(path), *flags, "--", str(notebook), *variant)
            paths.append(str(path))
            print(f"The trace {label!r} is in {path}", file=sys.stderr)
        if name is None:
            self.report(command, "diff", *request.words_for(diff), *paths)

    def report(self, command: Command, verb: str, *words: str) -> None:
        if (
            verb not in ("check", "diff", "explain")
            or "--html" not in command.options(verb)
            or any(word.partition("=")[0] == "--html" for word in words)
        ):
            command.run(verb, *words)
            return
        page = self.new_folder() / "report.html"
        command.run(verb, "--html", str(page), *words)
        if page.exists():
            display(Page(page.read_text(encoding="utf-8")))
        shutil.rmtree(page.parent)


class Page:
    """In a frame, so that its styles and the notebook's leave each other alone."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return "(the report as a page)"

    def _repr_html_(self) -> str:
        return (
            "<details open><summary>The report as a page</summary>"
            f'<iframe sandbox srcdoc="{html.escape(self.text)}" '
            'style="width: 100%; height: 40em; border: 0"></iframe></details>'
        )
