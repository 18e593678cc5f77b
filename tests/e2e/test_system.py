"""What enters from the system is traced to the call that let it in, and is never a divergence by itself."""

import os
import random
import shutil
import tempfile
import textwrap
import zipfile
from pathlib import Path

import pytest
from conftest import interpreter
from harness import PROGRAMS, ROOT

SOURCE = PROGRAMS / "system/inflows.c"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
PRELUDE = """\
import copy, glob, multiprocessing, os, pickle, random, sys, tempfile, time, uuid, zipfile
import numpy as np
def use(values):
    matrix = np.resize(np.array(values, float), (8, 8))
    return matrix @ np.ones((8, 8))
"""
# None of this may be blamed, in any program.
HARMLESS = """\
np.random.RandomState(0).rand(); np.random.default_rng(); random.Random(1).random(); uuid.uuid4()
pickle.loads(pickle.dumps(np.random.default_rng(0))).random(); copy.deepcopy(random.Random(2)).random()
np.random.Generator(np.random.PCG64(0).jumped()).random(); tempfile.TemporaryDirectory().cleanup()
sorted({"a", "b"}); list({1, 2}); os.listdir("steady")
"""


@pytest.fixture(scope="module")
def python():
    return interpreter(os.environ.get("NDBISECT_TEST_NUMPY", "torch"))


def write(nd, body):
    """Returns the number of the line that is marked."""
    source = PRELUDE + HARMLESS + textwrap.dedent(body)
    (nd.folder / "steady").mkdir()
    for name in "ab":
        (nd.folder / "steady" / name).touch()
    nd.write("main.py", source)
    return next((i for i, line in enumerate(source.splitlines(), 1) if line.endswith("# here")), None)


def run(nd, python, *words, **env):
    return nd.trace(python, "main.py", *words, env=ONE_THREAD | env)


def blamed(report):
    first = report["cause"]["entries"][0]
    assert first["text"] in report["cause"]["evidence"]
    return report["cause"]["kind"], first["kind"], first["location"]["line"]


