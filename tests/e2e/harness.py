"""Runs the product as a user would."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NDBISECT_TEST_BUILD", ROOT / "build")).resolve()
NDBISECT = BUILD / "ndbisect"
LIBRARY = BUILD / "libndbisect.so"
PROGRAMS = Path(__file__).resolve().parent / "programs"
TIMEOUT_SECONDS = 600


def digest(data):
    """Python's big integers are the oracle."""
    return f"{int.from_bytes(data, 'little') % (0x9E3779B97F4A8205 * 2**64 - 1):032x}"


class Product:
    def __init__(self, folder):
        self.folder = folder
        self.traces = 0

    def write(self, name, source):
        """Put a program in the working folder; its first line is the first that is not blank."""
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"))
        return name

    def execute(self, *argv, env=None, status=0, **options):
        """Run any command, untraced. `status` is the exit status to expect, or None for any."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            **options,
        )
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def run(self, *arguments, **options):
        return self.execute(NDBISECT, *arguments, **options)

    def trace(self, *argv, flags=(), **options):
        """Trace a command. The result has the trace's `path`, beside `stdout` and `stderr`."""
        self.traces += 1
        path = self.folder / f"trace{self.traces}"
        done = self.run("trace", "-o", path, *flags, "--", *argv, **options)
        done.path = path
        return done

    def show(self, trace, *flags):
        return json.loads(self.run("show", trace.path, "--json", *flags).stdout)

    def ops(self, trace, *filters):
        return self.show(trace, "--ops", *filters)["records"]

    def diff(self, a, b, *flags):
        done = self.run("diff", a.path, b.path, "--json", *flags, status=None)
        report = json.loads(done.stdout)
        assert done.returncode == ["identical", "diverged", "inconclusive"].index(report["verdict"])
        return report
