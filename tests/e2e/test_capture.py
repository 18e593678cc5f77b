"""Saving an op's tensors, and comparing them element by element."""

import ast
import json
import math
import os
import shutil
import struct

import pytest
from conftest import interpreter
from harness import NDBISECT, PROGRAMS
from native import compile_with
from test_blas import OPENBLAS, REFERENCE
from test_mpi import Library

SOURCES = PROGRAMS / "capture"
DTYPES = {"q": 5, "e": 10, "H": 11, "f": 12, "d": 13}
FIELD = ["--capture", "ndbisect_record,nth=2"]


@pytest.fixture(scope="module")
def built(nd_module):
    folder = nd_module.folder
    compile_with(nd_module, "cc", "-g", SOURCES / "arrays.c", "-o", "arrays")
    compile_with(nd_module, "cc", "-shared", "-fPIC", SOURCES / "wayward.c", "-lm", "-o", "libwayward.so")
    compile_with(nd_module, "cc", "-g", SOURCES / "dots.c", folder / "libwayward.so", "-o", "dots")
    return folder


def manifests(trace):
    found = [
        json.loads(path.read_text()) | {"folder": path.parent}
        for path in trace.path.glob("capture/*/manifest.json")
    ]
    return sorted(found, key=lambda manifest: manifest["order"])


def load(path):
    """A .npy file's shape and elements, without NumPy."""
    with open(path, "rb") as file:
        header = ast.literal_eval(file.read(struct.unpack("<8xH", file.read(10))[0]).decode())
        code = {"<f4": "f", "<f8": "d", "<i8": "q"}[header["descr"]]
        return header["shape"], [value for (value,) in struct.iter_unpack(code, file.read())]


def record(nd, built, values, *shape, code="f", flags=FIELD, **options):
    name = f"values{nd.traces}"
    (nd.folder / name).write_bytes(struct.pack(f"{len(values)}{code}", *values))
    return nd.trace(built / "arrays", name, DTYPES[code], *shape, flags=flags, **options)


def measured(nd, a, b):
    return nd.diff(a, b)["first"]["measurement"]


def words(done):
    return " ".join(done.stdout.split())


def explain(nd, a, b, *flags):
    return json.loads(nd.run("explain", a.path, b.path, "--json", *flags, status=1).stdout)


@pytest.mark.parametrize(
    "selector, orders",
    [
        ("cblas_sdot", [0]),
        ("cblas_sdot,step=2,nth=3-4", [104, 106]),
        ("shape=1,step=7,nth=25;op=cblas_sdot,rank=0,step=1-2,nth=26", [100, 399]),
        ("cblas_sdot,rank=1", []),
        ("cblas_sdot,shape=500x1", []),
    ],
)
def test_a_selector_picks_ops(nd, built, selector, orders):
    trace = nd.trace(built / "dots", flags=["--capture", selector])
    assert [manifest["order"] for manifest in manifests(trace)] == orders
    assert (f"captured {len(orders)} op" if orders else "nothing was captured") in trace.stderr
    assert trace.stdout == nd.execute(built / "dots").stdout


def test_tensor_data_is_private_and_only_there_when_asked_for(nd, built):
    plain, trace = (record(nd, built, [1, 2], 2, flags=flags) for flags in ([], FIELD))
    assert not (plain.path / "capture").exists()
    assert {path.stat().st_mode & 0o777 for path in trace.path.glob("capture/**/*")} == {0o600, 0o700}
    assert nd.diff(plain, trace)["verdict"] == "identical"


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--capture", "sum,stp=1"], "'stp' is no key"),
        (["--capture", "sum,nth=0"], "nth= takes"),
        (["--capture", "sum,step=5-3"], "step= takes"),
        (["--capture", "sum,line=a.py"], "line= takes"),
        (["--capture", "sum,shape=3x"], "shape= takes"),
        (["--capture", "sum,3"], "KEY=VALUE"),
        (["--capture", "sum", "--capture-size", "9999999999T"], "a size is"),
        (["--capture-size", "1M"], "needs --capture"),
    ],
)
def test_a_bad_request_runs_nothing(nd, flags, cause):
    trace = nd.trace("echo", "ran", flags=flags, status=125)
    assert cause in trace.stderr and not trace.stdout and not trace.path.exists()


