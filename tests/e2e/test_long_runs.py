"""Less detail, windows and filters: what is recorded, what a verdict claims, and how explain narrows."""

import json

import pytest
from conftest import interpreter, program
from faults import TORCH_TRAINING
from forks import Forks
from harness import LIBRARY, NDBISECT, PROGRAMS
from native import compile_with

SOURCES = PROGRAMS / "long_runs"
STEP = "--detail", "step"
FAULT = {"FAULT": "1"}


@pytest.fixture(scope="module")
def descent(nd_module):
    compile_with(nd_module, "cc", "-g", SOURCES / "descent.c", "-lblas", "-o", "descent")
    return nd_module.folder / "descent"


def explain(nd, a, b, *flags):
    return json.loads(nd.run("explain", a.path, b.path, "--json", "-o", "lab", *flags, status=1).stdout)


def cautions(report):
    return " ".join(report["notes"])


def text(nd, a, b, *flags):
    return " ".join(nd.run("diff", a.path, b.path, *flags, status=None).stdout.split())


def test_steps_are_compared_by_their_digests(nd, descent):
    a, same, b = (nd.trace(descent, flags=STEP, env=env) for env in ({}, {}, FAULT))
    assert [op["op"] for op in nd.ops(a)] == ["ndbisect_record"] * 10
    assert nd.show(a)["extent"]["detail"] == "step"
    assert nd.diff(a, same)["verdict"] == "identical"
    assert "identical in what was recorded" in text(nd, a, same)
    assert "only the recorded arrays, of each step" in text(nd, a, same)
    report = nd.diff(a, b)
    assert (report["first"]["step"], report["cause"]["kind"]) == (6, "unknown")
    assert nd.diff(a, nd.trace(descent, 8, flags=STEP))["first"]["kind"] == "structure"
    assert "could not" not in nd.run("diff", a.path, b.path, "--html", "page.html", status=1).stderr


def test_every_nth_step(nd, descent):
    a, b = (nd.trace(descent, flags=[*STEP, "--every", 5], env=env) for env in ({}, FAULT))
    assert [op["step"] for op in nd.ops(a)] == [4, 9]
    assert nd.diff(a, b)["first"]["step"] == 9
    assert "window --window 4-10 --steps 11" in text(nd, a, b)
    assert explain(nd, a, b, "--max-runs", 2)["first"]["step"] == 6


@pytest.mark.parametrize(
    ("left", "right", "words"),
    [
        (STEP, [], "digests of steps cannot be compared with ops"),
        (STEP, [*STEP, "--every", 2], "different parts"),
        (["--ops", "gemv"], [], "different parts"),
        (["--window", "1-2"], ["--window", "3-"], "no step in common"),
        (["--window", "50-"], ["--window", "50-"], "nothing was recorded with --window 50-"),
    ],
)
def test_traces_that_cannot_be_compared(nd, descent, left, right, words):
    report = nd.diff(nd.trace(descent, flags=left), nd.trace(descent, flags=right))
    assert report["verdict"] == "inconclusive"
    assert words in " ".join(report["reasons"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--detail", "all"], "op, outputs or step"),
        (["--every", 3], "--every needs --detail"),
        (["--window", "9-3"], "range of steps"),
        (["--window", "-3"], "range of steps"),
        (["--window", 5, "--steps", 5], "before the window"),
        (["--ranks", "0,"], "list of ranks"),
        (["--ops", "a,,b"], "texts or globs"),
        ([*STEP, "--layers", "a"], "need --detail"),
        (["--max-size", "big"], "--max-size"),
    ],
)
def test_bad_settings(nd, flags, words):
    assert words in nd.trace("true", flags=flags, status=125).stderr


