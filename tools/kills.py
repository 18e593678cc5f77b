#!/usr/bin/env python3
"""Kills a traced program at random moments, and checks what each kill leaves.

Every trace must open, hold every op that had finished, and be `inconclusive` against a full run.
The seed fixes the choices; the scheduler adds its own. Exits with 1 if a check fails.
SIGTERM ends it early, with the figures so far.
"""

import argparse
import contextlib
import ctypes
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# As in workloads/victim.c. A tail is compressed every 700 ops or so.
PROCESSES, THREADS, NUMBERS_PER_THREAD = 3, 3, 1_000_000
OPS = [2400, 900, 200, 1600, 200, 20, 200, 200, 20]
BOARD = struct.Struct(f"{5 + 2 * len(OPS) + PROCESSES}q")
LAST_GROWTH = 100
START_SECONDS = 0.012
MOMENTS = ["start-up", "running", "running", "compressing"]
TARGETS = ["job", "job", "program", "child"]
NOBODY = -1
PR_SET_CHILD_SUBREAPER = 36
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    moment: str
    target: str
    launcher: bool
    doomed: int = NOBODY
    cue: tuple[int, int] = (NOBODY, 0)
    delay: float = 0

    def cue_signal(self) -> int:
        """On a busy machine only the kernel is in time. What it stops is then killed from here."""
        return signal.SIGKILL if self.moment == "running" and self.target != "job" else signal.SIGSTOP


def draw_plan(dice: random.Random) -> Plan:
    moment, target = dice.choice(MOMENTS), dice.choice(TARGETS)
    doomed = 0 if target != "child" else 1 if moment == "compressing" else dice.choice([1, 2])
    thread = doomed * THREADS + (0 if moment == "compressing" else dice.randrange(THREADS))
    op = dice.randrange(LAST_GROWTH, 700) if moment == "compressing" else dice.randrange(OPS[thread])
    launcher = dice.random() < 0.6
    if moment == "start-up":
        delay = dice.random() ** 2 * START_SECONDS / (1 if target == "job" else 10)
        return Plan(moment, target, launcher, doomed, delay=delay)
    return Plan(moment, target, launcher, doomed, (thread, op), dice.random() / 2000)


def thread_states(pid: int) -> list[dict[str, str]]:
    states = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            states.append(dict(re.findall(r"(\w+):\t(\w+)", (task / "status").read_text())))
    return states


