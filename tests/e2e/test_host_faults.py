"""Whatever goes wrong in a traced program, it behaves as it would untraced, and its trace tells the truth."""

import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from gpu import missing
from harness import BUILD, LIBRARY, NDBISECT, PROGRAMS, ROOT, TIMEOUT_SECONDS
from native import compile_with

MANY = 30000
DONE = "done\n"
# OpenBLAS has more thread-local data than a small stack holds.
REFERENCE_BLAS = Path("/usr/lib/x86_64-linux-gnu/blas/libblas.so.3")
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"]
NAMESPACE = ["unshare", "--map-root-user"]


def build(nd, name, *flags, compiler="cc"):
    source = PROGRAMS / "host" / f"{name}.c"
    # Binding a function at its first call takes more stack than any hook.
    compile_with(nd, compiler, "-D_GNU_SOURCE", "-pthread", "-Wl,-z,now", source, *flags, "-o", name)
    return nd.folder / name


@pytest.fixture(scope="module")
def endings(nd_module):
    return build(nd_module, "endings")


@pytest.fixture(scope="module")
def crowds(nd_module):
    return build(nd_module, "crowds")


@pytest.fixture(scope="module")
def signals(nd_module):
    if not REFERENCE_BLAS.exists():
        missing("no reference BLAS: run tools/setup blas")
    return build(nd_module, "signals", REFERENCE_BLAS, f"-Wl,-rpath,{REFERENCE_BLAS.parent}")


@pytest.fixture(scope="module")
def full(nd_module, endings):
    return nd_module.trace(endings, "whole")


@pytest.fixture(scope="module")
def namespaces(nd_module):
    if nd_module.execute(*NAMESPACE, "--mount", "--pid", "--fork", "true", status=None).returncode != 0:
        missing("namespaces are not allowed here")


def at(path):
    return SimpleNamespace(path=path)


def extent(nd, trace):
    shown = nd.show(trace)
    return shown["ops"], len(shown["processes"]), shown["problems"]


def doubts(nd, a, b):
    report = nd.diff(a, b)
    assert report["verdict"] == "inconclusive"
    return " ".join(report["reasons"])


def marks(nd, trace):
    """The numbers that were recorded under each name, in their order."""
    numbers = defaultdict(list)
    for op in nd.ops(trace, "--op", "ndbisect_record"):
        numbers[op["inputs"][0]["name"]].append(op["inputs"][0]["value"])
    return numbers


@pytest.mark.parametrize(
    ("way", "status", "reason"),
    [
        ("kill", -signal.SIGKILL, "killed by signal 9"),
        ("segfault", -signal.SIGSEGV, "killed by signal 11"),
        ("abort", -signal.SIGABRT, "killed by signal 6"),
        ("_exit3", 3, "exited with status 3"),
    ],
)
def test_a_bad_end_leaves_every_op(nd, endings, full, way, status, reason):
    trace = nd.trace(endings, "end", way, status=status)
    assert nd.show(trace)["ops"] == MANY
    assert reason in doubts(nd, full, trace)


def test__exit_is_a_normal_end(nd, endings, full):
    assert nd.diff(full, nd.trace(endings, "end", "_exit"))["verdict"] == "identical"


def start_waiting(nd, *command, **options):
    arguments = [NDBISECT, "trace", "-o", "t", "--", *command]
    launcher = subprocess.Popen(arguments, cwd=nd.folder, stdout=subprocess.PIPE, text=True, **options)
    assert launcher.stdout.readline() == "ready\n"
    return launcher


@pytest.mark.parametrize(("way", "status"), [("wait", -signal.SIGINT), ("catch", 0)])
def test_ctrl_c(nd, endings, way, status):
    master, terminal = pty.openpty()
    name = os.ttyname(terminal)
    own_terminal = {"start_new_session": True, "preexec_fn": lambda: os.close(os.open(name, os.O_RDWR))}
    with start_waiting(nd, endings, "end", way, **own_terminal) as launcher:
        os.write(master, b"\x03")
        assert launcher.wait(TIMEOUT_SECONDS) == status
    os.close(master)
    os.close(terminal)
    assert nd.show(at("t"))["ops"] == MANY
    assert "signal 2 (Interrupt)" in doubts(nd, nd.trace(endings, "whole", MANY + 1), at("t"))


