"""Named regions: marks from inside and outside, pausing, and two calls of one function."""

import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import pytest
from conftest import interpreter
from harness import LIBRARY, NDBISECT, PROGRAMS, ROOT

# Records each line that it is sent, as often as the line says, and answers.
SERVICE = """
import sys, ndbisect
for line in sys.stdin:
    value, count = line.split()
    for _ in range(int(count)):
        ndbisect.record("request", value)
    print(flush=True)
"""


def diff(nd, a, b, status=None):
    return json.loads(nd.run("diff", a, b, "--json", status=status).stdout)


def regions(nd, path):
    return {
        region["name"]: region["ops"]
        for region in json.loads(nd.run("show", path, "--json").stdout)["regions"]
    }


class Service:
    def __init__(self, nd, process, path):
        self.nd, self.process, self.path = nd, process, path

    def send(self, value, count=1):
        print(value, count, file=self.process.stdin, flush=True)

    def ask(self, value, count=1):
        self.send(value, count)
        assert self.process.stdout.readline() == "\n"

    def region(self, name, value, count=1):
        self.nd.run("mark", self.path, name)
        self.ask(value, count)
        self.nd.run("mark", self.path, name, "--end")


@contextmanager
def service(nd, *flags, path="t", env=None):
    launcher = [] if env else [NDBISECT, "trace", "-o", path, *flags, "--"]
    with subprocess.Popen(
        [*launcher, sys.executable, "-Sc", SERVICE],
        cwd=nd.folder,
        env=os.environ | (env or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        running = Service(nd, process, path)
        running.ask("start")
        yield running


@pytest.mark.parametrize("flags", [(), ("--paused",)])
def test_regions_of_a_running_program(nd, flags):
    with service(nd, *flags, path="a:b") as running:
        running.region("one", "x", 2)
        running.ask("between")
        running.region("t::two", "x", 2)
        running.region("idle", "x", 0)
        assert "'one#2'" in nd.run("mark", "a:b", "one").stderr
        running.ask("y", 2)
        nd.run("mark", "a:b", "one", "--end")
        assert regions(nd, "a:b") == {"one": 2, "t::two": 2, "idle": 0, "one#2": 2}
        assert diff(nd, "a:b:one", "a:b:t::two", 0)["ops"]["matched"] == 2
        assert diff(nd, "a:b:one", "a:b:one#2", 1)["regions"]["b"]["name"] == "one#2"
        assert "no op was recorded in the region" in diff(nd, "a:b:one", "a:b:idle", 2)["reasons"][0]
        assert len(json.loads(nd.run("show", "a:b:one", "--ops", "--json").stdout)["records"]) == 2
    assert json.loads(nd.run("show", "a:b", "--json").stdout)["ops"] == (6 if flags else 8)
    assert all(name.endswith(".ndt") for name in os.listdir(nd.folder / "a:b"))


def test_regions_can_be_read_while_the_program_is_busy(nd):
    with service(nd) as running:
        running.region("one", "x", 3000)
        running.region("two", "x", 3000)
        running.send("busy", 100_000)
        for _ in range(4):
            assert diff(nd, "t:one", "t:two", 0)["ops"] == diff(nd, "t:two", "t:two", 0)["ops"]
        assert running.process.stdout.readline() == "\n"


def test_a_region_around_a_command(nd):
    with service(nd, "--paused"):
        assert nd.run("mark", "t", "ok", "--", "echo", "--end").stdout == "--end\n"
        nd.run("mark", "t", "failing", "--", "sh", "-c", "exit 3", status=3)
        nd.run(
            "mark", "t", "killed", "--", "sh", "-c", "kill $PPID; exec sleep 60", status=128 + signal.SIGTERM
        )
        assert (
            "command not found" in nd.run("mark", "t", "missing", "--", "no-such-command", status=127).stderr
        )
        assert [region["open"] for region in json.loads(nd.run("show", "t", "--json").stdout)["regions"]] == [
            False
        ] * 4


def test_unknown_and_open_regions(nd):
    with service(nd) as running:
        running.region("done", "x")
        nd.run("mark", "t", "open")
        for command in "diff", "explain":
            for name, problem in ("nope", "has no region 'nope'"), ("open", "is still open"):
                report = json.loads(nd.run(command, "t:done", f"t:{name}", "--json", status=2).stdout)
                assert report["verdict"] == "inconclusive"
                assert problem in report["error"] and "'done', 'open' (open)" in report["error"]
        assert "open already" in nd.run("mark", "t", "open", status=2).stderr
        assert "these are: open" in nd.run("mark", "t", "done", "--end", status=2).stderr
        for words in (
            ["t"],
            ["t", ""],
            ["t", "two\nlines"],
            ["t", "x", "--end", "--", "true"],
            ["absent", "x"],
        ):
            assert nd.run("mark", *words, status=2).stderr
        (control,) = (nd.folder / "t").glob(".marks*")
        assert stat.S_IMODE(control.stat().st_mode) == 0o600
    assert "is not running" in nd.run("mark", "t", "late", status=2).stderr
    assert regions(nd, "t") == {"done": 1, "open": 0}


def test_without_the_launcher_and_after_a_kill(nd):
    env = {"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "t", "NDBISECT_PAUSED": "1"}
    with service(nd, env=env) as running:
        running.region("one", "x")
        running.region("two", "x")
        running.process.kill()
    assert "is not running" in nd.run("mark", "t", "late", status=2).stderr
    assert diff(nd, "t:one", "t:two")["verdict"] == "identical"


def test_paused_traces_say_what_they_cover(nd):
    nd.write(
        "marked.c",
        """
        #include <ndbisect.h>
        int main(int count, char **words) {
            ndbisect_region_end("never begun");
            ndbisect_record("outside", words[1], NDBISECT_INT8, 1);
            ndbisect_region_begin("work");
            ndbisect_record("inside", words[2], NDBISECT_INT8, 1);
            if (count == 3)
                ndbisect_region_end("work");
        }
        """,
    )
    nd.execute("cc", "-I", ROOT / "include", "marked.c", "-o", "marked")
    nd.execute("./marked", "a", "a")
    a, b, c, unended = (
        nd.trace("./marked", *words, flags=["--paused"]) for words in ("aa", "ba", "ab", "aaa")
    )
    report = nd.diff(a, b)
    assert (report["verdict"], report["regions"]["whole_runs"]) == ("identical", False)
    assert "covers only the regions" in nd.run("diff", a.path, b.path).stdout
    assert nd.diff(a, c)["first"]["region"] == "work"
    assert nd.diff(a, unended)["reasons"] == ["the region work is still open"]
    assert diff(nd, f"{a.path}:work", nd.trace("./marked", "b", "a").path)["verdict"] == "identical"
    assert nd.diff(nd.trace("./marked", "a", "a"), nd.trace("./marked", "b", "a"))["verdict"] == "diverged"
    nothing = nd.trace("true", flags=["--paused"])
    assert "paused" in nothing.stderr and "paused" in nd.diff(nothing, nothing)["reasons"][0]

    explained = json.loads(nd.run("explain", f"{a.path}:work", f"{c.path}:work", "--json", status=1).stdout)
    assert explained["cause"]["confidence"] != "confirmed" and "nothing was rerun" in json.dumps(explained)


@pytest.fixture(scope="module")
def calls(nd_module, torch_python):
    trace = nd_module.trace(torch_python, PROGRAMS / "regions" / "calls.py")
    trace.equal = json.loads(trace.stdout)
    trace.compare = lambda a, b: diff(nd_module, f"{trace.path}:{a}", f"{trace.path}:{b}")
    return trace


@pytest.mark.parametrize("name", ["mlp", "unbatched", "encoder", "one by one", "exact", "padded", "mixing"])
def test_a_sample_alone_and_in_a_batch(calls, name):
    """Whether the batch changes the bits of a product depends on the CPU, so the program's results decide."""
    report = calls.compare(f"{name} 1", f"{name} 2")
    if name in ("exact", "padded"):
        assert calls.equal[name] and report["verdict"] == "identical"
    elif not calls.equal[name]:
        assert (report["verdict"], report["cause"]["kind"]) == ("diverged", "batch-shape")
        assert (
            report["first"]["op"] in (["aten::_softmax"] if name == "mixing" else ["aten::addmm", "aten::mm"])
            or name == "encoder"
        )


def test_what_a_region_finds_in_memory(calls):
    assert calls.compare("again 1", "again 2")["verdict"] == "identical"
    report = calls.compare("dropout 1", "dropout 2")
    assert report["cause"]["kind"] == "rng" and "in the region dropout 1" in report["cause"]["evidence"][-1]
    report = calls.compare("input 1", "input 2")
    assert report["cause"]["kind"] == "input-data" and "aten::add at" in report["cause"]["evidence"][-1]
    report = calls.compare("first", "later")
    assert (report["cause"]["kind"], report["first"]["step"]) == ("state", 0)
    report = calls.compare("first", "restored")
    assert (report["verdict"], report["steps"]) == ("identical", 2)


@pytest.mark.long
@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_other_frameworks_while_paused(nd, framework):
    trace = nd.trace(
        interpreter(framework), PROGRAMS / "regions" / f"paused_{framework}.py", flags=["--paused"]
    )
    assert nd.show(trace)["ops"] == sum(regions(nd, trace.path).values())
    verdicts = [
        diff(nd, f"{trace.path}:first", f"{trace.path}:{name}") for name in ("same", "alone", "changed")
    ]
    assert [report["verdict"] for report in verdicts] == ["identical", "identical", "diverged"]


def test_regions_that_share_ops_or_miss_a_workers(nd):
    nd.write(
        "shared.py",
        """
        import os, ndbisect
        if os.fork() == 0:
            ndbisect.record("worker", 1)
            os._exit(0)
        os.wait()
        with ndbisect.region("one"), ndbisect.region("two"):
            ndbisect.record("x", 1)
        with ndbisect.region("three"):
            ndbisect.record("x", 1)
        """,
    )
    nd.run("trace", "-o", "t:x", "--", sys.executable, "-S", "shared.py")
    assert "at the same time" in diff(nd, "t:x:one", "t:x:two", status=2)["reasons"][0]
    assert "a worker process" in nd.run("diff", "t:x:one", "t:x:three", status=0).stdout
