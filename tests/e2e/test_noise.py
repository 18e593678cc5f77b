"""ndbisect noise, on commands that print prepared numbers."""

import json
import os
import random
import signal
import subprocess

import pytest
from conftest import interpreter
from harness import NDBISECT, PROGRAMS

METRIC = "--metric", "accuracy ([0-9.]+)"


def noise(nd, *arguments, status=None):
    done = nd.run("noise", "--json", *arguments, status=status)
    report = json.loads(done.stdout)
    assert done.returncode == {"different": 1, "inconclusive": 2}.get(report["verdict"], 0)
    return report


def echo(text):
    return "sh", "-c", f"seed={{seed}}; echo {text}"


def values(report, side="a"):
    return [run["value"] for run in report[side]["runs"]]


def prepared(nd, name, shift, jitter):
    """A command whose metric has a part that comes with the seed, and a part that is new in every run."""
    chance = random.Random(name)
    jitters = "".join(f"{shift + chance.gauss(0, jitter)}\n" for _ in range(100))
    nd.write(name, jitters)
    # What a run writes anywhere else is undone.
    (nd.folder / ".cache").mkdir(exist_ok=True)
    count = f".cache/{name}"
    script = (
        f"echo >>{count}; awk -v n=$(wc -l <{count}) "
        f"""'NR == n {{ printf "accuracy %.12f", 0.8 + 0.02 * sin({{seed}} * 7) + $1 }}' {name}"""
    )
    return "--", "sh", "-c", script


def test_the_statistics_are_those_of_scipy(nd):
    cases = [
        ("different", "paired", [], 0.01, 0.002),
        ("within-noise", "paired", ["--seeds", "2"], 0, 0.01),
        ("within-noise", "paired", ["--seeds", "6", "-n", "3", "--max-runs", "18", "--gap", "1e-4"], 0, 0.05),
        ("negligible", "paired", ["--gap", "0.05"], 0.01, 0.002),
        ("different", "welch", ["--seeds", "1", "-n", "4"], -0.05, 0.004),
    ]
    reports = [noise(nd, *METRIC, "--gap", "0.01", *prepared(nd, "alone", 0, 0.003))]
    assert (reports[0]["verdict"], reports[0]["b"], reports[0]["runs"]) == ("measured", None, 10)
    for number, (verdict, method, flags, shift, jitter) in enumerate(cases):
        a, b = prepared(nd, f"a{number}", 0, 0.001), prepared(nd, f"b{number}", shift, jitter)
        reports.append(noise(nd, *METRIC, *flags, *a, *b))
        assert (reports[-1]["verdict"], reports[-1]["difference"]["method"]) == (verdict, method)
    nd.execute(interpreter("scipy"), PROGRAMS / "noise_oracle.py", input=json.dumps(reports))


def test_the_text_gives_the_answer_first_and_what_would_settle_it(nd):
    a, b = echo("accuracy 0.8$seed"), echo("accuracy 0.8$((seed * 2 % 7))")
    text = nd.run("noise", *METRIC, "--", *a, "--", *b).stdout
    assert text.startswith("The gap is within the noise")
    assert "standard deviation 0 from run to run at a fixed seed, 0.016 from seed to seed" in text
    assert "+0.006; the 95% confidence interval is -0.0226 to +0.0346" in text
    assert "paired by seed" in text and "--seeds 118" in text


@pytest.mark.parametrize(
    "pattern, output, value",
    [
        (r"acc (\d+\.\d+)", r"acc 0.1\nacc 0.2 acc 0.3\nend", 0.3),
        (r"acc:\s*([\d.]+)", r"acc: 0.1\racc: \033[1m0.75\033[0m.", 0.75),
        (r"loss ([0-9.]+)", r"loss 0.5\nloss 2.5e-05", 2.5e-05),
        (r"loss ([0-9.]+)", r"loss 0.5\nloss -0.25", -0.25),
        (r"loss ([0-9.]+)", r"loss nan\n\0loss 3 inf", 3),
        (r"(?i)(?:val|test).*?(?P<x>[\d.-]+)", "Test: 12.5% in 3 s", 12.5),
        (r"score.*(\d+)", "score is 1.5e-3", 1.5e-3),
        (r"\[top\-1\] ([\d,]+(\.\d+)?)", "[top-1] 12,345.5", 12345.5),
        (r"step-(\d+)", "step-7,123", 7),
        ("eval_loss", "{'eval_loss': 0.42, 'epoch': 3.0}", 0.42),
        ("loss", "loss: 0.1 - val_loss: 0.2", 0.1),
        ("top1:", "top1: 71.2 top5: 90", 71.2),
        ("tokens", "tokens: 12,345.5, loss: 2", 12345.5),
        ("step", "step=1,2345", 1),
        ("loss", "{'loss': 0.9}\n{'loss': np.float64(0.42)}", 0.42),
        ("loss", "loss 0.9\nloss tensor(-0.25, grad_fn=<MeanBackward0>)", -0.25),
        (r"residual +([0-9.]+)", "residual  0.15D-02", 0.0015),
        (r"^[0-9.]+$", r"1.5\n2 s", 1.5),
    ],
)
def test_patterns(nd, pattern, output, value):
    assert (
        values(noise(nd, "--metric", pattern, "--seeds", "1", "--", "printf", output.replace("%", "%%")))
        == [value] * 2
    )