def test_a_worker_that_its_job_kills_is_no_full_run(nd, endings):
    killed = nd.trace(endings, "killed-worker", 10)
    assert nd.diff(killed, nd.trace(endings, "whole", 10))["verdict"] == "identical"
    assert "fewer ops" in doubts(nd, killed, nd.trace(endings, "whole", 20))


def test_a_child_that_dies_before_its_first_op_is_noticed(nd, endings):
    first = shlex.join([str(endings), "whole", "5"])
    both, one = (nd.trace("sh", "-c", f"{first}; sh -c '{second}'; true") for second in (first, "kill -9 $$"))
    assert "had a process that died of signal 9" in doubts(nd, both, one)


def test_kills_at_random_moments(nd):
    done = nd.execute(sys.executable, ROOT / "tools/kills.py", "--build", BUILD, "--kills", 40)
    assert done.stdout.endswith("40 of 40 kills passed\n")


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("FSIZE", "File too large"), ("NOFILE", "Too many open files"), ("AS", "Cannot allocate memory")],
)
def test_a_limit_stops_only_the_recording(nd, endings, full, limit, cause):
    trace = nd.trace(endings, "limit", limit)
    assert trace.stdout == DONE
    numbers = marks(nd, trace)["main"]
    assert numbers == list(range(len(numbers))) and len(numbers) >= 10
    assert f"recording stopped early: {cause}" in doubts(nd, full, trace)


@pytest.mark.parametrize("limit", ["-f 0", "-f 1", "-f 40", "-n 3", "-n 4", "-n 5"])
def test_a_limit_from_the_start(nd, endings, limit):
    untraced = nd.execute("sh", "-c", f"ulimit {limit}; exec {endings} whole", status=None)
    attach = f"LD_PRELOAD={LIBRARY} NDBISECT_OUT=t"
    traced = nd.execute("sh", "-c", f"ulimit {limit}; {attach} exec {endings} whole", status=None)
    assert (traced.returncode, traced.stdout) == (untraced.returncode, untraced.stdout)
    if any(nd.folder.glob("t/*.ndt")):
        ops, _, problems = extent(nd, at("t"))
        assert (ops == MANY) != bool(problems)


def test_a_job_is_told_once_that_recording_stopped(nd, endings):
    trace = nd.trace("sh", "-c", f"ulimit -f 40; for i in 1 2 3; do {endings} whole; done")
    assert trace.stdout == DONE * 3
    assert trace.stderr.count("the program runs on") == 1


def test_a_message_that_cannot_be_written_leaves_the_exit_status(nd):
    nd.execute(
        "sh", "-c", 'head -c 50000 /dev/zero >log; ulimit -f 40; "$0" trace -o a true 2>>log', NDBISECT
    )
    unread, errors = os.pipe()
    os.close(unread)
    with open(errors) as pipe:
        assert subprocess.run([NDBISECT, "trace", "-o", nd.folder / "b", "true"], stderr=pipe).returncode == 0


@pytest.mark.parametrize("size", ["4k", "12k", "16k", "64k", "284k"])
def test_a_full_disk(nd, namespaces, endings, full, size):
    script = """
        mkdir small && mount -t tmpfs -o size=$0 none small || exit
        LD_PRELOAD=$1 NDBISECT_OUT=small/t "$2" whole && cp -r small/t t
    """
    done = nd.execute(*NAMESPACE, "--mount", "sh", "-c", script, size, LIBRARY, endings)
    assert done.stdout == DONE
    assert "No space left on device" in done.stderr
    assert "No space left on device" in doubts(nd, full, at("t"))
    assert (nd.show(at("t"))["ops"] > 0) == (size in ("64k", "284k"))


def test_a_deleted_directory(nd, endings):
    done = nd.run("trace", "-o", "t", endings, "run-between", "rm -r t")
    assert done.stdout == DONE
    assert "the trace in t is incomplete: No such file" in done.stderr
    assert not (nd.folder / "t").exists()


