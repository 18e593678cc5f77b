"""Cluster jobs: signals, attempts, wrappers that drop the library, time limits, and two hosts."""

import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from types import SimpleNamespace

import pytest
from conftest import program
from faults import ONE_THREAD, TORCHRUN
from harness import LIBRARY, NDBISECT, PROGRAMS, ROOT, TIMEOUT_SECONDS

# job FIRST LAST ENDING [FAULTY-STEP]
JOB = r"""
    #include <ndbisect.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>

    int main(int count, char **words)
    {
        sigset_t all;
        int last = getenv("LAST") ? atoi(getenv("LAST")) : atoi(words[2]), number;
        const char *ending = getenv("ENDING") ? getenv("ENDING") : words[3];
        for (int step = atoi(words[1]); step < last; step++) {
            double state[2] = {step, count > 4 && step == atoi(words[4])};
            ndbisect_record("state", state, NDBISECT_FLOAT64, 2);
            ndbisect_step();
        }
        if (strcmp(ending, "killed") == 0)
            raise(SIGKILL);
        if (strcmp(ending, "warned") == 0) {
            sigfillset(&all);
            sigprocmask(SIG_BLOCK, &all, NULL);
            puts("ready");
            fflush(stdout);
            sigwait(&all, &number);
            printf("%d\n", number);
            ndbisect_record("state", (double[]){-1, -1}, NDBISECT_FLOAT64, 2);
        }
    }
"""
SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}


@pytest.fixture(scope="module")
def job(nd_module):
    nd_module.execute("cc", "-g", "-I", ROOT / "include", nd_module.write("job.c", JOB), "-o", "job")
    return nd_module.folder / "job"


def at(nd, name):
    return SimpleNamespace(path=nd.folder / name)


def into(nd, name, *command, status=None, **env):
    return nd.run(
        "trace",
        "-o",
        name,
        "--",
        *command,
        env={key: str(value) for key, value in env.items()},
        status=status,
    )


def text(nd, *words, status):
    return " ".join(nd.run(*words, status=status).stdout.split())


def warn(nd, name, job, number, steps):
    command = [NDBISECT, "trace", "-o", name, job, "0", str(steps), "warned"]
    with subprocess.Popen(command, cwd=nd.folder, stdout=subprocess.PIPE, text=True) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        launcher.send_signal(number)
        assert launcher.communicate(timeout=TIMEOUT_SECONDS)[0] == f"{int(number)}\n"
    assert launcher.returncode == 0
    return at(nd, name)


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGUSR2, signal.SIGXCPU, signal.SIGURG, signal.SIGRTMIN]
)
def test_a_job_that_is_warned_and_exits_well_was_still_cut_off(nd, job, number):
    a, b = warn(nd, "a", job, number, 3), warn(nd, "b", job, number, 5)
    report = nd.diff(a, b)
    assert (report["verdict"], report["finished_steps"]) == ("inconclusive", 3)
    assert f"run A was sent signal {int(number)}" in report["reasons"][0]
    assert nd.diff(a, b, "--steps", "3")["verdict"] == "identical"
    assert nd.diff(a, warn(nd, "c", job, number, 3))["verdict"] == "identical"


def test_runs_that_were_killed_are_compared_over_the_steps_that_both_finished(nd, job):
    for name, lasts, fault in ("a", (6, 4), []), ("b b", (7, 7), []), ("c", (7, 7), [5]), ("d", (7, 7), [2]):
        for rank, last in enumerate(lasts):
            into(nd, name, job, 0, last, "killed", *fault * rank, status=-9, SLURM_PROCID=rank, **SRUN)
    a, b, late, early = (at(nd, name) for name in ("a", "b b", "c", "d"))
    hint = "both runs finished 4 steps on every rank; to compare just those: ndbisect diff --steps 4 a 'b b'"
    assert hint in text(nd, "diff", "a", "b b", status=2)
    assert "identical: 8 ops in the first 4 steps on 2 ranks" in text(
        nd, "diff", "--steps=4", "a", "b b", status=0
    )
    assert (
        "run A finished 4 steps on every rank, and --steps asks for 5"
        in nd.diff(a, b, "--steps=5")["reasons"]
    )
    assert [nd.diff(b, late, f"--steps={n}")["verdict"] for n in (5, 6)] == ["identical", "diverged"]
    first = nd.diff(a, early)["first"]
    assert (first["step"], first["rank"]) == (2, 1)

    for file in b.path.glob("*rank1*"):
        file.unlink()
    assert nd.diff(a, b, "--steps=4")["verdict"] == "inconclusive"
    assert "--steps" not in text(nd, "diff", "a", "b b", status=2)


