"""Runs every command that the manual shows, as it is written, among the stand-ins of programs/manual.

A command must exit as the output below it says. Where none is shown, one command repeats itself, and any two
traces differ by a rounding.
"""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import interpreter, program
from harness import BUILD, PROGRAMS, ROOT, TIMEOUT_SECONDS
from manual import PAGES, Shown, shown_in

# What is not run here: a pattern for the command, and the test that runs it or the reason why none does.
ELSEWHERE = {
    r"^tools/demo": "test_examples.py::test_the_demo_builds_and_proves_the_race",
    r"examples/graph_model\.py": "test_examples.py::test_the_readme_shows_a_real_report",
    r"reproduce\.py": "test_reproducers.py::test_a_reproducer_shows_the_difference_without_ndbisect",
    r"\./smoother|show toy": "test_new_probe.py::test_the_probe_of_the_manual_records_its_library",
    r"meson install": "test_install.py::test_an_installation_checks_a_pytorch_script",
    r"pip install dist/|tools/wheel": "test_wheel.py::test_the_wheel_checks_a_pytorch_script",
    r"pip install \.$": "test_wheel.py::test_pip_builds_with_the_system_s_libraries",
    r"pip install \./python$": "test_wheel.py::test_installing_the_python_package_leaves_the_command",
    r"^pkg-config ": "test_install.py::test_each_part_is_found",
    r"uv tool install": "test_wheel.py::test_uv_installs_a_tool",
    r"tools/aarch64": "test_aarch64.py::test_unit_tests_pass",
    r"tools/kills": "test_host_faults.py::test_kills_at_random_moments",
    r"tools/corrupt": "test_corruption.py::test_no_corruption_gives_a_false_identical",
    r"tools/gpu-check": "test_gpu_check.py::test_the_checklist_passes_where_it_can_run",
    r"tools/gpu/digest_check": "test_gpu_digest.py::test_bandwidth_ends_with_a_line_for_scripts",
    r"^(\S+=1 )?tools/(build|setup|test|lint)\b|^\.ci/run|^build/tests/unit/": "CI itself runs it",
    r"tools/(bench|soak)": "a measurement, which means something only on an idle machine",
}

# Pages whose commands need the real framework, and its environment. CI has no time for them.
REAL = {"docs/separable-conv.md": "tensorflow", "docs/llama-cpp.md": "llama"}

# How a shown report starts, its exit status, and the fault that `check` needs to find in train.py for that.
VERDICTS = {
    r"(The runs|All \d+ runs) are identical|The gap is within|Ready to trace": (0, ""),
    r"The (runs|regions) diverge": (1, "unseeded"),
    r"The runs repeat here, but": (1, "listing"),
}

# The same by the command, where no report is shown. The first that fits counts; otherwise the status is 0.
OUTCOMES = {
    r"--pin \S*entropy": (0, "unseeded"),
    r"--tolerance|--resumed|diff (\S+) \1$": (0, ""),
    r"ndbisect (diff|explain) |--until-fail": (1, ""),
}

# Traces that a page takes for granted, if a plain one of train.py will not do.
GIVEN = {
    "original": "DRIFT= ndbisect trace -o original -- python train.py",
    "resumed": "DRIFT= ndbisect trace -o resumed -- python train.py --resume 10",
    "server": "ndbisect trace -o server -- python script.py cold warm",
}

HISTORY = """
    git init -q && git config user.name Tester && git config user.email tester@example.org
    git add train.py && git commit -qm Good && git tag v1.0
    git commit -qm Harmless --allow-empty
    sed -i 's/range(2, 10)/range(3, 11)/' train.py && git commit -qam Guilty
    git commit -qm Later --allow-empty
"""

NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 4,
    "metadata": {},
    "cells": [
        {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": [], "source": source}
        for source in ("size = batch = 4", "import train\ntrain.train(train.start(), size)")
    ],
}

# These leave nothing that a later command needs, so they run once however many pages show them.
ONCE = re.compile(r"ndbisect (check|doctor|noise)")
passed = set()


def lookup(table, text):
    return next((value for pattern, value in table.items() if re.search(pattern, text)), None)


def recorded_by(text):
    """The trace that the command writes, if any."""
    found = re.search(r"(?:ndbisect trace (?:(?!-- ).)*?-o |NDBISECT_OUT=)(\S+)", text)
    return found and found[1]


def read_by(text):
    """The traces that the command reads. The manual puts them before the options, or after a flag."""
    found = re.search(
        r"ndbisect (?:diff|explain)(?: --plan)? (\S+) (\S+)|(?:ndbisect show|--against) (\S+)", text
    )
    words = [shlex.split(word)[0] for word in found.groups() if word] if found else []
    return [word.removeprefix("$PWD/").split(":")[0] for word in words]


