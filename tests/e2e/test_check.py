"""What `check` adds to trace and diff: its runs' input and output, and the traces that it keeps."""

import json
import os
import signal
import subprocess
import time

import pytest
from harness import NDBISECT

SUM = """
    import os, sys, torch
    with open("count", "a+") as count:
        count.write(".")
        run = count.tell()
    print("said on stdout")
    print(torch.tensor([1.0, float(run >= int(sys.argv[1]))]).sum().item())
"""


@pytest.fixture
def temporary(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


def kept(temporary):
    return list(temporary.glob("ndbisect-*"))


def test_identical_runs_leave_nothing_behind(nd, torch_python, temporary):
    done = nd.run("check", "--", torch_python, nd.write("sum.py", SUM), 99, env={"TMPDIR": str(temporary)})
    assert done.stdout.startswith("The runs are identical") and "coverage" in done.stdout
    assert "said on stdout" not in done.stdout + done.stderr and kept(temporary) == []


def test_it_stops_at_the_first_run_that_differs_and_keeps_the_traces(nd, torch_python, temporary):
    command = "--max-runs", 0, "--", torch_python, nd.write("sum.py", SUM), 3
    done = nd.run(
        "check",
        "-n",
        "9",
        "--max-runs",
        "0",
        "-v",
        "--json",
        *command,
        env={"TMPDIR": str(temporary)},
        status=1,
    )
    report = json.loads(done.stdout)
    assert (report["runs"], report["first"]["op"], report["first"]["step"]) == (3, "aten::sum", None)
    assert done.stderr.count("said on stdout") == 3
    again = json.loads(
        nd.run("diff", report["traces"]["a"], report["traces"]["b"], "--json", status=1).stdout
    )
    assert again["first"] == report["first"]


def test_a_failing_command_shows_its_last_words(nd):
    done = nd.run("check", "--", "sh", "-c", r"seq 100; printf 'it \033[31mbroke\n' >&2; exit 3", status=2)
    assert "exited with status 3" in done.stderr and "exited with status 3" in done.stdout
    assert "it \\x1b[31mbroke" in done.stderr and "| 50" not in done.stderr


@pytest.mark.parametrize("source", ["pipe", "file"])
def test_every_run_gets_the_same_input(nd, source):
    text = "".join(f"line {n}\n" for n in range(50_000))
    (nd.folder / "input").write_text(text)
    with open(nd.folder / "input") as file:
        nd.run(
            "check",
            "-o",
            "out",
            "--",
            "cat",
            status=2,
            **({"input": text} if source == "pipe" else {"stdin": file}),
        )
    assert [(nd.folder / "out" / name).read_text() for name in ("run1.log", "run2.log")] == [text, text]


def test_an_input_that_never_ends_does_not_block(nd):
    reader, writer = os.pipe()
    os.write(writer, b"first\n")
    nd.run("check", "-o", "out", "--", "head", "-1", stdin=reader, status=2)
    assert (nd.folder / "out" / "run2.log").read_text() == "first\n"
    os.close(reader)
    os.close(writer)


def test_a_directory_in_use_is_refused(nd):
    (nd.folder / "out").mkdir()
    (nd.folder / "out" / "run1.log").write_text("mine")
    assert "not empty" in nd.run("check", "-o", "out", "--", "true", status=2).stderr
    assert (nd.folder / "out" / "run1.log").read_text() == "mine"


def test_an_interruption_ends_it_at_once(nd, temporary):
    argv = [NDBISECT, "check", "--", "sh", "-c", "echo . >> started; exec sleep 600"]
    with subprocess.Popen(
        argv, cwd=nd.folder, env=os.environ | {"TMPDIR": str(temporary)}, stdin=subprocess.DEVNULL
    ) as check:
        while not (nd.folder / "started").exists() and check.poll() is None:
            time.sleep(0.01)
        check.terminate()
        assert check.wait() == -signal.SIGTERM
    assert len((nd.folder / "started").read_text()) <= 2 and kept(temporary) == []
