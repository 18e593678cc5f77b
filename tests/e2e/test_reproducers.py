"""`explain` runs an origin's op alone and in float64, and writes a script that shows the difference."""

import ast
import json
import shutil
import sys
from pathlib import Path

import pytest
from conftest import interpreter
from faults import ROW_WISE_KERNELS
from harness import PROGRAMS, ROOT

REPLAY = PROGRAMS / "replay"
SEPARABLE = ROOT / "examples" / "separable_conv.py"


def explain(nd, a, b, runs=2):
    """Two reruns capture the origin; any more would go to proving its cause."""
    done = nd.run("explain", a.path, b.path, "-o", "lab", "--yes", "--json", "--max-runs", runs, status=1)
    return json.loads(done.stdout)


def run_elsewhere(nd, python, report):
    """Runs the reproducer as its recipient would: moved, with no trace, capture or variable left."""
    assert report["first"]["reproducer"]["shows_difference"], report["first"]
    script = Path(report["first"]["reproducer"]["path"])
    moved = Path(shutil.move(script.parent, nd.folder / "bug report")) / script.name
    shutil.rmtree(nd.folder / "lab")
    source = moved.read_text("ascii")
    tree = list(ast.walk(ast.parse(source)))
    imported = {name.name for node in tree if isinstance(node, ast.Import) for name in node.names}
    imported |= {node.module for node in tree if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names in ({"numpy", "torch"}, {"numpy", "tensorflow"})
    assert all(line.isprintable() for line in source.split("\n")) and source.count("\n") < 160
    printed = nd.execute("env", "-i", python, "-I", moved, status=1).stdout
    assert (
        "numpy " in printed and "elements differ" in printed and printed.endswith("The difference shows.\n")
    )
    return moved, printed


def test_a_reproducer_shows_the_difference_without_ndbisect(nd, torch_python):
    a, b = (nd.trace(torch_python, REPLAY / "one_op.py", "sum", threads) for threads in (1, 2))
    report = explain(nd, a, b)
    alone = report["first"]["alone"]
    assert alone["faithful"] and [alone[key]["results"] for key in ("a", "b", "one_thread")] == [1, 1, 1]
    assert report["first"]["measurement"]["rounding"]["verdict"] == "within"
    script, printed = run_elsewhere(nd, torch_python, report)
    assert "run A (1 thread): 1 distinct" in printed and "run B (2 threads): 1 distinct" in printed
    assert r'''"""\n\x1b[31m<b>'; raise SystemExit(7)''' in script.read_text()


@pytest.mark.long
def test_its_status_tells_no_difference_from_an_error(nd, torch_python):
    a, b = (nd.trace(torch_python, REPLAY / "one_op.py", "sum", threads) for threads in (1, 2))
    script = Path(explain(nd, a, b)["first"]["reproducer"]["path"])
    script.write_text(script.read_text().replace("set_num_threads(2)", "set_num_threads(1)"))
    assert "does not show" in nd.execute(torch_python, script).stdout
    (script.parent / "self.npy").unlink()
    assert "self.npy" in nd.execute(torch_python, script, status=2).stderr


@pytest.mark.long
def test_a_race_shows_in_the_op_alone(nd, torch_python):
    a, *others = (nd.trace(torch_python, REPLAY / "one_op.py", "race", 2) for _ in range(6))
    report = explain(nd, a, next(b for b in others if b.stdout != a.stdout), runs=32)
    alone = report["first"]["alone"]
    assert alone["a"]["results"] > 1 and alone["one_thread"]["results"] == 1 and alone["b"] is None
    run_elsewhere(nd, torch_python, report)


@pytest.mark.long
def test_an_instruction_set_is_chosen_in_a_child(nd, torch_python):
    nd.write("draw.py", "import torch\ntorch.manual_seed(0)\nprint(torch.randn(4096).tolist())")
    a, b = (
        nd.trace(torch_python, "draw.py", env={"ATEN_CPU_CAPABILITY": name}) for name in ("avx2", "default")
    )
    report = explain(nd, a, b)
    alone = report["first"]["alone"]
    assert alone["faithful"] and alone["float64_obstacle"] == "it draws random numbers"
    _, printed = run_elsewhere(nd, torch_python, report)
    assert "(DEFAULT) for run_b" in printed


@pytest.mark.long
def test_two_versions_each_get_their_own_python(nd, torch_python):
    nd.write(
        "add.py",
        """
        import numpy, torch
        torch.set_num_threads(1 + (torch.__version__ < "2.5"))
        print(torch.from_numpy(numpy.random.default_rng(0).random(400_000, "float32") - 0.5).sum().item())
        """,
    )
    report = explain(nd, nd.trace(torch_python, "add.py"), nd.trace(interpreter("torch-old"), "add.py"))
    assert report["first"]["alone"]["faithful"]
    _, printed = run_elsewhere(nd, torch_python, report)
    assert "torch 2.4" in printed


@pytest.mark.long
@pytest.mark.parametrize("rows", [24, 1])
def test_a_batch_is_set_against_its_pieces(nd, torch_python, rows):
    a, b = (nd.trace(torch_python, REPLAY / "batches.py", size) for size in (64, rows))
    report = explain(nd, a, b)
    pieces = report["first"]["alone"]["pieces"]
    assert (pieces["rows"], pieces["piece_rows"], pieces["float64_agrees"]) == (64, rows, True)
    assert report["first"]["measurement"]["rounding"]["verdict"] == "within"
    _, printed = run_elsewhere(nd, torch_python, report)
    assert f"{rows} at a time" in printed


@pytest.mark.long("onednn")
@pytest.mark.parametrize("env", [ROW_WISE_KERNELS, {"TF_ENABLE_ONEDNN_OPTS": "1"}], ids=["eigen", "onednn"])
def test_two_world_sizes_differ_by_rounding_that_the_dense_layer_amplifies(nd, tensorflow_python, env):
    report = explain(nd, *(nd.trace(tensorflow_python, SEPARABLE, replicas, env=env) for replicas in (1, 2)))
    first, spread = report["first"], report["spread"]
    accuracy = first["measurement"]["rounding"]
    assert (accuracy["verdict"], accuracy["reference"]) == ("within", "float64")
    assert first["alone"]["faithful"] and first["alone"]["pieces"]["float64_agrees"]
    assert first["reproducer"]["shows_difference"]
    assert spread["from_reruns"] and spread["path"][-1]["tensor"] == "float32[8,10]"
    amplifier = spread["amplifier"]
    assert "MatMul" in amplifier["op"] and amplifier["layer"] == "net/dense" and amplifier["factor"] > 100
    if env is not ROW_WISE_KERNELS:
        run_elsewhere(nd, tensorflow_python, report)


def replay_each(nd, python, program, env=None):
    """The outcomes of the ops that could be called again, and why the others could not."""
    trace = nd.trace(python, REPLAY / program, flags=["--capture", "step=all,nth=all"], env=env)
    variables = (env or {}) | {"PYTHONPATH": str(ROOT / "src" / "explain")}
    outcomes = json.loads(
        nd.execute(python, "-B", REPLAY / "each_capture.py", trace.path, env=variables).stdout
    )
    called = [each for each in outcomes if "obstacle" not in each]
    assert [each for each in called if not each["faithful"]] == []
    return {each["op"]: each for each in called}, [
        each["obstacle"] for each in outcomes if each not in called
    ]


@pytest.mark.long
def test_pytorch_ops_give_their_bits_again(nd, any_torch_python):
    called, obstacles = replay_each(nd, any_torch_python, "torch_ops.py")
    names = "index_put_ sum addmm convolution native_layer_norm native_layer_norm_backward _foreach_addcdiv_"
    for name in [*names.split(), "_scaled_dot_product_flash_attention_for_cpu_backward", "nll_loss_forward"]:
        assert called[f"aten::{name}"]["error"] < 1e-5
    assert (
        called["aten::convolution"]["terms"] == 3 * 3 * 3 + 1
        and called["aten::convolution_backward"]["exact"]
    )
    assert called["aten::normal_"]["wide_obstacle"] == "it draws random numbers"
    assert obstacles and all("sparse" in obstacle.lower() for obstacle in obstacles)


@pytest.mark.long
@pytest.mark.parametrize("onednn", "01")
def test_tensorflow_kernels_give_their_bits_again(nd, any_tensorflow_python, onednn):
    env = {"TF_ENABLE_ONEDNN_OPTS": onednn}
    called, obstacles = replay_each(nd, any_tensorflow_python, "tensorflow_ops.py", env)
    for part in "FusedMatMul FusedConv2D Conv2DBackpropFilter UnsortedSegmentSum ResourceScatterAdd".split():
        (outcome,) = (each for name, each in called.items() if part in name)
        assert outcome["error"] < 1e-5 and outcome["way"] != "node"
    assert len(obstacles) == 1 and "a string" in obstacles[0]
