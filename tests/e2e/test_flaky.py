"""Flaky tests: check --until-fail, and pytest's tests as regions that pair by id."""

import json
import os
import sys

import pytest
from conftest import interpreter
from harness import PROGRAMS

QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPENBLAS_NUM_THREADS": "1"}
# Takes the nth of its arguments for its nth run.
IN_TURN = 'echo >>count; shift $(($(wc -l <count) - 1)); eval "$1"'


def pytest_command(environment, *arguments):
    return interpreter(environment), "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=line", *arguments


def until_fail(nd, runs, *command, status=1):
    done = nd.run(
        "check",
        "--json",
        "-o",
        "kept",
        "--max-runs",
        0,
        "--until-fail",
        runs,
        "--",
        *command,
        env=QUICK,
        status=status,
    )
    return json.loads(done.stdout)


def line_of(text, source):
    (number,) = [number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line]
    return {"file": source.name, "line": number}


def kept(nd):
    return sorted(path.name for path in (nd.folder / "kept").iterdir() if path.is_dir())


def test_a_test_that_fails_one_time_in_ten(nd):
    source = nd.folder / nd.write(
        "test_dice.py",
        """
        import random

        def test_always_fails():
            assert random.random() > 2

        def test_dice():
            roll = random.randrange(10)
            assert roll > 0
        """,
    )
    # The odds against 300 equal outcomes are 10**13 to 1.
    report = until_fail(nd, 300, sys.executable, "-m", "pytest", "-q", "--tb=no", "--assert=plain")
    assert report["regions"]["a"] == {
        "name": "test_dice.py::test_dice",
        "outcome": "passed",
        "failed_at": None,
    }
    assert report["regions"]["b"]["failed_at"] == "test_dice.py:8"
    assert (report["first"]["location"], report["cause"]["kind"]) == (line_of("randrange", source), "rng")
    assert "random.seed(0)" in report["fix"]["text"] and report["reasons"] == []
    assert kept(nd) == sorted(["run1", f"run{report['runs']}"])
    assert sorted(os.listdir(nd.folder / "kept")) == sorted(
        name + end for name in kept(nd) for end in ("", ".log")
    )


def test_a_script_is_repeated_until_it_fails(nd):
    source = nd.folder / nd.write(
        "noisy.py",
        """
        import sys
        import numpy as np
        x = np.random.default_rng().random((4, 4))
        assert (x @ x).shape == (4, 4) and sys.argv[1] == "pass"
        """,
    )
    script = f"{interpreter('scipy')} noisy.py"
    report = until_fail(
        nd, 9, "sh", "-c", IN_TURN, "sh", f"{script} fail", f"{script} fail", f"{script} pass"
    )
    assert (report["first"]["op"], report["cause"]["kind"], report["reasons"]) == ("cblas_dgemm", "rng", [])
    assert report["cause"]["entries"][0]["location"] == line_of("default_rng", source)
    assert (report["runs"], report["traces"]) == (3, {"a": "kept/run3", "b": "kept/run1"})
    assert kept(nd) == ["run1", "run3"]


def test_a_script_without_ops(nd):
    source = nd.folder / nd.write("coin.py", "import random\nassert random.random() < 0.5")
    report = until_fail(nd, 60, sys.executable, "coin.py")
    assert (report["first"]["location"], report["cause"]["kind"]) == (line_of("assert", source), "rng")


def test_a_failure_that_nothing_recorded_explains(nd):
    nd.write("same.py", "import sys, ndbisect\nndbisect.record('x', 1)\nsys.exit(int(sys.argv[1]))")
    script = f"{sys.executable} same.py"
    report = until_fail(nd, 9, "sh", "-c", IN_TURN, "sh", f"{script} 0", f"{script} 3")
    assert (report["first"]["op"], report["cause"]["kind"]) == ("outcome", "unknown")
    assert "no recorded op differs" in report["cause"]["evidence"][0]


@pytest.mark.parametrize(("command", "never"), [("true", "failed"), ("false", "passed")])
def test_a_command_with_one_outcome_is_inconclusive(nd, command, never):
    report = until_fail(nd, 5, command, status=2)
    assert report["verdict"] == "inconclusive" and f"never {never} in 5 runs" in report["reasons"][0]
    assert kept(nd) == ["run1", "run5"]
    text = nd.run("check", "--until-fail", 2, "--", command, env={"TMPDIR": str(nd.folder)}, status=2).stdout
    assert text.startswith("Inconclusive") and os.path.isdir(text.split()[-1])


