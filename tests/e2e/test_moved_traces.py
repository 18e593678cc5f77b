"""A trace gives the same answers wherever it has been copied, and however it has been packed."""

import ctypes
import gzip
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
import trace_bytes as tb
from conftest import interpreter
from harness import NDBISECT

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
STREAMING = {"NDBISECT_DIFF_MEMORY": "0"}
LONG_FOLDER = "résultats de l'été/" + "a-long-folder-" * 6


@pytest.fixture
def nd(nd):
    """With the traces a and b, which diverge."""
    with tarfile.open(Path(__file__).parent / "format1.tar.xz") as archive:
        for member in archive:
            if member.name.startswith("ranks-"):
                path = nd.folder / member.name.removeprefix("ranks-")
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return nd


def answers(nd, path, **options):
    def ask(*words, status, env=None):
        done = nd.run(*words, "--json", status=status, env=env, **options)
        report = json.loads(done.stdout)
        return {key: report[key] for key in report.keys() - {"traces", "path", "trace"}}

    return [
        ask("show", path, "--ops", status=0),
        ask("diff", path, "b", status=1),
        ask("diff", "a", path, status=0, env=STREAMING),
    ]


def process_file(folder):
    return min(folder.glob("*+*.ndt"))


def as_ordinary_user():
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)


def read_only(a, moved):
    shutil.copytree(a, moved)
    for number, path in enumerate([*moved.iterdir(), moved]):
        os.utime(path, (0, 4_000_000_000 - number * 1_000_000_000))
        path.chmod(0o555 if path.is_dir() else 0o444)


def linked_files(a, moved):
    moved.mkdir()
    for path in a.iterdir():
        (moved / path.name).symlink_to(path)


def with_strays(a, moved):
    shutil.copytree(a, moved)
    for path in a.iterdir():
        name, stem = path.name, path.stem
        (moved / f"._{name}").write_bytes(b"\0\5\x16\7Mac OS X")
        (moved / f".{name}.Xq3z9A").write_bytes(path.read_bytes()[:100])
        for copy in (
            f"{name}~",
            f"#{name}#",
            f"{name}.bak",
            f"{stem} (1).ndt",
            f"{stem} copy.ndt",
            f"{stem}.orig.ndt",
        ):
            shutil.copy(path, moved / copy)
    for name in ".DS_Store", "Thumbs.db", "slurm-1.out", "notes.ndt":
        (moved / name).write_text("the user's")
    os.mkfifo(moved / "a-pipe.ndt")
    (moved / "a-folder.ndt").mkdir()
    (moved / "latest").symlink_to("nowhere")
    shutil.copytree(a.parent / "b", moved / "older")


MOVES = {
    "read-only": read_only,
    "a link": lambda a, moved: moved.symlink_to(a),
    "linked files": linked_files,
    "strays": with_strays,
}


@pytest.mark.parametrize("move", MOVES)
def test_a_moved_directory(nd, move):
    moved = nd.folder / os.fsdecode("l'été: 100%s ".encode() + b"\xe9")
    MOVES[move](nd.folder / "a", moved)
    assert answers(nd, f"{moved}/", preexec_fn=as_ordinary_user) == answers(nd, "a")