def test_a_damaged_trace_is_not_excused_by_steps(nd, job):
    a, b = (nd.trace(job, 0, 5, "killed", status=-9) for _ in range(2))
    (file,) = b.path.glob("*+*")
    os.truncate(file, file.stat().st_size // 2)
    assert nd.diff(a, b, "--steps=2")["verdict"] == "inconclusive"


RESTARTS = {
    "sbatch": lambda n: {"SLURM_JOB_ID": 7, "SLURM_RESTART_COUNT": n},
    "srun": lambda n: (
        SRUN | {"SLURM_STEP_NUM_TASKS": 1, "SLURM_PROCID": 0, "SLURM_STEP_ID": n, "SLURM_RESTART_COUNT": n}
    ),
    "elastic": lambda n: (
        {"TORCHELASTIC_RUN_ID": "x", "TORCHELASTIC_RESTART_COUNT": n, "MASTER_PORT": 1000 + n}
        | {"MASTER_ADDR": "a", "WORLD_SIZE": 1, "RANK": 0}
    ),
    "named": lambda n: {"NDBISECT_JOB": "x", "RANK": 0},
    "pod": lambda n: {"MASTER_ADDR": "a", "MASTER_PORT": 1, "WORLD_SIZE": 1, "RANK": 0},
}


@pytest.mark.parametrize("launcher", [True, False])
@pytest.mark.parametrize("kind", RESTARTS)
def test_a_restarted_job_adds_an_attempt(nd, job, kind, launcher):
    def start(number, *words, **env):
        env = {key: str(value) for key, value in (RESTARTS[kind](number) | env).items()}
        if launcher:
            return into(nd, "a", job, *words, **env)
        return nd.execute(
            job, *words, env=env | {"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "a"}, status=None
        )

    start(0, 0, 5, "well", LAST=2, ENDING="killed")
    first = {file: file.read_bytes() for file in (nd.folder / "a").iterdir()}
    assert "another run" not in start(1, 0, 5, "well").stderr
    assert first == {file: file.read_bytes() for file in first}

    a, whole = at(nd, "a"), nd.trace(job, 0, 5, "well")
    assert [(each["steps"], each["shown"]) for each in nd.show(a)["attempts"]] == [(2, False), (5, True)]
    assert len(nd.ops(a, "--attempt=1")) == 2 and nd.ops(a, "--attempt=1")[0]["location"]["line"] == 14
    report = nd.diff(a, whole)
    assert (report["verdict"], report["attempts"]["a"]) == ("identical", {"taken": 2, "count": 2})
    assert nd.diff(a, whole, "--attempt=1")["verdict"] == "inconclusive"

    unrelated = {"SLURM_JOB_ID": 8} if "SLURM_JOB_ID" in RESTARTS[kind](0) else {"TORCHELASTIC_RUN_ID": "y"}
    assert "another run" in start(2, 0, 6, "well", **unrelated).stderr
    assert len(nd.show(a)["attempts"]) == 2


def test_an_attempt_that_resumed_is_not_taken_for_the_job(nd, job):
    for name, cut in ("a", 3), ("b", 4):
        into(nd, name, job, 0, cut, "well", SLURM_JOB_ID=7)
        into(nd, name, job, cut, 20, "well", SLURM_JOB_ID=7, SLURM_RESTART_COUNT=1, status=0)
    assert "another run" in into(nd, "a", job, 0, 3, "well", SLURM_JOB_ID=7, status=125).stderr
    report = text(nd, "diff", "a", "b", status=2)
    assert "attempt 2 went on from another state" in report and "A is attempt 1 of 2" in report
    assert "ndbisect diff --steps 3 a b" in report
    assert nd.diff(at(nd, "a"), at(nd, "b"), "--steps=3")["verdict"] == "identical"
    assert "2: 17 ops and 17 steps; exited with status 0; it began from another state" in text(
        nd, "show", "a", status=0
    )
    assert "has no attempt 3: it holds 2" in nd.run("diff", "a", "b", "--attempt=1,3", status=2).stderr
    assert "--attempt takes a number" in nd.run("show", "a", "--attempt=last", status=2).stderr


def test_workers_that_restart_under_one_launch_are_attempts(nd, job):
    restarted = nd.trace("sh", "-c", f"{job} 0 2 killed; TORCHELASTIC_RESTART_COUNT=1 {job} 0 4 well")
    assert [attempt["steps"] for attempt in nd.show(restarted)["attempts"]] == [2, 4]
    assert nd.diff(restarted, nd.trace(job, 0, 4, "well"))["verdict"] == "identical"


@pytest.fixture(scope="module")
def wrappers(nd_module):
    """Stand-ins that start their command as a container would: out of the library's reach."""
    source = """
        #define _GNU_SOURCE
        #include <stdlib.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int count, char **words)
        {
            unsetenv("LD_PRELOAD");
            syscall(SYS_execve, words[1], words + 1, environ);
        }
    """
    folder = nd_module.folder / "bin"
    folder.mkdir()
    nd_module.execute("cc", nd_module.write("wrapper.c", source), "-o", folder / "unheard-of")
    for name in REMEDIES:
        shutil.copy(folder / "unheard-of", folder / name)
    return folder


REMEDIES = {"docker": "with -e", "apptainer": "--bind", "singularity": "--bind", "enroot": "--mount"}
REMEDIES |= {"srun": "srun ndbisect trace", "sudo": "in front of", "ssh": "remote command"}


@pytest.mark.parametrize("name", REMEDIES)
def test_a_wrapper_that_drops_the_library_is_named_with_the_remedy(nd, job, wrappers, name):
    direct = nd.trace(wrappers / name, job, 0, 2, "well")
    assert f"The job ran {name}" in direct.stderr and REMEDIES[name] in direct.stderr

    script = f"export WORLD_SIZE=2; RANK=0 {job} 0 2 well; RANK=1 {wrappers}/$0 {job} 0 2 well"
    nd.execute("sh", "-c", script, name, env={"LD_PRELOAD": str(LIBRARY), "NDBISECT_OUT": "some"})
    missing, why = nd.diff(at(nd, "some"), at(nd, "some"))["reasons"]
    assert "rank 1 is missing" in missing and f"the job ran {name}" in why and REMEDIES[name] in why


def test_a_library_that_never_loaded_is_explained(nd, job, wrappers):
    nd.execute(job, 0, 2, "well", env={"LD_PRELOAD": "/elsewhere/libndbisect.so", "NDBISECT_OUT": "a"})
    assert (
        "has no libndbisect.so at that path"
        in json.loads(nd.run("diff", "a", "a", "--json", status=2).stdout)["error"]
    )
    some = nd.trace(
        "sh", "-c", f"export WORLD_SIZE=2; RANK=0 {job} 0 2 well; RANK=1 {wrappers}/unheard-of {job} 0 2 well"
    )
    assert "run `ndbisect trace` inside it" in nd.show(some)["problems"][1]


ADDRESSES = "10.77.0.1", "10.77.0.2"


@pytest.fixture
def hosts(nd):
    """Two network namespaces that reach each other, and nothing else."""
    ip = program("ip", "hosts")
    names = [f"ndbisect-{uuid.uuid4().hex[:12]}" for _ in ADDRESSES]
    try:
        made = nd.execute(ip, "netns", "add", names[0], status=None)
        if made.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no network namespaces: {made.stderr}")
        nd.execute(ip, "netns", "add", names[1])
        nd.execute(ip, "-n", names[0], *"link add wire type veth peer name wire netns".split(), names[1])
        for name, address in zip(names, ADDRESSES, strict=True):
            nd.execute(ip, "-n", name, "address", "add", f"{address}/24", "dev", "wire")
            for device in "lo", "wire":
                nd.execute(ip, "-n", name, "link", "set", device, "up")
        yield names
    finally:
        for name in names:
            nd.execute(ip, "netns", "delete", name, status=None)


def run_on_two_hosts(nd, hosts, python, name, *words):
    """Each host has its own name and process ids. Its first process passes SIGTERM on."""
    nd.write("hosts", "127.0.0.1 localhost\n" + "".join(f"{a} node{n}\n" for n, a in enumerate(ADDRESSES)))
    nd.write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
    script = """
        echo node$0 >/proc/sys/kernel/hostname || exit
        for file in hosts nsswitch.conf; do mount --bind $file /etc/$file || exit; done
        "$@" & read _; kill -TERM $!; wait $!
    """
    variables = [f"LD_PRELOAD={LIBRARY}", f"NDBISECT_OUT={name}", f"NDBISECT_JOB={name}"]
    variables += ["GLOO_SOCKET_IFNAME=wire", "OMP_NUM_THREADS=1"]
    nodes = []
    try:
        for number, host in enumerate(hosts):
            command = [
                "ip",
                "netns",
                "exec",
                host,
                "unshare",
                "--uts",
                "--pid",
                "--mount-proc",
                "--kill-child",
            ]
            command += [
                "sh",
                "-c",
                script,
                str(number),
                "env",
                *variables,
                python,
                "-m",
                "torch.distributed.run",
            ]
            command += ["--nnodes=2", f"--node-rank={number}", "--master-addr=node0", "two_hosts.py", *words]
            with open(nd.folder / f"{name}.{number}.log", "w") as log:
                nodes.append(
                    subprocess.Popen(command, cwd=nd.folder, stdin=subprocess.PIPE, stdout=log, stderr=log)
                )
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while len(list(nd.folder.glob(f"{name}.*.waits"))) < 2:
            running = all(node.poll() is None for node in nodes) and time.monotonic() < deadline
            logs = "".join(log.read_text() for log in nd.folder.glob(f"{name}.*.log"))
            assert running and "Traceback" not in logs, logs
            time.sleep(0.2)
        for node in nodes:
            node.stdin.close()
        assert all([node.wait(TIMEOUT_SECONDS) != 0 for node in nodes])
    finally:
        for node in nodes:
            node.kill()
            node.wait()
    return at(nd, name)


def test_a_torchrun_job_on_two_hosts_is_ended_and_compared(nd, hosts, torch_python):
    shutil.copy(PROGRAMS / "two_hosts.py", nd.folder)
    a = run_on_two_hosts(nd, hosts, torch_python, "a", "4")
    b = run_on_two_hosts(nd, hosts, torch_python, "b", "6")
    faulty = run_on_two_hosts(nd, hosts, torch_python, "faulty", "5", "faulty")
    trainers = [process for process in nd.show(a)["processes"] if process["steps"]]
    assert [(process["rank"], process["notes"]["host"]) for process in trainers] == [
        (0, "node0"),
        (1, "node1"),
    ]

    assert "both runs finished 4 steps on every rank" in text(nd, "diff", "a", "b", status=2)
    report = nd.diff(a, b, "--steps", "4")
    assert (report["verdict"], report["steps"], report["ops"]["only_b"]) == ("identical", 4, 0)
    assert nd.diff(a, b, "--steps", "5")["verdict"] == "inconclusive"

    first = nd.diff(a, faulty)["first"]
    assert (first["op"], first["rank"], first["step"]) == ("aten::mul", 1, 2)
    assert (
        "# here: scale"
        in (nd.folder / "two_hosts.py").read_text().splitlines()[first["location"]["line"] - 1]
    )


@pytest.mark.long
def test_torchrun_restarts_its_workers(nd, torch_python):
    script = """
        import os, torch
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for step in range(4):
            if step == 2 and os.environ.get("TORCHELASTIC_RESTART_COUNT") == "0":
                os._exit(3)
            weight.square().sum().backward()
            optimizer.step()
    """
    nd.write("train.py", script)
    restarted = nd.trace(torch_python, *TORCHRUN, "--max-restarts=1", "train.py", env=ONE_THREAD)
    attempts = nd.show(restarted)["attempts"]
    assert [(each["steps"], each["ending"][-1]) for each in attempts] == [(2, "3"), (4, "0")]
    assert nd.diff(restarted, nd.trace(torch_python, "train.py", env=ONE_THREAD))["verdict"] == "identical"
