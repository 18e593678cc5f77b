"""--pin and NDBISECT_PIN: what they hold still, and what they leave alone."""

import json
import sys
import tarfile
import zipfile

import pytest
from conftest import interpreter
from harness import LIBRARY, PROGRAMS

NAMES = "dagcfbeh"


def pinned(nd, pins, *argv, env=None):
    """Runs a command with no launcher and no trace."""
    return nd.execute(*argv, env={"LD_PRELOAD": str(LIBRARY), "NDBISECT_PIN": pins} | (env or {}))


def python(nd, interpreter_path, pins, source, *arguments, env=None):
    done = pinned(nd, pins, interpreter_path, nd.write("program.py", source), *arguments, env=env)
    assert "ndbisect" not in done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def native(nd_module):
    nd_module.execute("cc", "-fopenmp", "-o", "native", PROGRAMS / "pins" / "native.c")
    (nd_module.folder / "data").mkdir()
    for name in NAMES:
        (nd_module.folder / "data" / name).touch()

    def run(pins, part, **env):
        lines = pinned(nd_module, pins, "./native", part, env=env).stdout.splitlines()
        return dict(line.split() for line in lines)

    return run


@pytest.fixture(scope="module")
def numpy_python():
    return interpreter("scipy")


def test_compiled_code_gets_the_same_seeds_and_true_keys(native):
    first, second, other, free = (native(pins, "entropy") for pins in ("entropy", "entropy", "entropy=1", ""))
    assert first.pop("key") != second.pop("key")
    assert first == second
    assert len(set(first.values())) == 11
    assert not set(first.values()) & {*other.values(), *free.values()}


def test_each_rank_has_its_own_seeds(native):
    seeds = [native("entropy", "seed", RANK=rank, WORLD_SIZE="2")["seed"] for rank in "010"]
    assert seeds[0] == seeds[2] != seeds[1]


def test_random_device(nd):
    source = """
        #include <cstdio>
        #include <random>
        int main() { std::random_device device; printf("%u %u", device(), device()); }
        """
    nd.execute("c++", "-o", "device", nd.write("device.cc", source))
    first, second, free = (pinned(nd, pins, "./device").stdout for pins in ("entropy", "entropy", ""))
    assert first == second != free
    assert len(set(first.split())) == 2


def test_the_systems_programs_keep_their_entropy(nd):
    for command in ["mktemp", "-u"], ["od", "-N8", "/dev/urandom"]:
        assert pinned(nd, "entropy", *command).stdout != pinned(nd, "entropy", *command).stdout


def test_python_draws_alike_traced_or_not(nd, numpy_python):
    command = numpy_python, PROGRAMS / "pins" / "draws.py"
    env = {"PYTHONHASHSEED": "random"}
    first = json.loads(pinned(nd, "entropy", *command, env=env).stdout)
    second = json.loads(nd.trace(*command, flags=["--pin", "entropy"], env=env).stdout)
    assert first["seeds"] == second["seeds"]
    assert len(set(first["seeds"].values())) == len(first["seeds"]) == 37
    assert not set(first["keys"]) & set(second["keys"])
    assert first["seeded"] == [0.23796462709189137, 0.08564916714362436]


def test_seeds_from_the_clock(native, nd, numpy_python):
    fixed, free = native("clock", "clock"), native("", "clock")
    assert fixed["srandom0"] == fixed["srandom1"] and free["srandom0"] != free["srandom1"]
    assert fixed["srandom2"] == free["srandom2"]
    source = """
        import json, os, random, time, numpy as np
        def draws(seed):
            np.random.seed(int(seed) % 2**32)
            return [random.Random(seed).random(), np.random.rand(), np.random.default_rng(int(seed)).random(),
                    np.random.RandomState(int(seed) % 2**32).rand()]
        now, pid = time.time(), os.getpid()
        print(json.dumps([draws(now), draws(now * 1000), draws(3), draws(pid), pid]))
        """
    first, second = (python(nd, numpy_python, "clock", source) for _ in range(2))
    assert first[0] == first[1] == second[1]
    assert first[2] == [0.23796462709189137, 0.5507979025745755, 0.08564916714362436, 0.5507979025745755]
    assert first[3] == second[3] or min(first[4], second[4]) < 256


