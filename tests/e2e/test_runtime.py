"""The launcher and the preloaded library: what they follow, and what they leave alone."""

import os
import pty
import shlex
import shutil
import signal
import subprocess
import zlib
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from harness import LIBRARY, NDBISECT, PROGRAMS, TIMEOUT_SECONDS

SOURCES = PROGRAMS / "runtime"
SECRET = "hunter2-do-not-record"
ENDLESS = 10**9
WAYS = "execve execv execvp execvpe execl execlp execle fexecve posix_spawn posix_spawnp system popen".split()
# A new program prints the libraries that it has and the launch that it belongs to.
REPORT = "/bin/cat /proc/self/maps; /usr/bin/printenv NDBISECT_LAUNCH LD_PRELOAD"


def at(path):
    return SimpleNamespace(path=path)


def start(nd, *arguments, env=None, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [NDBISECT, *map(str, arguments)]
    return subprocess.Popen(command, cwd=nd.folder, env=os.environ | (env or {}), text=True, **options)


def reasons(nd, trace):
    report = nd.diff(trace, trace)
    assert report["verdict"] == "inconclusive"
    return " ".join(report["reasons"])


@pytest.fixture(scope="module")
def family(nd_module, torch_python):
    secrets = {"HF_TOKEN": SECRET, "TORCH_SECRET": SECRET, "NDBISECT_JOB": SECRET}
    trace = nd_module.trace(torch_python, SOURCES / "family.py", env=secrets | {"OMP_NUM_THREADS": "1"})
    names = {int(length): name for name, length in (word.split("=") for word in trace.stdout.split())}
    trace.shown = nd_module.show(trace, "--op", "aten::full")
    trace.marks = defaultdict(list)
    for op in trace.shown["records"]:
        trace.marks[names[op["outputs"][0]["shape"][0]]].append(op)
    return trace


def process_of(family, name):
    (index,) = {op["process"] for op in family.marks[name]}
    return family.shown["processes"][index]


def test_a_family_of_processes_leaves_a_whole_trace(family):
    assert family.shown["problems"] == []
    assert len(family.shown["processes"]) == 9
    assert "ndbisect" not in family.stderr


def test_threads_lose_no_op(family):
    assert list(Counter(op["thread"] for op in family.marks["thread"]).values()) == [3000] * 4
    assert process_of(family, "thread") is process_of(family, "main")


def test_forks_get_their_own_files(family):
    main, child, grandchild = (process_of(family, name) for name in ["main", "fork", "grandchild"])
    assert (child["ops"], grandchild["ops"]) == (1, 1)
    assert child["notes"]["process.forked_from"] == main["file"]
    assert grandchild["notes"]["process.forked_from"] == child["file"]
    assert grandchild["notes"]["probe.pytorch"] == main["notes"]["probe.pytorch"]
    assert grandchild["notes"]["process.ancestors"].split()[:2] == [
        process["notes"]["process.pid"] for process in (child, main)
    ]
    assert (child["ending"], child["status"]) == ("exit", 0)


def test_exec_with_a_cleared_environment(family):
    before, after = process_of(family, "before-exec"), process_of(family, "after-exec")
    assert before["notes"]["process.pid"] == after["notes"]["process.pid"]
    assert (before["ending"], after["ending"]) == ("exec", "exit")
    assert "env.OMP_NUM_THREADS" not in after["notes"]


def test_a_worker_that_its_parent_terminates_has_ended_well(family):
    assert process_of(family, "terminated")["ending"] == "ended-by-job"


@pytest.mark.parametrize(("method", "shares"), [("fork", [2, 2]), ("spawn", [4])])
def test_loader_workers(family, method, shares):
    ops = family.marks[f"{method}-loader"]
    counts = Counter(op["process"] for op in ops)
    assert list(counts.values()) == shares
    assert family.marks["main"][0]["process"] not in counts
    assert {op["location"]["file"] for op in ops} == {str(SOURCES / "family.py")}


def inflated(data):
    """The bytes of a file, and of every zlib stream in it."""
    yield data
    for offset in range(0, len(data), 8):
        if data[offset : offset + 2] == b"\x78\x01":
            try:
                yield zlib.decompressobj().decompress(data[offset:])
            except zlib.error:
                pass


def test_only_numeric_settings_of_the_environment_are_recorded(family):
    parts = [
        part for file in family.path.iterdir() for part in [file.name.encode(), *inflated(file.read_bytes())]
    ]
    assert any(b"env.OMP_NUM_THREADS\x001" in part for part in parts)
    assert not any(SECRET.encode() in part or b"HF_TOKEN" in part for part in parts)


@pytest.fixture(scope="module")
def children(nd_module):
    nd_module.execute("cc", "-o", "children", SOURCES / "children.c")
    nd_module.write("own.c", "int own;")
    nd_module.execute("cc", "-shared", "-fPIC", "-o", "libown.so", "own.c")
    return SimpleNamespace(program=nd_module.folder / "children", own=nd_module.folder / "libown.so")


@pytest.mark.parametrize("way", WAYS)
def test_children_with_another_environment_are_followed(nd, children, way):
    directory = nd.folder / "it's a $trace"
    for own in [[], [children.own]]:
        done = nd.run("trace", "-o", directory, children.program, way, REPORT, *own)
        *maps, launch, preload = done.stdout.splitlines()
        assert [launch] == [str(file) for file in directory.iterdir()]
        assert preload == ":".join(map(str, [*own, LIBRARY]))
        assert all(any(line.endswith(str(library)) for line in maps) for library in [*own, LIBRARY])
        shutil.rmtree(directory)


def test_a_child_can_be_left_out(nd):
    assert nd.trace("env", "NDBISECT_OUT=", "env", "-i", "env").stdout == ""


def test_a_preload_of_the_users_stays_first(nd, children):
    env = {"LD_PRELOAD": str(children.own), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    *maps, _, preload = nd.trace("sh", "-c", REPORT, env=env).stdout.splitlines()
    assert preload == f"{children.own}:{LIBRARY}"
    assert any(line.endswith("libown.so") for line in maps)


def test_the_environment_gains_only_what_attaching_needs(nd):
    def variables(done):
        return dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])

    traced = variables(nd.trace("env", "-0", env={"NDBISECT_STEPS": "3", "NDBISECT_SKETCH": "1"}))
    changed = traced.items() ^ variables(nd.execute("env", "-0")).items()
    assert {name for name, _ in changed} == {
        "LD_PRELOAD",
        "NDBISECT_OUT",
        "NDBISECT_LAUNCH",
        "NDBISECT_JOURNAL",
    }


