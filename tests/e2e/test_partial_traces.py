"""Where a partial trace stops short, the report claims no more than it holds, and says how to go on."""

import json
import shlex
import sys

import pytest
from conftest import interpreter
from faults import TORCH_TRAINING
from forks import Forks
from harness import BUILD, LIBRARY
from test_long_runs import FAULT, SOURCES, STEP, descent, explain, text  # noqa: F401

# ruff: noqa: F811
EVERY = *STEP, "--every", 4


def test_steps_after_the_last_digest_are_not_claimed(nd, descent):
    a, late = (nd.trace(descent, flags=EVERY, env={"FROM": "9", "FAULT": fault}) for fault in "01")
    assert "in the first 8 steps" in text(nd, a, late)
    assert "nothing from step 8 to the end" in nd.diff(a, late)["compared"]
    longer = nd.trace(descent, 11, flags=EVERY)
    assert "A makes 10 updates and run B 11" in nd.diff(a, longer)["reasons"][0]
    assert nd.diff(a, longer, "--steps", "8")["verdict"] == "identical"
    assert nd.diff(a, nd.trace(descent, 10**9, flags=[*EVERY, "--steps", 9]))["verdict"] == "identical"
    assert "A makes 10 updates and run B 12" in text(nd, a, nd.trace(descent, 12, flags=EVERY))


@pytest.mark.parametrize("form", ["launcher", "preload"])
def test_a_plan_leads_from_the_step_to_the_elements(nd, descent, form):
    a, b = (nd.trace("env", f"FAULT={fault}", descent, flags=EVERY) for fault in "01")
    assert "may have parted from step 4 on" in text(nd, a, b)
    assert "--window 3-8 --steps 9" in text(nd, a, b)
    traces = a.path, b.path
    for _ in range(2):
        plan = json.loads(nd.run("explain", "--plan", "--json", *traces, status=1).stdout)["plan"]
        for side in "ab":
            assert "3-8" in plan[side][form]
            nd.execute("sh", "-c", f"PATH={shlex.quote(str(BUILD))}:$PATH; {plan[side][form]}")
        traces = plan["compare"].split()[2:]
    first = json.loads(nd.run("diff", "--json", *traces, status=1).stdout)["first"]
    assert (first["op"], first["step"], bool(first["measurement"])) == ("cblas_dgemv", 6, True)


def test_a_near_origin_is_recorded_from_the_start(nd, descent):
    a, b = (nd.trace(descent, flags=STEP, env=env) for env in ({}, FAULT))
    report = explain(nd, a, b, "--max-runs", 2)
    assert (report["extent"]["first_step"], report["first"]["agreeing_before"]) == (0, 18)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--window", "50-"], "ended before the first step"),
        ([*STEP, "--every", 50], "ended before the first step"),
        (["--ops", "absent"], "show --ops"),
        (["--ranks", "3"], "RANK"),
    ],
)
def test_an_empty_trace_is_explained_at_once(nd, descent, flags, words):
    assert words in nd.trace(descent, flags=flags).stderr


@pytest.mark.parametrize("flags", [["--steps", 2], ["--window", "2-3"]])
def test_a_program_without_steps_is_told_so(nd, flags):
    trace = nd.trace(sys.executable, "-c", "import ndbisect; ndbisect.record('x', 1)", flags=flags)
    assert "ndbisect_step" in trace.stderr


def test_capped_traces_say_how_far_they_can_be_compared(nd, descent):
    a, b = (nd.trace(descent, 8000, flags=["--max-size", size]) for size in ("300K", "1G"))
    command = text(nd, a, b).split("to compare just those: ndbisect ")[1]
    nd.run(*command.split()[:5])
    assert "8,000 steps" not in text(nd, nd.trace(descent, 8000, flags=["--max-size", "1K"]), b)