def test_the_size_is_shared_by_all_processes(nd, built):
    flags = ["--capture", "shape=10000,operand=0", "--capture-size", "64K"]
    trace = record(nd, built, range(10000), 10000, flags=flags, env={"FORKS": "3"})
    whole, part = sorted((each["operands"][0] for each in manifests(trace)), key=lambda each: -each["kept"])
    assert (whole["kept"], whole["absent"]) == (10000, None)
    assert 0 < part["kept"] <= 16384 - 10000 and "size" in part["absent"]
    assert "raise --capture-size" in trace.stderr and trace.stdout == "done\n" * 4


def test_a_part_of_a_tensor_is_compared_and_called_a_part(nd, built):
    flags = ["--capture", "shape=100x10,operand=0", "--capture-size", "1000"]
    a, b = (
        record(nd, built, [i + (i % 100 == 7) * k for i in range(1000)], 100, 10, flags=flags) for k in (0, 1)
    )
    found = measured(nd, a, b)
    assert (found["elements"], found["left_out"], found["differing"]) == (250, 750, 3)
    assert "only its first 250 elements" in found["text"]


def test_the_program_runs_on_if_a_file_is_too_large_for_its_limit(nd, built):
    (nd.folder / "values").write_bytes(bytes(1 << 20))
    trace = nd.trace(
        "sh", "-c", f"ulimit -f 1024; {built}/arrays values 12 262144", flags=["--capture", "shape=262144"]
    )
    assert trace.stdout == "done\n" and "could not be written" in manifests(trace)[0]["operands"][0]["absent"]


def changed(values, changes):
    return [changes.get(i, value) for i, value in enumerate(values)]


BASE = [1 + i / 1024 for i in range(600)]
COMPARISONS = {
    "ulp": (
        ("f", BASE, changed(BASE, {i: BASE[i] + 2**-23 * (1 + i % 2) for i in range(90, 240)}), (20, 30)),
        {"differing": 150, "max_ulp": 2, "where": "in rows 3 to 7", "permuted": False},
        "float32[20,30] (field): 150 of 600 elements differ, by at most 2 ulp, in rows 3 to 7",
    ),
    "column": (
        ("d", BASE, changed(BASE, dict.fromkeys(range(4, 600, 30), -1.0)), (20, 30)),
        {"differing": 20, "max_absolute": BASE[574] + 1},
        "in column 4",
    ),
    "few": (
        ("f", BASE, changed(BASE, {1: math.nan, 599: math.inf}), (2, 10, 30)),
        {"not_finite": {"a": 0, "b": 2}, "max_ulp": 0},
        "at [0,0,1], [1,9,29]; 2 are NaN or infinite in B",
    ),
    "rows": (
        ("f", BASE, BASE[30:] + BASE[:30], (20, 30)),
        {"permuted": True, "rows_permuted": True},
        "the same rows in another order",
    ),
    "values": (
        ("f", BASE, BASE[::-1], (20, 30)),
        {"permuted": True, "rows_permuted": False},
        "the same values in another order",
    ),
    "zero": (("f", [0.0, 1], [-0.0, 1], (2,)), {"differing": 1}, "only in the sign of zero"),
    "across-zero": (("e", [2**-24, 1], [-(2**-23), 1], (2,)), {"max_ulp": 3}, "by 3 ulp"),
    "bfloat16": (("H", [0x3F80, 0x4000], [0x3F83, 0x4000], (2,)), {"max_absolute": 3 / 128}, "by 3 ulp"),
    "integers": (
        ("q", [2**62, 5], [2**62 + 3, 5], (2,)),
        {"max_absolute": 3, "max_ulp": None},
        "by 3, at [0]",
    ),
}