@pytest.mark.parametrize(
    "command, cause",
    [
        ("echo acc 0.5", "nothing in its output matches"),
        ("echo accuracy 0.5; exit 3", "exited with status 3"),
        ("echo accuracy 0.5; echo accuracy NaN", "the metric is NaN"),
        ("echo accuracy -inf", "the metric is -inf"),
        ("echo accuracy ...", "'...', which is not a number"),
    ],
)
def test_a_bad_run_ends_it_and_is_shown(nd, command, cause):
    script = f"if [ {{seed}} = 2 ]; then {command}; else echo accuracy 0.{{seed}}; fi"
    done = nd.run("noise", "--json", "-o", "logs", *METRIC, "--", "sh", "-c", script, status=2)
    report = json.loads(done.stdout)
    assert cause in report["error"] and "seed 2" in report["error"] and "  | acc" in done.stderr
    assert values(report) == [0, 0, 0.1]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("-- touch {seed}", "--metric"),
        ("--metric x", "needs a command"),
        ("--metric x -- touch ran", "has no {seed}"),
        ("--metric x -- touch {seed} -- touch ran", "second command has no {seed}"),
        ("--metric x -- touch {seed} -- touch {seed} -- touch {seed}", "--separator"),
        ("--metric x -- no-such-program {seed}", "no-such-program"),
        ("--metric (x -- touch {seed}", "cannot use --metric"),
        ("--metric (a)(b) -- touch {seed}", "(?:"),
        ("--metric (?<=a)b -- touch {seed}", "look-arounds"),
        ("--metric x --seeds 0 -- touch {seed}", "--seeds takes"),
        ("--metric x --seeds 1-3,2 -- touch {seed}", "--seeds takes"),
        ("--metric x --seeds 1 -n 1 -- touch {seed}", "no spread"),
        ("--metric x --gap 0 -- touch {seed}", "--gap takes"),
    ],
)
def test_bad_usage_runs_nothing(nd, arguments, cause):
    assert cause in nd.run("noise", *arguments.split(), status=2).stderr
    assert list(nd.folder.iterdir()) == []


@pytest.mark.parametrize(
    "words, b",
    [
        ("-- env -- echo x {seed} -- env -- echo x 1{seed}", [13, 17, 18]),
        ("-- echo x {seed} -- -v", None),
        ("--separator vs -- env -- echo x {seed}", None),
        ("--separator vs -- env -- echo x {seed} vs nice -- echo x {seed}{seed}", [33, 77, 88]),
    ],
)
def test_commands_that_hold_two_dashes(nd, words, b):
    report = noise(nd, "--metric", "x", "--seeds", "3,7-8", "-n", "1", *words.split())
    assert values(report) == [3, 7, 8]
    assert (report["b"] and values(report, "b")) == b


def test_zero_variance(nd):
    def against(a, b):
        return noise(nd, *METRIC, "-n", "1", "--", *echo(f"accuracy {a}"), "--", *echo(f"accuracy {b}"))

    assert "zero variance" in against(0.5, 0.6)["error"]
    same, shifted = against("0.5$seed", "0.5$seed"), against("0.5$seed", "0.6$seed")
    assert (same["verdict"], same["difference"]["interval"]) == ("within-noise", [0, 0])
    assert (shifted["verdict"], shifted["difference"]["p"]) == ("different", None)


def test_runs_leave_files_as_they_were(nd):
    nd.write("checkpoint", "7")
    script = "echo accuracy $(cat checkpoint).{seed}; echo 9 >checkpoint; mkdir out{run}"
    assert values(noise(nd, *METRIC, "--seeds", "2", "--", "sh", "-c", script)) == [7, 7, 7.1, 7.1]
    assert {path.name: path.read_text() for path in nd.folder.iterdir()} == {"checkpoint": "7"}
    assert "--reset" in noise(nd, *METRIC, "--reset", "false", "--", "sh", "-c", script)["error"]


def test_an_interruption_leaves_no_child_and_tells_what_is_known(nd):
    os.mkfifo(nd.folder / "pipe")
    script = "echo accuracy 0.{seed}; [ {seed} != 2 ] || { setsid sleep 600 >pipe & wait; }"
    command = [NDBISECT, "noise", "--json", *METRIC, "--", "sh", "-c", script]
    with subprocess.Popen(command, cwd=nd.folder, stdout=subprocess.PIPE) as process:
        with open(nd.folder / "pipe") as held_by_child:
            process.send_signal(signal.SIGINT)
            assert held_by_child.read() == ""
        report = json.load(process.stdout)
    assert process.returncode == -signal.SIGINT
    assert "interrupted" in report["stopped"] and values(report) == [0, 0, 0.1]


def test_a_timeout_ends_the_run_in_progress(nd):
    report = noise(nd, *METRIC, "--timeout", "1", "--", "sleep", "60{seed}")
    assert (report["verdict"], report["runs"]) == ("inconclusive", 0) and "--timeout" in report["stopped"]
