"""Runs that divide one batch differently: over ranks, or into micro-batches."""

import re
import shutil
from types import SimpleNamespace

import pytest
from faults import ROW_WISE_KERNELS, TORCH_TRAINING, Variants

TOLERANCE = ("--tolerance", "1e-4")


@pytest.fixture(scope="module")
def runs(nd_module, torch_python):
    with Variants(
        nd_module, torch_python, "ranks.py", flags=["--sketch"], preload=TORCH_TRAINING
    ) as variants:
        yield variants


def test_ddp_names_each_split_sum_its_weight_and_its_combiner(runs):
    report = runs.nd.diff(runs.trace("ddp", ranks=1), runs.trace("ddp torchrun", ranks=2))
    runs.assert_origin(report, "head", "aten::(mm|sum)", 0, "world-size")
    shards = report["shards"]
    assert shards["division"] == "1 rank against 2"
    assert {"aten::addmm", "aten::native_layer_norm", "aten::tanh"} <= {
        op["op"] for op in shards["equal_ops"]
    }
    weights = [re.sub(r".*\.(\w+), float32", r"\1", entry["weight"]) for entry in shards["sums"]]
    assert {"first[24,12]", "second[24,24]", "head[4,24]"} <= set(weights)
    for entry in shards["sums"]:
        assert entry["computed"]["phase"] == "backward" and entry["update"]["phase"] == "optimizer"
        assert "allreduce" in entry["combined"]["op"] and entry["parts"] == {"a": 1, "b": 2}
    assert 0 < max(entry["distance"] for entry in shards["sums"]) < 1e-5
    assert [entry["step"] for entry in report["spread"]["by_step"]] == [0, 1, 2]


def test_gradient_accumulation(runs):
    report = runs.nd.diff(runs.trace(), runs.trace("accumulate"))
    assert report["cause"]["kind"] == "batch-shape" and report["first"]["step"] == 0
    assert report["shards"]["division"] == "1 batch against 4"
    # A CPU may round a row of a smaller product differently, before any sum is split.
    assert report["first"]["op"] in ("aten::mm", "aten::sum", "aten::addmm")
    for entry in report["shards"]["sums"]:
        assert entry["combined"]["op"] == "aten::add_"


@pytest.mark.parametrize(
    "words, ranks",
    [
        ("", 2),
        ("ddp", 2),
        ("fsdp", 2),
        ("interleave", 2),
        ("divide-after", 2),
        ("loss-scale", 0),
        ("accumulate", 0),
        ("ddp accumulate interleave loss-scale", 2),
    ],
)
def test_a_correct_program_passes_the_tolerance(runs, words, ranks):
    a, b = runs.trace(), runs.trace(words, ranks=ranks)
    for pair in (a, b), (b, a):
        report = runs.nd.diff(*pair, *TOLERANCE)
        assert report["verdict"] == "identical", report
        assert report["warnings"] == [] and report["largest_tolerated"] < 1e-4


BUGS = [
    ("undivided", "aten::nll_loss_(forward|backward)", "world-size", "divided"),
    ("left-out", "aten::add_", "world-size", "all-reduce"),
    ("divide-after left-out", "aten::add_", "world-size", "all-reduce"),
    ("batch-norm", "aten::native_batch_norm", "world-size", "SyncBatchNorm"),
    ("dropout", "aten::bernoulli_", "world-size", "dropout"),
    ("same-rows", "aten::addmm", "input-data", "DistributedSampler"),
    ("fewer-rows", "aten::addmm", "batch-shape", "global batch"),
    ("compress", "aten::_to_copy", "precision", "dtype"),
]


@pytest.mark.parametrize("words, op, cause, fix", BUGS, ids=[row[0] for row in BUGS])
def test_a_bug_is_told_from_rounding(runs, words, op, cause, fix):
    bug = words.split()[-1]
    a, b = runs.trace(bug if bug in ("batch-norm", "dropout") else ""), runs.trace(words, ranks=2)
    for pair in (a, b), (b, a):
        report = runs.nd.diff(*pair, *TOLERANCE)
        runs.assert_origin(report, bug, op, 0, cause)
        assert fix in report["fix"]["text"]
        assert bug != "left-out" or report["first"]["layer"] == "model.second"


def test_a_sum_that_ddp_divides_once_too_often(runs):
    report = runs.nd.diff(runs.trace("ddp summed", ranks=1), runs.trace("ddp summed", ranks=2), *TOLERANCE)
    assert (report["first"]["step"], report["cause"]["kind"]) == (0, "world-size")
    assert "0.5 times as large" in report["cause"]["evidence"][0]


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
@pytest.mark.long("fsdp")
def test_ranks_that_torchrun_starts_are_as_forked_ones(runs, wrapper):
    report = runs.nd.diff(runs.trace(wrapper, ranks=2), runs.trace(f"{wrapper} torchrun", ranks=2))
    assert report["verdict"] == "identical"


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_the_rank_where_it_began_is_named_and_not_those_that_received_it(runs, wrapper):
    clean = runs.trace(wrapper, ranks=2)
    report = runs.nd.diff(clean, runs.trace(f"{wrapper} rank-fault", ranks=2))
    assert report["spread"]["weights_step"] == 1
    runs.assert_origin(report, "rank-fault", "aten::add", 1, "op-order")
    assert report["first"]["rank"] == 1 and report["others"] == [] and report["warnings"] == []


