"""The portable code, cross-built for aarch64 and run under qemu."""

import json

import pytest
from conftest import ENVS, program
from harness import ROOT
from test_released_traces import ANSWERS, FILES, losses

# Those that emulation does not make too slow for CI. tools/aarch64 runs them all.
QUICK = [
    "util/test_util",
    "digest/test_dtype",
    "digest/test_digest",
    "trace/test_round_trip",
    "trace/test_growth",
]
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
# As the kernels of many Arm servers have.
LARGE_PAGES = {"QEMU_PAGESIZE": "65536"}


def cross_build(nd, *words):
    program("aarch64-linux-gnu-gcc", "aarch64")
    program(ENVS / "aarch64/usr/bin/checkmk", "aarch64")
    nd.execute(ROOT / "tools/aarch64", *words)


@pytest.fixture(scope="module")
def quick(nd_module):
    cross_build(nd_module, "--configure", "quick", "-Dbuildtype=plain", "-Dc_args=-O0")
    return nd_module.folder / "quick"


@pytest.mark.parametrize("name", QUICK)
def test_unit_tests_pass(nd, quick, name):
    nd.execute("ninja", "-C", quick, f"tests/unit/{name}")
    env = LARGE_PAGES | {"CK_TIMEOUT_MULTIPLIER": "10", "CK_EXCLUDE_TAGS": "slow"}
    assert "Failures: 0, Errors: 0" in nd.execute(*QEMU, quick / "tests/unit" / name, env=env).stdout


@pytest.fixture(scope="module")
def command(nd_module):
    """With traces from x86-64 in its folder."""
    cross_build(nd_module, "--configure", "whole", "-Ddebug=false")
    nd_module.execute("ninja", "-C", "whole", "ndbisect")
    for name, content in FILES.items():
        (path := nd_module.folder / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return lambda *words, **options: nd_module.execute(
        *QEMU, "whole/ndbisect", *words, env=LARGE_PAGES, **options
    )


@pytest.mark.long
@pytest.mark.parametrize("line", ANSWERS)
def test_the_command_reads_traces_as_it_does_on_x86(command, line):
    done = command(*line.split(), "--json", status=ANSWERS[line]["status"])
    assert list(losses(ANSWERS[line]["json"], json.loads(done.stdout))) == []


@pytest.mark.long
@pytest.mark.parametrize(("line", "status"), [("trace -o t true", 125), ("check true", 2), ("doctor", 1)])
def test_the_command_says_that_it_cannot_trace(command, line, status):
    done = command(*line.split(), status=status)
    assert "on x86-64 only; on aarch64" in " ".join((done.stdout + done.stderr).split())