def test_descriptors_and_signal_settings_are_as_without_tracing(nd):
    script = "ls /proc/self/fd; grep -E 'Sig(Blk|Ign|Cgt)' /proc/self/status"
    ignore = {
        "preexec_fn": lambda: [signal.signal(n, signal.SIG_IGN) for n in (signal.SIGHUP, signal.SIGCHLD)]
    }
    for command in [["sh", "-c", script], ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]]:
        assert nd.trace(*command, **ignore).stdout == nd.execute(*command, **ignore).stdout != ""


def test_streams_and_exit_status_pass_through(nd):
    done = nd.trace("sh", "-c", "cat; echo err >&2; exit 42", input="in\0\x1b[1m", status=42)
    assert done.stdout == "in\0\x1b[1m"
    assert done.stderr.startswith("err\nndbisect: ")
    assert [(launch["ending"], launch["status"]) for launch in nd.show(done)["launches"]] == [("exit", 42)]


def test_closed_streams_stay_closed(nd):
    script = "for n in 0 1 2; do test -e /proc/$$/fd/$n && exit 1; done; exit 7"
    nd.execute(
        "sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", NDBISECT, "trace", "-o", "t", "sh", "-c", script, status=7
    )


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
def test_death_by_a_signal_passes_through(nd, number):
    done = nd.trace("sh", "-c", f"ulimit -c 0; kill -{int(number)} $$", status=-number)
    assert f"killed by signal {int(number)}" in reasons(nd, done)


WAIT_FOR_SIGNAL = "trap 'exit 9' {}; echo ready; for n in $(seq 600); do sleep 0.1; done"


@pytest.mark.parametrize("name", ["TERM", "USR1"])
def test_signals_to_the_launcher_reach_the_command(nd, name):
    with start(nd, "trace", "-o", "t", "sh", "-c", WAIT_FOR_SIGNAL.format(name)) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        launcher.send_signal(signal.Signals[f"SIG{name}"])
        assert launcher.wait(TIMEOUT_SECONDS) == 9


