"""Secrets in the environment reach nothing that ndbisect writes or says, but its owner's private recipes."""

import json
import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import program
from harness import PROGRAMS
from test_runtime import inflated

SECRET = "hunter2planted"
PREFIXES = """NCCL_ CUDA_ CUBLAS_ CUDNN_ TF_ OMP_ MKL_ OPENBLAS_ TORCH_ TORCHINDUCTOR_ JAX_ XLA_ SLURM_
    OMPI_MCA_ PYTHON KERAS_ NDBISECT_ WANDB_ MLFLOW_ AWS_ HF_""".split()


def secrets(run):
    """They differ between runs, since a report tells of settings that differ."""
    secret = f"{SECRET}{run}"
    url = f"https://user:{secret}@example.invalid/path"
    return {f"{prefix}{name}": secret for prefix in PREFIXES for name in ("TOKEN", "UNLISTED")} | {
        "USER": secret,
        "LOGNAME": secret,
        "PIP_INDEX_URL": url,
        "MLFLOW_TRACKING_URI": url,
        "NDBISECT_JOB": secret,
        "SLURM_JOB_ID": secret,
        "MASTER_ADDR": secret,
        "TF_CONFIG": json.dumps({"environment": secret}),
        # These are recorded.
        "XLA_FLAGS": f"--xla_dump_to={url}  --xla_cpu_enable_fast_math=false --api_key={secret}",
        "NCCL_TUNER_PLUGIN": f"user:{secret}@example.invalid",
        "CUDNN_ERRATA_JSON_FILE": f"s3://bucket/errata?signature={secret}",
        "OMPI_MCA_coll_secret": secret,
        "I_MPI_ADJUST_SOURCE": url,
    }


def assert_secrets_kept(folder, said):
    for done in said:
        assert SECRET not in done.stdout + done.stderr, done.args
    for file in folder.rglob("*"):
        parts = [os.fsencode(file), *(inflated(file.read_bytes()) if file.is_file() else [])]
        assert not any(SECRET.encode() in part for part in parts), file


@pytest.fixture(scope="module")
def case(nd_module, torch_python):
    nd = nd_module
    source = PROGRAMS / "replay/one_op.py"
    a, b = (nd.trace(torch_python, source, "sum", threads, env=secrets(threads)) for threads in (1, 2))
    options = {"env": secrets(3), "status": None}
    explain = ["explain", a.path, b.path]
    explained = nd.run(
        *explain, "-o", "lab", "--yes", "--json", "--html", "e.html", "--max-runs", 2, **options
    )
    said = [
        nd.run(*words, **options)
        for words in [
            ["show", a.path],
            ["show", a.path, "--json", "--ops"],
            ["diff", a.path, b.path, "--html", "d.html"],
            ["diff", a.path, b.path, "--json"],
            [*explain, "--max-runs", 0],
            ["trace", "-o", a.path, "true"],
            ["doctor", "--json", "true"],
        ]
    ]
    return SimpleNamespace(a=a, report=json.loads(explained.stdout), said=[a, b, explained, *said])


def test_no_trace_report_reproducer_or_message_holds_a_secret(nd_module, case):
    assert Path(case.report["first"]["reproducer"]["path"]).exists()
    assert {"d.html", "e.html"} <= {file.name for file in nd_module.folder.iterdir()}
    assert_secrets_kept(nd_module.folder, case.said)


def test_the_rest_of_a_setting_is_still_recorded(nd_module, case):
    notes = nd_module.show(case.a)["processes"][0]["notes"]
    assert notes["env.XLA_FLAGS"] == "--xla_dump_to=HIDDEN  --xla_cpu_enable_fast_math=false --api_key=HIDDEN"
    assert notes["env.NCCL_TUNER_PLUGIN"] == "HIDDEN"


def test_only_their_owner_can_read_the_recipes_that_hold_them(case):
    files = [file for file in Path(os.environ["XDG_STATE_HOME"]).rglob("*") if file.is_file()]
    holders = [file for file in files if SECRET.encode() in file.read_bytes()]
    assert {(file.parent.name, stat.S_IMODE(file.stat().st_mode)) for file in holders} == {("recipes", 0o600)}


def test_mpi_settings_are_recorded_by_prefix_but_for_secrets(nd):
    source = """
        #include <mpi.h>
        int main(void) {
            double one = 1, sum;
            MPI_Init(0, 0);
            MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            return MPI_Finalize();
        }
    """
    nd.execute(program("mpicc.mpich", "mpi"), nd.write("sum.c", source), "-o", "sum")
    trace = nd.trace("./sum", env=secrets(1) | {"I_MPI_ADJUST_REDUCE": "2"})
    notes = nd.show(trace)["processes"][0]["notes"]
    assert (notes["env.I_MPI_ADJUST_REDUCE"], notes["env.I_MPI_ADJUST_SOURCE"]) == ("2", "HIDDEN")
    assert_secrets_kept(nd.folder, [trace])
