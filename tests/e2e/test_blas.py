"""BLAS and LAPACK under C, Fortran, NumPy, SciPy and scikit-learn."""

import os
import re
from pathlib import Path

import pytest
from conftest import interpreter
from harness import PROGRAMS

SOURCES = PROGRAMS / "blas"
SYSTEM = Path("/usr/lib/x86_64-linux-gnu")
REFERENCE = {"LD_LIBRARY_PATH": f"{SYSTEM}/blas:{SYSTEM}/lapack"}
OPENBLAS = {"LD_LIBRARY_PATH": f"{SYSTEM}/openblas-pthread", "OPENBLAS_NUM_THREADS": "1"}
LONG = bool(os.environ.get("NDBISECT_TEST_LONG"))
both_libraries = pytest.mark.parametrize("env", [REFERENCE, OPENBLAS], ids=["reference", "openblas"])


@pytest.fixture(scope="module", autouse=True)
def libraries():
    needed = "blas/xblat1d", "lapack/liblapack.so.3", "libopenblas.so", "libblas64.so.3", "liblapacke.so.3"
    if not all((SYSTEM / name).exists() for name in needed):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run tools/setup blas")


@pytest.fixture(scope="module")
def python():
    return interpreter("scipy")


def build(nd, source, *flags, name="main"):
    path = source if isinstance(source, Path) else nd.write(f"{name}.c", source)
    nd.execute("cc", "-g", "-O1", "-pthread", "-o", name, path, *flags)
    return nd.folder / name


def unchanged(nd, *command, **options):
    traced = nd.trace(*command, **options)
    assert traced.stdout == nd.execute(*command, **options).stdout
    return traced


def names(nd, trace):
    return [op["op"] for op in nd.ops(trace)]


def tensors(op, side):
    return [each for each in op[side] if each["role"] == "tensor"]


def results(nd, trace):
    return [(op["op"], op["outputs"][0].get("value")) for op in nd.ops(trace)]


@both_libraries
def test_only_referenced_elements_are_hashed(nd, python, env):
    a, b = (nd.trace(python, SOURCES / "storage.py", "libblas.so.3", seed, env=env) for seed in (1, 2))
    assert nd.diff(a, b)["verdict"] == "identical"
    ops = nd.ops(a)
    assert len(ops) == 120
    for call, clean in zip(ops[::2], ops[1::2], strict=True):
        assert tensors(call, "inputs")[0]["digest"] == tensors(clean, "inputs")[0]["digest"], call["op"]


def test_sketches_leave_out_the_same_elements(nd, python):
    command = python, SOURCES / "storage.py", "libblas.so.3"
    a, b = (
        nd.trace(*command, seed, env=env, flags=["--sketch"])
        for seed, env in enumerate([REFERENCE, OPENBLAS])
    )
    assert nd.diff(a, b, "--tolerance", "1e-9")["verdict"] == "identical"
    assert "BLAS library" in nd.diff(a, b)["cause"]["evidence"][0]


@both_libraries
def test_invalid_idle_and_abandoned_calls_are_left_alone(nd, env):
    # With AVX-512, OpenBLAS itself reads small matrices although alpha is 0.
    env = env | {"OPENBLAS_CORETYPE": "Nehalem"}
    trace = unchanged(nd, build(nd, SOURCES / "edges.c", "-llapack", "-lblas"), env=env)
    assert trace.stdout.count("DGEMM") == 3
    assert results(nd, trace)[2:] == [("sdot", 30), ("dsdot", 7), ("scnrm2", 5), ("idamax", 4)]
    assert names(nd, trace)[:2] == ["cdotc", "zdotu"]


@pytest.fixture(scope="module")
def escapes(nd_module):
    return build(nd_module, SOURCES / "escapes.c", "-fopenmp", "-Wl,-z,now", "-llapack", "-lblas")