@pytest.mark.parametrize("options", ["--until-fail 1", "--until-fail x", "--until-fail 3 -n 3"])
def test_bad_counts(nd, options):
    assert "--until-fail" in nd.run("check", *options.split(), "--", "true", status=2).stderr


class Suite:
    """Each test_victim_NAME passes alone, and fails after test_NAME."""

    def __init__(self, nd, environment, name, *options):
        self.nd, self.source = nd, nd.folder / f"test_{name}.py"
        self.source.write_text((PROGRAMS / "regions" / f"{name}.py").read_text())
        command = pytest_command(environment, self.source.name)
        self.alone = nd.trace(*command, "-k", "victim", env=QUICK)
        self.whole = nd.trace(*command, *options, env=QUICK, status=1)

    def id(self, name):
        return f"{self.source.name}::test_{name}"

    def compare(self, name):
        operands = (f"{trace.path}:{self.id(f'victim_{name}')}" for trace in (self.alone, self.whole))
        return json.loads(self.nd.run("diff", *operands, "--json", status=1).stdout)

    def assert_blames(self, name, cause, line):
        report = self.compare(name)
        assert (report["cause"]["kind"], report["cause"]["earlier_test"]) == (cause, self.id(name)), report[
            "cause"
        ]
        assert report["first"]["location"] == line_of(line, self.source)


@pytest.fixture(scope="module")
def numpy_suite(nd_module):
    return Suite(nd_module, "scipy", "numpy_suite")


@pytest.fixture(scope="module")
def torch_suite(nd_module):
    return Suite(nd_module, "torch", "torch_suite")


@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("global", "state", "assert SETTINGS"),
        ("numpy", "rng", "x @ x"),
        ("random", "rng", "assert random.random()"),
    ],
)
def test_a_numpy_test_that_fails_after_another(numpy_suite, name, cause, line):
    numpy_suite.assert_blames(name, cause, line)


@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("draw", "rng", "torch.rand(3)"),
        ("tensor", "state", "SHARED.mul_"),
        ("fixture", "state", "model.weight.zero_"),
        ("seed", "rng", "torch.rand(5)"),
        ("threads", "reduction-order", ".sum() for"),
        ("dtype", "precision", "torch.ones(3) / 3"),
    ],
)
def test_a_torch_test_that_fails_after_another(torch_suite, name, cause, line):
    torch_suite.assert_blames(name, cause, line)


def test_plain_diff_reports_a_failing_test_first(numpy_suite):
    nd = numpy_suite.nd
    report = nd.diff(numpy_suite.alone, numpy_suite.whole)
    assert report["first"]["region"] == numpy_suite.id("victim_global")
    assert [other["first"]["region"].rpartition("_victim_")[2] for other in report["others"]] == [
        "numpy",
        "random",
        "unseeded",
    ]
    assert report["others"][-1]["cause"]["earlier_test"] is None
    assert (report["regions"]["paired"], report["regions"]["only_b"], report["reasons"]) == (5, 3, [])
    text = nd.run("diff", numpy_suite.alone.path, numpy_suite.whole.path, status=1).stdout
    assert text.splitlines()[2].split() == ["test", numpy_suite.id("victim_global")]
    outcomes = {region["name"]: region["outcome"] for region in nd.show(numpy_suite.whole)["regions"]}
    assert (outcomes[numpy_suite.id("numpy")], outcomes[numpy_suite.id("victim_numpy")]) == (
        "passed",
        "failed",
    )


def test_a_shared_value_is_traced_to_where_it_is_made(torch_suite):
    report = torch_suite.compare("unseeded")
    assert (report["cause"]["kind"], report["cause"]["earlier_test"]) == ("rng", None)
    assert report["first"]["location"] == line_of("UNSEEDED =", torch_suite.source)