def test_a_broadcast_is_traced_to_its_root(runs):
    report = runs.nd.diff(runs.trace("broadcast", ranks=2), runs.trace("broadcast root-fault", ranks=2))
    runs.assert_origin(report, "root-fault", "c10d::broadcast_", 1, "input-data")
    assert report["first"]["rank"] == 1 and report["others"] == []


@pytest.mark.parametrize("bug, words", [("left-out", "[24,24]"), ("unequal-start", "different values")])
def test_replicas_that_should_agree_and_do_not(runs, bug, words):
    trace = runs.trace(bug, ranks=2)
    warning = runs.nd.diff(trace, trace)["warnings"][0]
    assert (warning["kind"], warning["at"]["step"]) == ("replicas", 0) and words in warning["text"]


def test_the_first_infinity_and_the_first_nan(runs):
    report = runs.nd.diff(runs.trace(), runs.trace("overflow"), *TOLERANCE)
    infinity, nan = report["warnings"]
    assert (infinity["at"]["op"], infinity["at"]["step"], infinity["at"]["run"]) == ("aten::exp", 1, "b")
    assert nan["at"]["op"] == "aten::addmm" and "NaN" in nan["text"]


def test_a_missing_rank_is_called_that(runs):
    whole = runs.trace("ddp", ranks=2)
    part = SimpleNamespace(path=shutil.copytree(whole.path, runs.nd.folder / "part"))
    for process in runs.nd.show(whole)["processes"]:
        if process["rank"] == 1:
            (part.path / process["file"]).unlink()
    report = runs.nd.diff(whole, part)
    assert report["verdict"] == "inconclusive" and any(
        "rank 1 is missing" in text for text in report["reasons"]
    )


def test_rounding_that_outgrows_a_tolerance_is_called_rounding(runs):
    # The gradient of a key's bias is zero but for rounding, and Adam makes a step of that.
    report = runs.nd.diff(runs.trace("attention adam"), runs.trace("attention adam accumulate"), *TOLERANCE)
    assert report["first"]["phase"] == "optimizer" and "amplified rounding" in report["fix"]["text"]
    report = runs.nd.diff(runs.trace(), runs.trace("ddp", ranks=2), "--tolerance", "1e-9")
    assert "larger tolerance" in report["fix"]["text"]


def test_small_weights_are_not_lost_beside_huge_gradients(runs):
    report = runs.nd.diff(runs.trace("adam huge-loss"), runs.trace("adam huge-loss rate"), *TOLERANCE)
    runs.assert_origin(report, "rate", "aten::addcdiv_", 0, "input-data")


@pytest.fixture
def rows(nd, torch_python):
    with Variants(nd, torch_python, "rows.py", flags=["--sketch"], preload="torch") as variants:
        yield variants


def test_inference_at_other_batch_sizes(nd, rows):
    for size in "1", "5":
        a, b = rows.trace(size), rows.trace("12")
        assert nd.diff(a, b, *TOLERANCE)["verdict"] == "identical"
        report = nd.diff(a, b)
        if a.stdout != b.stdout:
            assert report["cause"]["kind"] == "batch-shape"
    report = nd.diff(rows.trace("4 leak count"), rows.trace("12 leak count"), *TOLERANCE)
    rows.assert_origin(report, "leak", "aten::_softmax", None, "batch-shape")
    for flags in (), TOLERANCE:
        assert nd.diff(rows.trace("12"), rows.trace("4 scale"), *flags)["verdict"] == "diverged"


@pytest.fixture
def fits(nd, tensorflow_python, monkeypatch):
    for name, value in ROW_WISE_KERNELS.items():
        monkeypatch.setenv(name, value)
    with Variants(
        nd, tensorflow_python, "fit.py", flags=["--sketch"], preload="tensorflow keras"
    ) as variants:
        yield variants


def test_keras_fit_on_one_replica_and_on_two(nd, fits):
    report = nd.diff(fits.trace("1"), fits.trace("2"))
    fits.assert_origin(report, "fit", ".*(BiasAddGrad|MatMul|BackpropFilter.*)", 0, "world-size")
    assert nd.diff(fits.trace("1"), fits.trace("2"), *TOLERANCE)["verdict"] == "identical"
    report = nd.diff(fits.trace("1 batch-norm"), fits.trace("2 batch-norm"), *TOLERANCE)
    assert report["first"]["layer"].endswith("norm") and "whole batch" in report["fix"]["text"]
