"""The pins that only Python can apply, each to a module once it has been imported.

This runs as the interpreter starts, so it imports nothing that is not there already.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# python.c defines these, which the checkers are told here.
PINS: tuple[int, ...] = globals()["PINS"]
draw: Callable[[str], int] = globals()["draw"]
fixed_seed: Callable[[int], int] = globals()["fixed_seed"]
keeps_house: Callable[[str], bool] = globals()["keeps_house"]
fill_arrays: Callable[[object], None] = globals()["fill_arrays"]
fix_first_argument: Callable[[type], None] = globals()["fix_first_argument"]

ENTROPY, CLOCK, LISTINGS, REVERSED, MEMORY, DETERMINISTIC, THREADS = PINS
LONGEST_SEED = 8  # in bytes; keys and uuids are longer
MOST_TAR_WORK = 1 << 32


def replace(owner: Any, name: str, wrapper: Any) -> None:
    """Calls `wrapper` instead, with the original as its first argument."""
    real = getattr(owner, name)

    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(real, *arguments, **keywords)

    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(replacement, attribute, getattr(real, attribute, name))
    replacement.__dict__.update(getattr(real, "__dict__", {}), __wrapped__=real)
    setattr(owner, name, replacement)


def caller(passed_over: str = "") -> tuple[str, bool]:
    """The file of the calling code, from its folder of packages on, and whether it is a library's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, passed_over):
        frame = frame.f_back
    path = frame.f_code.co_filename
    standard = (sys.modules["encodings"].__file__ or "").rpartition("encodings/")[0]
    for folder in ("/site-packages/", "/dist-packages/", standard):
        if folder and folder in path:
            return path.rpartition(folder)[2], True
    return path, path.startswith("<frozen ")


def pinned_bits(purpose: str, count: int) -> int | None:
    """Each package has its own sequence, so that an import moves no other's. None for names and keys."""
    file, library = caller("random")
    if library and keeps_house(file):
        return None
    purpose += " " + file.partition("/")[0] if library else ""
    return sum(draw(purpose) << shift for shift in range(0, count, 64)) & (1 << count) - 1


def fixed(seed: Any) -> Any:
    """The seed to use instead of one that may be the time or the pid."""
    if type(seed) in (int, float) and 0 <= seed < 1 << 64 and (other := fixed_seed(int(seed))) != int(seed):
        return other
    return seed


def fix_seed(real: Any, seed: Any = None, *rest: Any, **keywords: Any) -> Any:
    return real(fixed(seed), *rest, **keywords)


def pin_random(random: Any) -> None:
    def seed(real: Any, self: Any, a: Any = None, version: int = 2) -> None:
        real(self, pinned_bits("random", 128) if a is None and ENTROPY else fixed(a), version)

    replace(random.Random, "seed", seed)
    random.seed = random._inst.seed
    if ENTROPY:
        random.seed(draw("random's own"))
        sys.modules["posix"].register_at_fork(after_in_child=lambda: random.seed(draw("random's own")))


def pin_urandom(os: Any) -> None:
    def urandom(real: Any, size: int) -> Any:
        if size > LONGEST_SEED or size < 0 or caller()[1]:
            return real(size)
        return draw("os.urandom").to_bytes(LONGEST_SEED, "little")[:size]

    replace(os, "urandom", urandom)


def pin_seed_sequence(module: Any) -> None:
    def randbits(real: Any, count: int) -> Any:
        bits = pinned_bits("numpy", count)
        return real(count) if bits is None else bits

    if ENTROPY:
        replace(module, "randbits", randbits)
    if CLOCK:
        replace(module, "_coerce_to_uint32_array", fix_seed)


def pin_legacy_seeding(module: Any) -> None:
    replace(module, "seed", fix_seed)
    fix_first_argument(module.RandomState)


def pin_op_seeds(module: Any) -> None:
    def get_seed(real: Any, op_seed: Any) -> Any:
        eager = module.context.executing_eagerly()
        overall = module.context.global_seed() if eager else module.ops.get_default_graph().seed
        return real(draw("tensorflow") >> 33 if op_seed is None and overall is None else op_seed)

    if ENTROPY:
        replace(module, "get_seed", get_seed)
    if CLOCK:
        replace(module, "_truncate_seed", fix_seed)
        replace(module.context.Context, "_set_global_seed", lambda real, self, seed: real(self, fixed(seed)))