@pytest.mark.parametrize(
    ("scene", "before"),
    [
        ("jump", []),
        ("jump-to-region", ["cblas_dasum"]),
        ("callback", ["dgees"]),
        ("handler", ["cblas_dasum", "cblas_dasum", "dgees"]),
        ("lower-stack", ["cblas_dasum", "dgees"]),
        ("higher-stack", ["cblas_dasum", "dgees"]),
    ],
)
def test_no_call_is_lost_to_one_that_was_left_or_suspended(nd, escapes, scene, before):
    trace = nd.trace(escapes, scene, env=REFERENCE)
    assert [name for name in names(nd, trace) if name != "omp parallel"] == [*before, "cblas_dasum"]


def test_a_threads_first_call_leaves_no_dlerror(nd):
    source = """
        #include <cblas.h>
        #include <dlfcn.h>
        #include <pthread.h>
        void *add(void *unused) { cblas_dasum(1, (double[]){1}, 1); return dlerror(); }
        int main(void) {
            pthread_t thread;
            void *error = add(NULL);
            return error || pthread_create(&thread, NULL, add, NULL) || pthread_join(thread, &error) || error;
        }
    """
    assert names(nd, nd.trace(build(nd, source, "-lblas"), env=REFERENCE)) == ["cblas_dasum"] * 2


@pytest.mark.parametrize("program", ["xblat1", "xblat2", "xblat3", "cblat1", "cblat2", "cblat3"])
@pytest.mark.parametrize("letter", "sdcz" if LONG else "d")
@pytest.mark.parametrize("env", [REFERENCE, OPENBLAS][: 1 + LONG])
def test_debians_blas_tests(nd, env, letter, program):
    level, fortran = program[-1], program[0] == "x"
    if env is OPENBLAS and not fortran and level != "1":
        pytest.skip("these need a variable that only the reference library has")
    command = SYSTEM / "blas" / (program + letter if fortran else f"x{letter}{program}")
    data = SYSTEM / "blas" / (f"{letter}blat{level}.in" if fortran else f"{letter}in{level}")
    outputs, traces = [], []
    for run in nd.execute, nd.trace, nd.trace:
        traces.append(run(command, env=env, input=data.read_text() if level != "1" else "", status=None))
        summaries = "".join(path.read_text() for path in nd.folder.glob("*.out"))
        outputs.append((traces[-1].returncode, traces[-1].stdout + summaries))
    assert outputs[0] == outputs[1] and "PASS" in outputs[0][1]
    assert nd.diff(*traces[1:])["verdict"] == "identical"


@pytest.mark.long
@pytest.mark.parametrize("package", ["numpy.linalg", "scipy.linalg"])
def test_the_packages_own_suites(nd, python, package):
    command = python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs", package
    runs = [run(*command, env={"OPENBLAS_NUM_THREADS": "1"}, status=None) for run in (nd.execute, nd.trace)]
    plain, traced = (re.findall(r"\d+ (?:passed|failed|error)", run.stdout.splitlines()[-1]) for run in runs)
    assert plain == traced != []


def test_lapack_in_the_wheels(nd, python):
    command = python, SOURCES / "lapack.py"
    a = unchanged(nd, *command, env={"NOISE": "1", "MALLOC_PERTURB_": "1"})
    b = nd.trace(*command, env={"NOISE": "2", "MALLOC_PERTURB_": "2"})
    assert nd.diff(a, b)["verdict"] == "identical"
    seen = set(names(nd, a))
    assert {"dgesv", "cblas_zgemm", "ssyevr", "zhegvx", "cgesdd", "dgbsv", "sgelsy", "zunmqr"} <= seen
    assert not seen & {"dgemm", "dtrsm", "dscal", "dsytrd", "dgebrd"}


