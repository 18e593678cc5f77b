"""ndbisect show, as text and as JSON."""

import os
import pty
import re
import struct
import subprocess

import pytest
from harness import NDBISECT, digest

HOSTILE = "\x1b[2J\x07\n\x9b"
PROGRAM = f"""
    import torch
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh())
    model.add_module({"odd" + HOSTILE!r}, torch.nn.ReLU())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        model(torch.arange(8.0).reshape(2, 4)).sum().backward()
        optimizer.step()
    exec(compile("torch.eye(2)", {"file" + HOSTILE!r}, "exec"))
    torch.ones(2, device="meta") * 2
    """


@pytest.fixture(scope="module")
def trace(nd_module, torch_python):
    command = [torch_python, nd_module.write("train.py", PROGRAM), "two words", HOSTILE, os.fsdecode(b"\xff")]
    return nd_module.trace(*command, env={"OMP_NUM_THREADS": "1"})


def on_terminal(*arguments, **variables):
    master, terminal = pty.openpty()
    env = (
        {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"} | variables
    )
    with subprocess.Popen([NDBISECT, *arguments], stdout=terminal, env=env) as process:
        os.close(terminal)
        output = b""
        try:
            while chunk := os.read(master, 65536):
                output += chunk
        except OSError:
            pass  # Linux reports the end of a terminal's output as an error.
    os.close(master)
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


def test_the_summary_fits_a_screen(nd, trace):
    text, shown = nd.run("show", trace.path).stdout, nd.show(trace)
    assert f": {shown['ops']} ops and 2 steps, in 1 process\n" in text
    assert "train.py 'two words'" in " ".join(text.split())
    for row in ["ending   exited with status 0", "probes   torch 2.", "OMP_NUM_THREADS=1", "threads=1"]:
        assert row in text
    assert len(text.splitlines()) <= 24


def test_json_describes_the_run(nd, trace):
    shown = nd.show(trace)
    (launch,), (process,) = shown["launches"], shown["processes"]
    assert (shown["schema"], shown["steps"], shown["ranks"], shown["problems"]) == (1, 2, 1, [])
    assert "records" not in shown
    assert launch["command"][1:] == ["train.py", "two words", HOSTILE, "\ufffd"]
    assert launch["notes"]["launch.version"] in nd.run("--version").stdout
    assert process["ops"] == shown["ops"] == len(nd.ops(trace))
    assert process["notes"]["cpu.count"] == str(len(os.sched_getaffinity(0)))
    assert {"host", "package.torch", "python.version", "source.train.py"} <= process["notes"].keys()


def test_an_op_in_full(nd, trace):
    (op,) = nd.ops(trace, "--op", "arange", "--step", "1")
    expected = digest(struct.pack("<8f", *range(8)))
    (output,) = op["outputs"]
    assert (output["dtype"], output["shape"], output["digest"]) == ("float32", [8], expected)
    assert (op["op"], op["phase"], op["location"]) == (
        "aten::arange",
        "forward",
        {"file": "train.py", "line": 6},
    )
    line = nd.run("show", trace.path, "--op", "arange", "--step", "1").stdout
    assert re.fullmatch(r" +1 forward +aten::arange\(.*\) -> float32\[8\]#[0-9a-f]{8}  train.py:6\n", line)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--step", "1"], lambda op: op["step"] == 1),
        (["--op", "tanh"], lambda op: "tanh" in op["op"]),
        (["--op", "*::tanh"], lambda op: op["op"] == "aten::tanh"),
        (["--layer", "model.0"], lambda op: op["layer"] == "model.0"),
        (
            ["--layer", "*.1", "--step", "0", "--rank", "0"],
            lambda op: (op["layer"], op["step"]) == ("model.1", 0),
        ),
    ],
)
def test_filters(nd, trace, flags, wanted):
    expected = [op for op in nd.ops(trace) if wanted(op)]
    assert nd.ops(trace, *flags) == expected != []
    assert len(nd.run("show", *flags, trace.path).stdout.splitlines()) == len(expected)


def test_a_filter_that_matches_nothing_says_so(nd, trace):
    done = nd.run("show", trace.path, "--rank", "5")
    assert done.stdout == "" and "none of the trace's" in done.stderr
    assert nd.ops(trace, "--rank", "5") == []


def test_control_characters_stay_text(nd, trace):
    escaped = r"\x1b[2J\x07\x0a\xc2\x9b"
    summary, listing = (nd.run("show", trace.path, *flags).stdout for flags in [[], ["--ops"]])
    assert escaped in summary and r"\xff" in summary
    assert f"model.odd{escaped}" in listing and f"file{escaped}:1" in listing
    message = nd.run("show", HOSTILE, status=2).stderr
    assert escaped in message
    for text in [summary, listing, message, nd.run("show", trace.path, "--ops", "--json").stdout]:
        assert text.replace("\n", "").isprintable()
    assert nd.ops(trace, "--layer", "odd")[0]["layer"] == "model.odd" + HOSTILE


def test_colour_only_on_a_terminal(nd, trace):
    plain = nd.run("show", trace.path, env={"TERM": "xterm"}).stdout
    coloured = on_terminal("show", trace.path)
    assert "\x1b" not in plain and "\x1b[1m" in coloured
    assert re.sub(r"\x1b\[[0-9;]*m", "", coloured) == plain
    assert on_terminal("show", trace.path, NO_COLOR="1") == plain
    assert on_terminal("show", trace.path, TERM="dumb") == plain
    assert on_terminal("show", trace.path, NO_COLOR="") == coloured
    assert "\x1b" not in on_terminal("show", trace.path, "--json")


def test_output_that_cannot_be_written(nd, trace):
    done = nd.execute("sh", "-c", '"$@" >/dev/full', "-", NDBISECT, "show", trace.path, status=2)
    assert "cannot write to standard output" in done.stderr


@pytest.mark.parametrize("command", ["trace", "show", "doctor"])
def test_help_has_an_example(nd, command):
    text = nd.run(command, "--help").stdout
    assert text.startswith(f"Usage: ndbisect {command} ")
    assert f"Examples:\n  ndbisect {command}" in text
    assert nd.run("help", command).stdout == text
    assert f"\n  {command} " in nd.run("--help").stdout