@pytest.mark.parametrize("flags", [STEP, []], ids=["step", "op"])
def test_a_run_that_ended_at_the_checkpoint_shows_nothing(nd, descent, flags):
    nd.execute(descent, env={"SAVE": "4"})
    short, resumed = nd.trace(descent, 4, flags=flags), nd.trace(descent, flags=flags, env={"RESUME": "4"})
    report = nd.diff(short, resumed, "--resumed-at", "4")
    assert report["verdict"] == "inconclusive" and "no step in common" in report["reasons"][0]
    assert "past the checkpoint" in nd.diff(short, resumed, "--resumed")["error"]


def test_a_resumed_run_gets_no_plan_with_the_wrong_steps(nd, descent):
    a, b = nd.trace(descent, env={"SAVE": "4"}), nd.trace(descent, env=FAULT | {"RESUME": "4"})
    assert "resumed" in explain(nd, a, b, "--resumed", "--plan")["plan"]["obstacle"]


def test_against_says_what_would_mislead(nd, descent):
    good = nd.trace(descent, flags=["--pin", "entropy"], env={"SAVE": "4"})
    against = "trace", "--against", good.path, "--max-runs", 0
    env = {"TMPDIR": str(nd.folder)}
    refused = nd.run(*against, *STEP, "--", "echo", "ran", env=env, status=125)
    assert "cannot be compared" in refused.stderr and refused.stdout == ""
    stale = nd.run(*against, "--", descent, env=env | {"RESUME": "4"}, status=1).stderr
    assert "may have found a checkpoint" in stale and "recorded with --pin entropy" in stale