def test_a_hangup_of_the_launchers_terminal_reaches_the_command(nd):
    master, terminal = pty.openpty()
    name = os.ttyname(terminal)
    own_terminal = {"start_new_session": True, "preexec_fn": lambda: os.close(os.open(name, os.O_RDWR))}
    with start(nd, "trace", "-o", "t", "sh", "-c", WAIT_FOR_SIGNAL.format("HUP"), **own_terminal) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        os.close(master)
        os.close(terminal)
        assert launcher.wait(TIMEOUT_SECONDS) == 9


@pytest.fixture(scope="module")
def stopped(nd_module, torch_python):
    """An endless job with a sleeper beside it, and with the shell's own tee reading its output."""
    train = shlex.join(map(str, [torch_python, SOURCES / "train.py", ENDLESS]))
    job = f"(sleep 600 & echo $! >sleeper); {train}"
    launcher = [NDBISECT, "trace", "-o", "stopped", "--steps", 3, "sh", "-c", job]
    done = nd_module.execute("bash", "-c", 'exec "$@" 2> >(tee log >&2)', "-", *launcher)
    done.path = nd_module.folder / "stopped"
    return done


def test_steps_stop_the_whole_job_and_nothing_else(nd_module, stopped):
    assert stopped.stderr.endswith("ndbisect: stopped after step 3; the trace is in stopped\n")
    assert not os.path.exists(f"/proc/{(nd_module.folder / 'sleeper').read_text().strip()}")
    shown = nd_module.show(stopped, "--ops")
    assert (shown["steps"], shown["problems"], shown["launches"][0]["ending"]) == (3, [], "steps")
    assert [op["step"] for op in shown["records"] if op["phase"] == "optimizer"] == [0, 1, 2]


def test_without_the_launcher(nd, stopped, torch_python):
    (nd.folder / "deeper").mkdir()
    shutil.copy(LIBRARY, nd.folder)
    train = shlex.join(map(str, [torch_python, SOURCES / "train.py", 20]))
    env = {
        "LD_PRELOAD": "./libndbisect.so",
        "NDBISECT_OUT": "a/b",
        "NDBISECT_STEPS": "3",
        "NDBISECT_SKETCH": "1",
    }
    done = nd.execute("bash", "-c", f"cd deeper; {train} | cat", env=env)
    assert done.stdout == "finished\n"
    assert "ndbisect" not in done.stderr
    trace = at(nd.folder / "a/b")
    shown = nd.show(trace)
    assert (shown["steps"], shown["problems"], shown["sketches"]) == (3, [], True)
    assert [(launch["command"][0], launch["ending"]) for launch in shown["launches"]] == [("bash", "exit")]
    assert nd.diff(trace, stopped)["verdict"] == "identical"

    before = {file: file.read_bytes() for file in trace.path.iterdir()}
    again = nd.execute("echo", "runs on", env=env)
    assert again.stdout == "runs on\n"
    assert "not recording: a/b already holds the trace of another run" in again.stderr
    assert {file: file.read_bytes() for file in trace.path.iterdir()} == before


def test_the_library_does_nothing_without_a_directory(nd):
    done = nd.execute("sh", "-c", "env -i env; exit 3", env={"LD_PRELOAD": str(LIBRARY)}, status=3)
    assert (done.stdout, done.stderr, list(nd.folder.iterdir())) == ("", "", [])


