"""Puts a reproducer's text together."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from .calls import literal

WIDTH = 110
SUMMARY = '"""Calls one op on saved inputs. Exits with 1 if its results differ, 0 if not, 2 on an error."""'


@dataclass
class Run:
    """One way of calling the op."""

    lines: list[str]
    label: str = field(default="", compare=False)
    variables: dict[str, str | None] = field(default_factory=dict)  # those that differ between the runs
    interpreter: str | None = None  # if they have two


ARRAYS = """
def arrays(outputs):
    if isinstance(outputs, (list, tuple)):
        return [array for output in outputs if output is not None for array in arrays(output)]
    if isinstance(outputs, (np.ndarray, np.generic)):
        return [outputs]
    return [TO_NUMPY]
"""

REPEAT = '''
def repeat(run):
    """Returns the number of tries, and the distinct results."""
    results, tries, deadline = {}, 0, time.monotonic() + SECONDS
    while tries < 3 or (time.monotonic() < deadline and WANTS_MORE):
        outputs = arrays(run())
        results.setdefault(b"".join(array.tobytes() for array in outputs), outputs)
        tries += 1
    return tries, list(results.values())
'''

IN_OWN_PROCESS = '''
def repeat_in_own_process(run):
    """Some settings are read only once, when the framework starts."""
    python, variables = PROCESSES[run]
    environment = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run([python, __file__, run.__name__, file.name], env=environment, check=True)
        return pickle.load(file)
'''

REPORT = '''
def report(results):
    """Returns whether any result differs from the first."""
    first, shown = results[0], False
    for other in results[1:]:
        for index, (a, b) in enumerate(zip(first, other)):
            if a.tobytes() != b.tobytes():
                a, b = a.ravel(), b.ravel()
                differing = (a != b) & ((a == a) | (b == b))
                gap = np.abs(a[differing] * 1.0 - b[differing]).max(initial=0)
                print(f"output {index}: {differing.sum()} of {a.size} elements differ, by at most {gap:.3g}")
                shown = True
        if shown:
            break
    print("The difference shows." if shown else "The difference does not show here.")
    return shown
'''

MAIN = """
def main():
    print(VERSIONS, f"numpy {np.__version__}", platform.platform(), sep=", ", flush=True)
    everything = []
    for label, run in RUNS.items():
        tries, results = REPEAT(run)
        print(f"{label}: {len(results)} distinct result{'s' * (len(results) > 1)} in {tries} tries")
        everything += results
"""

ERRORS = """
        for index, (array, exact) in enumerate(zip(results[0], arrays(in_float64()))):
            error = np.abs(array.ravel() * np.float64(1) - exact.ravel()).max(initial=0)
            print(f"    output {index} is at most {error:.3g} from float64")
"""

AS_CHILD = """
    if len(sys.argv) == 3:
        print(VERSIONS, "for", sys.argv[1])
        Path(sys.argv[2]).write_bytes(pickle.dumps(repeat(globals()[sys.argv[1]])))
        sys.exit()
"""

START = """
    try:
        sys.exit(int(main()))
    except Exception:
        traceback.print_exc()
        sys.exit(2)
"""


def comment(text: str) -> str:
    """Whatever a name holds, it stays on its line and in ASCII."""
    return "# " + text.encode("unicode_escape").decode()


def fold(line: str) -> str:
    """Breaks a long line inside its outermost brackets, and never inside a string."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    parts: list[str] = []
    depth = start = 0
    for token in re.finditer(r"""b?"(\\.|[^"\\])*"|b?'(\\.|[^'\\])*'|[][(){},]""", line):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 1 and token[0] in (",", "(", "[") and (token[0] == "," or not parts):
            parts.append(line[start : token.end()])
            start = token.end()
    if len(line) <= WIDTH or len(parts) < 2:
        return line
    rows = [parts[0], indent]
    for part in [*parts[1:], line[start:]]:
        if len(rows[-1] + part) > WIDTH and rows[-1] != indent:
            rows.append(indent)
        rows[-1] += part.lstrip() if rows[-1] == indent else part
    return "\n".join([rows[0], *map(fold, rows[1:])])


def function(name: str, lines: list[str]) -> str:
    return "\n".join([f"def {name}():", *(fold(f"    {line}") if line else "" for line in lines)])


def table(name: str, rows: list[str]) -> str:
    return "\n".join([f"{name} = {{", *(f"    {row}," for row in rows), "}"])


def process(run: Run) -> str:
    python = literal(run.interpreter) if run.interpreter else "sys.executable"
    variables = ", ".join(f"{literal(name)}: {literal(value)}" for name, value in run.variables.items())
    return f"({python}, {{{variables}}})"


@dataclass
class Script:
    framework: Any
    variables: dict[str, str]  # those that the runs share
    runs: list[Run]
    seconds: float
    seeks_second: bool  # it goes on until it has two results
    apart: bool = False  # each run needs a process of its own
    wide: list[str] | None = None
    heading: list[str] = field(default_factory=list)

    def opening(self) -> str:
        modules = ["platform", "sys", "time", "traceback", *["os"] * bool(self.variables or self.apart)]
        modules += ["pickle", "subprocess", "tempfile"] * self.apart
        lines = [SUMMARY, "", *map(comment, self.heading), ""]
        lines += [f"import {name}" for name in sorted(modules)]
        lines += ["from pathlib import Path", ""]
        # A child must keep what its parent gave it, so these are only ones on which the runs agree.
        lines += [f"os.environ[{literal(name)}] = {literal(value)}" for name, value in self.variables.items()]
        lines += [""] * bool(self.variables) + ["import numpy as np", self.framework.IMPORT, ""]
        lines += ["HERE = Path(__file__).resolve().parent", f"TRIES, SECONDS = 10, {self.seconds}"]
        return "\n".join([*lines, f"VERSIONS = {self.framework.VERSIONS}"])

    def text(self) -> str:
        names = ["run_a", "run_b"] if len(self.runs) > 1 else ["run"]
        blocks = [function(name, run.lines) for name, run in zip(names, self.runs)]
        blocks += [function("in_float64", self.wide)] if self.wide else []
        helpers = [text for name, text in self.framework.HELPERS.items() if f"{name}(" in "".join(blocks)]
        blocks.append(table("RUNS", [f"{literal(run.label)}: {name}" for name, run in zip(names, self.runs)]))
        if self.apart:
            rows = [f"{name}: {process(run)}" for name, run in zip(names, self.runs)]
            blocks[-1] += "\n" + table("PROCESSES", rows)
        wants_more = "(tries < TRIES or len(results) < 2)" if self.seeks_second else "tries < TRIES"
        main = MAIN.replace("REPEAT", "repeat_in_own_process" if self.apart else "repeat")
        blocks += [
            *helpers,
            ARRAYS.replace("TO_NUMPY", self.framework.TO_NUMPY),
            REPEAT.replace("WANTS_MORE", wants_more),
            *[IN_OWN_PROCESS] * self.apart,
            REPORT,
            main + ERRORS.lstrip("\n") * bool(self.wide) + "    return report(everything)",
            'if __name__ == "__main__":' + AS_CHILD.rstrip() * self.apart + START,
        ]
        return "\n\n\n".join(textwrap.dedent(block).strip("\n") for block in [self.opening(), *blocks]) + "\n"
