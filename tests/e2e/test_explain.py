"""explain: causes confirmed by experiment, fixes verified and priced, and reruns that stay within bounds."""

import json
import math
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from conftest import interpreter
from harness import NDBISECT, PROGRAMS
from native import compile_with

NOISE = {f"UNRELATED_{number}": "b" for number in range(12)}

STACKED = """
    import ctypes
    import numpy as np

    racy_sum = ctypes.CDLL("./arrival.so").racy_sum
    racy_sum.restype = ctypes.c_double
    weights = np.linspace(1, 2, 64).reshape(8, 8)
    words = {WORDS}("the quick brown fox jumps over a lazy dog and runs far away".split())
    lengths = np.array([float(len(word) * ord(word[0])) for word in words][:8])
    weights = weights + weights @ lengths
    noise = np.random.default_rng({SEED})
    weights = weights + weights @ noise.normal(size=8)
    total = racy_sum(weights.ctypes.data_as(ctypes.c_void_p), 64)
    print((weights @ np.full(8, total)).tobytes().hex())
"""

STACKED_TORCH = """
    import numpy as np
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(2)
    words = "the quick brown fox jumps over a lazy dog and runs far away".split()
    vocabulary = {word: number for number, word in enumerate(set(words))}
    ids = torch.tensor([vocabulary[word] for word in words])
    noise = np.random.default_rng()
    table = torch.nn.Parameter(torch.randn(100, 32))
    edges, scale = torch.randint(0, 100, (200000,)), torch.randn(200000, 32)
    optimizer = torch.optim.SGD([table], lr=0.1)
    for step in range(8):
        loss = torch.nn.functional.embedding(ids, table).pow(2).mul(torch.arange(13.0)[:, None]).mean()
        if step >= 2:
            loss = loss + (table * torch.from_numpy(noise.normal(size=(100, 32))).float()).mean()
        if step >= 4:
            loss = loss + (table[edges] * scale).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.fixture
def switches(nd):
    compile_with(nd, "cc", "-g", PROGRAMS / "explain" / "switches.c", "-o", "switches")
    return "./switches"


def explain(nd, a, b, *flags, **options):
    done = nd.run("explain", a.path, b.path, "--json", *flags, status=1, **options)
    return json.loads(done.stdout)


def origins(report):
    return [origin for origin in [report, *report["others"]] if origin["fix"]["verified"]]


def test_three_stacked_faults_come_from_one_check_and_their_fixes_hold(nd):
    python, env = interpreter("scipy"), {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    compile_with(
        nd, "cc", "-g", "-fopenmp", "-shared", "-fPIC", PROGRAMS / "explain/arrival.c", "-o", "arrival.so"
    )
    nd.write("stacked.py", STACKED.format(WORDS="set", SEED=""))
    report = json.loads(nd.run("check", "--json", "--", python, "stacked.py", env=env, status=1).stdout)
    causes = [(origin["cause"]["kind"], origin["cause"]["confidence"]) for origin in origins(report)]
    assert causes == [("input-data", "confirmed"), ("rng", "confirmed"), ("race", "confirmed")]
    assert report["repeatable"] and len(report["changes"]) == 3
    for change, words in zip(report["changes"], ["stacked.py:8", "stacked.py:10", "thread"], strict=True):
        assert words in change
    assert all(
        origin["fix"]["slowdown"] > 0 and not origin["fix"]["timing"]["traced"] for origin in origins(report)
    )

    nd.execute(
        "sh", "-c", report["pinned_command"], env=env | {"PATH": f"{NDBISECT.parent}:{os.environ['PATH']}"}
    )
    nd.write("stacked.py", STACKED.format(WORDS="sorted", SEED="0"))
    assert len({nd.execute(python, "stacked.py", env={"OMP_NUM_THREADS": "1"}).stdout for _ in range(3)}) == 1


@pytest.mark.long
def test_three_stacked_faults_in_pytorch(nd, torch_python):
    done = nd.run("check", "--json", "--", torch_python, nd.write("train.py", STACKED_TORCH), status=1)
    report = json.loads(done.stdout)
    assert [origin["cause"]["kind"] for origin in origins(report)] == ["input-data", "rng", "race"]
    assert report["repeatable"] and "use_deterministic_algorithms" in report["changes"][2]


def test_two_causes_that_enter_at_one_op_are_both_found(nd):
    program = """
        import random
        import numpy as np
        words = set("the quick brown fox jumps over a lazy dog and runs far away".split())
        values = np.array([ord(word[0]) * len(word) + random.random() for word in words])
        print(np.ones((4, 13)) @ (values * np.arange(13)))
    """
    done = nd.run("check", "--json", "--", interpreter("scipy"), nd.write("both.py", program), status=1)
    report = json.loads(done.stdout)
    assert sorted(origin["cause"]["kind"] for origin in origins(report)) == ["input-data", "rng"]
    assert report["repeatable"] and len(report["changes"]) == 2


def test_the_thread_count_is_picked_out_of_many_settings(nd):
    program = nd.write(
        "dot.py", "import numpy as np\nx = np.sin(np.arange(1e6))\nprint([x[i:] @ x[i:] for i in range(9)])"
    )
    a, b = (
        nd.trace(
            interpreter("scipy"),
            program,
            env={"OPENBLAS_NUM_THREADS": threads, "MKL_NUM_THREADS": threads} | more,
        )
        for threads, more in [("1", {}), ("2", NOISE)]
    )
    report = explain(nd, a, b)
    cause, fix, runs = report["cause"], report["fix"], report["fix"]["runs"]
    assert (cause["kind"], cause["confidence"]) == ("reduction-order", "confirmed")
    assert cause["settings"] == ["OPENBLAS_NUM_THREADS"]
    assert (fix["verified"], fix["applied"]) == (True, "OPENBLAS_NUM_THREADS=1")
    assert runs["unfixed_differing"] == runs["unfixed"]
    assert runs["luck"] == pytest.approx(1 / math.comb(runs["fixed"] + runs["unfixed"], runs["fixed"]))
    assert runs["luck"] < 0.01


@pytest.mark.parametrize("word", ["either", "both"])
def test_the_smallest_set_of_settings_may_have_two(nd, switches, word):
    a = nd.trace(switches, word)
    b = nd.trace(switches, word, env=NOISE | {"LEFT": "1.0078125", "RIGHT": "1"})
    report = explain(nd, a, b)
    assert sorted(report["cause"]["settings"]) == ["LEFT", "RIGHT"] and report["fix"]["verified"]
    assert report["cause"]["confidence"] != "confirmed"
    assert "1.0078125" not in json.dumps([report["cause"], report["fix"], report["changes"]])


def test_a_cause_that_nothing_removes_is_not_confirmed(nd, switches):
    report = json.loads(nd.run("check", "--json", "--", switches, "clock", status=1).stdout)
    assert report["cause"]["confidence"] != "confirmed" and not report["fix"]["verified"]
    assert "--pin entropy" in report["fix"]["tried"] and report["changes"] == []


def test_an_event_that_does_not_recur_verifies_no_fix(nd, switches):
    a = nd.trace(switches, "once")
    (nd.folder / "upset").touch()
    b = nd.trace(switches, "once")
    (nd.folder / "upset").unlink()
    report = explain(nd, a, b)
    assert report["cause"]["confidence"] != "confirmed" and report["fix"]["verified"] is None
    assert "did not recur" in report["cause"]["evidence"][-1]


@pytest.mark.parametrize("limit", [0, 3])
def test_max_runs_is_honoured(nd, switches, limit):
    a, b = (nd.trace(switches, "either", env={"LEFT": left}) for left in "01")
    report = explain(nd, a, b, "--max-runs", limit)
    assert report["reruns"] == limit and report["fix"]["verified"] is None
    assert any("--max-runs 3" in note for note in report["notes"]) == bool(limit)


def test_identical_traces_are_not_rerun(nd, switches):
    done = nd.run("explain", nd.trace(switches).path, nd.trace(switches).path, "--json")
    assert json.loads(done.stdout)["reruns"] == 0 and done.stderr == ""


def test_reruns_get_the_environment_and_folder_of_the_trace(nd, switches, tmp_path_factory):
    a, b = (nd.trace(switches, "either", env={"LEFT": left}) for left in "01")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    done = nd.execute(
        "sh",
        "-c",
        f'cd {elsewhere} && exec "$@"',
        "-",
        NDBISECT,
        "explain",
        a.path,
        b.path,
        env={"LEFT": "7"},
        status=1,
    )
    assert "will rerun `./switches either`" in done.stderr and str(nd.folder) in done.stderr
    assert "verified: with LEFT as in A" in done.stdout


def test_what_a_rerun_needs_is_private_and_outside_the_trace(nd, switches):
    state = {"XDG_STATE_HOME": str(nd.folder / "state")}
    trace = nd.trace(switches, env=state | {"API_TOKEN": "hunter2"})
    holders = [path for path in nd.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert [(path.parent.name, stat.S_IMODE(path.stat().st_mode)) for path in holders] == [("recipes", 0o600)]
    assert "hunter2" not in json.dumps(nd.show(trace))


@pytest.mark.parametrize("owner", ["another user", "anyone"])
def test_a_trace_of_someone_else_is_never_executed(nd, switches, owner):
    theirs = {"XDG_STATE_HOME": str(nd.folder / "theirs")}
    a, b = (nd.trace("sh", "-c", f"echo >> ran; {switches} clock", env=theirs) for _ in "ab")
    (nd.folder / "ran").unlink()
    for recipe in (nd.folder / "theirs").rglob("recipes/*"):
        recipe.chmod(0o666)
    report = explain(nd, a, b, "--yes", env=theirs if owner == "anyone" else {})
    assert not (nd.folder / "ran").exists() and report["reruns"] == 0
    assert report["first"]["step"] == 3 and "another user" in " ".join(report["notes"])


@pytest.mark.parametrize("ending", ["interrupt", "timeout"])
def test_an_early_end_leaves_no_child_and_prints_what_is_known(nd, switches, ending):
    os.mkfifo(nd.folder / "pids")
    reader = os.open(nd.folder / "pids", os.O_RDWR)
    a, b = (nd.trace(switches, "clock", "hang", env={"PIDS": "pids"}) for _ in "ab")
    (nd.folder / "hang").touch()
    argv = [NDBISECT, "explain", a.path, b.path, *(["--timeout", "2"] if ending == "timeout" else [])]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        with os.fdopen(reader) as pids:
            children = [int(pids.readline()) for _ in range(2)]
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        report = process.communicate()[0]
    assert process.returncode == (1 if ending == "timeout" else -signal.SIGINT)
    assert "diverge at step 3" in report and ending in report
    assert not any(Path(f"/proc/{pid}").exists() for pid in children)