@pytest.mark.parametrize("pin", ["listings", "listings=reversed"])
def test_listings(native, nd_module, pin):
    expected = "".join(sorted(NAMES, reverse="reversed" in pin))
    assert native(pin, "listings") == dict.fromkeys(["readdir", "seekdir", "rewinddir", "scandir"], expected)
    with zipfile.ZipFile(nd_module.folder / "a.zip", "w") as zipped:
        with tarfile.open(nd_module.folder / "a.tgz", "w:gz") as tarred:
            for name in NAMES:
                zipped.writestr(name, name)
                tarred.add(nd_module.folder / "data" / name, name)
    source = """
        import glob, json, os, pathlib, tarfile, zipfile
        print(json.dumps(["".join(names) for names in (
            os.listdir("data"), (entry.name for entry in os.scandir("data")), next(os.walk("data"))[2],
            (path[-1] for path in glob.glob("data/*")), (p.name for p in pathlib.Path("data").iterdir()),
            zipfile.ZipFile("a.zip").namelist(), (p.read_text() for p in zipfile.Path("a.zip").iterdir()),
            tarfile.open("a.tgz").getnames(), (member.name for member in tarfile.open("a.tgz")),
            (member.name for member in tarfile.open("a.tgz", "r|gz")))]))
        """
    assert python(nd_module, sys.executable, pin, source) == [expected] * 9 + [NAMES]


@pytest.mark.parametrize(("pin", "byte"), [("memory", "00"), ("memory=0x5a", "5a"), ("memory=255", "ff")])
def test_fresh_memory(native, pin, byte):
    assert native(pin, "memory", MALLOC_PERTURB_="193") == {"bytes": byte, "calloc": "0"}


def test_numpys_own_cache_is_filled_and_its_threads_held(nd, numpy_python):
    source = """
        import ctypes, json, os
        os.environ["OPENBLAS_NUM_THREADS"] = "2"
        import numpy as np
        blas = ctypes.CDLL(next(line.split()[-1] for line in open("/proc/self/maps") if "openblas" in line))
        counts = [blas.scipy_openblas_get_num_threads64_()]
        blas.scipy_openblas_set_num_threads64_(2)
        counts.append(blas.scipy_openblas_get_num_threads64_())
        np.ones(40, "u1")
        print(json.dumps([counts, *(np.unique(np.empty(size, "u1")).tolist() for size in (40, 1 << 20))]))
        """
    assert python(nd, numpy_python, "memory=9,threads=1", source) == [[1, 1], [9], [9]]


def test_threads(native):
    assert native("threads=3", "threads", OMP_NUM_THREADS="2") == {"start": "3", "asked": "3"}
    assert native("entropy", "threads", OMP_NUM_THREADS="2") == {"start": "2", "asked": "5"}


@pytest.mark.long("-old", "-conda")
def test_pytorch(nd, any_torch_python):
    source = """
        import json, time, torch
        started = torch.are_deterministic_algorithms_enabled()
        torch.set_num_threads(1)
        torch.use_deterministic_algorithms.__globals__["_C"]._set_deterministic_algorithms(False)
        torch.backends.cudnn.benchmark = True
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 2
            def __getitem__(self, i): return torch.seed()
        seeds = [torch.initial_seed(), torch.seed(), torch.Generator().seed()]
        seeds += [int(seed) for seed in torch.utils.data.DataLoader(Data(), num_workers=2)]
        seeds.append(torch.manual_seed(time.time_ns()).initial_seed())
        try:
            torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))
        except RuntimeError as error:
            refused = "deterministic" in str(error)
        print(json.dumps([seeds, started, refused, torch.backends.cudnn.benchmark, torch.get_num_threads(),
                          torch.empty(50, dtype=torch.uint8).unique().tolist()]))
        """
    pins = "entropy,clock,deterministic,threads=3,memory=7"
    first = python(nd, any_torch_python, pins, source)
    assert first[1:] == [True, True, False, 3, [7]]
    assert len(set(first[0])) == 6
    assert json.loads(nd.trace(any_torch_python, "program.py", flags=["--pin", pins]).stdout) == first