def test_a_fortran_program_and_lapacke(nd):
    source = """
        program main
          double precision :: a(3, 2) = reshape([2, 1, 0, 1, 3, 0], [3, 2]), b(2) = [3, 4]
          integer :: pivots(2), info
          call dgesv(2, 1, a, 3, pivots, b, 2, info)
          print *, b
        end
    """
    nd.execute("gfortran", "-g", "-o", "solve", nd.write("solve.f90", source), "-llapack")
    (op,) = nd.ops(unchanged(nd, "./solve", env=REFERENCE))
    assert (op["op"], op["location"]["line"]) == ("dgesv", 4)
    source = """int LAPACKE_dpotrf(int, char, int, double *, int);
                int main(void) { return LAPACKE_dpotrf(101, 'L', 2, (double[]){2, 1, 1, 2}, 2); }"""
    assert names(nd, nd.trace(build(nd, source, "-l:liblapacke.so.3"), env=OPENBLAS)) == ["dpotrf"]


PLUGIN = """
    double ddot_();
    double run(void) {
        INTEGER n = 3, step = -1, one = 1;
        return ddot_(&n, (double[]){1, 2, 3}, &step, (double[]){1, 0, 0}, &one);
    }
"""
LOADER = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int count, char **paths) {
        for (int i = 1; i < count; i++)
            printf("%g ", ((double (*)(void))dlsym(dlopen(paths[i], FLAGS), "run"))());
        printf("%d", dlsym(RTLD_DEFAULT, "dgemm_") != NULL);
    }
