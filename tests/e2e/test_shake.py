"""check --shake: which circumstances a program that repeats here depends on."""

import json
import os

import pytest
from conftest import interpreter
from harness import PROGRAMS

FACTORS = ["hash-seed", "threads", "instruction-set", "directory-order", "memory-fill"]
STEADY = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


def shake(nd, *command, flags=(), status=1, env=STEADY):
    report = json.loads(
        nd.run("check", "--shake", "--json", *flags, "--", *command, status=status, env=env).stdout
    )
    assert [factor["factor"] for factor in report["shake"]] == FACTORS
    return report, {factor["factor"]: factor for factor in report["shake"]}


def results(factors):
    return [factor["result"] for factor in factors.values()]


def summary(origin):
    return origin["first"]["location"]["line"], origin["cause"]["kind"], origin["cause"]["confidence"]


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


@pytest.fixture(scope="module")
def native(nd_module):
    """A product whose folder has the compiled program, and data for it to list."""
    include = PROGRAMS.parents[2] / "include"
    nd_module.execute(
        "cc", "-g", "-fopenmp", "-I", include, "-o", "shaky", PROGRAMS / "pins" / "shaky.c", "-ldl"
    )
    (nd_module.folder / "data").mkdir()
    for name in "abcd":
        (nd_module.folder / "data" / name).touch()
    return nd_module


def test_a_sound_program_passes(native):
    report, factors = shake(native, "./shaky", status=0)
    assert (report["verdict"], report["first"]) == ("identical", None)
    assert results(factors) == ["not-varied", "independent", "not-varied", "independent", "independent"]
    assert factors["threads"]["detail"] == "with 2 threads or 3 threads"


def test_each_dependence_has_its_own_origin(native):
    report, factors = shake(native, "./shaky", "threads", "listing", "memory")
    assert results(factors) == ["not-varied", "depends", "not-varied", "depends", "depends"]
    source = PROGRAMS / "pins" / "shaky.c"
    assert summary(report) == (line_of(source, '"listed"'), "input-data", "confirmed")
    assert summary(report["others"][0]) == (line_of(source, '"fresh"'), "uninitialized", "confirmed")
    assert summary(report["others"][1])[:2] == (line_of(source, "pragma omp"), "reduction-order")
    assert factors["directory-order"]["first"] == report["first"]
    assert "sort" in report["fix"]["text"]

    page = native.folder / "page.html"
    text = native.run(
        "check", "--shake", "--html", page, "--", "./shaky", "listing", "threads", status=1, env=STEADY
    )
    words = " ".join(text.stdout.split())
    assert "their results depend on the directory order and the thread count" in words
    assert "differs the thread count, with 2 threads" in words and "unvaried the hash seed" in words
    assert "depend on the directory order" in page.read_text()


def test_what_the_command_holds_is_not_called_independent(native):
    command = "env", "OMP_NUM_THREADS=1", "./shaky", "threads", "listing"
    _, factors = shake(native, *command, flags=["--pin", "listings"], status=0)
    assert factors["threads"]["result"] == factors["directory-order"]["result"] == "not-varied"
    assert "holds it at 1" in factors["threads"]["detail"]


def test_an_unfinished_shake_is_inconclusive(native):
    _, factors = shake(native, "./shaky", flags=["--max-runs", "2"], status=2)
    assert results(factors)[1:] == ["independent", "undecided", "undecided", "undecided"]
    _, factors = shake(native, "./shaky", "fail", status=2)
    assert factors["threads"]["result"] == "undecided"
    assert "with 2 threads the command" in factors["threads"]["detail"]


def test_a_program_that_drifts_blames_no_factor(native):
    report, factors = shake(native, "./shaky", "drift")
    assert report["cause"]["confidence"] != "confirmed"
    assert "depends" not in results(factors)


def test_runs_that_differ_are_not_shaken(native):
    done = native.run("check", "--shake", "--json", "--max-runs", "0", "--", "./shaky", "pid", status=1)
    assert json.loads(done.stdout)["shake"] is None


def test_set_order_and_instruction_set_in_numpy(nd):
    source = """
        import numpy as np
        x = np.random.default_rng(0).standard_normal((40, 300), dtype=np.float32)
        y = x @ x[:20].T
        codes = np.array([[ord(letter) for letter in {*"abcdefghij"}]] * 4, dtype=float)
        codes @ np.eye(10)
        """
    report, factors = shake(
        nd, interpreter("scipy"), nd.write("main.py", source), flags=["--pin", "threads=1"]
    )
    assert summary(factors["hash-seed"]) == summary(report) == (5, "input-data", "confirmed")
    assert summary(factors["instruction-set"]) == (3, "algorithm-choice", "confirmed")
    assert results(factors)[3:] == ["independent", "independent"]


@pytest.mark.long
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_pytorch(nd, torch_python):
    source = """
        import torch
        x = torch.arange(200_000.0) / 7
        total = x.sum()
        padded = torch.empty(4, 24)
        padded[:, :20] = 1
        print(total.item(), (padded * 2).sum().item())
        """
    _, factors = shake(
        nd,
        torch_python,
        nd.write("main.py", source),
        env=STEADY | {"MALLOC_PERTURB_": "255", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"},
    )
    assert summary(factors["threads"]) == (3, "reduction-order", "confirmed")
    assert summary(factors["memory-fill"]) == (6, "uninitialized", "confirmed")
    assert factors["hash-seed"]["result"] == factors["directory-order"]["result"] == "independent"
