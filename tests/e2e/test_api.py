"""include/ndbisect.h and the Python module."""

import json
import sys

import pytest
from conftest import interpreter
from harness import LIBRARY, ROOT
from native import build, by_name, compile_with, place

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]


@pytest.mark.parametrize("flags", ["-pie", "-fno-pie -no-pie", "-O2 -D_FORTIFY_SOURCE=2 -fuse-ld=gold"])
def test_it_records_when_traced_and_otherwise_does_nothing(nd, flags):
    program = build(nd, "solver.c", *STRICT, *flags.split())
    assert nd.execute(program).stdout == "0 1 0.0625\n"
    assert nd.execute(program, env={"LD_PRELOAD": str(LIBRARY)}).stdout == "0 1 0.0625\n"
    trace = nd.trace(program)
    assert trace.stdout == "1 1 0.0625\n"
    assert [(op["step"], op["layer"], op["inputs"][0]["name"]) for op in nd.ops(trace)] == [
        (step, *point)
        for step in range(4)
        for point in [("solver", "field"), ("solver", "mesh"), ("solver.relax", "field")]
    ]


def test_a_static_program_runs(nd):
    assert nd.execute(build(nd, "solver.c", "-static", "-Wl,--fatal-warnings")).stdout == "0 1 0.0625\n"


def test_a_difference_is_placed_between_two_points(nd):
    program = build(nd, "solver.c", "-g")
    good, late, early = (nd.trace(program, env={"FAULT": fault}) for fault in "920")
    assert nd.diff(good, nd.trace(program))["verdict"] == "identical"
    report = nd.diff(good, late)
    first, (before, mesh, after) = (
        report["first"],
        (place("solver.c", at) for at in ("before", "mesh", "after")),
    )
    assert (first["kind"], first["step"], first["layer"], first["location"]) == (
        "entered",
        2,
        "solver.relax",
        after,
    )
    assert (first["last_agreed"]["location"], first["last_agreed"]["step"]) == (before, 2)
    assert (report["cause"]["kind"], report["others"]) == ("unknown", [])
    text = " ".join(nd.run("diff", good.path, late.path, status=1).stdout.split())
    assert (
        f"arose between 'field' at solver.c:{before['line']}, which agrees, and 'field' at "
        f"solver.c:{after['line']}; 'mesh' at solver.c:{mesh['line']}, on the way, still agrees"
    ) in text
    assert "between the start of the program and" in nd.run("diff", good.path, early.path, status=1).stdout


def test_steps_end_a_run(nd):
    done = nd.run("check", "--steps", "2", "--json", "--", build(nd, "solver.c"))
    assert json.loads(done.stdout)["ops"]["matched"] == 6


def test_strides_and_bad_arguments(nd):
    source = """
        #include <ndbisect.h>
        #define LIST(...) ((int64_t[]){__VA_ARGS__})
        int main(void) {
            int32_t rows[] = {1, 2, 3, 4, 5, 6}, columns[] = {1, 4, -1, 2, 5, -1, 3, 6};
            int32_t back[] = {6, 5, 4, 3, 2, 1};
            ndbisect_scope_end();
            ndbisect_scope_begin(NULL);
            for (int i = 0; i < 100; i++) ndbisect_scope_begin("deep");
            for (int i = 0; i < 99; i++) ndbisect_scope_end();
            ndbisect_record_array("rows", rows, NDBISECT_INT32, 2, LIST(2, 3), NULL);
            ndbisect_record_array("columns", columns, NDBISECT_INT32, 2, LIST(2, 3), LIST(1, 3));
            ndbisect_record_array("back", back + 5, NDBISECT_INT32, 2, LIST(2, 3), LIST(-3, -1));
            ndbisect_record_array(NULL, rows, NDBISECT_INT32, 0, NULL, NULL);
            ndbisect_record("empty", NULL, NDBISECT_INT32, 0);
            ndbisect_record("bad pointer", NULL, NDBISECT_INT32, 1);
            ndbisect_record("bad count", rows, NDBISECT_INT32, -1);
            ndbisect_record("bad type", rows, 99, 1);
            ndbisect_record_array("bad rank", rows, NDBISECT_INT32, 65, LIST(1), NULL);
            ndbisect_record_array("bad shape", rows, NDBISECT_INT32, 1, NULL, NULL);
            ndbisect_record_array("bad size", rows, NDBISECT_INT32, 2, LIST(INT64_MAX, 4), NULL);
            ndbisect_record_array("bad stride", rows, NDBISECT_INT32, 1, LIST(2), LIST(INT64_MIN));
        }
    """
    compile_with(nd, "cc", nd.write("arrays.c", source), "-o", "arrays")
    trace = nd.trace("./arrays")
    ops = by_name(nd.ops(trace))
    assert len({ops[name]["inputs"][0]["digest"] for name in ("rows", "columns", "back")}) == 1
    assert len(ops) == 12 and ops["rows"]["layer"] == "deep"
    assert all(bool(op["gap"]) == (name or "").startswith("bad") for name, op in ops.items())
    assert nd.diff(trace, nd.trace("./arrays"))["verdict"] == "inconclusive"


SIMULATION = """
    import os, sys, ndbisect

    @ndbisect.scope("model")
    def advance(x, step):
        ndbisect.record("x", x)
        with ndbisect.scope("noise"):
            x = [value + (str(step) == os.environ.get("FAULT")) for value in x]
            ndbisect.record("x", x)
        return x

    x = [1.0, 2.0]
    for step in range(3):
        x = advance(x, step)
        ndbisect.step()
    print(ndbisect.traced(), x, sys.path)
"""