PACKINGS = {
    "with its folder": "tar czf packed a",
    "without": "tar czf packed -C a .",
    "bare names": "cd a && tar czf ../packed *",
    "not compressed": "tar cf packed a",
    "gnu": 'tar czf packed --format=gnu "$LONG"',
    "pax": 'tar czf packed --format=pax "$LONG"',
    "ustar": 'tar czf packed --format=ustar "$LONG"',
    "two gzip streams": "tar cf all a && { head -c 9000 all | gzip; tail -c +9001 all | gzip; } >packed",
    "strays": "tar czf packed strays",
    "appended to": "cp -r a c && truncate -s 99 c/* && tar cf packed c && cp a/* c && tar rf packed c",
    "absolute": 'tar czPf packed "$PWD/b/../a"',
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_an_archive(nd, packing):
    shutil.copytree(nd.folder / "a", nd.folder / LONG_FOLDER)
    with_strays(nd.folder / "a", nd.folder / "strays")
    nd.execute("sh", "-c", PACKINGS[packing], env={"LONG": LONG_FOLDER})
    assert answers(nd, "packed") == answers(nd, "a")


def test_an_archive_of_several_traces(nd):
    nd.execute("sh", "-c", "cp -rl a linked && tar czf runs.tgz a b linked")
    message = nd.run("show", "runs.tgz", status=2).stderr
    assert "several traces" in message and "runs.tgz/a" in message and "runs.tgz/b" in message
    assert answers(nd, "runs.tgz/linked/") == answers(nd, "a")
    assert "diverge" in nd.run("explain", "runs.tgz/a", "runs.tgz/b", status=1).stdout
    assert "runs.tgz/c is not a trace" in nd.run("show", "runs.tgz/c", status=2).stderr


def test_regions_and_captures_in_an_archive(nd):
    nd.write(
        "run.py",
        """
        import sys, numpy, ndbisect
        for name in "cold", "warm":
            with ndbisect.region(name):
                numpy.full((8, 8), float(sys.argv[1])) @ numpy.ones((8, 8))
        """,
    )
    python = {"PYTHONPATH": nd.run("--python-path").stdout.strip()}
    for name, value in ("one", 1), ("two", 2):
        flags = "--capture", "cblas_dgemm"
        nd.run("trace", "-o", name, *flags, "--", interpreter("scipy"), "run.py", value, env=python)
    nd.execute("sh", "-c", "tar czf one.tgz one && tar czf both.tgz one two")
    nd.run("diff", "one.tgz:cold", "one.tgz:warm")
    nd.run("diff", "both.tgz/two:cold", "both.tgz/two:warm")
    plain, packed = (
        nd.run("diff", *pair, status=1).stdout for pair in [("one", "two"), ("one.tgz", "both.tgz/two")]
    )
    assert "64 of 64 elements" in plain and "64 of 64 elements" in packed


def pack(path, a, *extra):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(a, "a")
        for name, kind, link in extra:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, link, 4 * (kind == tarfile.REGTYPE)
            archive.addfile(member, io.BytesIO(b"text"))


def test_no_entry_reaches_outside_and_nothing_stays_behind(nd):
    spool = nd.folder / "spool"
    spool.mkdir()
    entries = [
        ("../escaped", tarfile.REGTYPE, ""),
        (f"{nd.folder}/.ran-docker", tarfile.REGTYPE, ""),
        ("a/capture", tarfile.SYMTYPE, str(nd.folder)),
        ("a/capture/b/0.npy", tarfile.REGTYPE, ""),
        ("a/capture/../../../capture/b/0.npy", tarfile.REGTYPE, ""),
    ]
    pack(nd.folder / "a.tgz", nd.folder / "a", *entries)
    real = process_file(nd.folder / "a")
    for kind in tarfile.SYMTYPE, tarfile.LNKTYPE:
        pack(nd.folder / f"{kind.decode()}.tgz", nd.folder / "a", (f"a/{real.name}", kind, str(real)))
    before = set(nd.folder.rglob("*"))
    environment = {"TMPDIR": str(spool)}
    nd.run("diff", "a", "a.tgz", env=environment)
    for name in "1.tgz", "2.tgz":
        assert "it is a link" in nd.run("diff", "a", name, env=environment, status=2).stderr
    read, write = os.pipe()
    os.close(read)
    cut_off = subprocess.run(
        [NDBISECT, "show", "a.tgz"], cwd=nd.folder, env=os.environ | environment, stdout=write
    )
    os.close(write)
    assert cut_off.returncode == -signal.SIGPIPE
    assert set(nd.folder.rglob("*")) == before
    assert "set TMPDIR" in nd.run("show", "a.tgz", env={"TMPDIR": "nowhere"}, status=2).stderr


BROKEN = {
    "cut": (lambda data: data[: len(data) // 2], "cut short or damaged"),
    "without its checksum": (lambda data: data[:-6], "cut short or damaged"),
    "a wrong checksum": (lambda data: data[:-8] + bytes(4) + data[-4:], "cut short or damaged"),
    "cut before gzip": (lambda data: gzip.compress(gzip.decompress(data)[:1536]), "cut short or damaged"),
    "no tar": (lambda data: gzip.compress(b"text" * 999), "or a .tar.gz of it"),
    "empty": (lambda data: b"", "or a .tar.gz of it"),
    "no trace": (lambda data: gzip.compress(bytes(10240)), "is not a trace"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_archive(nd, case):
    harm, phrase = BROKEN[case]
    path = nd.folder / "a.tar.gz"
    pack(path, nd.folder / "a")
    path.write_bytes(harm(path.read_bytes()))
    message = nd.run("diff", "a", path.name, status=2).stderr
    assert phrase in message and path.name in message and message.count("\n") == 1


def test_another_machine_and_its_names(nd):
    shutil.copytree(nd.folder / "a", nd.folder / "far")
    facts = {"host": "n\udcf6de", "cpu.model": "Neoverse-V2 @ 3,10 GHz", "process.program": "entra\udceener"}
    notes = tb.record(tb.BEGIN, tb.numbers(0, 999)) + b"".join(tb.note(*fact) for fact in facts.items())
    for path in list((nd.folder / "far").iterdir()):
        data = path.read_bytes()
        path.unlink()
        renamed = path.with_name(path.name.replace("example", "n\udcf6de.far"))
        renamed.write_bytes(tb.with_body(data, data[tb.FILE_HEADER :] + tb.block(tb.PLAIN, notes)))
    nd.execute("tar", "czf", "far.tgz", "far")
    for name in "far", "far.tgz":
        assert json.loads(nd.run("diff", "a", name, "--json").stdout)["ops"]["matched"] > 0
        nd.run("diff", "b", name, "--html", "page.html", status=1)
        assert "3,10 GHz" in (nd.folder / "page.html").read_text(encoding="utf-8")


def test_a_locale_with_decimal_commas(nd):
    numeric = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    nd.execute("localedef", "-c", "-i", nd.write("commas.txt", numeric), "./commas", status=None)
    nd.write(
        "run.py",
        """
        import locale, numpy
        locale.setlocale(locale.LC_NUMERIC, "")
        print(locale.str(1.5))
        numpy.full((8, 8), 0.5) @ numpy.ones((8, 8))
        """,
    )
    commas = {"LOCPATH": str(nd.folder), "LC_NUMERIC": "commas", "LC_ALL": ""}
    here, there = (
        nd.trace(interpreter("scipy"), "run.py", flags=["--sketch"], env=env) for env in ({}, commas)
    )
    assert (here.stdout, there.stdout) == ("1.5\n", "1,5\n")
    assert nd.diff(here, there)["verdict"] == "identical"
    words = "diff", "a", "b", "--tolerance", "0.5", "--json"
    assert nd.run(*words, env=commas, status=None).stdout == nd.run(*words, status=None).stdout
