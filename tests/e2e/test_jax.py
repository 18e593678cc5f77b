"""The JAX probe: what it records, the steps that it infers, causes, and replays."""

import functools
import json
import os
import shutil
import socket

import pytest
from conftest import interpreter
from harness import PROGRAMS

FOLDER = PROGRAMS / "jax_probe"
LONG = bool(os.environ.get("NDBISECT_TEST_LONG"))
CPU = {"JAX_PLATFORMS": "cpu", "KERAS_BACKEND": "jax"}
TWO_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
REPLAY = ("--replay", "train_step")


def line_of(program, mark):
    lines = (FOLDER / program).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))


@pytest.fixture(scope="module")
def nd(nd_module):
    shutil.copytree(FOLDER, nd_module.folder, dirs_exist_ok=True)
    return nd_module


@pytest.fixture(scope="module")
def python():
    return interpreter(os.environ.get("NDBISECT_TEST_JAX", "jax"))


@pytest.fixture(scope="module")
def train(nd, python):
    return functools.cache(lambda *flags, **env: nd.trace(python, "train.py", flags=flags, env=CPU | env))


@pytest.mark.parametrize("release", ["current", "old"])
def test_every_way_to_run_an_executable_is_recorded_and_unchanged(nd, python, release):
    python = python if release == "current" else interpreter("jax-old")
    traced = nd.trace(python, "-I", "kinds.py", env=CPU | TWO_DEVICES)
    if release == "current" or LONG:
        assert traced.stdout == nd.execute(python, "kinds.py", env=CPU | TWO_DEVICES).stdout
    shown = nd.show(traced, "--ops")
    assert (shown["problems"], shown["steps"], shown["uncovered"]) == ([], 0, 0)

    def digests(name):
        calls = [op for op in shown["records"] if op["op"] == name][:3]
        return [(op["inputs"][0]["digest"], op["outputs"][0]["digest"]) for op in calls]

    assert len(set(digests("jit(plain)"))) == 3
    pmap = "jit(_fun)" if release == "current" else "parallel computation"
    for name in "add", "ahead", "per_shard", "by_columns", "donating", "calling_back":
        assert digests(f"jit({name})") == digests("jit(plain)"), name
    assert digests(pmap) == digests("jit(plain)")
    taken = [op["op"] for op in shown["records"] if op["location"]["line"] == line_of("kinds.py", "taken")]
    assert taken[0] == "jit(donating)" and taken[-1] == "device_get"
    assert sum(op["op"] == "device_get" and op["location"]["line"] < 30 for op in shown["records"]) == 7


def test_a_replay_changes_neither_the_run_nor_the_verdict(nd, train):
    assert train(*REPLAY).stdout == train().stdout
    report = nd.diff(train(), train(*REPLAY))
    assert (report["verdict"], report["steps"]) == ("identical", 3)
    assert report["ops"]["a"] == report["ops"]["b"] == report["ops"]["matched"]
    products = nd.ops(train(*REPLAY), "--op", "dot_general", "--step", "0")
    assert [(op["layer"], op["phase"], op["location"]["line"]) for op in products[:3]] == [
        ("hidden", "forward", line_of("train.py", "hidden")),
        ("out", "forward", line_of("train.py", "out")),
        ("out", "backward", line_of("train.py", "out")),
    ]


def test_two_devices_are_traced_to_the_function_and_inferred_to_an_op(nd, train):
    two = train(*REPLAY, **TWO_DEVICES)
    report = nd.diff(train(), two)
    first = report["first"]
    assert (first["op"], first["step"], first["kind"]) == ("jit(train_step)", 0, "computed")
    assert (first["location"]["line"], first["replay"]) == (line_of("train.py", "called"), None)
    assert (report["cause"]["kind"], report["spread"]["weights_step"]) == ("world-size", 0)
    assert "`ndbisect trace --replay train_step --steps 1 -o replay-a -- " in report["fix"]["text"]

    first = nd.diff(train(*REPLAY), two)["first"]
    assert first["op"] == "jit(train_step)"
    assert first["replay"]["inferred"] and first["replay"]["reproduces"]
    assert first["replay"]["first"]["op"] == "dot_general"
    assert (
        "inferred from a replay: dot_general"
        in nd.run("diff", train(*REPLAY).path, two.path, status=1).stdout
    )


def test_another_seed_is_rng(nd, train):
    report = nd.diff(train(), train(FAULT="seed"))
    assert (report["cause"]["kind"], report["others"]) == ("rng", [])
    assert report["first"]["location"]["line"] == line_of("train.py", "seeded")
    assert "jax.random.key" in report["fix"]["text"]
    assert (report["spread"]["weights_step"], report["spread"]["loss_step"]) == (0, 0)


