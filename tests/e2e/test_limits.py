"""Crafted files are refused, or read, in little time and memory."""

import functools
import gzip
import os
import sys
import tarfile
import zlib

import pytest
import trace_bytes as tb
from harness import NDBISECT, ROOT

MIB = 1 << 20
# Far above what any case takes, with the sanitizers too, and far below what it would take without its limit.
MOST_CPU_SECONDS, MOST_MIB = 30, 1000
LAUNCH, PROCESS = "job-0.ndt", "job-0+host-1-1-0.ndt"
SITE = tb.record(tb.TEXT, b"op") + tb.record(tb.SITE, tb.numbers(1, 0, 0, 0, 0, 0, 0, 0, 0, 0))
FORM = tb.record(tb.FORM, tb.numbers(0, 1, 12, 2, 1, 0))
SMALLEST_OP = tb.record(tb.OP, tb.numbers(2, 1, 0, 0, 0))


def begin(sequence=0, slot=1):
    return tb.record(tb.BEGIN, tb.numbers(slot, sequence))


def ops(count, value=0):
    fields = [tb.numbers(2, index > 0, 0, 0, 1, 3, 0, 1, 0) + bytes([value] * 16) for index in range(count)]
    return tb.block(tb.PLAIN, begin() + SITE + FORM + b"".join(tb.record(tb.OP, op) for op in fields))


def notes(*records):
    return tb.block(tb.PLAIN, begin(slot=0) + b"".join(records))


def store(path, body, launch=b""):
    path.mkdir()
    (path / LAUNCH).write_bytes(tb.trace_file(tb.LAUNCH, launch, progress=1))
    (path / PROCESS).write_bytes(tb.trace_file(tb.PROCESS, body))


# A child's peak of memory starts at its parent's, so the parent must be small.
MEASURE = f"""
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, ({MOST_CPU_SECONDS}, {MOST_CPU_SECONDS}))
status = subprocess.call(sys.argv[1:], stderr=subprocess.STDOUT)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, usage.ru_maxrss >> 10, round(usage.ru_utime + usage.ru_stime, 2), file=sys.stderr)
"""


def measured(nd, *words, env=None):
    """The exit status and all that was printed."""
    asan = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=16"}
    done = nd.execute(sys.executable, "-Sc", MEASURE, NDBISECT, *words, env=asan | (env or {}))
    status, mib, seconds = done.stderr.split()
    print(words, f"{seconds} s, {mib} MiB")
    assert int(mib) < MOST_MIB
    return int(status), " ".join(done.stdout.split())


@functools.cache
def bomb(sequence, mib):
    return tb.block(tb.DEFLATED, begin(sequence) + SITE + SMALLEST_OP * int(mib * MIB / len(SMALLEST_OP)), 9)


def hollow_blocks(path):
    """Each has right checksums, and takes a page of the disk."""
    block = tb.block(9, bytes(32 * MIB))
    store(path, b"")
    with open(path / PROCESS, "wb") as file:
        file.write(tb.trace_file(tb.PROCESS, b"", length=tb.FILE_HEADER + 2000 * len(block)))
        for _ in range(2000):
            file.write(block[: tb.BLOCK_HEADER])
            file.seek(len(block) - tb.BLOCK_HEADER, os.SEEK_CUR)
        file.truncate()


def sparse_file(path):
    store(path, b"")
    (path / PROCESS).write_bytes(tb.trace_file(tb.PROCESS, ops(3), length=1 << 40))
    os.truncate(path / PROCESS, 1 << 40)