@pytest.mark.long
def test_tensorflow(nd, any_tensorflow_python):
    source = """
        import json, os, time, tensorflow as tf
        from tensorflow.python.framework import config
        tf.config.threading.set_intra_op_parallelism_threads(1)
        draws = [tf.random.uniform([]), tf.random.uniform([]), tf.function(lambda: tf.random.normal([]))(),
                 tf.keras.initializers.GlorotUniform()([1, 1])[0, 0],
                 next(iter(tf.data.Dataset.range(9999).shuffle(9999)))]
        if not config.is_op_determinism_enabled():
            draws.append(tf.random.Generator.from_non_deterministic_state().normal([]))
        tf.random.set_seed(int(time.time()))
        draws.append(tf.random.uniform([]))
        print(json.dumps([[float(draw) for draw in draws], config.is_op_determinism_enabled(),
                          tf.config.threading.get_intra_op_parallelism_threads()]))
        """
    pins = "entropy,clock,threads=3"
    first, second, strict = (
        python(nd, any_tensorflow_python, each, source) for each in (pins, pins, pins + ",deterministic")
    )
    assert first == second
    assert len(set(first[0])) == 7
    assert (first[1:], strict[1:]) == ([False, 3], [True, 3])


def test_llama_cpp_samples_alike(nd):
    llama = interpreter("llama")
    nd.execute(llama, PROGRAMS / "ggml" / "make_model.py", "tiny.gguf")
    options = "-m tiny.gguf -p river -c 256 -t 1 -n 4 -no-cnv --ignore-eos --temp 5".split()
    # Its logger may not have printed the last tokens when it exits, so the traces are compared.
    first, second, other = (
        nd.trace(llama.parent / "llama-completion", *options, flags=["--pin", pins])
        for pins in ("entropy", "entropy", "entropy=1")
    )
    assert nd.diff(first, second)["verdict"] == "identical"
    assert nd.diff(first, other)["cause"]["kind"] == "rng"


@pytest.mark.long
@pytest.mark.parametrize("name", ["jax", "jax-old"])
def test_xla_keeps_its_flag_beside_the_programs(nd, name):
    source = """
        import json, os
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
        import ctypes, jax
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        print(json.dumps([len(jax.devices()), int(jax.numpy.ones(3).sum()), getenv(b"XLA_FLAGS").decode()]))
        """
    devices, total, flags = python(nd, interpreter(name), "deterministic,threads=1", source)
    assert (devices, total) == (2, 3) and "--xla_gpu_deterministic_ops=true" in flags


def test_a_trace_notes_its_pins(nd, numpy_python):
    command = numpy_python, "-c", "import numpy as np; x = np.random.rand(9, 9); x @ x.T"
    a, b = (nd.trace(*command, flags=["--pin", pins]) for pins in ("entropy", "entropy=2"))
    assert "entropy=2" in nd.run("show", b.path).stdout
    assert "--pin is entropy in A and entropy=2 in B" in nd.run("diff", a.path, b.path, status=1).stdout
    nd.run("check", "--pin", "entropy", "--", *command)


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ("entropy,lisings", "there is no pin 'lisings'"),
        ("threads", "needs a number"),
        ("threads=0", "from 1 to"),
        ("memory=256", "from 0 to 255"),
        ("memory=", "from 0 to 255"),
        ("listings=up", "only =reversed"),
        ("clock=1", "takes no value"),
    ],
)
def test_a_bad_pin(nd, pins, message):
    assert message in nd.run("trace", "-o", "t", "--pin", pins, "--", "touch", "ran", status=125).stderr
    assert message in nd.run("check", "--", "touch", "ran", env={"NDBISECT_PIN": pins}, status=2).stderr
    assert not (nd.folder / "ran").exists()
    assert message in pinned(nd, pins, "true").stderr
