"""Installing with pip, and what the wheel does on an old glibc and on this one.

NDBISECT_TEST_WHEEL names a wheel to test. Otherwise one is built: unoptimised, unless NDBISECT_TEST_LONG.
"""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from conftest import ENVS, interpreter, program
from harness import PROGRAMS, ROOT
from installations import check_parts, check_pytorch

OLD = ENVS.resolve() / "manylinux"
# After the last mount only programs for glibc 2.28 can start, and no library of this system is found.
ENTER_OLD_SYSTEM = """
    set -e
    mount --bind /dev/null /etc/ld.so.cache
    mount --bind "$0/bin/bash" "$(realpath /bin/sh)"
    mount --bind "$0/x86_64-conda-linux-gnu/sysroot/lib64" /lib64/
    PATH=$0/bin LD_LIBRARY_PATH=$1 exec "${@:2}"
"""


def pip(*words, python=None):
    return interpreter("wheel"), "-m", "pip", *(("--python", python) if python else ()), *words


def new_venv(nd, name):
    nd.execute(interpreter("wheel"), "-m", "venv", "--without-pip", name)
    return nd.folder / name


def check_magic(nd, packages):
    cell = "%load_ext ndbisect\n%ndbisect --version"
    env = {"PYTHONPATH": str(packages), "PATH": "/nowhere", "IPYTHONDIR": str(nd.folder / "ipython")}
    assert "trace format" in nd.execute(interpreter("jupyter"), "-m", "IPython", "-c", cell, env=env).stdout