@pytest.mark.parametrize("environment", ["check", "torch-conda"])
def test_python_imports_it_without_installing(nd, environment):
    command = interpreter(environment), "-I", nd.write("simulation.py", SIMULATION)
    good = nd.trace(*command)
    path = nd.execute(command[0], "-I", "-c", "import sys; print(sys.path)").stdout
    assert good.stdout == f"True [1.0, 2.0] {path}"
    first = nd.diff(good, nd.trace(*command, env={"FAULT": "1"}))["first"]
    assert (first["step"], first["layer"]) == (1, "model.noise")
    assert [at["location"] for at in (first["last_agreed"], first)] == [
        {"file": "simulation.py", "line": line} for line in (5, 8)
    ]


def test_untraced_python_does_nothing(nd):
    done = nd.execute(
        sys.executable, "-B", nd.write("simulation.py", SIMULATION), env={"PYTHONPATH": str(ROOT / "python")}
    )
    assert done.stdout.startswith("False [1.0, 2.0]")


def test_python_values(nd, torch_python):
    source = """
        import array, ndbisect, numpy as np
        grid = np.arange(6.0).reshape(2, 3)
        packed = np.zeros((2, 3), "i1,f8")
        packed["f1"] = grid
        values = {
            "grid": grid, "grid by columns": np.asfortranarray(grid), "grid swapped": grid.astype(">f8"),
            "grid backwards": grid[::-1, ::-1].copy()[::-1, ::-1], "grid packed": packed["f1"],
            "grid buffer": memoryview(grid),
            "row": grid[1], "row list": [3, 4.0, np.float32(5)], "row array": array.array("d", grid[1]),
            "number": 2.5, "number of numpy": np.float64(2.5), "number array": np.array(2.5),
            "complex": 1j, "complex of numpy": np.complex128(1j), "text": "é", "text bytes": "é".encode(),
            "count": 7, "half": grid.astype("f2"), "mask": grid > 2, "empty": grid[:0],
            "words": np.array(["a", "bc"]), "dates": np.array(["2020-01-01"], "M8[D]"),
            "bad object": object(), "bad objects": np.array([None]), "bad integer": 1 << 70,
            "bad list": [[1], 2],
        }
        for name, value in values.items():
            ndbisect.record(name, value)
    """
    ops = by_name(nd.ops(nd.trace(torch_python, nd.write("values.py", source))))
    assert len(ops) == 26
    for name, op in ops.items():
        assert bool(op["gap"]) == name.startswith("bad"), name
        if not op["gap"]:
            (value,), (plain,) = op["inputs"], ops[name.split()[0]]["inputs"]
            assert [value[key] for key in ("dtype", "shape", "digest")] == [
                plain[key] for key in ("dtype", "shape", "digest")
            ], name
    assert [ops[name]["inputs"][0]["dtype"] for name in ("count", "half", "mask")] == [
        "int64",
        "float16",
        "bool",
    ]


def test_an_image_is_recorded_by_its_pixels(nd, torch_python):
    """Its array interface holds bytes, where NumPy's holds an address."""
    source = """
        import ndbisect
        from PIL import Image
        ndbisect.record("image", Image.new("RGB", (4, 2), (200, 1, 2)))
        ndbisect.record("pixels", bytes([200, 1, 2] * 8))
        ndbisect.record("one name", "\\udce9")
        ndbisect.record("another", "\\udce8")
    """
    ops = nd.ops(nd.trace(torch_python, nd.write("image.py", source)))
    image, pixels, one, another = (op["inputs"][0] for op in ops)
    assert (image["shape"], image["digest"]) == ([2, 4, 3], pixels["digest"])
    assert one["digest"] != another["digest"]


def test_the_quoted_line_is_the_one_that_ran(nd):
    (nd.folder / "mixed.py").write_bytes(
        b"import ndbisect, os  # old Mac\rx = os.getpid()\r\n"
        b"ndbisect.record('x', x)\t# \xe2\x80\xae\nwrong = 1\n"
    )
    a, b = (nd.trace(sys.executable, "mixed.py") for _ in "ab")
    shown = nd.run("diff", a.path, b.path, status=1).stdout
    assert "mixed.py:3    ndbisect.record('x', x) # \\xe2\\x80\\xae\n" in shown


def test_an_extension_keeps_its_own_lines_and_the_scope_of_its_script(nd):
    build(nd, "solver.c", "-g", "-shared", "-fPIC", output="libsolver.so")
    source = """
        import ctypes, ndbisect
        with ndbisect.scope("script"):
            ctypes.CDLL("./libsolver.so").main()
    """
    op = nd.ops(nd.trace(sys.executable, nd.write("script.py", source)))[0]
    assert (op["location"], op["layer"]) == (place("solver.c", "before"), "script.solver")


def test_a_scope_is_the_layer_of_library_calls(nd):
    source = """
        #include <ndbisect.h>
        double cblas_dasum(int n, const double *x, int step);
        int main(void) { ndbisect_scope_begin("norm"); return cblas_dasum(1, (double[]){0}, 1); }
    """
    compile_with(nd, "cc", nd.write("norm.c", source), "-lblas", "-o", "norm")
    assert [(op["op"], op["layer"]) for op in nd.ops(nd.trace("./norm"))] == [("cblas_dasum", "norm")]


def test_a_program_with_address_sanitizer(nd):
    program = build(nd, "solver.c", "-g", "-fsanitize=address")
    runtime = nd.execute("cc", "-print-file-name=libasan.so").stdout.strip()
    assert nd.ops(nd.trace(program, env={"LD_PRELOAD": runtime}))[0]["location"] == place(
        "solver.c", "before"
    )