@pytest.mark.parametrize(
    ("change", "cause", "step"),
    [
        ({"FAULT": "constant"}, "input-data", 0),
        pytest.param({"FAULT": "data"}, "input-data", 1, marks=pytest.mark.long),
        pytest.param({"FAULT": "function"}, "code-change", 0, marks=pytest.mark.long),
        pytest.param({"JAX_DEFAULT_PRNG_IMPL": "rbg"}, "rng", 0, marks=pytest.mark.long),
        pytest.param({"JAX_THREEFRY_PARTITIONABLE": "0"}, "rng", 0, marks=pytest.mark.long),
        pytest.param(
            {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2"}, "algorithm-choice", 0, marks=pytest.mark.long
        ),
    ],
    ids=str,
)
def test_causes(nd, train, change, cause, step):
    report = nd.diff(train(), train(**change))
    assert (report["cause"]["kind"], report["first"]["step"]) == (cause, step)


@pytest.mark.parametrize(
    "style",
    [
        "optax",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("optax jit", "optax apart", "eager", "optax eager")
        ),
    ],
)
def test_steps_end_with_the_last_update(nd, train, style):
    ops = nd.ops(train(STYLE=style))
    assert nd.show(train(STYLE=style))["steps"] == 3
    assert [
        op["step"] for op in ops if op["op"] == "device_put" and op["outputs"][0]["shape"] == [64, 64]
    ] == [0, 1, 2]
    for step in range(3):
        written = [each for op in ops if op["step"] == step for each in op["outputs"]]
        assert {tuple(each["shape"]) for each in written if "weight" in each["flags"]} == {
            (64, 128),
            (128, 8),
        }


def test_keras(nd, python):
    seeded = nd.trace(python, "fit.py", "seeded", env=CPU)
    replayed = nd.trace(python, "fit.py", "seeded", env=CPU, flags=REPLAY if LONG else ())
    report = nd.diff(seeded, replayed)
    assert (report["verdict"], report["steps"]) == ("identical", 4)
    if LONG:
        assert any(op["layer"] == "hidden" for op in nd.ops(replayed, "--op", "dot_general"))
    report = nd.diff(seeded, nd.trace(python, "fit.py", env=CPU))
    assert (report["cause"]["kind"], report["spread"]["reach"]) == ("rng", "weights")


def test_a_release_that_lacks_a_name_switches_the_probe_off(nd, python):
    program = """
        import sys
        def hide(event, arguments):
            vars(sys.modules.get("jax._src.pjit", hide)).pop("_get_fastpath_data", None)
        sys.addaudithook(hide)
        import jax
        print(jax.device_put(1))
    """
    traced = nd.trace(python, nd.write("renamed.py", program), env=CPU)
    assert traced.stdout == "1\n" and "it has no jax._src.pjit._get_fastpath_data" in traced.stderr
    assert nd.diff(traced, traced)["verdict"] == "inconclusive"


def test_doctor(nd, python):
    checks = json.loads(nd.run("doctor", "--json", "--", python, status=None).stdout)["checks"]
    assert next(check for check in checks if check["name"] == "jax")["status"] == "ok"


@pytest.mark.long
def test_x64_is_precision(nd, python):
    program = nd.write("normal.py", "import jax; print(jax.random.normal(jax.random.key(0), (8,)).sum())")
    a, b = (nd.trace(python, program, env=CPU | {"JAX_ENABLE_X64": value}) for value in "01")
    report = nd.diff(a, b)
    assert report["cause"]["kind"] == "precision" and "jax_enable_x64" in report["fix"]["text"]


@pytest.mark.long
def test_a_difference_that_fusion_makes_is_not_reproduced(nd, python):
    program = """
        import jax, numpy as np
        x = np.random.default_rng(0).random(4096, np.float32)
        print(np.asarray(jax.jit(lambda x, y: x - x * y)(x, x[::-1])).sum())
    """
    a, b = (
        nd.trace(
            python,
            nd.write("fused.py", program),
            flags=("--replay", "<lambda>"),
            env=CPU | {"XLA_FLAGS": flags},
        )
        for flags in ("--xla_cpu_max_isa=AVX2", "--xla_cpu_max_isa=SSE4_2")
    )
    replay = nd.diff(a, b)["first"]["replay"]
    assert (replay["first"], replay["reproduces"]) == (None, False)
    assert "does not reproduce" in replay["text"]


@pytest.mark.long
def test_two_processes(nd, python):
    def run(**env):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            command = f"timeout -s KILL 120 {python} ranks.py {free.getsockname()[1]}"
        return nd.trace("sh", "-c", f"{command} 1 & {command} 0; wait", env=CPU | env)

    first = run()
    report = nd.diff(first, run())
    assert (report["verdict"], report["steps"], report["ops"]["uncovered"]) == ("identical", 3, 0)
    origin = nd.diff(first, run(FAULT="1,1"))["first"]
    assert (origin["rank"], origin["step"], origin["kind"]) == (1, 1, "entered")


@pytest.mark.long
def test_a_function_s_name_is_one_word_of_the_command_that_replays_it(nd, python):
    program = """
        import jax, numpy as np
        x = np.random.default_rng(0).random(4096, np.float32)
        f = lambda x, y: x - x * y
        f.__name__ = "a;b"
        print(np.asarray(jax.jit(f)(x, x[::-1])).sum())
    """
    a, b = (
        nd.trace(python, nd.write("named.py", program), env=CPU | {"XLA_FLAGS": f"--xla_cpu_max_isa={isa}"})
        for isa in ("AVX2", "SSE4_2")
    )
    assert "--replay 'a;b' " in nd.diff(a, b)["fix"]["text"]
