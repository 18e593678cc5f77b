"""Real models from Hugging Face: seeded runs are identical, and a flipped bit is traced to its op.

NDBISECT_TEST_FLIPS is the number of flips for each model; the default, 3, keeps the suite short.
"""

import json
import os
import random

import pytest
from forks import Forks
from harness import PROGRAMS, Product

HERE = PROGRAMS / "real_models"
MODELS = ["distilgpt2", "resnet18"]
PRELOAD = {"distilgpt2": "transformers.trainer", "resnet18": "timm"}
FLIPS = int(os.environ.get("NDBISECT_TEST_FLIPS", 3))
# The models take turns, so that three flips in each cover all six.
KINDS = [
    ("inside", "forward"),
    ("inside", "backward"),
    ("after", "backward"),
    ("after", "forward"),
    ("inside", "optimizer"),
    ("after", "optimizer"),
]
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


class Reference:
    """A run under the injector in which nothing is flipped."""

    def __init__(self, nd, forks, model):
        self.nd, self.forks = nd, forks
        self.command = (HERE / "flip.py", HERE / f"{model}.py")
        self.model = model
        self.trace = forks.trace(*self.command, env=ONE_THREAD)
        self.ops = nd.ops(self.trace)
        self.chances = json.loads((nd.folder / "chances.json").read_text())

    def choose(self, number):
        kind = KINDS[(number + MODELS.index(self.model) * len(KINDS) // len(MODELS)) % len(KINDS)]
        fitting = [i for i, chance in enumerate(self.chances) if (chance["when"], chance["phase"]) == kind]
        return random.Random(f"{self.model} {number}").choice(fitting)

    def flip(self, chance):
        """A flipped index may well make the program fail."""
        return self.forks.trace(*self.command, env=ONE_THREAD, variables={"FLIP": str(chance)}, may_fail=True)


@pytest.fixture(scope="module", params=MODELS)
def reference(request, tmp_path_factory, torch_python):
    nd = Product(tmp_path_factory.mktemp(request.param))
    with Forks(nd, torch_python, PRELOAD[request.param]) as forks:
        yield Reference(nd, forks, request.param)


def digests(operands):
    return [operand["digest"] for operand in operands]


def first_difference(ops, others):
    """Finds the origin without bisect/. Other threads only load the weights, in any order."""
    for index, (op, other) in enumerate(zip(ops, others, strict=False)):
        same = digests(op["inputs"] + op["outputs"]) == digests(other["inputs"] + other["outputs"])
        if not same and op["thread"] == 0:
            return index
    pytest.fail("the flip left no mark on the trace")


@pytest.mark.parametrize("model", MODELS)
def test_seeded_training_is_identical(nd, torch_python, model):
    env = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    a, b = (nd.trace(torch_python, HERE / f"{model}.py", env=env) for _ in range(2))
    assert a.stdout.splitlines()[-1] == b.stdout.splitlines()[-1]
    report = nd.diff(a, b)
    assert (report["verdict"], report["ops"]["uncovered"]) == ("identical", 0)
    assert report["ops"]["matched"] == report["ops"]["a"] > 1000
    assert {op["phase"] for op in nd.ops(a, "--step", 1)} == {"forward", "backward", "optimizer"}


@pytest.mark.parametrize("number", range(FLIPS))
@pytest.mark.long("distilgpt2-1", "distilgpt2-2")
def test_a_flipped_bit_is_traced(reference, number):
    chosen = reference.choose(number)
    chance, flipped = reference.chances[chosen], reference.flip(chosen)
    ops = reference.nd.ops(flipped)
    index = first_difference(reference.ops, ops)
    origin = ops[index]
    inputs_agree = digests(origin["inputs"]) == digests(reference.ops[index]["inputs"])

    report = reference.nd.diff(reference.trace, flipped)
    assert report["verdict"] == "diverged"
    first = report["first"]
    place = ("op", "phase", "step", "location")
    assert [first[key] for key in place] == [origin[key] for key in place]
    # An optimizer's op runs in no layer; the report gives it that of its weight.
    assert origin["layer"] in (first["layer"], None)
    assert first["agreeing_before"] == index
    if chance["when"] == "inside":
        assert (first["kind"], inputs_agree) == ("computed", True)
        assert [first[key] for key in ("op", "phase", "step")] == [
            chance["op"],
            chance["phase"],
            chance["step"],
        ]
    else:
        assert (first["kind"], inputs_agree, report["cause"]["kind"]) == ("entered", False, "corruption")
    assert report["others"] == []
