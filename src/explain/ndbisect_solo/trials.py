"""Runs drafts of the reproducer. Each gets a fresh process, which is a fork wherever its settings allow: the
framework is then imported only once, and a kernel that crashes ends only that trial."""

from __future__ import annotations

import os
import pickle
import runpy
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .calls import Array, Obstacle
from .script import Run, Script

SECONDS = 2  # for the tries of one trial, beyond the first three
LONGEST_MESSAGE = 160

Results = tuple[int, list[list[Array]]]


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:LONGEST_MESSAGE]


def ending(status: int) -> str:
    return f"is ended by {signal.Signals(-status).name}" if status < 0 else f"exits with {status}"


class Bench:
    def __init__(self, framework: Any, folder: Path, variables: dict[str, str]) -> None:
        self.framework, self.variables = framework, variables
        self.draft, self.answer = folder / "draft.py", folder / "answer.pickle"

    def clear(self) -> None:
        self.draft.unlink(missing_ok=True)
        self.answer.unlink(missing_ok=True)

    def take_answer(self, status: int) -> Any:
        try:
            if status:
                raise Obstacle(f"called alone, it {ending(status)}")
            answer = pickle.loads(self.answer.read_bytes())
        finally:
            self.clear()
        if isinstance(answer, Obstacle):
            raise answer
        return answer

    def in_fork(self, work: Callable[[], Any]) -> Any:
        sys.stdout.flush()
        child = os.fork()
        if child:
            return self.take_answer(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        status = 1
        try:
            try:
                answer = work()
            except Exception as error:
                traceback.print_exc()
                answer = Obstacle(f"called alone, it raises {type(error).__name__}: {first_line(str(error))}")
            self.answer.write_bytes(pickle.dumps(answer))
            sys.stdout.flush()
            status = 0
        finally:
            os._exit(status)

    def write(self, run: Run, seeks_second: bool = False) -> None:
        script = Script(self.framework, self.variables, [run], SECONDS, seeks_second, apart=True)
        self.draft.write_text(script.text())

    def repeat(self, run: Run, seeks_second: bool = False) -> Results:
        self.write(run, seeks_second)
        wanted = {name: value for name, value in {**os.environ, **run.variables}.items() if value is not None}
        if wanted == dict(os.environ) and run.interpreter in (None, sys.executable):

            def work() -> Any:
                names = runpy.run_path(str(self.draft))
                return names["repeat"](names["run"])

            results: Results = self.in_fork(work)
        else:
            command = [run.interpreter or sys.executable, str(self.draft), "run", str(self.answer)]
            results = self.take_answer(subprocess.run(command, env=wanted, check=False).returncode)
        return results

    def once(self, lines: list[str], *changes: Callable[[Any], Any]) -> list[list[Array]]:
        """The outputs, and then those with each of the changes made to every floating-point input."""
        self.write(Run(lines))

        def work() -> Any:
            names: dict[str, Any] = {"__file__": str(self.draft), "__name__": "draft"}
            exec(compile(self.draft.read_text(), self.draft, "exec"), names)
            load, outputs = names.get("load"), [names["arrays"](names["run"]())]
            for change in changes if load else ():

                def load_changed(name: str, change: Any = change, load: Any = load) -> Any:
                    tensor = load(name)
                    return change(tensor) if "float" in str(tensor.dtype) else tensor

                names["load"] = load_changed
                outputs.append(names["arrays"](names["run"]()))
            return outputs

        outputs: list[list[Array]] = self.in_fork(work)
        return outputs

    def shows_difference(self, script: Path) -> bool:
        return bool(self.in_fork(lambda: runpy.run_path(str(script))["main"]()))