class Trial:
    def __init__(self, build: Path, folder: Path, name: str, plan: Plan) -> None:
        self.build, self.folder, self.plan, self.trace = build, folder, plan, folder / name
        self.board = folder / "board"
        self.board.write_bytes(
            BOARD.pack(
                plan.doomed,
                *plan.cue,
                plan.cue_signal(),
                int(plan.delay * 1e9),
                *OPS,
                *[0] * (len(OPS) + PROCESSES),
            )
        )

    def finished(self) -> list[int]:
        return list(BOARD.unpack(self.board.read_bytes())[-len(OPS) - PROCESSES : -PROCESSES])

    def doomed_pid(self) -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (pid := BOARD.unpack(self.board.read_bytes())[self.plan.doomed - PROCESSES]):
            assert time.monotonic() < deadline, "the victim does not start"
            time.sleep(0.0001)
        return int(pid)

    def start(self) -> subprocess.Popen[bytes]:
        command: list[str | Path] = [self.folder / "victim", self.board]
        environment = os.environ | {"XDG_STATE_HOME": str(self.folder / "state")}
        if self.plan.launcher:
            command = [self.build / "ndbisect", "trace", "-o", self.trace, "--", *command]
        else:
            environment |= {"LD_PRELOAD": str(self.build / "libndbisect.so"), "NDBISECT_OUT": str(self.trace)}
        return subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )

    def await_stop(self) -> None:
        while any(state.get("State") not in ("T", "Z", None) for state in thread_states(self.doomed_pid())):
            time.sleep(0.0005)

    def stop_in_compression(self, dice: random.Random) -> bool:
        """Once its tail has stopped growing, a thread blocks signals only to compress it and write it out."""
        pid, thread = self.doomed_pid(), self.plan.cue[0]
        while self.finished()[thread] < OPS[thread]:
            # Threads are numbered as they start, after the main one.
            _, recorder, *_ = sorted(thread_states(pid), key=lambda state: (int(state["Pid"]) - pid) % 2**22)
            if int(recorder["SigBlk"], 16):
                return True
            os.kill(pid, signal.SIGCONT)
            time.sleep(dice.random() / 2000)
            os.kill(pid, signal.SIGSTOP)
            self.await_stop()
        return False

    def strike(self, job: subprocess.Popen[bytes], dice: random.Random) -> str:
        """Returns the moment that the kill really had."""
        assert job.stdout
        moment = "while running"
        if self.plan.moment == "start-up":
            moment = "during start-up"
            if self.plan.target != "job":
                self.doomed_pid()
            time.sleep(self.plan.delay)
        elif self.plan.cue_signal() == signal.SIGKILL:
            return moment
        else:
            job.stdout.read(1)
            self.await_stop()
            if self.plan.moment == "compressing" and self.stop_in_compression(dice):
                moment = "during compression"
        os.kill(-job.pid if self.plan.target == "job" else self.doomed_pid(), signal.SIGKILL)
        return moment

    def kill(self, dice: random.Random) -> str:
        with self.start() as job:
            try:
                moment = self.strike(job, dice)
                job.wait(PATIENCE_SECONDS)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while os.wait():
                pass
        first = self.plan.doomed * THREADS
        done = self.finished()[first : first + THREADS]
        if done == OPS[first : first + THREADS]:
            return "after the last op"
        return "while running" if moment == "during start-up" and any(done) else moment

    def ndbisect(self, *words: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.build / "ndbisect", *words], capture_output=True, text=True, check=False)

    def judge(self, full: Path, tally: Counter[str]) -> list[str]:
        finished = self.finished()
        tally["ops that had finished"] += sum(finished)
        if not any(self.trace.glob("*.ndt")):
            tally["kills before there was a trace"] += 1
            return ["ops had finished, and there is no trace"] * any(finished)
        shown = self.ndbisect("show", "--ops", self.trace)
        found = {int(number) for number in re.findall(r"\[1\]=\[?(\d+)", shown.stdout)}
        lost = sum(
            len(set(range(thread * NUMBERS_PER_THREAD, thread * NUMBERS_PER_THREAD + count)) - found)
            for thread, count in enumerate(finished)
        )
        verdict = json.loads(self.ndbisect("diff", "--json", full, self.trace).stdout)["verdict"]
        tally["traces that did not open"] += shown.returncode != 0
        tally["ops lost"] += lost
        tally[f"traces {verdict} against a full run"] += 1
        return [
            *[f"show: {shown.stderr.strip()}"] * (shown.returncode != 0),
            *[f"{lost} ops are lost"] * (lost > 0),
            *[f"the verdict is {verdict}"] * (verdict != "inconclusive"),
        ]


def run_all(build: Path, folder: Path, count: int, seed: int, keep: Path | None) -> int:
    source = ROOT / "tools/workloads/victim.c"
    subprocess.run(
        ["cc", "-D_GNU_SOURCE", "-O1", "-pthread", f"-I{ROOT}/include", source, "-o", folder / "victim"],
        check=True,
    )
    full = Trial(build, folder, "full", Plan("never", "nobody", launcher=True))
    full.start().communicate(timeout=PATIENCE_SECONDS)
    assert (
        json.loads(full.ndbisect("diff", "--json", full.trace, full.trace).stdout)["verdict"] == "identical"
    )
    tally = Counter({"ops lost": 0, "traces that did not open": 0, "traces identical against a full run": 0})
    failures = 0
    interrupted = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: interrupted.set())
    for number in range(count):
        if interrupted.is_set():
            count = number
            break
        dice = random.Random(f"{seed} {number}")
        trial = Trial(build, folder, f"kill{number}", draw_plan(dice))
        tally[f"kills {trial.kill(dice)}"] += 1
        tally[f"kills of the {trial.plan.target}"] += 1
        if faults := trial.judge(full.trace, tally):
            failures += 1
            print(f"kill {number}, {trial.plan}: {'; '.join(faults)}", flush=True)
            for trace in [full.trace, trial.trace] if keep else []:
                shutil.copytree(trace, Path(keep or "") / trace.name, dirs_exist_ok=True)
        shutil.rmtree(trial.trace, ignore_errors=True)
    for name, figure in sorted(tally.items()):
        print(f"{figure:>12,} {name}")
    print(f"{count - failures:,} of {count:,} kills passed")
    return 1 if failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy there the traces that fail")
    args = parser.parse_args()
    # Orphans come to this process, which can then wait until the last of them has stopped writing.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder:
        return run_all(args.build.resolve(), Path(folder), args.kills, args.seed, args.keep)


if __name__ == "__main__":
    sys.exit(main())
