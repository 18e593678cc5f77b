"""Runs a notebook's cells for `ndbisect trace`, in the notebook's own Python.

    python _cells.py CHANNEL NOTEBOOK [NAME=VALUE]...

The file CHANNEL holds the cells as JSON; why the run failed, if it did, is appended to it.
"""

from __future__ import annotations

import ast
import importlib.util
import io
import json
import linecache
import os
import re
import sys
import traceback
import types
from typing import Any, NoReturn

# What these did in the live kernel lies on disk already, or was a measurement.
DONE_ALREADY = re.compile(
    r"^(\s*)get_ipython\(\)\.(system\(|run_(line|cell)_magic\("
    r"'(ndbisect|pip|conda|mamba|uv|bash|sh|writefile|timeit|tensorboard)').*"
)


class Cell:
    def __init__(self, name: str, text: str, metadata: object) -> None:
        known = metadata if isinstance(metadata, dict) else {}
        self.name, self.text = name, text
        self.tags = known["tags"] if isinstance(known.get("tags"), list) else []
        self.earlier = "ndbisect-earlier" in self.tags


def names_in(top: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(top) if isinstance(node, ast.Name)}


class Parameters(ast.NodeTransformer):
    """Gives variables their values at the start, and wherever a cell sets them afresh, outside its loops and
    definitions."""

    def __init__(self, words: list[str]) -> None:
        self.values: dict[str, object] = {}
        for name, _, text in (word.partition("=") for word in words):
            try:
                self.values[name] = ast.literal_eval(text)
            except (ValueError, SyntaxError, TypeError):
                self.values[name] = text

    def visit_Module(self, node: ast.Module) -> ast.Module:
        self.impose(node.body, set(self.values))
        return node

    def impose(self, body: list[ast.stmt], names: set[str]) -> None:
        for index, statement in reversed(list(enumerate(body))):
            if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                afresh = names - names_in(statement.value)
                for target in targets:
                    statement.value = self.value_for(target, statement.value, names)
                # No one value serves `a = b = 1`, or `a, b = f()`.
                for node in (node for target in targets for node in ast.walk(target)):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in afresh:
                        again = ast.Assign([node], self.given(node.id, statement))
                        body.insert(index + 1, ast.copy_location(again, statement))
            elif isinstance(statement, ast.If):
                # What `if size > 10: size = 10` sets depends on the given value.
                for block in statement.body, statement.orelse:
                    self.impose(block, names - names_in(statement.test))
            elif isinstance(statement, ast.Try):
                handlers = [handler.body for handler in statement.handlers]
                for block in statement.body, *handlers, statement.orelse, statement.finalbody:
                    self.impose(block, names)
            elif isinstance(statement, ast.With):
                self.impose(statement.body, names)

    def value_for(self, target: ast.expr, value: ast.expr, names: set[str]) -> ast.expr:
        if (
            isinstance(target, ast.Tuple)
            and isinstance(value, ast.Tuple)
            and len(target.elts) == len(value.elts)
        ):
            value.elts = [self.value_for(*pair, names) for pair in zip(target.elts, value.elts)]
        if isinstance(target, ast.Name) and target.id in names - names_in(value):
            return self.given(target.id, value)
        return value

    def given(self, name: str, place: ast.AST) -> ast.expr:
        value = ast.parse(repr(self.values[name]), mode="eval").body
        for node in ast.walk(value):
            ast.copy_location(node, place)
        return value


def lines_of(text: str) -> list[str]:
    """As Python counts them: splitlines also splits at characters that a string literal may hold."""
    return [line.rstrip("\n") for line in io.StringIO(text, newline=None)]


def remember(name: str, text: str) -> None:
    """For tracebacks, and for the compilers that read a function's source."""
    linecache.cache[name] = (len(text), None, [line + "\n" for line in lines_of(text)], name)


def align(cell: str, part: str, python: str) -> str:
    """Pads what IPython made of a part of a cell, so that each line keeps its number in the cell."""
    part = part.strip()
    start = max(cell.rfind(part), 0)
    lines, aligned = iter(lines_of(part)), [""] * cell.count("\n", 0, start)
    for made in lines_of(python.lstrip("\n")):
        line = next(lines, "")
        aligned.append(made)
        while line.endswith("\\") and "get_ipython()" in made and not made.endswith("\\"):
            line = next(lines, "")
            aligned.append("")
    return "\n".join(aligned) + "\n"


