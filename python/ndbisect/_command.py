"""Runs the ndbisect command from a kernel, and leaves nothing of it running."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from IPython.core.error import UsageError

GRACE_SECONDS = 3
POLL_SECONDS = 0.1
# Marks whatever a command starts, since a parent that dies leaves no other sign.
MARK = "NDBISECT_CELL"


def find_program() -> str:
    """The one that this package was installed or built with, or else that on PATH."""
    folder = Path(os.path.abspath(__file__)).parents[1]
    home = folder.parent
    # In a --target of pip, a build, a prefix and a checkout.
    beside = [
        folder / "bin/ndbisect",
        home / "ndbisect",
        home.parent.parent / "bin/ndbisect",
        home / "build/ndbisect",
    ]
    program = next(filter(None, (shutil.which(str(path)) for path in [*beside, "ndbisect"])), None)
    if not program:
        raise UsageError(
            "the ndbisect command is not on this kernel's PATH: add its folder to os.environ['PATH']"
        )
    return program


def started_by(pid: int, mark: bytes) -> list[int]:
    """The live processes that have the mark, or descend from `pid` or from one that has it."""
    parents, family = {}, {pid}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(folder.name)] = int(parent)
                if mark in (folder / "environ").read_bytes().split(b"\0"):
                    family.add(int(folder.name))
    while children := {child for child, parent in parents.items() if parent in family} - family:
        family |= children
    return sorted(family & parents.keys())


def end(child: subprocess.Popen[bytes], mark: bytes) -> None:
    """Politely at first; a second interrupt skips that."""

    def send(number: int) -> bool:
        pids = started_by(child.pid, mark)
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        return bool(pids)

    try:
        send(signal.SIGTERM)
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline and send(0):
            time.sleep(POLL_SECONDS)
    finally:
        deadline = time.monotonic() + GRACE_SECONDS
        while send(signal.SIGKILL) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)


def relay(child: subprocess.Popen[bytes]) -> None:
    """The kernel's streams are not the process's. A daemon may keep the pipes open after the command."""
    with selectors.DefaultSelector() as pipes:
        for pipe, stream in (child.stdout, sys.stdout), (child.stderr, sys.stderr):
            assert pipe
            pipes.register(
                pipe, selectors.EVENT_READ, (stream, codecs.getincrementaldecoder("utf-8")("replace"))
            )
        while pipes.get_map():
            ended, ready = child.poll() is not None, pipes.select(POLL_SECONDS)
            if ended and not ready:
                break
            for key, _ in ready:
                stream, decoder = key.data
                data = os.read(key.fd, 1 << 16)
                stream.write(decoder.decode(data, final=not data))
                if not data:
                    pipes.unregister(key.fileobj)
    child.wait()


class Command:
    def __init__(self) -> None:
        self.program = find_program()

    def options(self, verb: str) -> dict[str, bool]:
        """Whether each takes a value, from the command's help."""
        text = subprocess.run([self.program, verb, "--help"], capture_output=True, text=True).stdout
        rows = re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)( [A-Z]+\b| \w+\|)?", text, re.MULTILINE)
        return {name: bool(value) for *names, value in rows for name in names if name}

    def run(self, *words: str) -> None:
        value = f"{os.getpid()}-{time.monotonic_ns()}"
        environment = os.environ | {MARK: value, "NDBISECT_PYTHON": sys.executable}
        # The kernel's backend draws into the kernel's own messages.
        if "inline" in environment.get("MPLBACKEND", ""):
            del environment["MPLBACKEND"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [self.program, *words], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment
        ) as child:
            try:
                relay(child)
            except BaseException:
                end(child, f"{MARK}={value}".encode())
                raise