def test_a_file_that_takes_the_place_of_the_trace_is_left_alone(nd, endings):
    replace = 'for file in t/*+*; do rm "$file"; seq 99 >"$file"; done'
    done = nd.run("trace", "-o", "t", endings, "run-between", replace)
    assert done.stdout == DONE and "is incomplete" in done.stderr
    assert [file.read_text() for file in nd.folder.glob("t/*+*")] == [nd.execute("seq", 99).stdout]


@pytest.mark.parametrize(("way", "expected"), [("stay", (10, 1, [])), ("exec", (15, 2, []))])
def test_a_cleared_environment(nd, endings, way, expected):
    assert extent(nd, nd.trace(endings, "cleared", way)) == expected


@pytest.mark.parametrize(
    ("words", "ops", "processes"),
    [
        ("threads 2000", 6000, 1),
        ("children 1000", 1001, 1001),
        ("raw-fork", 13, 2),
        ("closing", MANY, 1),
        ("closing-meanwhile", MANY + MANY // 10 - 1, 1),
        ("cancelled", MANY, 1),
    ],
)
def test_no_op_is_lost_in_a_crowd(nd, crowds, words, ops, processes):
    trace = nd.trace(crowds, *words.split())
    assert (trace.stdout, trace.stderr) == (DONE, "")
    assert extent(nd, trace) == (ops, processes, [])


def assert_forks_are_whole(nd, trace, count):
    shown = nd.show(trace)
    assert (trace.stdout, shown["problems"]) == (DONE, [])
    *children, parent = sorted(process["ops"] for process in shown["processes"])
    assert children == [4] * count and parent >= 3 * MANY


def test_forks_while_threads_record(nd, crowds):
    assert_forks_are_whole(nd, nd.trace(crowds, "forks", 60), 60)


def test_an_exit_while_threads_record(nd, crowds):
    assert nd.show(nd.trace(crowds, "exit-among-threads"))["problems"] == []


def test_a_signal_handler_records(nd, signals):
    trace = nd.trace(signals, "in-handler", "record")
    main, handler = map(int, trace.stdout.split()[:2])
    assert nd.show(trace)["problems"] == []
    listing = nd.run("show", trace.path, "--op", "ndbisect_record").stdout
    assert listing.count(" ndbisect_record(") == main + handler


def test_a_signal_handler_uses_files(nd, signals):
    trace = nd.trace(signals, "in-handler", "files")
    assert extent(nd, trace) == (2 * int(trace.stdout.split()[0]), 1, [])


def test_a_signal_handler_forks_and_its_child_returns(nd, signals):
    trace = nd.trace(signals, "in-handler", "fork")
    main, children = map(int, trace.stdout.split()[:2])
    shown = nd.show(trace)
    assert (len(shown["processes"]), shown["problems"]) == (1 + children, [])
    (parent,) = (process for process in shown["processes"] if "process.forked_from" not in process["notes"])
    assert parent["ops"] == 2 * main


def test_a_signal_handler_exits(nd, signals):
    ops, _, problems = extent(nd, nd.trace(signals, "in-handler", "_exit"))
    assert ops >= 2 and problems == []


def test_a_signal_handler_jumps_away_and_recording_goes_on(nd, signals):
    trace = nd.trace(signals, "in-handler", "jump")
    assert trace.stdout.endswith(f" 1000\n{DONE}")
    # A jump between an op's number and its record leaves a hole, which the reader may report.
    assert nd.show(trace)["problems"] or len(nd.ops(trace, "--op", "cblas_dasum")) == 1


def test_hooks_take_little_of_an_alternate_stack(nd, signals):
    untraced, traced = (
        int(run(signals, "alternate-stack").stdout.split()[0]) for run in (nd.execute, nd.trace)
    )
    assert traced - untraced < 2048


@pytest.mark.parametrize("whose", ["glibc's", "own"])
def test_a_thread_with_a_small_stack(nd, signals, whose):
    (nd.folder / "data").write_bytes(bytes(100_000))
    assert nd.execute(signals, "small-stack", whose).stdout == DONE
    assert extent(nd, nd.trace(signals, "small-stack", whose)) == (MANY + 1, 1, [])


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_another_allocator(nd, crowds, allocator, first):
    if nd.execute("true", env={"LD_PRELOAD": allocator}).stderr:
        missing(f"no {allocator}: run tools/setup allocators")
    preload = ":".join([allocator, str(LIBRARY)][:: 1 if first else -1])
    trace = nd.execute(crowds, "forks", 10, env={"LD_PRELOAD": preload, "NDBISECT_OUT": "t"})
    trace.path = "t"
    assert_forks_are_whole(nd, trace, 10)


def test_a_program_built_with_address_sanitizer(nd):
    own_options = 'const char *__asan_default_options(void) { return "detect_leaks=1"; }'
    program = build(nd, "crowds", "-fsanitize=address", nd.write("options.c", own_options), compiler="gcc")
    runtime = nd.execute("gcc", "-print-file-name=libasan.so").stdout.strip()
    for wrapper in [[], ["env", "-i", "sh", "-c", '"$@"', "-"], ["env", f"LD_PRELOAD={runtime}:libm.so.6"]]:
        trace = nd.trace(*wrapper, program, "children", 2)
        assert (trace.stdout, trace.stderr, extent(nd, trace)) == (DONE, "", (3, 3, []))
    nd.execute(program, "threads", 4, env={"LD_PRELOAD": f"{LIBRARY}:{runtime}", "NDBISECT_OUT": "t"})
    assert extent(nd, at("t")) == (12, 1, [])


def test_address_sanitizer_still_finds_the_programs_faults(nd):
    source = """
        #include <fcntl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(void) { char *path = strdup("fault.c"); free(path); return !fopen(path, "r"); }
    """
    compile_with(nd, "gcc", "-w", "-fsanitize=address", nd.write("fault.c", source), "-o", "fault")
    untraced, traced = (run("./fault", status=None) for run in (nd.execute, nd.trace))
    assert traced.returncode == untraced.returncode != 0
    assert "heap-use-after-free" in traced.stderr


def test_two_jobs_that_start_together_never_share_a_directory(nd, endings):
    command = [NDBISECT, "trace", "-o", "t", endings, "whole", "7"]
    for _ in range(5):
        jobs = [subprocess.Popen(command, cwd=nd.folder, stdout=subprocess.DEVNULL) for _ in range(2)]
        statuses = sorted(job.wait(TIMEOUT_SECONDS) for job in jobs)
        assert statuses in ([0, 125], [125, 125])
        assert 0 not in statuses or extent(nd, at("t")) == (7, 1, [])
        shutil.rmtree(nd.folder / "t", ignore_errors=True)


@pytest.mark.parametrize(
    "identity", ["NDBISECT_JOB=x", "RANK=$n WORLD_SIZE=2", "NDBISECT_LAUNCH=$NDBISECT_LAUNCH"]
)
def test_hosts_with_one_name_and_equal_pids(nd, namespaces, endings, identity):
    """The first stays alive, since the kernel would give its namespace's number to the second."""
    host = f"{shlex.join(NAMESPACE)} --pid --fork --mount-proc env {identity} LD_PRELOAD={LIBRARY}"
    host += f" NDBISECT_OUT={nd.folder}/t {endings}"
    script = f"n=0; {host} run-until-file 10 | {{ read _; n=1; {host} whole 20; touch go; cat; }}"
    launcher = [NDBISECT, "trace", "-o", "t"] if "LAUNCH" in identity else []
    assert nd.execute(*launcher, "sh", "-c", script).stderr == ""
    shown = nd.show(at("t"))
    assert sorted(process["ops"] for process in shown["processes"]) == [10, 20]
    assert {process["notes"]["process.pid"] for process in shown["processes"]} == {"1"}
    assert shown["problems"] == []


@pytest.mark.long
def test_a_short_soak(nd, torch_python):
    done = nd.execute(sys.executable, ROOT / "tools/soak.py", "--build", BUILD, "--seconds", 20)
    assert done.stdout.count(": flat") == 5 and "trace: whole" in done.stdout
