"""Source lines, layer names and notes from the Python probe, driven by the programs in call_sites/.

NDBISECT_TEST_PYTHONS may list more interpreters, separated by colons, on which to test the frame walk.
"""

import os
import re
import shutil
import zlib
from pathlib import Path

import pytest
from harness import BUILD

SOURCES = Path(__file__).parent / "call_sites"
LIBRARY = BUILD / "tests/e2e/call_sites/libstand_in.so"
MORE_PYTHONS = [path for path in os.environ.get("NDBISECT_TEST_PYTHONS", "").split(":") if path]
PRINT_SITE = "import stand_in; stand_in.prepare()\nprint('site', stand_in.site(True)[0].frames, sep='=')\n"


def notes(nd, *command, env=None, **options):
    """Run a program that uses the stand-in library, and return its key=value lines."""
    shutil.copytree(SOURCES, nd.folder, dirs_exist_ok=True)
    done = nd.execute(*command, env={"STAND_IN_LIBRARY": str(LIBRARY)} | (env or {}), **options)
    return dict(line.split("=", 1) for line in done.stdout.splitlines())


def run_checks(nd, python, program, *arguments):
    found = notes(nd, python, program, *arguments)
    checks = re.findall(r"^def (check_\w+)", (SOURCES / program).read_text(), re.MULTILINE)
    assert [key for key in found if key.startswith("check_")] == checks != []
    return found


def test_frames_are_read_without_the_gil(nd, any_torch_python):
    assert "python.sites" not in run_checks(nd, any_torch_python, "stacks.py")


if MORE_PYTHONS:

    @pytest.mark.parametrize("python", MORE_PYTHONS)
    def test_frames_on_more_interpreters(nd, python):
        found = run_checks(nd, python, "stacks.py")
        assert "free-threaded" in found.get("python.sites", "free-threaded")


def test_the_public_api_takes_over_when_calibration_fails(nd, torch_python):
    found = run_checks(nd, torch_python, "stacks.py", "--no-descriptors")
    assert found["python.sites"].startswith("no layers")


def test_pytorch_layers(nd, any_torch_python):
    assert "package.torch" in run_checks(nd, any_torch_python, "torch_layers.py")


@pytest.mark.long("conda")
def test_keras_layers(nd, any_tensorflow_python):
    assert "package.keras" in run_checks(nd, any_tensorflow_python, "keras_layers.py")


def test_programs_without_a_file_are_the_users(nd, torch_python):
    assert notes(nd, torch_python, "-c", PRINT_SITE)["site"] == "[('<string>', '<module>', 2, True)]"
    assert notes(nd, torch_python, "-", input=PRINT_SITE)["site"] == "[('<stdin>', '<module>', 2, True)]"


def test_source_checksum_and_python_version(nd, torch_python):
    source = PRINT_SITE + "import platform; print('version=' + platform.python_version())\n" + "#" * 10_000
    found = notes(nd, torch_python, "./" + nd.write("train.py", source))
    assert found["source.train.py"] == f"{zlib.crc32(source.encode()):08x}"
    assert found["python.version"] == found["version"]


@pytest.mark.parametrize(
    ("seed", "flags", "noted"), [("", [], "random"), ("7", [], "7"), ("7", ["-E"], "random")]
)
def test_hash_seed_is_the_one_in_force(nd, torch_python, seed, flags, noted):
    program = "import os, stand_in; os.environ['PYTHONHASHSEED'] = '1'; stand_in.prepare()"
    found = notes(nd, torch_python, *flags, "-c", program, env={"PYTHONHASHSEED": seed})
    assert found["python.hash_seed"] == noted


def test_packages_first_on_the_path_are_noted_and_are_libraries(nd, torch_python):
    folder = nd.folder / "vendor"
    for entry in ["Scikit_Learn-0.1.dist-info", "torch-0.2+cpu-py3.11.egg-info", "requests-2.0.dist-info"]:
        (folder / entry).mkdir(parents=True)
    nd.write("vendor/fit.py", PRINT_SITE)
    found = notes(nd, torch_python, "-c", "import fit", env={"PYTHONPATH": str(folder)})
    assert (found["package.scikit-learn"], found["package.torch"]) == ("0.1", "0.2+cpu")
    assert "package.requests" not in found
    assert found["site"] == "[('fit.py', '<module>', 2, False), ('<string>', '<module>', 1, True)]"