def member(name, size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo(name)
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


def packed_zeros(name):
    return lambda path: path.write_bytes(
        gzip.compress(member(name, 1 << 35)) + gzip.compress(bytes(16 * MIB)) * 2048
    )


def sparse_archive(path):
    path.write_bytes(member(PROCESS, 1 << 39))
    os.truncate(path, 1 << 40)


def twice_packed(path):
    """Neither layer is past the limit by itself."""
    block = tb.block(tb.DEFLATED, begin() + tb.record(99, bytes(MIB // 4)))
    data = tb.trace_file(tb.PROCESS, block * 8000)
    path.write_bytes(gzip.compress(member(PROCESS, len(data)) + data + bytes(2048)))


def many_bombs(path):
    store(path, b"")
    for number in range(500):
        (path / f"job-0+host-{number}-2-0.ndt").write_bytes(tb.trace_file(tb.PROCESS, bomb(0, 4)))


def one_block(data):
    return lambda path: store(path, tb.block(tb.PLAIN, begin() + data()))


def wide_op():
    count = (1 << 20) + 1
    unhashed = tb.record(tb.FORM, tb.numbers(0, 8, 12, 0, 0))
    return SITE + unhashed + tb.record(tb.OP, tb.numbers(2, 0, 0, 0, count) + tb.numbers(3, 0, 0, 0) * count)


REFUSED = {
    "a block of 4 GiB": (
        lambda path: store(path, tb.framed(tb.DEFLATED, zlib.compress(bytes(MIB)), 0xFFFFFFFF)),
        "a block of over 256 MiB",
    ),
    "a bomb in a block": (lambda path: store(path, bomb(0, 40)), "compression bomb"),
    "a bomb in many blocks": (lambda path: store(path, bomb(0, 0.25) * 20_000), "compression bomb"),
    "a bomb in many files": (many_bombs, "compression bomb"),
    "a bomb in an archive": (packed_zeros(PROCESS), "compression bomb"),
    "a bomb beside the trace": (packed_zeros("model.pt"), "compression bomb"),
    "a bomb in two layers": (twice_packed, "compression bomb"),
    "hollow blocks": (hollow_blocks, "sparse file"),
    "a sparse file": (sparse_file, "is damaged at byte"),
    "a sparse archive": (sparse_archive, "over 256 times its size"),
    "a name of 8 GiB": (lambda path: path.write_bytes(member("x", (8 << 30) - 1, b"L")), "damaged"),
    "notes": (one_block(lambda: tb.note("a", "") * (MIB + 1)), "over 1048576 notes"),
    "records": (one_block(lambda: tb.record(99, b"") * 4 * MIB), "over 4194304 records in one block"),
    "operands": (one_block(wide_op), "over 1048576 operands"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_past_a_limit_is_refused(nd, case):
    make, phrase = REFUSED[case]
    make(nd.folder / "bad")
    store(nd.folder / "good", ops(3))
    status, output = measured(nd, "show", "bad")
    assert status == 2 and phrase in output
    status, output = measured(nd, "diff", "good", "bad", env={"NDBISECT_DIFF_MEMORY": "0"})
    assert status == 2 and (phrase in output or "damaged" in output)


def test_a_real_trace_that_repeats_itself_is_no_bomb(nd):
    source = """
        #include <ndbisect.h>
        int main(void) { for (int i = 0; i < 800000; i++) ndbisect_record("x", "", NDBISECT_INT8, 1); }
    """
    nd.execute("cc", f"-I{ROOT}/include", nd.write("same.c", source), "-o", "same")
    trace = nd.trace("./same")
    data = next(trace.path.glob("*+*.ndt")).read_bytes()
    assert sum(len(block.data()) for block in tb.blocks(data)) > 16 * MIB > 20 * len(data)
    nd.run("show", trace.path)


def files(count, process, launch=lambda number: None):
    """As an archive, which is quicker to make than so many files."""

    def make(path, _):
        parts = [(LAUNCH, tb.trace_file(tb.LAUNCH, b""))]
        for number in range(count):
            name, body = process(number)
            parts += [(name, tb.trace_file(tb.PROCESS, body))]
            parts += [(launch(number), parts[0][1])] if launch(number) else []
        members = (member(name, len(data)) + data + bytes(-len(data) % 512) for name, data in parts)
        path.write_bytes(gzip.compress(b"".join(members) + bytes(1024), 1))

    return make


def with_notes(make):
    return lambda path, value: store(path, notes(*make()) + ops(20_000, value))


def marks(kind, names, facts=""):
    return [tb.note(f"mark.{kind}", f"0 0 0 {name}{facts}") for name in names]


def outside_marks(path, value):
    seen = marks("seen", range(MANY))
    begun = [tb.note("mark.begin", f"{number} 0 0 r{number}") for number in range(MANY)]
    store(path, notes(*seen) + ops(3, value), launch=notes(*begun))


def rank(number):
    return notes(tb.note("process.rank", number), tb.note("failed.probe", number))


MANY = 100_000
LARGE = {
    "launches": files(20_000, lambda n: (f"job-{n}+h-1-1-0.ndt", rank(n)), lambda n: f"job-{n}.ndt"),
    "idle launches": files(20_000, lambda n: (f"job-0+h-{n}-1-0.ndt", b""), lambda n: f"{n}-0.ndt"),
    "processes": files(20_000, lambda n: (f"job-0+h-{n}-1-0.ndt", ops(1))),
    "ranks": files(20_000, lambda n: (f"job-0+h-{n}-1-0.ndt", notes(tb.note("process.rank", n)) + ops(1))),
    "attempts": files(20_000, lambda n: (f"job-0~{n}.0.0+h-1-1-0.ndt", b"")),
    "settings": with_notes(lambda: [tb.note(f"env.V{n}", n) for n in range(MANY // 10)]),
    "sources": with_notes(lambda: [tb.note(f"source.{n}.py", n) for n in range(MANY // 10)]),
    "failures": with_notes(lambda: [tb.note(f"failed.{n}", n) for n in range(MANY)]),
    "words": lambda path, value: store(path, ops(3, value), notes(*[tb.note("launch.word", "w")] * MANY)),
    "ends": with_notes(lambda: marks("begin", range(MANY)) + marks("end", ["none"] * MANY)),
    "nested tests": with_notes(
        lambda: marks("begin", range(MANY), "\ntest=t.py:1") + marks("end", range(MANY))
    ),
    "marks from outside": outside_marks,
    "a world": with_notes(
        lambda: [tb.note("process.world_size", 10**9), tb.note("extent.ranks", "0," * 999 + "0")]
    ),
}


@pytest.mark.long(
    "idle launches", "processes", "ranks", "settings", "sources", "ends", "outside", "words", "failures"
)
@pytest.mark.parametrize("case", LARGE)
def test_work_does_not_grow_with_the_square_of_a_count(nd, case):
    LARGE[case](nd.folder / "a", 0)
    LARGE[case](nd.folder / "b", 1)
    assert measured(nd, "show", "a")[0] in (0, 2)
    assert measured(nd, "diff", "a", "b", "--html", "page.html")[0] in (0, 1, 2)