def test_tests_pair_whatever_their_worker(nd):
    nd.write(
        "test_many.py",
        """
        import os, subprocess, sys
        import pytest, ndbisect

        @pytest.mark.parametrize("n", range(6))
        def test_value(n):
            ndbisect.record("n", n + (n == int(os.environ.get("ODD", -1))))

        def test_child():
            subprocess.check_call([sys.executable, "-Sc", "import ndbisect; ndbisect.record('child', 1)"])

        def test_nothing():
            pass
        """,
    )
    command = sys.executable, "-m", "pytest", "-q", "-p", "xdist"
    serial = nd.trace(*command, env=QUICK)
    report = nd.diff(serial, nd.trace(*command, "-n", "2", env=QUICK))
    assert (report["verdict"], report["ops"]["matched"], report["regions"]["without_ops"]) == (
        "identical",
        7,
        1,
    )
    report = nd.diff(serial, nd.trace(*command, "-k", "4 or 5", env=QUICK | {"ODD": "4"}))
    assert (report["first"]["region"], report["others"]) == ("test_many.py::test_value[4]", [])
    assert {"name": "test_many.py::test_child", "ops": 1, "open": False, "outcome": "passed"} in nd.show(
        serial
    )["regions"]
    assert (
        "test_many.py::test_value[0]" in nd.run("diff", f"{serial.path}:nope", serial.path, status=2).stderr
    )


ODD_TESTS = """
import os, subprocess, sys
import pytest, ndbisect

ODD = os.environ.get("ODD")

@pytest.fixture(scope="session")
def worker():
    script = "import sys, ndbisect\\nprint(flush=True)\\nfor line in sys.stdin: ndbisect.record('task', line)"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-Sc", script], stdin=pipe, stdout=pipe, text=True) as process:
        process.stdout.readline()
        yield process.stdin

def test_first_to_need_it(worker):
    print("same", file=worker)

def test_worker(worker):
    print(ODD, file=worker)

@pytest.mark.parametrize("n", [2 if ODD else 1])
def test_parameter(n):
    ndbisect.record("n", n)

def test_skip(tmp_path):
    if ODD:
        pytest.skip()

def test_crash():
    if ODD == "crash":
        os._exit(3)
"""


def test_odd_tests_are_each_blamed_for_their_own(nd):
    nd.write("test_odd.py", ODD_TESTS)
    command = interpreter("scipy").with_name("pytest"), "-q", "--assert=plain"
    plain, odd, crashed = (
        nd.trace(*command, env=QUICK | {"ODD": value}, status=status)
        for value, status in (("", 0), ("odd", 0), ("crash", 3))
    )
    report = nd.diff(plain, odd)
    origins = [report, *report["others"]]
    assert [origin["first"]["region"] for origin in origins] == [
        "test_odd.py::test_parameter[1]",
        "test_odd.py::test_skip",
        None,
    ]
    assert not any(origin["cause"]["entries"] for origin in origins[:2])
    assert origins[1]["cause"]["evidence"] == ["the test was skipped in only run B"]
    assert "process ended" in nd.diff(plain, crashed)["cause"]["evidence"][0]
    assert len(nd.diff(plain, plain, "--tolerance", "1e-3")["reasons"]) == 1
    assert "--capture" not in nd.run("explain", "--plan", plain.path, odd.path, status=1).stdout


def test_reruns_confirm_the_cause_of_a_test(nd):
    nd.write(
        "test_draw.py",
        """
        import random, ndbisect

        def keep(value):
            ndbisect.record("value", value)

        def test_steady():
            keep(1)

        def test_draw():
            keep(random.random())
            assert False
        """,
    )
    command = sys.executable, "-m", "pytest", "-q", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"
    report = json.loads(nd.run("check", "--json", "--", *command, env=QUICK, status=1).stdout)
    assert (report["first"]["region"], report["others"]) == ("test_draw.py::test_draw", [])
    assert (report["cause"]["kind"], report["cause"]["confidence"]) == ("rng", "confirmed")
    assert report["fix"]["verified"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("environment", "draw"), [("scipy", "np.random.rand(4)"), ("torch", "torch.rand(4)")]
)
def test_other_unseeded_generators(nd, environment, draw):
    module = {"scipy": "numpy as np", "torch": "torch"}[environment]
    nd.write(
        "test_coin.py",
        f"""
        import {module}
        def test_first():
            {draw}
        def test_coin():
            x = {draw}
            assert x[0] > 0.5
        """,
    )
    report = until_fail(nd, 60, *pytest_command(environment))
    assert (report["first"]["region"], report["cause"]["kind"]) == ("test_coin.py::test_coin", "rng")
    assert report["first"]["location"]["line"] == 5
