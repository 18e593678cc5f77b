"""Traces the programs in programs/faults, each variant once."""

import re
import shutil

from forks import Forks
from harness import PROGRAMS

ONE_THREAD = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
# On a CPU without AVX-512, oneDNN's products already round a row by the size of its batch. Eigen's do not.
ROW_WISE_KERNELS = {"TF_ENABLE_ONEDNN_OPTS": "0", "TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL": "false"}
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


# An optimizer imports this, which takes as long as torch itself.
TORCH_TRAINING = "torch._dynamo"


class Variants:
    """With `preload`, runs are forked from a Python that has imported those modules."""

    def __init__(self, nd, python, program, flags=(), preload=None):
        self.nd, self.python, self.program, self.flags = nd, python, program, flags
        self.forks = Forks(nd, python, preload)
        self.traces = {}
        shutil.copy(PROGRAMS / "faults" / program, nd.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.forks.__exit__()

    def trace(self, words="", ranks=0, attempt=0, status=0, **env):
        key = (words, ranks, attempt, *env.items())
        if key not in self.traces:
            launcher = [*TORCHRUN, f"--nproc-per-node={ranks}"] if "torchrun" in words else []
            forked = {"FORKED_RANKS": str(ranks)} if ranks and not launcher else {}
            argv, env = [self.program, *words.split()], ONE_THREAD | env
            if self.forks.preload and not launcher and not status:
                done = self.forks.trace(*argv, flags=self.flags, env=env, variables=forked)
            else:
                done = self.nd.trace(
                    self.python, *launcher, *argv, flags=self.flags, env=env | forked, status=status
                )
            self.traces[key] = done
        return self.traces[key]

    def lines(self, mark):
        """The lines that are marked `# here: MARK`."""
        source = (self.nd.folder / self.program).read_text().splitlines()
        return [n for n, line in enumerate(source, 1) if mark in line.partition("# here:")[2].split()]

    def assert_origin(self, origin, mark, op, step, cause):
        first = origin["first"]
        assert first, origin
        assert re.fullmatch(op, first["op"]), first
        assert (first["step"], origin["cause"]["kind"]) == (step, cause), (first, origin["cause"])
        assert first["location"]["file"] == self.program
        assert first["location"]["line"] in self.lines(mark), first