def test_against_has_a_variable(nd, descent):
    env = {"NDBISECT_AGAINST": str(nd.trace(descent).path), "TMPDIR": str(nd.folder)}
    assert "identical" in nd.run("trace", descent, env=env).stderr
    nd.run("trace", "--max-runs", 0, descent, env=env | {"FAULT": "1"}, status=1)
    assert "NDBISECT_AGAINST" not in nd.run("check", descent, env=env).stderr
    env |= {"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "by-hand"}
    assert nd.execute("sh", "-c", f"{descent}; {descent}", env=env).stderr.count("`ndbisect diff`") == 1


def test_against_names_a_directory_that_went_away(nd, descent):
    against = "trace", "--against", nd.trace(descent).path, "-o", "gone"
    errors = nd.run(*against, "sh", "-c", f"{descent}; rm -r gone", status=125).stderr
    assert "incomplete" in errors and "container" not in errors


def test_a_rank_that_the_launcher_forestalled_is_not_put_down_to_a_container(nd, descent):
    good = nd.trace("sh", "-c", f"export WORLD_SIZE=2; RANK=0 {descent}; RANK=1 {descent}")
    job = f"WORLD_SIZE=2 RANK=0 FAULT=1 {descent}; exec sleep 1000"
    done = nd.run("trace", "--against", good.path, "--max-runs", 0, "-o", "new", "sh", "-c", job, status=1)
    assert "stopped the job before that rank" in done.stderr and "container" not in done.stderr


def test_a_rank_that_never_trains_does_not_hold_the_job(nd, descent):
    idle = nd.write("idle.py", "import ndbisect, time; ndbisect.record('x', 1); time.sleep(1000)")
    job = f"export WORLD_SIZE=2; RANK=0 {descent}; RANK=1 {sys.executable} {idle}"
    trace = nd.trace("sh", "-c", job, flags=["--steps", 3])
    assert "rank 1 of A had made no step" in nd.diff(trace, trace)["notes"][0]


@pytest.fixture
def forks(nd):
    with Forks(nd, interpreter("torch-old"), TORCH_TRAINING) as forks:
        yield forks


def test_weights_that_rest_as_a_window_opens_are_not_blamed(nd, forks):
    a, b = (forks.trace(SOURCES / "rivals.py", fault, flags=["--window", "5-"]) for fault in (-1, 4))
    report = nd.diff(a, b)
    assert (report["first"]["step"], report["cause"]["kind"]) == (6, "unknown")
    assert "before the window" in report["cause"]["evidence"][0]


@pytest.mark.long
def test_a_schedule_that_was_not_restored_is_state(nd, forks):
    a, b = (forks.trace(SOURCES / "rivals.py", *words) for words in ([7], [-1, "resume"]))
    report = nd.diff(a, b, "--resumed")
    assert (report["first"]["step"], report["cause"]["kind"]) == (7, "state")


@pytest.mark.long
def test_a_difference_that_the_digests_show_late_is_not_said_to_vary(nd):
    script = """
        import sys, torch
        weight = torch.ones(4, requires_grad=True)
        optimizer, scale = torch.optim.SGD([weight], lr=0.1), torch.ones(4)
        for step in range(8):
            scale = scale * (float(sys.argv[1]) if step == 1 else 1.0)
            (weight * scale if step > 4 else weight).sum().backward()
            optimizer.step()
    """
    a, b = (nd.trace(interpreter("torch-old"), nd.write("late.py", script), x, flags=STEP) for x in (1, 2))
    report = explain(nd, a, b, "--max-runs", 2)
    assert (nd.diff(a, b)["first"]["step"], report["first"]["step"]) == (5, 1)
    assert "varies" not in " ".join(report["notes"])


@pytest.mark.long
def test_digests_of_a_program_that_updates_by_hand(nd, forks):
    a, b = (forks.trace(SOURCES / "rivals.py", fault, "by-hand", flags=STEP) for fault in (-1, 4))
    report = text(nd, a, b)
    assert "after 7 identical ops" in report and "they have no steps" in report
    assert "not the weights" not in report and "each step" not in report


def test_digests_cover_buffers_and_every_optimizer(nd, forks):
    a, rate, momentum, *harmless = (
        forks.trace(SOURCES / "norms.py", fault, flags=[*STEP, "--every", "4"])
        for fault in ("none", "rate", "momentum", "scratch", "variable")
    )
    for run, op in (rate, "ndbisect::other_weights"), (momentum, "ndbisect::buffers"):
        first = nd.diff(a, run)["first"]
        assert (first["op"], first["step"]) == (op, 7)
    assert "spread the weights in step 7" in text(nd, a, rate)
    for run in harmless:
        report = text(nd, a, run)
        assert "identical" in report and "the weights and the buffers" in report and "evaluation" in report


@pytest.mark.long
def test_explain_finds_what_changed_only_a_statistic(nd):
    command = interpreter("torch-old"), SOURCES / "norms.py"
    a, b = (nd.trace(*command, fault, flags=EVERY) for fault in ("none", "momentum"))
    first = explain(nd, a, b, "--max-runs", 2)["first"]
    assert (first["op"], first["step"]) == ("aten::native_batch_norm", 4)


@pytest.mark.long
def test_explain_goes_back_to_where_the_workers_began(nd):
    script = """
        import sys, torch
        torch.manual_seed(0)
        def collate(items):
            return torch.full([4], items[0] + 0.5) * (float(sys.argv[1]) if epoch * items[0] == 50 else 0.3)
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for epoch in range(2):
            for batch in torch.utils.data.DataLoader(range(60), collate_fn=collate, num_workers=1):
                (weight * batch).sum().backward()
                optimizer.step()
    """
    a, b = (nd.trace(interpreter("torch-old"), nd.write("load.py", script), x, flags=STEP) for x in (3, 4))
    report = explain(nd, a, b)
    assert (report["first"]["step"], report["first"]["location"]["line"], report["reruns"]) == (110, 4, 4)
    assert "steps 60 to 111" in report["compared"]


@pytest.mark.long
def test_pieces_of_a_step_are_not_blamed_for_differing_from_each_other(nd, forks):
    report = nd.diff(*(forks.trace(SOURCES / "pieces.py", *words) for words in ([], ["other"])))
    assert (report["first"]["op"], report["others"]) == ("aten::full", [])