GENERATORS = {
    "random": ("use([random.gauss(0, 1)]) # here", "unseeded-generator", "random.seed(0)"),
    "seeded too late": (
        "x = random.random() # here\nrandom.seed(0); use([x])",
        "unseeded-generator",
        "seed(0)",
    ),
    "numpy": (
        "random.seed(0); random.random()\nuse(np.random.rand(9)) # here",
        "unseeded-generator",
        "np.random.seed",
    ),
    "default_rng": (
        "np.random.seed(0); rng = np.random.default_rng()\nuse([1])\nuse(rng.random(9)) # here",
        "unseeded-generator",
        "made at main.py:10",
    ),
    "clock": ("random.seed(time.time_ns()) # here\nuse([random.random()])", "seed", "random.seed"),
    "urandom": ("use(list(os.urandom(16))) # here", "entropy", "os.urandom"),
    "pool": (
        "def work(_):\n    return random.random() # here\nrandom.seed(0)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n    use(pool.map(work, [1]))",
        "unseeded-generator",
        "in the worker",
    ),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_is_named_with_its_line(nd, python, name):
    body, kind, fix = GENERATORS[name]
    line = write(nd, body + "\nrandom.Random().random()")
    report = nd.diff(run(nd, python), run(nd, python))
    assert blamed(report) == ("rng", kind, line)
    assert len(report["cause"]["entries"]) == 1
    assert fix in report["fix"]["text"]


def test_what_reaches_no_op_is_no_divergence(nd, python):
    write(
        nd,
        "random.random(); os.urandom(4); list({'a', 'b'}); "
        "np.random.seed(5); print(np.random.rand()); use([1])",
    )
    a, b = run(nd, python), run(nd, python)
    assert nd.diff(a, b)["verdict"] == "identical"
    assert a.stdout == nd.execute(python, "main.py").stdout


def test_nothing_is_blamed_for_what_no_call_let_in(nd, python):
    write(
        nd,
        "random.seed(0); np.random.seed(0); use([random.random(), np.random.rand(), time.time_ns() % 10**9])",
    )
    report = nd.diff(run(nd, python), run(nd, python))
    assert (report["cause"]["entries"], "clock" in report["fix"]["text"]) == ([], True)


def test_the_order_of_a_set(nd, python):
    line = write(nd, "use([int(word) for word in set(map(str, range(40)))]) # here")
    report = nd.diff(run(nd, python, PYTHONHASHSEED="1"), run(nd, python, PYTHONHASHSEED="2"))
    assert blamed(report) == ("input-data", "set-order", line)


@pytest.mark.parametrize(
    "listing", ["glob.glob(sys.argv[1] + '/*')", "sorted(glob.glob(sys.argv[1] + '/*'))"]
)
def test_the_order_of_a_folder(nd, python, listing):
    line = write(nd, f"names = {listing} # here\nuse([int(open(n).read()) for n in names] + [len(sys.argv)])")
    # A folder in memory lists its files by age.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        for side, names in ("a", "1234"), ("b", "3142"):
            (Path(memory) / side).mkdir()
            (nd.folder / side).symlink_to(Path(memory) / side)
            for name in names:
                (nd.folder / side / name).write_text(name)
        report = nd.diff(run(nd, python, "a"), run(nd, python, "b", "more"))
    if listing.startswith("sorted"):
        assert "listing-order" not in [entry["kind"] for entry in report["cause"]["entries"]]
    else:
        assert blamed(report) == ("input-data", "listing-order", line)
        assert "sort" in report["fix"]["text"]


def test_other_names_in_a_folder(nd, python):
    line = write(nd, "use([len(os.listdir('steady/'))]) # here")
    a = run(nd, python)
    (nd.folder / "steady/c").touch()
    entries = nd.diff(a, run(nd, python))["cause"]["entries"]
    assert (entries[0]["kind"], entries[0]["location"]["line"]) == ("listing-names", line)


def test_the_order_of_an_archive(nd, python):
    line = write(nd, "use([int(name) for name in zipfile.ZipFile('data.zip').namelist()]) # here")
    traces = []
    for names in "123", "312":
        with zipfile.ZipFile(nd.folder / "data.zip", "w") as archive:
            for name in names:
                archive.writestr(name, name * 2000)
        traces.append(run(nd, python))
    assert blamed(nd.diff(*traces)) == ("input-data", "listing-order", line)


@pytest.fixture(scope="module")
def program(nd_module):
    nd_module.execute("cc", "-g", "-I", ROOT / "include", SOURCE, "-o", "inflows", "-ldl")
    return nd_module.folder / "inflows"


def marked(way):
    return next(i for i, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(f"// {way}"))


@pytest.mark.parametrize(
    ("way", "kind"), [("clock", "seed"), ("getrandom", "entropy"), ("urandom", "entropy")]
)
def test_entropy_in_c(nd, program, way, kind):
    report = nd.diff(nd.trace(program, way), nd.trace(program, way))
    assert blamed(report) == ("rng", kind, marked(way))
    assert len(report["cause"]["entries"]) == 1


def test_random_device(nd):
    if not shutil.which("c++"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no C++ compiler")
    source = """
        #include "ndbisect.h"
        #include <random>
        int main() {
            std::random_device device;
            double value = device() * 4294967296.0 + device();
            ndbisect_record("value", &value, NDBISECT_FLOAT64, 1);
        }"""
    nd.execute("c++", "-g", "-I", ROOT / "include", nd.write("main.cc", source))
    assert blamed(nd.diff(nd.trace("./a.out"), nd.trace("./a.out"))) == ("rng", "entropy", 5)


@pytest.mark.parametrize(
    ("size", "kind"), [(40, "file-time"), (5000, "file-contents"), (5 << 20, "file-contents")]
)
def test_a_file_that_differs_and_no_checksum_of_a_small_one(nd, program, size, kind):
    traces = []
    for last in b"ab":
        (nd.folder / "data").write_bytes(random.Random(0).randbytes(size) + bytes([last]))
        (nd.folder / "data").chmod(0o644)
        os.utime(nd.folder / "data", (last, last))
        traces.append(nd.trace(program, "file"))
    assert blamed(nd.diff(*traces)) == ("input-data", kind, marked("file"))


def test_calls_behave_as_untraced(nd, program):
    (nd.folder / "data").write_bytes(bytes(9000))
    nd.execute(program, "behaves")
    assert nd.diff(nd.trace(program, "behaves"), nd.trace(program, "behaves"))["verdict"] == "identical"


def test_a_shell_gets_no_file(nd):
    nd.write("data", "text")
    trace = nd.trace("sh", "-c", "cat data; ls; head -c 4 /dev/urandom")
    assert list(trace.path.glob("*+*")) == []


def test_a_trace_holds_few_paths_and_stays_small(nd, python, tmp_path_factory):
    outside = tmp_path_factory.mktemp("private-folder") / "table"
    outside.write_text("1")
    nd.write(".netrc", "password")
    for i in range(3000):
        nd.write(f"sample{i}", "1")
    write(nd, "[open(n).close() for n in ['.netrc', os.environ['TABLE'], *glob.glob('sample*')]]; use([1])")
    (file,) = run(nd, python, TABLE=str(outside)).path.glob("*+*")
    held = file.read_bytes()
    assert (b".../table" in held, b"private-folder" in held, b".netrc" in held) == (True, False, False)
    assert held.count(b"sample") <= 512


def test_a_seed_made_of_entropy_is_not_kept(nd, program):
    trace = nd.trace(program, "getrandom")
    (file,) = trace.path.glob("*+*")
    seed = int(trace.stdout)
    as_stored = bytes(seed >> shift & 0x7F | 0x80 for shift in range(0, 42, 7))
    assert as_stored not in file.read_bytes()
    assert b"srand48" not in file.read_bytes()


def test_a_seed_and_a_fork_in_sitecustomize_are_not_blamed(nd, python):
    customization = """
        import os, random, numpy
        numpy.ones((8, 8)) @ numpy.ones((8, 8))
        if child := os.fork():
            os._exit(os.waitpid(child, 0)[1])
        random.seed(0)
    """
    nd.write("sitecustomize.py", customization)
    nd.write("main.py", PRELUDE + "use([random.random(), float(sys.argv[1])])")
    a, b = (nd.trace(python, "main.py", n, env=ONE_THREAD | {"PYTHONPATH": "."}) for n in (1, 2))
    assert nd.diff(a, b)["cause"]["kind"] == "input-data"