def pin_generator_states(module: Any) -> None:
    def integers(real: Any, shape: Any, dtype: Any = module.dtypes.int64) -> Any:
        if not isinstance(shape, list) or len(shape) != 1 or not isinstance(shape[0], int):
            return real(shape, dtype)
        words = [draw("tf.random.Generator") >> 33 for _ in range(shape[0])]
        return module.ops.convert_to_tensor(words, dtype)

    replace(module, "non_deterministic_ints", integers)


def pin_tensorflow_threads(module: Any) -> None:
    for name in ("intra_op_parallelism_threads", "inter_op_parallelism_threads"):
        real = getattr(module.Context, name)
        setattr(module.Context, name, real.setter(lambda self, _, real=real: real.fset(self, THREADS)))


def pin_torch_mode(torch: Any) -> None:
    # torch.use_deterministic_algorithms does this, after an import that a variable stands in for.
    torch._C._set_deterministic_algorithms(True)
    if MEMORY:
        torch._C._set_deterministic_fill_uninitialized_memory(False)


def pin_zip(zipfile: Any) -> None:
    def read_contents(real: Any, self: Any) -> None:
        real(self)
        if self.mode == "r":
            self.filelist.sort(key=lambda member: member.filename, reverse=bool(REVERSED))
            self.NameToInfo = {member.filename: member for member in self.filelist}

    replace(zipfile.ZipFile, "_RealGetContents", read_contents)


def pin_tar(tarfile: Any) -> None:
    def load(real: Any, self: Any) -> None:
        real(self)
        # A hard link must follow its target, and each step back in a compressed file reads it from the start.
        slow = hasattr(self.fileobj, "_buffer") and len(self.members) * self.offset > MOST_TAR_WORK
        if not slow and not any(member.islnk() for member in self.members):
            self.members.sort(key=lambda member: member.name, reverse=bool(REVERSED))

    def iterate(real: Any, self: Any) -> Any:
        if not isinstance(self.fileobj, tarfile._Stream):
            self.getmembers()
        return real(self)

    replace(tarfile.TarFile, "_load", load)
    replace(tarfile.TarFile, "__iter__", iterate)


def pin_arrays(module: Any) -> None:
    fill_arrays(module._ARRAY_API)


ROWS: list[tuple[int, str, Callable[[Any], None]]] = [
    (ENTROPY or CLOCK, "random", pin_random),
    (ENTROPY, "os", pin_urandom),
    (ENTROPY or CLOCK, "numpy.random.bit_generator", pin_seed_sequence),
    (CLOCK, "numpy.random.mtrand", pin_legacy_seeding),
    (ENTROPY or CLOCK, "tensorflow.python.framework.random_seed", pin_op_seeds),
    (ENTROPY, "tensorflow.python.ops.stateful_random_ops", pin_generator_states),
    (THREADS, "tensorflow.python.eager.context", pin_tensorflow_threads),
    (DETERMINISTIC, "torch", pin_torch_mode),
    (LISTINGS, "zipfile", pin_zip),
    (LISTINGS, "tarfile", pin_tar),
    (MEMORY, "numpy._core._multiarray_umath", pin_arrays),
    (MEMORY, "numpy.core._multiarray_umath", pin_arrays),
]
PATCHES = {name: patch for wanted, name, patch in ROWS if wanted}


def apply(name: str, module: Any) -> None:
    try:
        PATCHES[name](module)
    except AttributeError as error:
        print(f"ndbisect: the pins do not reach this version of {name}: {error}", file=sys.stderr)


class Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: Any) -> None:
        spec = module.__spec__
        module.__loader__ = spec.loader = self.real
        self.real.exec_module(module)
        apply(spec.name, module)


class Finder:
    """Finds nothing itself."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in PATCHES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(Finder) + 1 :]:
            spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                spec.loader = Loader(spec.loader) if hasattr(spec.loader, "exec_module") else spec.loader
                return spec
        return None


sys.meta_path.insert(0, Finder)
for loaded in PATCHES.keys() & sys.modules.keys():
    apply(loaded, sys.modules[loaded])
