"""ndbisect doctor. test_bad_input.py has the programs that cannot be observed."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from harness import NDBISECT


def doctor(nd, *command, status, program=NDBISECT, env=None):
    """The checks by name, each as "status: text". Its temporary directory must be gone."""
    scratch = nd.folder / "scratch"
    scratch.mkdir(exist_ok=True)
    env = {"TMPDIR": str(scratch)} | (env or {})
    report = json.loads(
        nd.execute(program, "doctor", "--json", "--", *command, status=status, env=env).stdout
    )
    assert (report["schema"], report["ready"], report["error"] is None) == (1, status == 0, status != 2)
    assert list(scratch.glob("ndbisect*")) == []
    return {check["name"]: f"{check['status']}: {check['text']}" for check in report["checks"]}


def test_the_python_on_the_path_is_tried(nd, torch_python):
    checks = doctor(nd, status=0, env={"PATH": str(torch_python.parent), "RANK": "3", "WORLD_SIZE": "8"})
    assert checks["library"].startswith("ok: ") and "libndbisect.so loads" in checks["library"]
    assert checks["digest"].split()[2] in ["avx512-ifma", "avx2-adx", "mulx", "portable"]
    assert checks["python"] == f"ok: {torch_python.parent}/python3"
    assert (
        checks["pytorch"].startswith("ok: torch 2.") and "digest, source line and steps" in checks["pytorch"]
    )
    assert checks["tensorflow"].startswith("absent: ")


def test_an_interpreter_alone_is_tried(nd, tensorflow_python):
    checks = doctor(nd, tensorflow_python, status=0)
    assert checks["tensorflow"].startswith("ok: tensorflow 2.")
    assert checks["pytorch"].startswith("absent: ")


def test_a_python_without_frameworks(nd):
    text = nd.run("doctor", sys.executable, status=1).stdout
    assert text.startswith("Not ready to trace.\n")
    assert "has no framework to trace" in text and " gpu " in text


def test_no_python(nd):
    assert doctor(nd, status=1, env={"PATH": str(nd.folder)})["python"].startswith(
        "failed: there is none on PATH"
    )


def test_frameworks_that_are_broken_or_unknown(nd):
    nd.write("tensorflow.py", "raise ImportError('libfoo.so is missing')")
    nd.write("torch.py", "from unittest.mock import MagicMock\ndef __getattr__(name): return MagicMock()")
    checks = doctor(nd, sys.executable, status=1, env={"PYTHONPATH": str(nd.folder)})
    assert checks["pytorch"] == "failed: the framework ran, but the probe did not attach to this build"
    assert checks["tensorflow"].endswith("exited with status 1: ImportError: libfoo.so is missing")


def test_a_command_is_traced_to_its_first_step(nd, torch_python):
    program = """
        import torch
        class Opaque(torch.Tensor):
            @staticmethod
            def __new__(cls):
                return torch.Tensor._make_wrapper_subclass(cls, (2,))
            @classmethod
            def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
                return Opaque()
        print("output of the program", flush=True)
        Opaque().neg()
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        while True:
            weight.sum().backward()
            optimizer.step()
        """
    checks = doctor(nd, torch_python, nd.write("train.py", program), status=0)
    assert checks["command"] == "ok: traced up to its first step"
    assert checks["probes"].startswith("ok: torch 2.")
    assert checks["unhashed"].startswith("limited: 1 call of aten::neg, on ")
    assert [checks[name].split(":")[0] for name in ["ops", "source", "steps"]] == ["ok"] * 3


def test_a_command_that_fails(nd):
    command = ["sh", "-c", "echo first; printf 'no \\033data\\n' >&2; exit 3"]
    assert doctor(nd, *command, status=1)["command"] == "failed: exited with status 3: no \x1bdata"
    done = nd.run("doctor", "--verbose", *command, status=1)
    assert done.stderr == "first\nno \x1bdata\n" and "first" not in done.stdout
    assert r"no \x1bdata" in nd.run("doctor", *command, status=1).stdout


@pytest.mark.parametrize("command", ["no-such-command", "no/python3"])
def test_a_command_that_is_not_found(nd, command):
    doctor(nd, command, status=2)
    done = nd.run("doctor", command, status=2)
    assert (done.stdout, done.stderr) == ("", f"ndbisect: cannot run {command}: command not found\n")


def test_an_interruption_leaves_nothing_behind(nd):
    done = nd.run(
        "doctor", "sh", "-c", "kill $PPID; exec sleep 60", env={"TMPDIR": str(nd.folder)}, status=-15
    )
    assert "killed by signal 15" in done.stdout
    assert list(nd.folder.iterdir()) == []


def test_a_library_that_does_not_load(nd):
    program = Path(shutil.copy(NDBISECT, nd.folder))
    nd.write("libndbisect.so", "not a library")
    checks = doctor(nd, status=1, program=program)
    assert checks["library"].startswith("failed: ") and "cannot be preloaded" in checks["library"]
    assert "python" not in checks