"""


@pytest.mark.parametrize("flags", ["RTLD_NOW", "RTLD_NOW|RTLD_DEEPBIND", "RTLD_LAZY|RTLD_DEEPBIND"])
def test_private_libraries_each_get_their_own_calls(nd, flags):
    plugins = [
        build(nd, PLUGIN, "-shared", "-fPIC", f"-DINTEGER={integer}", library, name=f"{integer}.so")
        for integer, library in [("int", "-lopenblas"), ("long", "-l:libblas64.so.3")]
    ]
    trace = unchanged(nd, build(nd, LOADER, f"-DFLAGS={flags}"), *plugins)
    assert trace.stdout == "3 3 0"
    assert results(nd, trace) == [("ddot", 3)] * 2
    assert [op["mode"].split()[0] for op in nd.ops(trace)] == ["blas=OpenBLAS", "blas=other"]


@pytest.mark.parametrize("layer", ["LP64", "ILP64", "LP64,GNU"])
def test_mkl_in_each_of_its_interfaces(nd, layer):
    folder = interpreter("torch-conda").parents[1] / "lib"
    source = """
        #include <complex.h>
        #include <stdio.h>
        void dgesv();
        double complex zdotu_();
        int main(void) {
            INTEGER one = 1, two = 2, pivots[2], info;
            double a[] = {1, 3, 2, 4}, b[] = {5, 11};
            double complex x = 2 + I, z;
            dgesv(&two, &one, a, &two, pivots, b, &two, &info);
            GNU ? z = zdotu_(&one, &x, &one, &x, &one) : zdotu_(&z, &one, &x, &one, &x, &one);
            printf("%g %g %g", b[1], creal(z), cimag(z));
        }
    """
    flags = f"-DINTEGER={'long' if layer == 'ILP64' else 'int'}", f"-DGNU={int('GNU' in layer)}"
    program = build(nd, source, *flags, f"-L{folder}", f"-Wl,-rpath,{folder}", "-lmkl_rt")
    trace = unchanged(nd, program, env={"MKL_INTERFACE_LAYER": layer, "MKL_NUM_THREADS": "1"})
    assert trace.stdout == "2 3 4"
    solve, dot = nd.ops(trace)
    assert solve["outputs"][1]["dtype"] == ("int64" if layer == "ILP64" else "int32")
    assert dot["op"] == "zdotu" and dot["mode"].startswith("blas=MKL threads=1 blas_kernels=")


def test_a_function_that_only_shares_a_name_is_passed_on(nd):
    build(nd, "int dgemm(int a) { return a + 1; }", "-shared", "-fPIC", name="libown.so")
    program = build(nd, "int dgemm(int); int main(void) { return dgemm(6); }", nd.folder / "libown.so")
    nd.trace(program, status=7)


@pytest.fixture(scope="module")
def solver(nd_module):
    program = build(nd_module, SOURCES / "solver.c", "-lopenblas")

    def trace(*words, astray=-1, rounds=6, **env):
        return nd_module.trace(program, *words, env={"ASTRAY": str(astray), "ROUNDS": str(rounds), **env})

    return trace


def line_of(source, text):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize("how", ["alone", "threads"])
def test_a_change_by_unseen_code_is_one_origin(nd_module, solver, how):
    clean = solver(how)
    assert nd_module.diff(clean, solver(how, BACKWARDS="1"))["verdict"] == "identical"
    astray = solver(how, astray=2, BACKWARDS="1")
    for a, b in (clean, astray), (astray, clean):
        report = nd_module.diff(a, b)
        assert (report["first"]["kind"], report["cause"]["kind"], report["others"]) == (
            "entered",
            "input-data",
            [],
        )
        assert report["first"]["location"]["line"] == line_of(SOURCES / "solver.c", "the first to see it")
        assert "still agreed after cblas_dgemv" in report["cause"]["evidence"][1]
        assert report["first"]["recurrences"] == 0


def test_more_rounds_are_a_divergence(nd_module, solver):
    assert nd_module.diff(solver(), solver(rounds=8))["first"]["kind"] == "structure"


def test_identical_says_what_it_covers(nd_module, solver):
    text = " ".join(nd_module.run("diff", solver().path, solver().path).stdout.split())
    assert "other code counts only if it reaches such a call" in text


def test_the_kernel_family_is_named(nd):
    source = """
        #include <cblas.h>
        float a[64 * 64], c[64 * 64];
        int main(void) {
            for (int i = 0; i < 64 * 64; i++)
                a[i] = 1.0f / (i + 3);
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 64, 64, 64, 1, a, 64, a, 64, 0, c, 64);
        }
    """
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs AVX2")
    program = build(nd, source, "-lopenblas")
    report = nd.diff(*(nd.trace(program, env={"OPENBLAS_CORETYPE": core}) for core in ("Nehalem", "Haswell")))
    assert report["cause"]["kind"] == "algorithm-choice" and "OPENBLAS_CORETYPE" in report["fix"]["text"]
    assert "Nehalem in A and Haswell in B" in report["cause"]["evidence"][0]


def test_a_thread_count_that_the_program_sets(nd, python):
    source = """
        import sys, numpy as np, threadpoolctl
        x = np.random.default_rng(0).standard_normal((8, 100_000))
        with threadpoolctl.threadpool_limits(int(sys.argv[1])):
            total = sum(np.exp(row) @ row for row in x)
            print(np.linalg.solve(np.eye(3) * total, np.ones(3)))
    """
    report = nd.diff(*(nd.trace(python, nd.write("dot.py", source), threads) for threads in (1, 2)))
    assert (report["first"]["op"], report["first"]["location"]["line"]) == ("cblas_ddot", 4)
    assert (report["cause"]["kind"], report["others"]) == ("reduction-order", [])
    assert "OPENBLAS_NUM_THREADS" in report["fix"]["text"]


def test_numpy_without_blas_shows_nothing(nd, python):
    trace = nd.trace(python, "-c", "import numpy; print(numpy.random.rand(3).sum())")
    assert nd.diff(trace, trace)["verdict"] == "inconclusive"


def test_scikit_learn(nd, python):
    source = """
        import os, numpy as np
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA
        x = np.random.default_rng(0).standard_normal((500, 20))
        x = PCA(5, svd_solver="randomized", random_state=int(os.environ["SEED"])).fit_transform(x)
        print(KMeans(3, random_state=0).fit(x).inertia_)
    """
    program = nd.write("cluster.py", source)
    a, again, b = (nd.trace(python, program, env={"SEED": seed, "OMP_NUM_THREADS": "2"}) for seed in "001")
    assert nd.diff(a, again)["verdict"] == "identical"
    report = nd.diff(a, b)
    assert (report["first"]["kind"], report["first"]["location"]["line"], report["others"]) == (
        "entered",
        5,
        [],
    )
