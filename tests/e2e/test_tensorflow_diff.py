"""What diff makes of TensorFlow programs that agree, and of ones with a planted difference."""

import pytest
from conftest import interpreter
from forks import Forks
from harness import PROGRAMS

PLANTED = PROGRAMS / "tensorflow_planted.py"
WORKERS = PROGRAMS / "tensorflow_workers.py"
BASELINE = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "4", "TF_ENABLE_ONEDNN_OPTS": "1"}


def line_of(program, comment):
    (number,) = [
        n for n, text in enumerate(program.read_text().splitlines(), 1) if text.endswith(f"# {comment}")
    ]
    return number


def result(trace):
    return trace.stdout.splitlines()[-1]


@pytest.mark.parametrize("environment", ["tensorflow", "tensorflow-old"])
@pytest.mark.long("old")
def test_seeded_programs_are_identical(nd, environment):
    command = interpreter(environment), PROGRAMS / "tensorflow_models.py"
    a, b = (nd.trace(*command, env={"TF_XLA_FLAGS": "--tf_xla_cpu_global_jit"}) for _ in range(2))
    assert result(a) == result(b)
    report = nd.diff(a, b)
    assert (report["verdict"], report["ops"]["uncovered"]) == ("identical", 0), report
    assert {"_XlaRun", "CollectiveReduceV2", "LookupTableFindV2"} <= {op["op"] for op in nd.ops(a)}


@pytest.fixture(scope="module")
def plant(nd_module, tensorflow_python):
    """Compares a run that has these variables with one that has not."""

    def compare(**variables):
        if "PLANT" in variables:
            trace = forks.trace(PLANTED, env=BASELINE, variables=variables)
        else:
            trace = nd_module.trace(tensorflow_python, PLANTED, env=BASELINE | variables)
        report = nd_module.diff(baseline, trace)
        if trace.stdout == baseline.stdout and "PLANT" not in variables:
            pytest.skip("this setting changes no bits on this CPU")
        assert report["verdict"] == "diverged"
        return report["first"], report["cause"]["kind"]

    with Forks(nd_module, tensorflow_python, "tensorflow keras") as forks:
        baseline = forks.trace(PLANTED, env=BASELINE)
        yield compare


@pytest.mark.parametrize(
    ("name", "op", "comment", "cause"),
    [
        ("pixel", "AddV2", "augment", "input-data"),
        ("noise", "RandomStandardNormal", "augment", "rng"),
        ("dropout", "Cast", "dropout", "rng"),
        ("order", "Tensor.numpy", "order", "input-data"),
    ],
)
def test_other_data_or_seed(plant, name, op, comment, cause):
    first, found = plant(PLANT=name)
    assert (first["op"], first["location"]["line"], found) == (op, line_of(PLANTED, comment), cause)
    assert first["kind"] == "entered"


def test_other_thread_count(plant):
    first, cause = plant(TF_NUM_INTRAOP_THREADS="4")
    assert (first["kind"], first["step"], cause) == ("computed", 0, "reduction-order")
    assert "Conv2DBackpropFilter" in first["op"] or "MatMul" in first["op"]
    assert first["layer"] in ("net/conv", "net/logits")


def test_other_backend(plant):
    first, cause = plant(TF_ENABLE_ONEDNN_OPTS="0")
    assert (first["kind"], first["step"], cause) == ("computed", 0, "algorithm-choice")
    assert first["op"].startswith("_Mkl") and first["layer"] in ("net/conv", "net/logits")


@pytest.fixture(scope="module")
def workers(nd_module, tensorflow_python):
    return nd_module.trace(tensorflow_python, WORKERS)


def test_workers_are_ranks(nd_module, workers):
    sums = [op for op in nd_module.ops(workers) if op["op"] == "CollectiveReduceV2"]
    assert sorted((op["step"], op["rank"]) for op in sums) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert len({op["inputs"][0]["digest"] for op in sums}) == 4
    assert len({op["outputs"][0]["digest"] for op in sums}) == 2
    processes = nd_module.show(workers)["processes"]
    assert [process["notes"]["process.world_size"] for process in processes] == ["2", "2"]


@pytest.mark.long
def test_workers_repeat(nd_module, tensorflow_python, workers):
    assert nd_module.diff(workers, nd_module.trace(tensorflow_python, WORKERS))["verdict"] == "identical"


def test_worker_where_it_began_is_named(nd_module, tensorflow_python, workers):
    report = nd_module.diff(workers, nd_module.trace(tensorflow_python, WORKERS, env={"PLANT": "worker1"}))
    first = report["first"]
    assert (first["op"], first["rank"], first["step"]) == ("Mul", 1, 0)
    assert first["location"]["line"] == line_of(WORKERS, "loss")
    assert {other["first"]["rank"] for other in report["others"]} <= {1}