@pytest.fixture(scope="module")
def url(nd_module):
    """Of a repository that holds the working tree, committed or not."""
    git = "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", "repository"
    names = nd_module.execute("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").stdout
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (copy := nd_module.folder / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
    for words in ["init"], ["add", "."], ["commit", "-m", "All"]:
        nd_module.execute(*git, *words)
    return f"git+file://{nd_module.folder}/repository"


@pytest.fixture(scope="module")
def wheel(nd_module, request):
    interpreter("wheel")
    program(OLD / "bin/x86_64-conda-linux-gnu-gcc", "wheel")
    if given := os.environ.get("NDBISECT_TEST_WHEEL"):
        return Path(given).resolve()
    env = {}
    if not os.environ.get("NDBISECT_TEST_LONG"):
        # Neither a toolkit that does not work, nor a warning, may stop the build.
        (nd_module.folder / "cuda/bin").mkdir(parents=True)
        (nd_module.folder / "cuda/bin/nvcc").symlink_to("/bin/false")
        env = {"CUDA_HOME": str(nd_module.folder / "cuda"), "CFLAGS": "-O0 -pipe -DTWICE=1 -DTWICE=2"}
    done = nd_module.execute(ROOT / "tools/wheel", "dist", request.getfixturevalue("url"), env=env)
    return nd_module.folder / done.stdout.strip()


@pytest.fixture(scope="module")
def prefix(nd_module, wheel):
    """A virtual environment that has been moved, to a place with a space in it."""
    venv = new_venv(nd_module, "venv")
    nd_module.execute(*pip("install", "--no-index", wheel, python=venv / "bin/python"))
    return venv.rename(nd_module.folder / "the venv")


@pytest.fixture(scope="module")
def old_system(nd_module):
    """The words that run a command on glibc 2.28."""
    (libraries := nd_module.folder / "for bash").mkdir()
    for library in [*OLD.glob("lib/libtinfo*.so.6"), *OLD.glob("lib/lib[rh]*[ey].so.8")]:
        (libraries / library.name).symlink_to(library)
    return program("unshare", "hosts"), "-rm", "bash", "-c", ENTER_OLD_SYSTEM, OLD, libraries


def test_the_wheel_is_for_any_python_and_has_its_licences(wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        notice = archive.read(next(name for name in names if name.endswith("/NOTICE"))).decode()
    bundled = [Path(name).name for name in names if "/ndbisect/bundled/" in name]
    assert "libdw.so.1" in bundled and all(f"\n{name}: " in notice for name in bundled)
    assert {"COPYING", "COPYING-LGPLV3"} <= {Path(name).name for name in names if "/elfutils/" in name}


@pytest.mark.long
def test_the_wheel_has_the_gpu_probes(nd, prefix):
    assert (prefix / "libexec/ndbisect/ndbisect-gpu/trial").is_file()
    symbols = nd.execute("nm", "--dynamic", prefix / "libexec/ndbisect/libndbisect.so").stdout.split()
    assert {"cublasSgemm_v2", "cudnnBackendExecute", "ncclAllReduce"} <= set(symbols)


def test_the_wheel_checks_a_pytorch_script(nd, prefix, torch_python):
    check_pytorch(nd, "ndbisect", torch_python, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"})


@pytest.mark.long
def test_the_wheel_checks_a_pytorch_script_on_the_old_glibc(nd, prefix, old_system):
    check_pytorch(nd, prefix / "bin/ndbisect", interpreter("torch-conda"), inside=old_system)


def test_each_part_is_found(nd, prefix):
    check_parts(nd, prefix)
    assert (
        nd.execute(prefix / "bin/python", "-c", "import ndbisect; print(ndbisect.traced())").stdout
        == "False\n"
    )


@pytest.mark.parametrize("glibc", ["2.28", os.confstr("CS_GNU_LIBC_VERSION").split()[1]], ids=["old", "new"])
def test_one_library_serves_both_glibcs(nd, prefix, old_system, glibc):
    inside, compiler = (old_system, OLD / "bin/x86_64-conda-linux-gnu-gcc") if glibc == "2.28" else ((), "cc")
    source = PROGRAMS / "libc_user.c"
    nd.execute(compiler, "-g", "-O1", "-I", prefix / "include", source, "-o", "user", "-pthread", "-ldl")
    (nd.folder / nd.write("no_interpreter", "exit 0")).chmod(0o755)
    plain = nd.execute(*inside, "./user", "1")
    assert plain.stdout.startswith(f"glibc {glibc}\n") and "no_interpreter: Exec format error" in plain.stdout

    def run(*words, **options):
        return nd.execute(*inside, prefix / "bin/ndbisect", *words, **options).stdout

    for trace, value in ("a", "1"), ("b", "1"), ("c", "2"):
        assert run("trace", "-o", trace, "./user", value) == plain.stdout
    assert json.loads(run("diff", "--json", "a", "b"))["ops"]["matched"] == 7
    location = json.loads(run("diff", "--json", "a", "c", status=1))["first"]["location"]
    assert '"last"' in source.read_text().splitlines()[location["line"] - 1]


def test_the_command_keeps_to_its_own_libraries(nd, prefix):
    nd.write("libdw.so.1", "of another version")
    nd.execute(prefix / "bin/ndbisect", "--version", env={"LD_LIBRARY_PATH": str(nd.folder)})


@pytest.mark.long
def test_pip_installs_in_a_target(nd, wheel):
    nd.execute(*pip("install", "--no-index", "--target", "target", wheel))
    check_parts(nd, nd.folder / "target")
    check_magic(nd, nd.folder / "target")


def test_the_magic_finds_the_command_off_the_path(nd, prefix):
    check_magic(nd, *prefix.glob("lib/python*/site-packages"))


def test_uv_installs_a_tool(nd, wheel):
    places = {"UV_TOOL_DIR": str(nd.folder / "tools"), "UV_TOOL_BIN_DIR": str(nd.folder / "bin")}
    words = "tool", "install", "--offline", "--no-cache", "--python", interpreter("wheel"), wheel
    nd.execute(ENVS / "uv/bin/uv", *words, env=places)
    check_parts(nd, nd.folder / "tools/ndbisect", nd.folder / "bin/ndbisect")


@pytest.mark.long
def test_pip_installs_for_a_user_and_uninstalls(nd, wheel):
    python, home = interpreter("wheel").resolve(), nd.folder / "local"
    env = {"PYTHONUSERBASE": str(home), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    nd.execute(*pip("install", "--no-index", "--user", wheel, python=python), env=env)
    check_parts(nd, home)
    nd.execute(*pip("uninstall", "-y", "ndbisect", python=python), env=env)
    assert [path for path in home.rglob("*") if path.is_file()] == []


@pytest.mark.long
def test_installing_the_python_package_leaves_the_command(nd, wheel):
    venv = new_venv(nd, "venv")
    for source in wheel, ROOT / "python", venv / "share/ndbisect/python":
        nd.execute(*pip("install", source, python=venv / "bin/python"))
    check_parts(nd, venv)
    nd.execute(venv / "bin/python", "-c", "import ndbisect")


@pytest.mark.long
@pytest.mark.parametrize("source", ["url", "checkout"])
def test_pip_builds_with_the_system_s_libraries(nd, url, torch_python, source):
    """The second has the protections that other distributions' compilers turn on."""
    source, env = {
        "url": (url, {"CC": program("clang", "native"), "CFLAGS": "-O0"}),
        "checkout": (ROOT, {"CFLAGS": "-Og -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fcf-protection"}),
    }[source]
    venv = new_venv(nd, "venv")
    nd.execute(*pip("install", source, "-Csetup-args=-Dcuda=disabled", python=venv / "bin/python"), env=env)
    check_parts(nd, venv)
    check_pytorch(nd, venv / "bin/ndbisect", torch_python)