class Plain:
    """For a Python without IPython."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        sys.modules["__main__"] = self.module = types.ModuleType("__main__")
        vars(self.module).update(parameters.values, display=print)

    def run(self, cell: Cell) -> BaseException | None:
        remember(cell.name, cell.text)
        body = self.parameters.visit(ast.parse(cell.text, cell.name)).body
        shown = (
            [body.pop()] if body and isinstance(body[-1], ast.Expr) and cell.text.rstrip()[-1] != ";" else []
        )
        try:
            exec(compile(ast.Module(body, []), cell.name, "exec", dont_inherit=True), vars(self.module))
            exec(compile(ast.Interactive(shown), cell.name, "single", dont_inherit=True), vars(self.module))
        except BaseException as error:
            traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
            return error
        return None


class Interactive:
    """IPython as a kernel has it, without the sockets."""

    def __init__(self, parameters: Parameters) -> None:
        from IPython.core.compilerop import CachingCompiler
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        runner = self

        class Compiler(CachingCompiler):
            def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
                return runner.cell.name

            def __call__(self, source: Any, filename: str, *rest: Any, **options: Any) -> Any:
                if filename.startswith("<timed "):
                    filename = runner.cell.name
                    if runner.cell.text.lstrip().startswith("%%"):
                        remember(filename, runner.transformed)
                return super().__call__(source, filename, *rest, **options)

        class Shell(InteractiveShell):
            def transform_cell(self, raw_cell: str) -> str:
                runner.transformed = align(runner.cell.text, raw_cell, super().transform_cell(raw_cell))
                return runner.transformed

            def enable_gui(self, gui: object = None) -> None:
                """There is no event loop to join."""

            def _showtraceback(self, etype: object, evalue: object, stb: list[str]) -> None:
                print(re.sub(r"\x1b\[[\d;]*m", "", self.InteractiveTB.stb2text(stb)), file=sys.stderr)

        self.cell, self.transformed = Cell("", "", None), ""
        config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"xmode": "Plain"}})
        self.shell = Shell.instance(config=config, compiler_class=Compiler)
        self.shell.ast_transformers.append(parameters)
        self.shell.input_transformers_post.append(self.leave_out_what_is_done)
        self.shell.system = self.shell.system_raw
        self.shell.user_ns.update(parameters.values)

    def leave_out_what_is_done(self, lines: list[str]) -> list[str]:
        return [DONE_ALREADY.sub(r"\1pass", line) for line in lines] if self.cell.earlier else lines

    def run(self, cell: Cell) -> BaseException | None:
        self.cell = cell
        result = self.shell.run_cell(cell.text, store_history=True)
        error: BaseException | None = result.error_before_exec or result.error_in_exec
        return error


def fail(channel: str, cause: str, detail: str = "") -> NoReturn:
    """The detail may hold the program's data, so it stays out of the trace."""
    sys.stdout.flush()
    printable = "".join(letter if letter.isprintable() else " " for letter in detail and f": {detail}")
    print(f"ndbisect: {cause}{printable[:500]}", file=sys.stderr)
    with open(channel, "a", encoding="utf-8", errors="replace") as file:
        file.write(cause)
    sys.exit(1)


def choose_shell(channel: str, cells: list[Cell], parameters: Parameters) -> Plain | Interactive:
    if importlib.util.find_spec("IPython"):
        return Interactive(parameters)
    for cell in cells:
        try:
            compile(cell.text, cell.name, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            fail(
                channel,
                f"{place_of(error, cell)} is not plain Python ({type(error).__name__}); "
                f"magics and ! need IPython: run `{sys.executable} -m pip install ipython`",
            )
    return Plain(parameters)


def place_of(error: BaseException, cell: Cell) -> str:
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == cell.name
    ]
    if isinstance(error, SyntaxError) and error.filename == cell.name and error.lineno:
        lines.append(error.lineno)
    return f"{cell.name}, line {lines[-1]}" if lines else cell.name


def main(channel: str, notebook: str, *words: str) -> None:
    with open(channel, encoding="ascii") as file:
        request = json.load(file)
    cells = [cell for entry in request["cells"] if "skip-execution" not in (cell := Cell(**entry)).tags]
    own = request["metadata"].get("ndbisect") if isinstance(request["metadata"], dict) else None
    os.chdir(own["directory"] if isinstance(own, dict) and "directory" in own else os.path.dirname(notebook))
    os.environ.setdefault("MPLBACKEND", "agg")
    package = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = ["", *(folder for folder in sys.path if folder != package), os.path.dirname(package)]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    sys.argv[:] = [os.path.basename(notebook)]

    parameters = Parameters(list(words))
    for name in parameters.values:
        if not name.isidentifier() or not any(re.search(rf"\b{name}\b", cell.text) for cell in cells):
            fail(channel, f"no cell uses the parameter {name!r}")
    shell = choose_shell(channel, cells, parameters)
    for cell in cells:
        error = shell.run(cell)
        if isinstance(error, SystemExit) and not error.code and cell is cells[-1]:
            return
        if error is not None and (
            "raises-exception" not in cell.tags or isinstance(error, KeyboardInterrupt)
        ):
            fail(channel, f"{place_of(error, cell)} raised {type(error).__name__}", str(error))


if __name__ == "__main__":
    # The notebook gets a __main__ of its own, and this one must outlive that.
    _runner = sys.modules["__main__"]
    main(*sys.argv[1:])
