"""explain claims no more than its runs show, on programs that invite it to."""

import json
import os
from pathlib import Path

import pytest
from harness import NDBISECT, PROGRAMS
from native import compile_with


@pytest.fixture(scope="module")
def program(nd_module):
    compile_with(nd_module, "cc", "-g", "-fopenmp", PROGRAMS / "explain" / "traps.c", "-o", "traps")
    return nd_module.folder / "traps"


@pytest.fixture
def traps(nd, program, monkeypatch):
    for name in ".cache", "tmp":
        (nd.folder / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(nd.folder / "tmp"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    return program


def check(nd, *words, **options):
    return json.loads(nd.run("check", "--json", *words, status=1, **options).stdout)


def explain(nd, a, b):
    return json.loads(nd.run("explain", a.path, b.path, "--json", status=1).stdout)


def confirmed(report):
    causes = [origin["cause"] for origin in [report, *report["others"]]]
    return [cause["kind"] for cause in causes if cause["confidence"] == "confirmed"]


@pytest.mark.parametrize(
    ("word", "ending"), [("quits", "ended early"), pytest.param("hangs", "hang", marks=pytest.mark.long)]
)
def test_a_fix_that_stops_the_program_is_none(nd, traps, word, ending):
    report = check(nd, "--", traps, word, "clock")
    assert confirmed(report) == [] and not report["fix"]["verified"]
    tried = report["fix"]["tried"]
    assert ending in tried and Path(tried.split("(see ")[1].split(")")[0]).exists()


def test_a_generator_for_each_thread_is_no_reduction_order(nd, traps):
    report = explain(nd, *(nd.trace(traps, "streams", env={"OMP_NUM_THREADS": count}) for count in "12"))
    assert confirmed(report) == [] and report["fix"]["verified"]
    assert "further apart than rounding" in report["cause"]["evidence"][-1]


def test_two_thread_counts_behind_an_unseeded_generator_are_no_race(nd, traps):
    a, b = (nd.trace(traps, "entropy", "threads", env={"OMP_NUM_THREADS": count}) for count in "23")
    report = explain(nd, a, b)
    assert confirmed(report)[0] == "rng" and "race" not in confirmed(report) and report["repeatable"]


def test_a_rare_race_is_told_from_what_passes_one_try_by_luck(nd, traps):
    report = check(nd, "--", traps, "rare")
    assert report["fix"]["applied"] == "--pin threads=1" and "--pin entropy" in report["fix"]["tried"]
    assert report["fix"]["verified"] is None and report["fix"]["runs"]["luck"] > 0.01
    assert confirmed(report) == []


def test_commands_that_repeat_once_by_chance_are_not_said_to(nd, traps):
    report = explain(nd, *(nd.trace(traps, "0101100", name) for name in "ab"))
    assert confirmed(report) == [] and report["cause"]["settings"] is None


def test_a_result_that_follows_a_factor_once_by_chance_is_not_blamed_on_it(nd, traps):
    report = check(nd, "--shake", "--", traps, "0000101" + "1" * 40)
    assert confirmed(report) == [] and "agreed by chance" in " ".join(report["notes"])


def test_a_pipe_that_reruns_lack_is_mentioned(nd, traps):
    report = explain(nd, *(nd.trace(traps, "input", input=text) for text in "ab"))
    assert confirmed(report) == [] and "had a pipe" in " ".join(report["notes"])


def test_a_file_of_input_that_has_changed_is_not_rerun(nd, traps):
    traces = []
    for text in "a", "bb":
        with (nd.folder / nd.write("input", text)).open() as file:
            traces.append(nd.trace(traps, "input", stdin=file))
    report = explain(nd, *traces)
    assert report["reruns"] == 0 and "has changed since" in " ".join(report["notes"])


def test_the_command_with_the_pins_checks_the_same_thing(nd, traps):
    a, b = (nd.trace(traps, "entropy", flags=["--steps", "5"]) for _ in "ab")
    elsewhere = ["sh", "-c", 'cd tmp && exec "$@"', "-"]
    done = nd.execute(*elsewhere, NDBISECT, "explain", a.path, b.path, status=1)
    assert f" cd {nd.folder} && ndbisect check --pin entropy --steps 5 -- {traps} entropy\n" in done.stdout


def test_without_a_home_causes_are_still_proved(nd, traps):
    report = check(nd, "--", traps, "entropy", env={"HOME": str(nd.folder / "absent"), "XDG_STATE_HOME": ""})
    assert confirmed(report) == ["rng"] and not (nd.folder / "absent").exists()
    assert (nd.folder / "tmp" / f"ndbisect-state-{os.geteuid()}").stat().st_mode & 0o777 == 0o700


def test_only_the_reruns_that_the_report_names_are_kept(nd, traps):
    report = check(nd, "--", traps, "01" + "0" * 40)
    assert report["reruns"] > 2
    (kept,) = (nd.folder / "tmp").iterdir()
    assert sorted(os.listdir(kept)) == ["run1", "run1.log", "run2", "run2.log"]