class Reader:
    """Follows one page in one folder, as its reader would in one shell."""

    def __init__(self, nd, port):
        self.nd, self.port, self.prelude, self.servers = nd, port, "", []
        folder = nd.folder
        shutil.copytree(PROGRAMS / "manual", folder, dirs_exist_ok=True)
        shutil.copytree(ROOT / "examples", folder / "examples")
        shutil.copy(PROGRAMS / "mpi/melt.lammps", folder)
        python = Path(sys.executable).resolve()
        environments = ["env", "old-env", "new-env"]
        links = {f"{name}/bin/{word}": python for name in environments for word in ("python", "python3")}
        links |= dict.fromkeys(["fit.py", "a.py", "b.py"], folder / "train.py")
        links |= dict.fromkeys(["test_suite.py", "tests/test_model.py"], folder / "suite.py")
        for name, target in links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)
        for name in environments:
            nd.write(f"{name}/pyvenv.cfg", f"home = {python.parent}\n")
        scripts = dict.fromkeys(["program", "power", "app"], "python train.py")
        for name, line in (scripts | {"bin/pytest": f'{sys.executable} -m pytest "$@"'}).items():
            (folder / nd.write(name, f"#!/bin/sh\nexec {line}\n")).chmod(0o755)
        for name in "nb.ipynb", "notebook.ipynb":
            nd.write(name, json.dumps(NOTEBOOK))
        (folder / "data").mkdir()
        for name in "data/1", "data/2", "request.json":
            nd.write(name, "{}")
        (folder / "tmp").mkdir()
        self.env = {
            "PATH": f"{folder}/bin:{folder}/env/bin:{BUILD}:{os.environ['PATH']}",
            "TMPDIR": str(folder / "tmp"),
            "PORT": str(port),
            "NODE": "0",
            "HEAD": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
        }

    def shell(self, text, status=0, **env):
        done = self.nd.execute("bash", "-c", self.prelude + text, env=self.env | env, status=None)
        assert status in (None, done.returncode), (
            f"{text}\nexit {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def exists(self, name):
        return self.shell(f"test -e {name}", status=None).returncode == 0

    def with_real(self, name):
        return {"PATH": f"{interpreter(name).parent}:{self.env['PATH']}"}

    def prepare(self, text):
        """Makes what the command takes for granted, and returns the variables that it needs."""
        if output := re.search(r"(?:ndbisect (?:(?!-- ).)*?-o |NDBISECT_OUT=)(\S+)", text):
            self.shell(f"rm -rf ./{output[1]}")
        for name in read_by(text):
            if not self.exists(name):
                self.shell(
                    GIVEN.get(name, f"ndbisect trace -o {name} --sketch -- python train.py"), DRIFT=name
                )
        if text.startswith("git bisect") and not self.exists(".git"):
            self.shell("set -e" + HISTORY + ("" if "start" in text else "git bisect start HEAD v1.0"))
        if "mpirun" in text:
            program("lmp", "mpi")
        # Of the frameworks, this is the quickest to import.
        if ".venv" in text and not self.exists(".venv"):
            (self.nd.folder / ".venv").symlink_to(interpreter("jax-old").parent.parent)
        if text == "ndbisect doctor":
            return self.with_real("jax-old")
        if "jupyter" in text:
            return self.with_real("jupyter")
        stored = read_by(text)[:1] if "--against" in text else []
        return {"DRIFT": (stored or [recorded_by(text) or ""])[0]}

    def serve(self, text):
        command = ["bash", "-c", f"{self.prelude}exec {text}"]
        self.servers.append(subprocess.Popen(command, cwd=self.nd.folder, env=os.environ | self.env))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            assert self.servers[-1].poll() is None and time.monotonic() < deadline, text
            time.sleep(0.05)

    def follow(self, shown):
        text = shown.text
        if re.fullmatch(r"(cd|export) [^&;]*|\w+=\(.*\)", text):
            self.shell(text)
            self.prelude += text + "\n"
        elif text.endswith(" &"):
            self.serve(text.removesuffix("&"))
        elif (text, shown.output) not in passed:
            verdict = next((pattern for pattern in VERDICTS if re.match(pattern, shown.output)), None)
            status, fault = VERDICTS.get(verdict) or lookup(OUTCOMES, text) or (0, "")
            fault = "flaky" if "--until-fail" in text else fault
            done = self.shell(text, status, FAULT=fault, **self.prepare(text))
            assert not verdict or re.match(verdict, done.stdout), f"{text}\n{done.stdout}"
            if trace := recorded_by(text):
                assert json.loads(self.shell(f"ndbisect show --json {trace}").stdout)["ops"] > 0, text
            if text.startswith("git bisect run"):
                assert self.shell("git log -1 --format=%s refs/bisect/bad").stdout == "Guilty\n"
            if ONCE.search(text):
                passed.add((text, shown.output))


@pytest.fixture
def reader(nd):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        reader = Reader(nd, reserved.getsockname()[1])
        yield reader
    for server in reader.servers:
        server.send_signal(signal.SIGTERM)
        server.wait(TIMEOUT_SECONDS)


@pytest.mark.long(*REAL)
@pytest.mark.parametrize("page", [page for page in PAGES if page.endswith("--help") or shown_in(page)])
def test_the_commands_of_a_page_run(reader, page):
    if page in REAL:
        reader.env |= reader.with_real(REAL[page])
    for shown in shown_in(page):
        if not lookup(ELSEWHERE, shown.text):
            reader.follow(shown)


def test_a_command_that_does_not_work_is_noticed(reader):
    for shown in (
        Shown("ndbisect check --no-such-option -- python train.py"),
        Shown("ndbisect trace -o a -- python missing.py"),
        Shown("ndbisect trace -o a -- true"),
        Shown("ndbisect diff b c", "The runs are identical"),
    ):
        with pytest.raises(AssertionError):
            reader.follow(shown)


def test_each_exception_is_needed_and_its_test_exists():
    texts = [shown.text for page in PAGES for shown in shown_in(page)]
    for pattern, where in ELSEWHERE.items():
        assert any(re.search(pattern, text) for text in texts), pattern
        if "::" in where:
            module, test = where.split("::")
            assert f"def {test}(" in Path(__file__).with_name(module).read_text(), where
