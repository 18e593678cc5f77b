"""Under random edits, every op that two runs share finds its counterpart, even where ops look alike."""

import json
import random

import pytest
import trace_bytes as tb

NAMES, STEPS, OPS_IN_A_STEP = 3, 6, 25
WRITTEN_AND_FRESH = 3


def store(path, steps):
    """Each op is its name, the value that it reads and the value that it writes."""
    data = tb.record(tb.BEGIN, tb.numbers(1, 0))
    data += b"".join(
        tb.record(tb.FORM, tb.numbers(0, flags, 12, 2, 4, 0)) for flags in (0, WRITTEN_AND_FRESH)
    )
    for name in range(NAMES):
        data += tb.record(tb.TEXT, f"op{name}".encode())
        data += tb.record(tb.SITE, tb.numbers(3 + 2 * name, 0, 0, 0, 0, 0, 0, 0, 1, 0))
    ops = [(step, *op) for step, ops in enumerate(steps) for op in ops]
    for order, (step, name, *values) in enumerate(ops):
        operands = (
            tb.numbers(1 + i, 0, 1 + 2 * order + i, 0) + values[i].to_bytes(16, "little") for i in (0, 1)
        )
        data += tb.record(tb.OP, tb.numbers(4 + 2 * name, order > 0, step, 0, 2) + b"".join(operands))
    path.mkdir(exist_ok=True)
    (path / "job-0.ndt").write_bytes(tb.trace_file(tb.LAUNCH, b"", progress=1))
    (path / "job-0+a.ndt").write_bytes(
        tb.trace_file(tb.PROCESS, tb.block(tb.DEFLATED, data), progress=STEPS + 1)
    )


def edited(rng, ops, repeats):
    """With stretches moved, or done twice. Repeats in both runs would be each other's counterparts."""
    ops = list(ops)
    for _ in range(rng.randrange(4)):
        start = rng.randrange(len(ops))
        stretch = ops[start : start + rng.randint(1, 8)]
        if not repeats or rng.random() < 0.5:
            del ops[start : start + len(stretch)]
        at = rng.randint(0, len(ops))
        ops[at:at] = stretch
    return ops


@pytest.mark.parametrize("seed", range(12))
def test_shared_ops_pair_and_a_fault_is_found(nd, seed):
    rng = random.Random(seed)
    steps = [
        [(rng.randrange(NAMES), rng.getrandbits(128), rng.getrandbits(128)) for _ in range(OPS_IN_A_STEP)]
        for _ in range(STEPS)
    ]
    a, b = ([edited(rng, ops, repeats=side == seed % 2) for ops in steps] for side in (0, 1))
    shared = sum(min(x.count(op), y.count(op)) for x, y in zip(a, b, strict=True) for op in set(x))
    store(nd.folder / "a", a)
    store(nd.folder / "b", b)
    report = json.loads(nd.run("diff", "a", "b", "--json").stdout)
    assert report["ops"]["matched"] == shared == STEPS * OPS_IN_A_STEP

    step = rng.randrange(STEPS)
    victim = rng.choice(steps[step])
    b[step] = [(*op[:2], 1) if op == victim else op for op in b[step]]
    store(nd.folder / "b", b)
    for pair in "ab", "ba":
        first = json.loads(nd.run("diff", *pair, "--json", status=1).stdout)["first"]
        assert (first["op"], first["step"], first["kind"]) == (f"op{victim[0]}", step, "computed")
