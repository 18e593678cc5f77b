"""Traces many runs of a script for the price of one import of its framework.

A traced Python imports the framework and forks for each run. The run's process files are then moved under a
launch of their own. A process that records ops must therefore not fork: its children would name its old file.
"""

import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

from harness import NDBISECT, PROGRAMS, TIMEOUT_SECONDS

ADOPT = 'for file in "$0"/*+*.ndt; do mv "$file" "${NDBISECT_LAUNCH%.ndt}+${file##*+}" || exit; done'


class Server:
    """Forks for each run. Without a `launcher`, nothing is traced."""

    def __init__(self, nd, command, preload, env, launcher=lambda folder: []):
        self.folder = Path(tempfile.mkdtemp(prefix="forks", dir=nd.folder))
        serving = [f"PYTHONPATH={PROGRAMS / 'forks'}", f"PRELOAD={preload}"]
        self.process = subprocess.Popen(
            [*launcher(self.folder), "env", *serving, *command],
            cwd=nd.folder,
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, arguments, variables):
        """The exit status, the output and the errors."""
        streams = {name: self.folder / name for name in ("stdout", "stderr")}
        for path in streams.values():
            path.write_text("")
        request = streams | {"arguments": arguments, "variables": variables}
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0], "the run hangs"
        # An import may have printed something first.
        status = next(int(line) for line in self.process.stdout if line.strip("-\n").isdigit())
        return status, *(path.read_text(errors="replace") for path in streams.values())

    def close(self):
        self.process.communicate(timeout=TIMEOUT_SECONDS)


class Parent(Server):
    def __init__(self, nd, command, preload, flags, env):
        self.nd, self.flags, self.env = nd, flags, env
        super().__init__(
            nd,
            command,
            preload,
            env,
            lambda folder: [NDBISECT, "trace", "-o", folder / "trace", *flags, "--"],
        )

    def trace(self, arguments, variables, may_fail):
        status, stdout, stderr = self.run(arguments, variables)
        done = self.nd.trace(
            "sh", "-c", ADOPT, self.folder / "trace", *arguments, flags=self.flags, env=self.env
        )
        done.returncode, done.stdout, done.stderr = status, stdout, stderr
        assert may_fail or status == 0, f"exit {status}\n{stdout}\n{stderr}"
        return done


class Forks:
    """Has a parent for each script and environment. Use it in a `with`."""

    def __init__(self, nd, python, preload):
        self.nd, self.python, self.preload = nd, python, preload
        self.parents = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for parent in self.parents.values():
            parent.close()

    def trace(self, script, *arguments, flags=(), env=None, variables=None, may_fail=False):
        """As Product.trace. `variables` are set after the import, for the script."""
        env = env or {}
        key = (script, *flags, *env.items())
        if key not in self.parents:
            self.parents[key] = Parent(self.nd, [self.python, script], self.preload, flags, env)
        return self.parents[key].trace([str(word) for word in arguments], variables or {}, may_fail)