@pytest.mark.parametrize("case", COMPARISONS)
def test_elements_are_compared(nd, built, case):
    (code, *sides, shape), figures, text = COMPARISONS[case]
    a, b = (record(nd, built, values, *shape, code=code) for values in sides)
    assert figures.items() <= measured(nd, a, b).items()
    report = words(nd.run("diff", a.path, b.path, status=1))
    assert text in report and "0.npy" in report


def rewrite(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


DAMAGE = {
    "is cut short": lambda npy, _: npy.write_bytes(npy.read_bytes()[:-1]),
    "is not a .npy file": lambda npy, _: npy.write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\xff"),
    "does not hold float32": lambda npy, _: rewrite(npy, b"'<f4'", b"'|O' "),
    "does not hold 600 elements": lambda npy, _: rewrite(npy, b"(600,)}" + b" " * 9, b"(%d,)}" % 10**11),
    "values that the trace recorded": lambda npy, _: npy.write_bytes(npy.read_bytes()[:-1] + b"\0"),
    "not a plain file": lambda npy, _: (npy.unlink(), os.mkfifo(npy)),
    "it is not a plain": lambda npy, manifest: (npy.unlink(), npy.symlink_to(manifest)),
    "is damaged": lambda _, manifest: manifest.write_text("[" * 100_000),
    "does not describe": lambda _, manifest: rewrite(manifest, b'"kept": 600', b'"kept": -1'),
    "a later ndbisect": lambda _, manifest: rewrite(manifest, b'"format": 1', b'"format": 2'),
    "No such file": lambda _, manifest: manifest.unlink(),
    "holds no capture": lambda npy, _: shutil.rmtree(npy.parent),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_capture_is_named_and_the_diff_stands(nd, built, cause):
    a, b = (record(nd, built, values, 600) for values in (BASE, BASE[::-1]))
    folder = manifests(b)[0]["folder"]
    DAMAGE[cause](folder / "0.npy", folder / "manifest.json")
    assert cause in measured(nd, a, b)["obstacle"]


@pytest.fixture(scope="module")
def routines(nd_module):
    compile_with(nd_module, "cc", SOURCES / "routines.c", "-lblas", "-o", "routines")
    return nd_module.folder / "routines"


@pytest.mark.parametrize(
    "name", "sdot ddot zdotc snrm2 scasum saxpy sgemv sger sgemm dgemm zgemm ssyrk".split()
)
def test_two_sound_libraries_differ_by_rounding(nd, routines, name):
    libraries = REFERENCE, OPENBLAS | {"OPENBLAS_CORETYPE": "Haswell"}
    a, b = (nd.trace(routines, name, flags=["--capture", "nth=1"], env=env) for env in libraries)
    rounding = measured(nd, a, b)["rounding"]
    assert rounding["verdict"] == "within", rounding
    assert 0 < max(rounding["errors"].values()) < (1e-14 if name[0] in "dz" else 1e-4)


def test_a_wrong_result_is_beyond_rounding(nd, built):
    a, b = (nd.trace(built / "dots", env=env) for env in ({}, {"FAULT": "1"}))
    found = explain(nd, a, b, "--max-runs", 2, "-o", "work")["first"]["measurement"]
    rounding = found["rounding"]
    assert (rounding["verdict"], rounding["nearer"], rounding["terms"]) == ("beyond", "a", 500)
    assert rounding["beyond"] == {"a": False, "b": True} and not found["in_reruns"]
    x, y, result = (load(found["files"]["b"].replace("2.npy", f"{i}.npy"))[1] for i in range(3))
    exact = math.fsum(p * q for p, q in zip(x, y, strict=True))
    assert rounding["errors"]["b"] == pytest.approx((exact - result[0]) / exact)


@pytest.mark.parametrize(
    "schedule, step",
    [
        ("rerun1=30", 1),
        ("rerun2=4", 0),
        ("rerun4=52", 2),
        ("rerun1=74 rerun3=74", 2),
        ("", None),
    ],
    ids=["stays", "earlier", "shows-late", "beyond-the-capture", "never"],
)
def test_a_race_is_followed(nd, built, schedule, step):
    a, b = (nd.trace(built / "dots", env={"SCHEDULE": f" trace2=30 {schedule}"}) for _ in range(2))
    found = explain(nd, a, b, "--max-runs", 24, "-o", "work")["first"]["measurement"]
    if step is None:
        assert "did not show again in 6 reruns" in found["obstacle"]
    else:
        assert (found["step"], found["max_ulp"], found["rounding"]["verdict"]) == (step, 1, "within")
        assert load(found["files"]["a"]) != load(found["files"]["b"])


@pytest.mark.parametrize("way", ["launcher", "preload"])
def test_the_plan_brings_back_the_measurement(nd, built, way):
    odd = "it's $(touch planted) `a`;\n\x1b[31m é"
    command = "sh", "-c", 'echo >>ran; printf %s "$1" >word; exec "$0"', built / "dots", odd
    env = {"SCHEDULE": " trace2=60 captured-b=60"}
    a, b = (nd.trace(*command, env=env | more) for more in ({}, {"OMP_NUM_THREADS": "3"}))
    plan = explain(nd, a, b, "--plan")["plan"]
    text = nd.run("explain", "--plan", a.path, b.path, status=1).stdout
    assert (nd.folder / "ran").read_text() == "\n\n"
    assert "OMP_NUM_THREADS=3 " in plan["b"][way] and "\x1b" not in text
    env["PATH"] = f"{NDBISECT.parent}:{os.environ['PATH']}"
    for side in "ab":
        assert f"    {plan[side][way]}\n" in text
        nd.execute("bash", "-c", plan[side][way], env=env)
    assert (nd.folder / "word").read_text() == odd and not (nd.folder / "planted").exists()
    report = json.loads(nd.execute("bash", "-c", plan["compare"] + " --json", env=env, status=1).stdout)
    assert (report["first"]["step"], report["first"]["measurement"]["max_ulp"]) == (2, 1)


def test_a_strangers_trace_is_not_run(nd, built):
    command = "sh", "-c", 'echo >>ran; exec "$0"', built / "dots"
    elsewhere = {"XDG_STATE_HOME": str(nd.folder / "their-state")}
    a, b = (nd.trace(*command, env=elsewhere | env) for env in ({}, {"FAULT": "1"}))
    report = words(nd.run("explain", a.path, b.path, "--yes", status=1))
    assert "The runs diverge" in report and "--capture op=cblas_sdot" in report
    assert (nd.folder / "ran").read_text() == "\n\n"


def test_an_mpi_sum_is_judged_by_the_parts_of_all_ranks(nd):
    mpi = Library(nd, "openmpi")
    program = nd.folder / "sums"
    compile_with(nd, "mpicc.openmpi", "-g", PROGRAMS / "mpi" / "one_sum.c", "-o", program)
    rules = {"OMPI_MCA_coll_tuned_use_dynamic_rules": "1"}
    a, b = (mpi.trace(3, program, env=rules | {"OMPI_MCA_coll_tuned_allreduce_algorithm": n}) for n in "14")
    found = explain(nd, a, b, "--max-runs", 2, "-o", "work")["first"]["measurement"]
    assert (found["rounding"]["verdict"], found["rounding"]["terms"]) == ("within", 3)
    sums = [load(found["files"][side])[1] for side in "ab"]
    assert found["differing"] == sum(p != q for p, q in zip(*sums, strict=True)) > 0


def test_pytorch_operands_are_saved_as_the_op_saw_them(nd, torch_python):
    script = nd.write(
        "a,b.py",
        """
        import torch
        x = torch.arange(6.0).reshape(2, 3).t()
        for i in range(3):
            x.add_(1.5, alpha=2)
        torch.div(x.bfloat16(), float("inf"), rounding_mode="floor").sum(dim=[0])
        """,
    )
    trace = nd.trace(torch_python, script, flags=["--capture", "aten::add_,nth=2;line=a%2Cb.py:5,nth=2-3"])
    add, divide, total = manifests(trace)
    assert (add["op"], add["file"], add["line"]) == ("aten::add_", script, 4)
    before, after = add["operands"][0], add["operands"][-1]
    assert (before["shape"], before["strides"], before["written"], after["written"]) == (
        [3, 2],
        [1, 3],
        False,
        True,
    )
    values = {each["name"]: each.get("value") for op in (divide, total) for each in op["operands"]}
    assert (values["other"], values["rounding_mode"], values["dim"]) == ("inf", "floor", [0])
    files = add["folder"] / before["file"], add["folder"] / after["file"], divide["folder"] / "0.npy"
    reader = """import sys, numpy as np
before, after, bits = map(np.load, sys.argv[1:])
print([before.tolist(), after.tolist(), (bits.astype("u4") << 16).view("f4").tolist()])"""
    arrays = json.loads(nd.execute(interpreter("scipy"), "-c", reader, *files).stdout)
    assert arrays == [[[row + added, row + 3 + added] for row in range(3)] for added in (3, 6, 9)]


PIECES = """
    import sys, torch
    torch.manual_seed(0)
    count = int(sys.argv[1])
    model, x = torch.nn.Linear(6, 4, bias=False), (torch.randn(35, 6) * 8).round() / 8
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    # Products of eighths are exact, so that no CPU rounds the forward pass by the size of its batch.
    model.weight.data = (model.weight.data * 8).round() / 8
    for batch in x.split(35 // count):
        (model(batch) * batch[:, :4].div(3)).sum().backward()
    optimizer.step()
    print(model.weight.tolist())
"""


def test_parts_of_a_sum_are_added_up(nd, torch_python):
    script = nd.write("pieces.py", PIECES)
    a, b = (
        nd.trace(torch_python, script, count, flags=["--capture", "aten::mm,nth=all"]) for count in (1, 7)
    )
    found = measured(nd, a, b)
    assert found["how"] == "with B's 7 parts added up" and found["elements"] == 24
    assert 0 < found["max_absolute"] < 1e-5 and found["largest"] > 1


@pytest.mark.long
def test_rows_are_matched_by_their_inputs(nd, torch_python):
    script = nd.write(
        "rows.py",
        """
        import sys, torch
        torch.manual_seed(0)
        count, x = int(sys.argv[1]), torch.randn(12, 5)
        for first in range(count):
            print(x[first::count].cummax(0).values.numpy())
        """,
    )
    flags = ["--sketch", "--capture", "aten::cummax,nth=all"]
    a, b = (nd.trace(torch_python, script, count, flags=flags) for count in (1, 3))
    found = nd.diff(a, b, "--tolerance", "1e-4")["first"]["measurement"]
    assert found["how"] == "with rows paired by their inputs"
    x = load(manifests(a)[0]["folder"] / "0.npy")[1]
    differing = sum(max(x[i % 5 : i + 1 : 5]) != max(x[i % 15 : i + 1 : 15]) for i in range(60))
    assert (found["tensor"], found["differing"]) == ("float32[12,5]", differing)


def test_tensors_of_other_shapes_are_not_compared(nd, built):
    a, b = record(nd, built, BASE, 20, 30), record(nd, built, BASE[1:], 1, 599)
    assert "different shapes" in measured(nd, a, b)["obstacle"]
    assert "nothing to capture" in nd.run("explain", "--plan", a.path, b.path, status=1).stdout


def test_a_childs_input_is_captured_by_explain(nd, built):
    a, b = (record(nd, built, values, 20, 30, flags=[], env={"FORKS": "2"}) for values in (BASE, BASE[::-1]))
    found = explain(nd, a, b, "--max-runs", 2, "--capture-size", "1M", "-o", "work")["first"]["measurement"]
    assert (found["operand"], found["permuted"]) == ("input", True)
    assert load(found["files"]["b"]) == ((20, 30), BASE[::-1])
