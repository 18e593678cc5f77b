"""What `meson install` leaves, and what the library brings into a program."""

import json
import re
import sys

import pytest
from harness import BUILD, LIBRARY, ROOT
from installations import check_parts, check_pytorch

LIBC_HOOKS = """killpg
    _Exit _exit confstr dlopen dlsym kill execl execle execlp execv execve execvp execvpe fexecve
    posix_spawn posix_spawnp popen system open open64 openat openat64 __open_2 __open64_2 fopen fopen64
    __openat_2 __openat64_2 creat creat64 freopen freopen64 truncate truncate64
    unlink unlinkat remove rmdir mkdir mkdirat mkfifo symlink symlinkat link linkat rename renameat
    mkstemp mkstemp64 mkostemp mkostemp64 mkstemps mkstemps64 mkostemps mkostemps64 mkdtemp
    posix_spawn_file_actions_addopen renameat2
    chmod fchmodat utime utimes utimensat access faccessat stat stat64 __xstat __xstat64
    opendir fdopendir readdir readdir64 closedir scandir scandir64 getrandom getentropy srand srandom srand48
    rewinddir seekdir telldir pthread_create dl_iterate_phdr __gmon_start__
    wait waitpid wait3 wait4 waitid _ZNSt13random_device9_M_getvalEv""".split()


@pytest.fixture(scope="module")
def prefix(nd_module):
    """An installation whose place has a space in it, and which has been moved there from another."""
    staging = nd_module.folder / "first place"
    nd_module.execute("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", staging)
    (command,) = (path for path in staging.rglob("ndbisect") if path.is_file())
    assert str(staging) in nd_module.execute(command, "doctor", "true", status=1).stdout
    return command.parents[1].rename(nd_module.folder / "second place")


def test_an_installation_checks_a_pytorch_script(nd, prefix, torch_python):
    check_pytorch(nd, prefix / "bin/ndbisect", torch_python)


def test_a_moved_installation_traces_from_any_directory(nd, prefix):
    (nd.folder / "ndbisect").symlink_to(prefix / "bin/ndbisect")
    program = "import ndbisect; ndbisect.record('x', 1); print(open('/proc/self/maps').read())"
    done = nd.execute("./ndbisect", "trace", "-o", "t", "env", "-i", "-C", "/", sys.executable, "-c", program)
    libraries = set(re.findall(r"/.*libndbisect.so", done.stdout))
    assert libraries == {str(path) for path in prefix.rglob("libndbisect.so")} != set()
    shown = json.loads(nd.execute("./ndbisect", "show", "t", "--json").stdout)
    assert (shown["ops"], shown["problems"]) == (1, [])


def test_the_header_and_the_python_package_are_installed(nd, prefix):
    assert (prefix / "include/ndbisect.h").is_file()
    assert (prefix / "share/ndbisect/python/ndbisect/__init__.py").is_file()
    assert nd.execute(prefix / "bin/ndbisect", "--python-path").stdout == f"{prefix}/share/ndbisect/python\n"


def test_each_part_is_found(nd, prefix):
    check_parts(nd, prefix)


def test_a_build_finds_its_parts(nd):
    assert nd.run("--library-path").stdout == f"{LIBRARY}\n"
    assert nd.run("--include-path").stdout == f"{ROOT}/include\n"


def test_all_missing_packages_are_named_at_once(nd):
    bare = {"PKG_CONFIG_LIBDIR": str(nd.folder), "PKG_CONFIG_PATH": "", "CMAKE": "false"}
    done = nd.execute("meson", "setup", "build", ROOT, env=bare, status=1)
    assert "apt install libjansson-dev" in done.stdout and "dnf install elfutils-devel" in done.stdout


def test_the_library_exports_only_its_hooks(nd):
    lines = nd.execute("nm", "--dynamic", "--defined-only", LIBRARY).stdout.splitlines()
    symbols = {line.split()[-1] for line in lines}
    frameworks = {
        name
        for name in symbols
        if re.match(
            r"initModule$|PyInit_|GOMP_|__kmpc_|P?MPI_|getrusage$|TFE?_|_ZN10tensorflow|_ZN2at|_ZN3c10|(cu|nccl)[A-Z]|cudnn|cublas|cupti|ggml_|llama_"
            r"|\w*(?i:set_num_threads)",
            name,
        )
    }
    # A routine is known by the name that it has in NumPy's wheels.
    for name in re.findall(r"^scipy_(?!cblas_)(\w+)_64_$", "\n".join(symbols), re.M):
        spellings = f"{name} {name}_ {name}_64 {name}_64_ scipy_{name}_ scipy_{name}_64_"
        frameworks |= set(spellings.split()) | {each for each in symbols if f"cblas_{name}" in each}
    assert symbols - frameworks == set(LIBC_HOOKS)


def test_the_library_needs_libc_alone(nd):
    needed = re.findall(r"NEEDED.*\[(.*)\]", nd.execute("readelf", "--dynamic", LIBRARY).stdout)
    # Before glibc 2.34, libdl and libpthread were files of their own.
    assert [name for name in needed if not re.match(r"ld-linux|libdl\.|libpthread\.", name)] == ["libc.so.6"]
    assert "undefined symbol" not in nd.execute("ldd", "-r", LIBRARY).stdout


@pytest.mark.parametrize("state", ["state", "home with a space"])
def test_a_plan_can_be_run_from_any_installation(nd, prefix, state):
    command = prefix / "bin/ndbisect"
    env = {"XDG_STATE_HOME": str(nd.folder / state), "TMPDIR": str(nd.folder)}
    script = nd.write("x.py", "import ndbisect, sys; ndbisect.record('x', [1.0, float(sys.argv[1])])")
    for name, value in ("a", 2), ("b", 3):
        nd.execute(command, "trace", "-o", name, sys.executable, script, value)
    plan = json.loads(nd.execute(command, "explain", "--plan", "--json", "a", "b", env=env, status=1).stdout)
    for side in "ab":
        assert nd.execute("sh", "-c", plan["plan"][side]["preload"]).stderr == ""
    assert "1 of 2 elements" in nd.execute(command, "diff", "captured-a", "captured-b", status=1).stdout
