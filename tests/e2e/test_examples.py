"""The bundled examples give what the docs say that they give."""

import json
import os
import re
import shutil

import pytest
from faults import ROW_WISE_KERNELS
from harness import NDBISECT, ROOT
from manual import shown_in
from native import compile_with

SEPARABLE = ROOT / "examples" / "separable_conv.py"
GRAPH_MODEL = ROOT / "examples" / "graph_model.py"
NO_RERUNS = ("--max-runs", "0")


def test_check_finds_the_race_and_passes_the_fix(nd, torch_python):
    done = nd.run(
        "check", "-n", "8", "--json", *NO_RERUNS, "-o", "racy", "--", torch_python, GRAPH_MODEL, status=1
    )
    report = json.loads(done.stdout)
    assert (report["first"]["op"], report["cause"]["kind"]) == ("aten::_index_put_impl_", "race")
    assert "use_deterministic_algorithms" in report["fix"]["text"]
    fixed = nd.run("check", "--steps", "6", "--", torch_python, GRAPH_MODEL, "--fixed")
    assert fixed.stdout.startswith("The runs are identical") and "the first 6 steps" in fixed.stdout


@pytest.fixture(scope="module")
def separable(nd_module, any_tensorflow_python):
    return [
        nd_module.trace(any_tensorflow_python, SEPARABLE, replicas, flags=["--sketch"], env=ROW_WISE_KERNELS)
        for replicas in (1, 2)
    ]


@pytest.mark.long("old", "conda")
def test_two_replicas_differ_from_one_only_by_split_sums(nd_module, separable):
    report = nd_module.diff(*separable)
    assert (report["cause"]["kind"], report["first"]["phase"], report["first"]["step"]) == (
        "world-size",
        "backward",
        0,
    )
    shards = report["shards"]
    assert shards["division"] == "1 replica against 2"
    assert any("Depthwise" in op["op"] and op["phase"] == "forward" for op in shards["equal_ops"])
    weights = " ".join(entry["weight"] or "" for entry in shards["sums"])
    assert "depthwise_kernel" in weights and "pointwise_kernel" in weights
    assert all(
        "Collective" in entry["combined"]["op"] or "AddN" in entry["combined"]["op"]
        for entry in shards["sums"]
    )
    assert 0 < max(entry["distance"] or 0 for entry in shards["sums"]) < 1e-5
    end = report["spread"]["path"][-1]
    assert end["tensor"] == "float32[8,10]" and 0 < end["distance"] < 1e-4


def test_and_that_is_rounding(nd_module, separable):
    report = nd_module.diff(*separable, "--tolerance", "1e-4")
    assert report["verdict"] == "identical" and report["warnings"] == [], report


def test_the_same_world_size_repeats_with_inter_op_threads(nd, tensorflow_python):
    runs = os.environ.get("NDBISECT_TEST_REPEATS", "2")
    report = json.loads(nd.run("check", "-n", runs, "--json", "--", tensorflow_python, SEPARABLE, 2).stdout)
    assert (report["verdict"], report["runs"]) == ("identical", int(runs))


def test_different_frameworks_are_called_that(nd, torch_python, tensorflow_python):
    a = nd.trace(torch_python, "-c", "import torch; torch.ones(3).sum()")
    b = nd.trace(tensorflow_python, "-c", "import tensorflow as tf; tf.reduce_sum(tf.ones(3))")
    report = nd.diff(a, b)
    assert report["verdict"] == "inconclusive" and "different frameworks" in report["reasons"][0]


def test_the_demo_finds_the_region(nd):
    source = ROOT / "examples" / "heat.c"
    compile_with(nd, "cc", "-O2", "-g", "-fopenmp", source, "-lblas", "-o", "heat")
    racing = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    report = json.loads(
        nd.run("check", "-n", "20", "--json", *NO_RERUNS, "--", "./heat", env=racing, status=1).stdout
    )
    line = source.read_text().splitlines()[report["first"]["location"]["line"] - 1]
    assert (line, report["cause"]["kind"]) == ("#pragma omp parallel for", "race")
    nd.run("check", "--", "./heat", env={"OMP_NUM_THREADS": "1"})


@pytest.mark.long
def test_the_readme_shows_a_real_report(nd, torch_python):
    (shown,) = (shown for shown in shown_in("README.md") if GRAPH_MODEL.name in shown.text)
    shutil.copytree(GRAPH_MODEL.parent, nd.folder / "examples")
    path = f"{NDBISECT.parent}:{torch_python.parent}:{os.environ['PATH']}"
    printed = nd.execute("sh", "-c", shown.text, env={"PATH": path}, status=1).stdout
    figure = r"\d+([,.e-]+\d+)*"
    real = re.sub(figure, "N", " ".join(printed.split()))
    for part in re.split(r"…|\n(?=  \w)", shown.output):
        assert re.sub(figure, "N", " ".join(part.split())) in real


@pytest.mark.long
def test_the_demo_builds_and_proves_the_race(nd):
    printed = nd.execute(ROOT / "tools/demo").stdout
    assert "#pragma omp parallel for" in printed and "race (confirmed)" in printed
