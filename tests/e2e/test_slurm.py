"""The advice of docs/clusters.md, under a real Slurm of one node in namespaces of its own."""

import json
import os
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
from conftest import program
from harness import BUILD, TIMEOUT_SECONDS
from manual import shown_in

pytestmark = pytest.mark.long

CONFIGURATION = """
    ClusterName=test
    SlurmctldHost=localhost
    SlurmUser=root
    AuthType=auth/none
    CredType=cred/none
    ProctrackType=proctrack/linuxproc
    MailProg=/bin/true
    StateSaveLocation={0}/state
    SlurmdSpoolDir={0}/spool
    SlurmctldPidFile={0}/slurmctld.pid
    SlurmdPidFile={0}/slurmd.pid
    SlurmdParameters=config_overrides
    SchedulerParameters=batch_sched_delay=0,sched_interval=1
    AuthInfo=cred_expire=5
    NodeName=localhost CPUs=2
    PartitionName=all Nodes=localhost Default=YES
"""

# Without an address besides the loopback's, getaddrinfo finds none.
DAEMONS = """
    hostname localhost && ip link set lo up && ip address add 10.77.0.1/32 dev lo || exit
    echo ready
    exec >daemons.log 2>&1
    slurmctld -D & slurmd -D & wait
"""

TRAIN = """
    import os, time
    import ndbisect

    rank = os.environ["SLURM_PROCID"]
    for step in range(5):
        ndbisect.record("state", [1.0, step, float(step == 2 and rank == os.environ.get("FAULTY"))])
        ndbisect.step()
        if step == 2 and "STALL" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
            open(f"{os.environ['SLURM_JOB_ID']}.{rank}.waits", "w").close()
            time.sleep(600)
"""


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


class Cluster:
    def __init__(self, nd, pid, env):
        self.nd, self.pid, self.env = nd, pid, env

    def run(self, text, status=0):
        enter = ["nsenter", "--target", self.pid, "--net", "--uts"]
        return self.nd.execute(*enter, "sh", "-c", text, env=self.env, status=status).stdout

    def submit(self, line, variables=""):
        self.nd.write("job.sh", f"#!/bin/sh\n{line}\n")
        return self.run(f"{variables} sbatch --parsable --ntasks 2 --requeue job.sh").strip()

    def stall(self, name):
        job = self.submit(f"srun ndbisect trace -o {name} -- python train.py", "STALL=1")
        wait_for(lambda: len(list(self.nd.folder.glob(f"{job}.*.waits"))) == 2)
        return job

    def finish(self):
        wait_for(lambda: not self.run("squeue --noheader"))

    def diff(self, a, b, *flags):
        return self.nd.diff(SimpleNamespace(path=a), SimpleNamespace(path=b), *flags)


@pytest.fixture(scope="module")
def cluster(nd_module):
    nd = nd_module
    program("slurmctld", "slurm")
    if os.geteuid():
        pytest.skip("Slurm's daemons need root")
    nd.write("train.py", TRAIN)
    configuration = nd.folder / nd.write("slurm.conf", CONFIGURATION.format(nd.folder))
    env = {"SLURM_CONF": str(configuration), "PATH": f"{BUILD}:{nd.folder}:{os.environ['PATH']}"}
    (nd.folder / "python").symlink_to("/usr/bin/python3")
    apart = "unshare --net --uts --pid --mount-proc --kill-child sh -c".split()
    with subprocess.Popen(
        [*apart, DAEMONS], cwd=nd.folder, env=os.environ | env, stdout=subprocess.PIPE
    ) as daemons:
        try:
            assert daemons.stdout.readline() == b"ready\n"
            cluster = Cluster(nd, daemons.pid, env)
            wait_for(lambda: daemons.poll() or "idle" in cluster.run("sinfo", status=None))
            cluster.submit("srun ndbisect trace -o whole -- python train.py")
            cluster.finish()
            yield cluster
        finally:
            daemons.send_signal(signal.SIGKILL)


def test_the_commands_of_the_manual_name_the_rank(cluster):
    first, second, compare = (shown.text for shown in shown_in("docs/clusters.md")[:3])
    cluster.submit(first)
    cluster.submit(second, "FAULTY=1")
    cluster.finish()
    origin = json.loads(cluster.run(f"{compare} --json", status=1))["first"]
    assert (origin["rank"], origin["step"]) == (1, 2)
    assert cluster.diff("run-a", "whole")["verdict"] == "identical"


def test_variables_serve_in_place_of_the_launcher(cluster):
    cluster.submit("srun env LD_PRELOAD=$(ndbisect --library-path) NDBISECT_OUT=bare python train.py")
    cluster.finish()
    assert cluster.diff("bare", "whole")["verdict"] == "identical"


def test_check_runs_around_srun(cluster):
    (shown,) = (shown for shown in shown_in("docs/clusters.md") if "-- srun" in shown.text)
    assert "on 2 ranks" in cluster.run(shown.text)


def test_an_export_that_drops_the_library_is_named(cluster):
    report = cluster.run("ndbisect check -- srun --export=PATH true", status=2)
    assert "--export" in report


def test_a_cancelled_job_is_compared_as_far_as_it_got(cluster):
    cluster.run(f"scancel {cluster.stall('cancelled')}")
    cluster.finish()
    report = cluster.diff("cancelled", "whole")
    assert (report["verdict"], report["finished_steps"]) == ("inconclusive", 3)
    assert cluster.diff("cancelled", "whole", "--steps", "3")["verdict"] == "identical"


def test_a_requeued_job_adds_an_attempt(cluster):
    cluster.run(f"scontrol requeue {cluster.stall('requeued')}")
    cluster.finish()
    report = cluster.diff("requeued", "whole")
    assert (report["verdict"], report["attempts"]["a"]) == ("identical", {"taken": 2, "count": 2})
