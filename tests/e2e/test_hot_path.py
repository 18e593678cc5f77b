"""What recording an op may not do, and hashing on several threads."""

import pytest
from conftest import program
from harness import NDBISECT, PROGRAMS, ROOT, digest

SOURCES = PROGRAMS / "hot_path"
LARGE = digest(b"".join((i * i % 2**32).to_bytes(4, "little") for i in range(1 << 20)))
OPENBLAS = "/usr/lib/x86_64-linux-gnu/openblas-pthread"


def build(nd, name, *flags, compiler="gcc"):
    nd.execute(compiler, "-O1", f"-I{ROOT}/include", SOURCES / f"{name}.c", "-o", name, *flags)
    return f"./{name}"


def test_an_op_makes_no_allocation_lock_or_system_call(nd):
    """Only a full block does, once in thousands of ops."""
    counting = build(nd, "counting", "-rdynamic")
    strace = program("strace", "hosts")
    counts = []
    for ops in 20_000, 120_000:
        done = nd.execute(NDBISECT, "trace", "-o", ops, "--", strace, "-o", "calls", counting, ops)
        counts.append([*map(int, done.stdout.split()), (nd.folder / "calls").read_text().count("\n")])
    for few, many in zip(*counts, strict=True):
        assert 0 < many - few < 100_000 / 200


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_team_is_borrowed_and_left_as_it_was(nd, compiler):
    team = build(nd, "team", "-fopenmp", compiler=program(compiler, "openmp"))
    trace = nd.trace(team)
    assert trace.stdout.splitlines()[1:] == nd.execute(team).stdout.splitlines()[1:]
    assert trace.stdout.splitlines()[0] == "readers 3"
    recorded = [op for op in nd.ops(trace) if op["inputs"]]
    assert [op["inputs"][0]["digest"] for op in recorded] == [LARGE] * 5


@pytest.mark.parametrize("threads", [1, 2])
def test_helpers_hash_for_a_pool_and_let_the_process_end(nd, threads):
    env = {"LD_LIBRARY_PATH": OPENBLAS}
    trace = nd.trace(build(nd, "pool", "-lopenblas"), threads, env=env)
    assert trace.stdout == f"helpers {threads - 1}\n" * 2
    assert [op["outputs"][0]["digest"] for op in nd.ops(trace, "--op", "cblas_scopy")] == [LARGE] * 2
