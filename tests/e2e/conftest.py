"""Fixtures for end-to-end tests: the built product, and Pythons with real frameworks."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import ROOT, Product

ENVS = Path(os.environ.get("NDBISECT_TEST_ENVS", ROOT / ".envs"))

# Under nohup or in a shell's background these are ignored, and the programs of the tests would inherit that.
for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def interpreter(name):
    """The Python of an environment from tools/setup. In CI a missing one fails; elsewhere it skips."""
    python = ENVS / name / "bin" / "python"
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no {name} environment: run tools/setup {name}"
        )
    return python


def program(name, part):
    """The same for a program on PATH, which that part of tools/setup installs."""
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {name}: run tools/setup {part}")
    return name


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    # Some tests trace a pytest of their own.
    os.environ.pop("PYTEST_ADDOPTS", None)
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def nd(tmp_path):
    """The product, working in a folder of this test's own."""
    return Product(tmp_path)


@pytest.fixture(scope="module")
def nd_module(tmp_path_factory):
    """The same for a whole module, so that many tests can look at one trace."""
    return Product(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="session")
def torch_python():
    return interpreter("torch")


@pytest.fixture(scope="session", params=["torch", "torch-old", "torch-conda"])
def any_torch_python(request):
    return interpreter(request.param)


@pytest.fixture(scope="session")
def tensorflow_python():
    return interpreter("tensorflow")


@pytest.fixture(scope="session", params=["tensorflow", "tensorflow-old", "tensorflow-conda"])
def any_tensorflow_python(request):
    return interpreter(request.param)


# The modules that take longest. They start first, so that no worker is left alone with one at the end.
DEAREST = """
    tensorflow_probe pytorch_probe_jobs real_models compilers tensorflow_diff examples shards origins
    reproducers jax pytorch_probe gpu_pytorch runtime notebooks explain upgrades gpu_tensorflow call_sites
    operator_samples capture pins clusters flaky reruns shake named_regions named_regions_server
    doctor blas mpi ggml
""".split()


def place_in_queue(item):
    name = item.path.stem.removeprefix("test_")
    return DEAREST.index(name) if name in DEAREST else len(DEAREST), name


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Leaves out what is marked `long`, or with words only the cases whose ids end in one."""
    items.sort(key=place_in_queue)
    for item in items:
        mark = item.get_closest_marker("long")
        if mark and not os.environ.get("NDBISECT_TEST_LONG"):
            if not mark.args or item.name.rstrip("]").endswith(mark.args):
                item.add_marker(pytest.mark.skip(reason="set NDBISECT_TEST_LONG"))