def test_variables_without_the_launcher(nd, descent):
    env = {"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "bare"}
    assert "NDBISECT_WINDOW takes" in nd.execute(descent, env=env | {"NDBISECT_WINDOW": "x"}).stderr
    nd.execute(descent, env=env | {"NDBISECT_WINDOW": "3", "NDBISECT_OPS": "*axpy"})
    records = json.loads(nd.run("show", "bare", "--ops", "--json").stdout)["records"]
    assert [(op["step"], op["op"]) for op in records] == [(3, "cblas_daxpy")]


def test_a_window_claims_only_its_steps(nd, descent):
    whole = nd.trace(descent)
    before, around, after = (
        nd.trace(descent, flags=["--window", steps], env=FAULT) for steps in ("2-4", "5-7", "8-")
    )
    assert {op["step"] for op in nd.ops(before)} == {2, 3, 4}
    assert "identical in what was recorded: 9 ops in 3 steps from step 2" in text(nd, whole, before)
    first = nd.diff(whole, around)["first"]
    assert (first["op"], first["step"]) == ("cblas_dgemv", 6)
    cause = nd.diff(whole, after)["cause"]
    assert cause["kind"] == "unknown"
    assert "before the window" in cause["evidence"][0]


def test_a_filter_does_not_blame_the_first_reader(nd, descent):
    a, b = (nd.trace(descent, flags=["--ops", "axpy"], env=env) for env in ({}, FAULT))
    assert "left out" in nd.diff(a, b)["cause"]["evidence"][0]
    done = nd.run("explain", a.path, b.path, status=1)
    assert "spread   not known" in done.stdout and "will rerun" not in done.stderr


def test_ranks(nd, descent):
    def job(faulty):
        script = f"for r in 0 1 2; do RANK=$r WORLD_SIZE=3 FAULT=$((r == {faulty})) {descent}; done"
        return nd.trace("sh", "-c", script, flags=["--ranks", "1-"])

    a = job(9)
    assert {op["rank"] for op in nd.ops(a)} == {1, 2}
    assert "on ranks 1-" in text(nd, a, job(0))
    assert nd.diff(a, job(0))["verdict"] == "identical"
    assert nd.diff(a, job(2))["first"]["rank"] == 2


@pytest.mark.parametrize(
    "job",
    [
        "export WORLD_SIZE=2; RANK=0 {0} & sleep 0.5; RANK=1 {0}",
        "RANK=0 {0} & RANK=1 sh -c 'sleep 0.5; {0}'",
    ],
    ids=["not yet started", "no world size"],
)
def test_steps_wait_for_a_late_rank(nd, descent, job):
    trace = nd.trace("sh", "-c", job.format(f'sh -c "{descent}; sleep 1000"'), flags=["--steps", 3])
    shown = nd.show(trace)
    assert ([process["steps"] for process in shown["processes"]], shown["problems"]) == ([3, 3], [])


@pytest.mark.long
def test_steps_give_up_on_a_rank_that_never_comes(nd, descent):
    trace = nd.trace("sh", "-c", f"WORLD_SIZE=2 RANK=0 {descent}; sleep 1000", flags=["--steps", 3])
    problems = " ".join(nd.show(trace)["problems"])
    assert "waiting for rank 1" in trace.stderr
    assert "stopped the job before that rank" in problems and "container" not in problems


def test_a_cap_on_the_size(nd, descent):
    flags = "--max-size", "400K", "--steps", 20000
    a, same, early = (nd.trace(descent, 10**9, flags=flags, env=env) for env in ({}, {}, FAULT))
    assert "--max-size" in a.stderr
    assert sum(file.stat().st_size for file in a.path.iterdir()) < 800 << 10
    assert "reached its --max-size" in nd.diff(a, same)["reasons"][0]
    assert nd.diff(a, same, "--steps", "20")["verdict"] == "identical"
    assert nd.diff(a, early)["first"]["step"] == 6


def test_explain_names_a_late_op_in_two_reruns(nd, descent):
    a, b = (nd.trace(descent, 10000, flags=STEP, env={"FROM": "9000", "FAULT": fault}) for fault in "01")
    report = explain(nd, a, b)
    assert (report["first"]["op"], report["first"]["step"]) == ("cblas_dgemv", 9000)
    assert "add --max-runs 100" in cautions(report) and "varies" not in cautions(report)
    assert report["reruns"] == 2
    assert report["ops"]["a"] == 9


@pytest.mark.parametrize("flags", [STEP, []], ids=["step", "op"])
def test_experiments_on_a_late_origin_record_a_window(nd, descent, flags):
    log = f'echo "$NDBISECT_WINDOW" >> {nd.folder}/.cache/windows; exec {descent} 300'
    (nd.folder / ".cache").mkdir()
    a, b = (nd.trace("sh", "-c", log, flags=flags, env={"FROM": "200", "FAULT": fault}) for fault in "01")
    report = explain(nd, a, b, "--max-runs", 100)
    assert (report["first"]["step"], report["fix"]["verified"]) == (200, True)
    assert "FAULT" in report["fix"]["text"]
    assert not report["fix"]["timing"]["traced"]
    assert (nd.folder / ".cache/windows").read_text().count("199-201") >= 3


@pytest.mark.parametrize("moved", [195, 205])
def test_the_window_widens_when_a_difference_moves(nd, descent, moved):
    start = nd.folder / ".cache/start"
    start.parent.mkdir()
    start.write_text("200")
    command = "sh", "-c", f"FROM=$(cat {start}) {descent} 300"
    a, b = (nd.trace(*command, flags=STEP, env={"FAULT": fault}) for fault in "01")
    start.write_text(str(moved))
    report = explain(nd, a, b)
    assert (report["first"]["step"], report["reruns"]) == (moved, 4)
    assert "varies from run to run" in cautions(report)


@pytest.mark.parametrize("every", [1, 8])
def test_reruns_that_do_not_reproduce_their_traces_name_no_op(nd, descent, every):
    rate = nd.folder / ".cache/rate"
    rate.parent.mkdir()
    rate.write_text("1")
    command = "sh", "-c", f"RATE=$(cat {rate}) FROM=200 {descent} 300"
    a, b = (nd.trace(*command, flags=[*STEP, "--every", every], env={"FAULT": fault}) for fault in "01")
    rate.write_text("2")
    report = explain(nd, a, b, "--max-runs", 100)
    assert (report["first"]["op"], report["reruns"]) == ("ndbisect_record", 2)
    assert "before the origin, by step 199, so it does not count" in cautions(report)


def test_check_takes_a_detail(nd, descent):
    report = json.loads(nd.run("check", *STEP, "--json", "--", descent).stdout)
    assert (report["verdict"], report["extent"]["detail"]) == ("identical", "step")


@pytest.mark.parametrize("flags", [STEP, []], ids=["step", "op"])
def test_against_stops_at_a_difference(nd, descent, flags):
    good = nd.trace(descent, flags=flags)
    against = "trace", "--against", good.path
    env = {"TMPDIR": str(nd.folder)}
    same = nd.run(*against, "--", descent, env=env)
    assert (same.stdout, list(nd.folder.glob("ndbisect-*"))) == ("", [])
    assert "identical" in same.stderr
    done = nd.run(*against, "--", "sh", "-c", f"{descent}; exec sleep 1000", env=env | FAULT, status=1)
    assert "stopped the command" in done.stderr
    assert "diverge at step 6" in done.stderr
    assert bool(list(nd.folder.glob("ndbisect-*/rerun1/capture/*/*.npy"))) == (not flags)


def test_against_skips_what_it_cannot_judge(nd, descent):
    good = nd.trace(descent, 10**9, flags=["--steps", 5])
    against = "trace", "--against", good.path
    env = {"TMPDIR": str(nd.folder)}
    nd.run(*against, "--", descent, 10**9, env=env | FAULT)
    nd.run(*against, "--", "false", env=env, status=125)
    nd.run(*against, "--", "./absent", env=env, status=125)
    nd.run("trace", "--against", "nowhere", "--", descent, env=env, status=125)


@pytest.mark.parametrize("flags", [STEP, []], ids=["step", "op"])
def test_a_resumed_run(nd, descent, flags):
    original = nd.trace(descent, flags=flags, env={"SAVE": "4"})
    faithful, faulty = (nd.trace(descent, flags=flags, env={"RESUME": "4", "FAULT": fault}) for fault in "01")
    for pair in (original, faithful), (faithful, original):
        report = nd.diff(*pair, "--resumed")
        assert (report["verdict"], report["extent"]["first_step"]) == ("identical", 4)
    assert "A resumed at step 4 of B" in text(nd, faithful, original, "--resumed")
    unasked = nd.diff(original, faithful)
    assert unasked["first"]["step"] == 0 and "step 4 of run A" in unasked["first_words"][-1]
    assert nd.diff(original, faithful, "--resumed-at", "0")["first"]["step"] == 0
    report = explain(nd, original, faulty, "--resumed")
    assert (report["first"]["step"], report["reruns"]) == (6, 0)
    assert nd.diff(original, faulty, "--resumed")["first"]["step"] == 6
    assert nd.diff(original, faithful, "--resumed-at", "3")["first"]["step"] == 3
    stranger = nd.trace(descent, flags=flags, env=FAULT | {"FROM": "0"})
    assert "--resumed-at" in nd.diff(original, stranger, "--resumed")["error"]


def test_git_bisect_finds_the_commit(nd, descent):
    git = program("git", "tests"), "-c", "user.name=Tester", "-c", "user.email=tester@example.org"
    nd.execute(*git, "init")
    for number in range(6):
        nd.write("run.sh", f"FAULT={int(number >= 4)} exec {descent} # {number}" if number != 2 else "exit 3")
        nd.execute(*git, "add", "run.sh")
        nd.execute(*git, "commit", "-m", f"change {number}")
        if number == 0:
            good = nd.trace("sh", "run.sh")
    nd.execute(*git, "bisect", "start", "HEAD", "HEAD~5")
    against = NDBISECT, "trace", "--against", good.path, "--", "sh", "run.sh"
    nd.execute(*git, "bisect", "run", *against, env={"TMPDIR": str(nd.folder)})
    assert nd.execute(*git, "log", "-1", "--format=%s", "refs/bisect/bad").stdout == "change 4\n"


@pytest.fixture(params=["torch-old", pytest.param("torch", marks=pytest.mark.long)])
def train(request):
    return interpreter(request.param), SOURCES / "train.py"


def test_pytorch_steps(nd, train):
    a, b = (nd.trace(*train, flags=STEP, env={"FAULT": fault}) for fault in ("", "memory"))
    assert [(op["op"], len(op["inputs"])) for op in nd.ops(a, "--step", "3")] == [
        ("ndbisect::batch", 1),
        ("ndbisect::loss", 1),
        ("ndbisect::weights", 5),
    ]
    assert nd.diff(a, b)["first"]["op"] == "ndbisect::loss"
    report = explain(nd, a, b, "--max-runs", 2)
    first = report["first"]
    assert "varies" not in cautions(report)
    assert (first["op"], first["step"], report["cause"]["kind"]) == ("aten::tanh", 5, "corruption")


def test_outputs_find_the_origins_that_ops_do(nd, train):
    def origin(report):
        first = report["first"] or {}
        return [report["verdict"], (report["cause"] or {}).get("kind")] + [
            first.get(key) for key in ("op", "step", "location", "kind")
        ]

    faults = "none log data numpy draw autocast argument rows op gradient weight memory".split()
    with Forks(nd, train[0], TORCH_TRAINING) as forks:
        ops, outputs = (
            {fault: forks.trace(SOURCES / "faults.py", fault, flags=["--detail", detail]) for fault in faults}
            for detail in ("op", "outputs")
        )
    assert nd.diff(ops["none"], outputs["none"])["verdict"] == "identical"
    for fault in faults[1:]:
        assert outputs[fault].stdout == ops[fault].stdout
        expected, found = (origin(nd.diff(runs["none"], runs[fault])) for runs in (ops, outputs))
        assert (expected[0] == "identical") == (fault == "log")
        if fault == "memory":
            assert (expected[1], found[2:]) == ("corruption", [*expected[2:-1], "computed"])
        else:
            assert found == expected, fault


def test_a_run_that_found_a_checkpoint_says_so_first(nd, train):
    with Forks(nd, train[0], TORCH_TRAINING) as forks:
        a, b = (forks.trace(SOURCES / "resume.py", *parts) for parts in ([], ["optimizer"]))
    unasked, asked = nd.diff(a, b), nd.diff(a, b, "--resumed")
    assert (unasked["verdict"], unasked["resumed"]) == ("identical", {"run": "b", "step": 5, "assumed": True})
    assert "by accident" in unasked["first_words"][-1]
    assert (asked["resumed"]["assumed"], asked["first_words"]) == (False, [])
    report = text(nd, b, a)
    assert report.startswith("Run A began with the weights that run B had after 5 steps")
    assert "identical from where A resumed" in report
    assert nd.diff(a, b, "--resumed-at", "0")["verdict"] == "diverged"


@pytest.mark.long
def test_explain_finds_the_corruption_that_outputs_hid(nd, train):
    a, b = (nd.trace(*train, flags=["--detail", "outputs"], env={"FAULT": fault}) for fault in ("", "memory"))
    assert explain(nd, a, b, "--max-runs", 2)["cause"]["kind"] == "corruption"


@pytest.mark.long
def test_against_stops_pytorch_and_captures_the_op(nd, train):
    good = nd.trace(*train)
    command = "sh", "-c", f"{train[0]} {train[1]} && exec sleep 1000"
    env = {"TMPDIR": str(nd.folder), "FAULT": "memory"}
    done = nd.run("trace", "--against", good.path, "--", *command, env=env, status=1)
    assert "stopped the command" in done.stderr and "diverge at step 5" in done.stderr
    assert list(nd.folder.glob("ndbisect-*/rerun1/capture/*/*.npy"))


@pytest.mark.long
def test_pytorch_layers_in_a_window(nd, train):
    ops = nd.ops(nd.trace(*train, flags=["--layers", "model.2", "--window", "2-3"]))
    assert {(op["step"], op["layer"]) for op in ops} == {(2, "model.2"), (3, "model.2")}
    assert {op["phase"] for op in ops} == {"forward", "backward"}


@pytest.mark.long
def test_pytorch_resumed(nd, train):
    command = train[0], SOURCES / "resume.py"
    digests = [nd.trace(*command, *parts, flags=STEP) for parts in ([], ["model"])]
    assert nd.diff(*digests)["first"]["step"] == 5
    original = nd.trace(*command)
    assert nd.diff(original, nd.trace(*command, "optimizer"))["verdict"] == "identical"
    report = nd.diff(original, nd.trace(*command, "model"))
    first = report["first"]
    assert (first["step"], first["phase"], report["cause"]["kind"]) == (5, "optimizer", "state")