def test_each_command_of_a_ranks_script_may_have_the_library(nd):
    env = {"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "t", "RANK": "1", "WORLD_SIZE": "2"}
    assert [nd.execute("true", env=env).stderr for _ in range(2)] == ["", ""]


def test_kill_9_leaves_every_finished_op(nd, torch_python):
    program = "import os, torch\nfor n in range(9000): torch.full((2,), n)\nos.kill(os.getpid(), 9)"
    trace = nd.trace(torch_python, "-c", program, status=-9)
    values = [
        [i["value"] for i in op["inputs"] if i["name"] == "fill_value"]
        for op in nd.ops(trace, "--op", "full")
    ]
    assert values == [[n] for n in range(9000)]
    assert "killed by signal 9" in reasons(nd, trace)


def test_a_worker_that_crashed_is_noticed_though_its_parent_carries_on(nd, torch_python):
    program = """
        import os, torch
        child = os.fork()
        torch.ones(1)
        if child == 0:
            os.kill(os.getpid(), 9)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        os.kill(child, 15)
        """
    assert "crashed, was killed" in reasons(nd, nd.trace(torch_python, nd.write("crash.py", program)))


@pytest.mark.parametrize(("limit", "cause"), [("FSIZE", "File too large"), ("NOFILE", "Too many open files")])
def test_when_recording_fails_the_program_runs_on(nd, torch_python, limit, cause):
    program = f"""
        import os, resource, signal, torch
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        torch.ones(1)
        if os.fork() == 0:
            resource.setrlimit(resource.RLIMIT_{limit}, (0, 0))
            os._exit(int(torch.ones(5).sum()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        """
    trace = nd.trace(torch_python, nd.write("limited.py", program))
    assert trace.stdout == "5\n"
    assert f"is incomplete: {cause}" in trace.stderr
    assert f"recording stopped early: {cause}" in reasons(nd, trace)


def launch_ranks(nd, python, directories, steps):
    launchers = [
        start(
            nd,
            *["trace", "-o", directory, "--steps", steps, python, SOURCES / "train.py", ENDLESS],
            env={"RANK": str(rank), "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"},
        )
        for rank, directory in enumerate(directories)
    ]
    for launcher in launchers:
        _, errors = launcher.communicate(timeout=TIMEOUT_SECONDS)
        assert launcher.returncode == 0, errors


@pytest.fixture(scope="module")
def shared(nd_module, torch_python):
    launch_ranks(nd_module, torch_python, ["shared", "shared"], 2)
    return at(nd_module.folder / "shared")


def test_ranks_launched_separately_share_a_directory(nd, shared):
    shown = nd.show(shared)
    assert (shown["ranks"], shown["steps"], shown["problems"], len(shown["launches"])) == (2, 2, [], 2)
    assert [process["rank"] for process in shown["processes"]] == [0, 0, 1, 1]
    assert {op["rank"] for op in nd.ops(shared, "--rank", "1")} == {1}


@pytest.mark.parametrize(("rank", "size"), [("1", "2"), ("2", "3")])
def test_the_same_rank_again_or_another_job_may_not_join(nd, shared, rank, size):
    before = sorted(shared.path.iterdir())
    done = nd.run("trace", "-o", shared.path, "true", env={"RANK": rank, "WORLD_SIZE": size}, status=125)
    assert "another run" in done.stderr
    assert sorted(shared.path.iterdir()) == before


def test_ranks_written_apart_and_copied_together(nd, shared, torch_python):
    launch_ranks(nd, torch_python, ["host0", "host1"], 2)
    assert "rank 1 is missing" in reasons(nd, at(nd.folder / "host0"))
    for host in ["host0", "host1"]:
        shutil.copytree(nd.folder / host, nd.folder / "both", dirs_exist_ok=True)
    assert nd.diff(at(nd.folder / "both"), shared)["verdict"] == "identical"


TF_CONFIG = (
    '{"cluster": {"chief": ["a:1"], "worker": ["b:1", "c:1"]}, "task": {"type": "worker", "index": %d}}'
)
LAUNCHERS = {
    "slurm": lambda n: {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 3, "SLURM_PROCID": n},
    "openmpi": lambda n: {"PMIX_NAMESPACE": "x", "OMPI_COMM_WORLD_SIZE": 3, "OMPI_COMM_WORLD_RANK": n},
    "mpich": lambda n: {"PMI_SIZE": 3, "PMI_RANK": n},
    "tensorflow": lambda n: {"TF_CONFIG": TF_CONFIG % (n - 1)},
    "named": lambda n: {"NDBISECT_JOB": "x", "RANK": n},
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_parts_of_a_job_are_known_by_their_environment(nd, launcher):
    for rank in [1, 2]:
        nd.run("trace", "-o", "t", "true", env={key: str(v) for key, v in LAUNCHERS[launcher](rank).items()})
    assert sorted(file.name[9:] for file in (nd.folder / "t").iterdir()) == ["rank1.ndt", "rank2.ndt"]


def test_the_commit_is_recorded(nd):
    def git(*arguments):
        return nd.execute(
            "git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments
        ).stdout.strip()

    def recorded(folder):
        nd.traces += 1
        nd.execute("env", "-C", folder, NDBISECT, "trace", "-o", nd.folder / str(nd.traces), "true")
        return nd.show(at(nd.folder / str(nd.traces)))["launches"][0]["notes"].get("git.commit")

    git("init")
    assert recorded(".") is None
    git("commit", "--allow-empty", "-m", "first")
    git("worktree", "add", "tree")
    commit = git("rev-parse", "HEAD")
    (nd.folder / "deep").mkdir()
    assert recorded("deep") == commit
    git("pack-refs", "--all")
    assert recorded("tree") == commit
    git("checkout", "--detach")
    assert recorded(".") == commit
