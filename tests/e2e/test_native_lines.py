"""Source lines of compiled programs."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest
from gpu import missing
from harness import BUILD, LIBRARY, PROGRAMS
from native import build, by_name, compile_with, place


def frames(op):
    return [(frame["function"], frame["line"]) for frame in op["stack"]]


def preload(nd, program):
    nd.execute(program, env={"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "bare"})
    return SimpleNamespace(path=nd.folder / "bare")


@pytest.mark.parametrize(
    "command",
    [
        "cc -g -O0",
        "cc -g -O2",
        "cc -gdwarf-4 -O2 -fno-pie -no-pie -Wl,--build-id=none",
        "cc -g -O2 -flto -gz",
        "cc -g -gsplit-dwarf -O2",
        "clang -g -O2",
    ],
)
def test_every_kind_of_frame(nd, command):
    compiler, *flags = command.split()
    ops = by_name(nd.ops(nd.trace(build(nd, "lines.c", *flags, "-pthread", compiler=compiler))))
    assert frames(ops["inlined"]) == [
        (name, place("lines.c", name)["line"]) for name in ("inlined", "realigned", "main")
    ]
    assert frames(ops["callback"]) == [("compare", place("lines.c", "callback")["line"])]
    for name in "thread", "coroutine", "misdescribed", "child":
        assert (ops[name]["location"], ops[name]["address"]) == (place("lines.c", "elsewhere"), None)


@pytest.mark.parametrize(("flags", "symbol"), [((), "main"), (("-s",), None), (("-s", "-rdynamic"), "main")])
def test_without_lines_a_site_is_a_module_and_an_offset(nd, flags, symbol):
    program = build(nd, "solver.c", "-O1", *flags)
    a, b = nd.trace(program), nd.trace(program, env={"FAULT": "2"})
    assert [op["address"] for op in nd.ops(a)] == [op["address"] for op in nd.ops(b)]
    first = nd.diff(a, b)["first"]
    address = first["address"]
    assert (first["location"], address["module"], address["symbol"]) == (None, "program", symbol)
    shown = f"source   program+{address['offset']:#x}" + (f" ({symbol})\n" if symbol else "\n")
    assert shown in nd.run("diff", a.path, b.path, status=1).stdout
    build(nd, "solver.c", "-O1", "-g", *flags[1:], output="twin")
    line = nd.execute("addr2line", "-i", "-e", "twin", hex(address["offset"])).stdout.splitlines()[-1]
    assert f"solver.c:{place('solver.c', 'after')['line']}" in line


def test_a_separate_debug_file_is_used_if_it_matches(nd):
    program = build(nd, "solver.c", "-g")
    nd.execute("objcopy", "--only-keep-debug", program, "program.debug")
    nd.execute("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", program)
    assert nd.ops(nd.trace(program))[0]["location"] == place("solver.c", "before")
    build(nd, "lines.c", "-g", output="program.debug")
    assert nd.ops(nd.trace(program))[0]["location"] is None


def test_a_trace_keeps_its_lines_when_it_moves_and_the_program_goes(nd):
    trace = nd.trace(build(nd, "solver.c", "-g"))
    (nd.folder / "program").unlink()
    trace.path = trace.path.rename(nd.folder / "moved")
    assert nd.ops(trace)[0]["location"] == place("solver.c", "before")
    assert nd.show(trace)["problems"] == []


@pytest.mark.parametrize("linking", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_without_the_launcher_only_the_same_build_gives_lines(nd, linking):
    trace = preload(nd, build(nd, "solver.c", "-g", linking))
    assert nd.ops(trace)[0]["location"] == place("solver.c", "before")
    build(nd, "solver.c", "-g", linking, "-DRATE=0.25")
    op = nd.ops(trace)[0]
    assert (op["location"], op["address"]["module"]) == (None, "program")


def test_only_a_regular_elf_file_is_read(nd):
    trace = preload(nd, build(nd, "solver.c", "-g"))
    program = nd.folder / "program"
    whole = program.read_bytes()
    for content in b"not a program" * 9, whole[:100], whole[: len(whole) // 2]:
        program.write_bytes(content)
        assert nd.ops(trace)[0]["location"] is None
    program.unlink()
    os.mkfifo(program)  # opening it would wait for ever
    assert nd.ops(trace)[0]["location"] is None


def test_two_builds_of_one_source_align(nd):
    a = nd.trace(build(nd, "solver.c", "-g", "-O0", output="slow"))
    b = nd.trace(build(nd, "solver.c", "-g", "-O2", output="fast"))
    report = nd.diff(a, b)
    assert (report["verdict"], report["ops"]["matched"]) == ("identical", 12)


@pytest.mark.parametrize("flags", [("-g",), ("-s",)])
def test_another_build_is_a_code_change(nd, flags):
    a = nd.trace(build(nd, "solver.c", *flags))
    source = nd.folder / "solver.c"
    source.write_text("\n\n#define RATE 0.25\n" + source.read_text())
    report = nd.diff(a, nd.trace(build(nd, "solver.c", "-O2", *flags)))
    assert (report["cause"]["kind"], report["first"]["step"]) == ("code-change", 0)
    assert (report["first"]["layer"], report["ops"]["matched"]) == ("solver.relax", 12)
    assert "the program is another build" in report["cause"]["evidence"]
    assert ("the file solver.c differs" in report["cause"]["evidence"]) == ("-g" in flags)


def test_only_the_source_that_was_built_is_quoted(nd):
    def quoted(a, b):
        return 'ndbisect_record("field"' in nd.run("diff", a.path, b.path, status=1).stdout

    def trace_twice():
        return nd.trace(program), nd.trace(program, env={"FAULT": "2"})

    program, source = build(nd, "solver.c", "-g"), nd.folder / "solver.c"
    traces = trace_twice()
    assert quoted(*traces)
    source.write_text(source.read_text() + "\n")
    os.utime(source, (0, (nd.folder / program).stat().st_mtime + 10))
    assert not quoted(*traces) and not quoted(*trace_twice())


def test_a_build_folder_that_is_gone_is_named_and_no_namesake_is_quoted(nd):
    def report(folder):
        program = build(nd, "solver.c", "-g", f"-ffile-prefix-map={nd.folder}={folder}")
        a, b = nd.trace(program), nd.trace(program, env={"FAULT": "2"})
        return nd.run("diff", a.path, b.path, status=1).stdout

    moved, remedied = report(nd.folder / "gone"), report(".")
    assert "gone/solver.c:" in moved and 'ndbisect_record("field"' not in moved
    assert "-ffile-prefix-map" in moved and "-ffile-prefix-map" not in remedied
    assert 'ndbisect_record("field"' in remedied


def test_a_c_file_with_two_dots_keeps_its_main(nd):
    shutil.copy(PROGRAMS / "native" / "lines.c", nd.folder / "lines.fast.c")
    ops = by_name(nd.ops(nd.trace(build(nd, "lines.fast.c", "-g", "-pthread"))))
    assert frames(ops["inlined"])[-1][0] == "main"


def test_libraries_that_come_and_go_and_record_while_they_load(nd):
    for number in 1, 2:
        body = f'int x = {number}; ndbisect_record("{number}", &x, NDBISECT_INT32, 1);'
        text = f"#include <ndbisect.h>\n__attribute__((constructor)) static void start(void) {{ {body} }}\n"
        compile_with(
            nd, "cc", "-g", "-shared", "-fPIC", nd.write(f"{number}.c", text), "-o", f"lib{number}.so"
        )
    host = """
        #include <dlfcn.h>
        int main(void) { return dlclose(dlopen("./lib1.so", RTLD_NOW)) || !dlopen("./lib2.so", RTLD_NOW); }
    """
    compile_with(nd, "cc", nd.write("host.c", host), "-ldl", "-o", "host")
    ops = by_name(nd.ops(nd.trace("./host")))
    assert [ops[name]["location"] for name in "12"] == [{"file": f"{name}.c", "line": 2} for name in "12"]


def test_cxx_names_and_the_standard_library(nd):
    source = """
        #include <algorithm>
        #include <ndbisect.h>
        namespace sim {
        template <class T> struct grid {
            T cells[2];
            void show() const { ndbisect_record("cells", cells, NDBISECT_FLOAT32, 2); }
        };
        }
        int main() {
            sim::grid<float> grids[1] = {};
            ndbisect_scope scope("all");
            std::for_each(grids, grids + 1, [](const sim::grid<float> &grid) { grid.show(); });
        }
    """
    strict = ["-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Wold-style-cast", "-Werror"]
    compile_with(nd, "g++", "-g", "-O2", *strict, nd.write("grid.cpp", source), "-o", "grid")
    (op,) = nd.ops(nd.trace("./grid"))
    assert frames(op) == [("sim::grid<float>::show", 6), ("operator()", 12), ("main", 12)]
    assert op["layer"] == "all"


def test_fortran_names(nd):
    source = """
        module physics
        contains
          subroutine advance(x)
            real(8) :: x(2)
            call dscal(2, 2d0, x, 1)
          end subroutine
        end module
        program weather
          use physics
          real(8) :: x(2) = 1
          call advance(x)
        end program
    """
    compile_with(nd, "gfortran", "-g", nd.write("weather.f90", source), "-lblas", "-o", "weather")
    shutil.copy(nd.folder / "weather", nd.folder / "bare")
    nd.execute("strip", "--strip-debug", "bare")
    assert frames(nd.ops(nd.trace("./weather"))[0]) == [("physics::advance", 5), ("weather", 11)]
    assert nd.ops(nd.trace("./bare"))[0]["address"]["symbol"] == "physics::advance"


@pytest.mark.parametrize("flags", ["-g", "-O2"])
def test_the_cuda_runtime_and_launch_stubs_are_not_the_users(nd, flags):
    used = json.loads((BUILD / "meson-info" / "intro-buildsystem_files.json").read_text())
    nvcc = next((path for path in used if path.endswith("/nvcc")), None) or missing("built without nvcc")
    compile_with(nd, "cc", "-c", PROGRAMS / "native" / "cuda_runtime.c")
    program = build(
        nd, "launches.cu", flags, "-cudart=none", "-cudadevrt=none", "cuda_runtime.o", compiler=nvcc
    )
    assert [frames(op) for op in nd.ops(nd.trace(program))] == [
        [("main", place("launches.cu", name)["line"] if flags == "-g" else 0)]
        for name in ("plain", "generic", "main_loop")
    ]
