#!/usr/bin/env python3
"""Corrupts a trace at random, over and over, and checks that `ndbisect diff` never falsely says `identical`.

Usage: tools/corrupt.py TRACE EQUAL DIVERGING [--count N] [--seed N] [--build DIR]

EQUAL is a run that agrees with TRACE, and DIVERGING one that does not. Each corrupted copy is compared with
both, whole or streaming. Some bytes mean nothing, such as the unused part of a tail. Against EQUAL,
`identical` is therefore true only if a second reader, written from docs/trace-format.md, finds that the copy
still holds every record. Against DIVERGING it is never true.
"""

import argparse
import collections
import os
import random
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))
import trace_bytes as tb  # noqa: E402

Harm = Callable[[random.Random, bytes], bytes | None]
VERDICTS = "identical", "diverged", "inconclusive"


def spot(rng: random.Random, data: bytes) -> int:
    """Headers and small blocks are hit as often as large ones."""
    block = rng.choice([None, None, *tb.blocks(data)][: rng.choice([2, 1 << 30, 1 << 30, 1 << 30])])
    if not block:
        return rng.randrange(rng.choice([tb.FILE_HEADER, len(data)]))
    start: int = block.start
    return start + rng.randrange(tb.BLOCK_HEADER + rng.choice([0, len(block.body), len(block.body)]))


def put(data: bytes, at: int, new: bytes) -> bytes:
    return (data[:at] + new + data[at + len(new) :])[: len(data)]


def flip(rng: random.Random, data: bytes) -> bytes:
    for at in [spot(rng, data) for _ in range(rng.choice([1, 1, 2, 8]))]:
        data = put(data, at, bytes([data[at] ^ 1 << rng.randrange(8)]))
    return data


def overwrite(rng: random.Random, data: bytes) -> bytes:
    return put(data, spot(rng, data), rng.randbytes(1 << rng.randrange(12)))


def zero(rng: random.Random, data: bytes) -> bytes:
    size = 1 << rng.randrange(2, 17)
    return put(data, spot(rng, data) // size * size, bytes(size))


def truncate(rng: random.Random, data: bytes) -> bytes:
    return data[: rng.choice([spot(rng, data), rng.choice(list(tb.blocks(data))).start])]


def shift(rng: random.Random, data: bytes) -> bytes:
    at, size = spot(rng, data), 1 << rng.randrange(13)
    return data[:at] + rng.choice([data[at + size :], rng.randbytes(size) + data[at:]])


def with_blocks(change: Callable[[list[bytes], int, int], object]) -> Harm:
    def harm(rng: random.Random, data: bytes) -> bytes:
        blocks = [data[block.start : block.end] for block in tb.blocks(data)]
        change(blocks, rng.randrange(len(blocks)), rng.randrange(len(blocks)))
        return data[: tb.FILE_HEADER] + b"".join(blocks)

    return harm


def swap(blocks: list[bytes], one: int, other: int) -> None:
    blocks[one], blocks[other] = blocks[other], blocks[one]


HARMS: dict[str, Harm] = {
    "flipped bits": flip,
    "overwritten range": overwrite,
    "zeroed range": zero,
    "truncation": truncate,
    "bytes added or lost": shift,
    "duplicated block": with_blocks(lambda blocks, one, other: blocks.insert(other, blocks[one])),
    "dropped block": with_blocks(lambda blocks, one, _: blocks.pop(one)),
    "swapped blocks": with_blocks(swap),
    "deleted file": lambda rng, data: None,
}


def meaning(data: bytes) -> tuple[bytes, set[bytes]] | None:
    try:
        return data[: tb.FILE_HEADER], {block.data() for block in tb.blocks(data)}
    except (struct.error, zlib.error):
        return None


def compare(ndbisect: Path, a: Path, b: Path, streaming: bool) -> str:
    environment = os.environ | {"NDBISECT_DIFF_MEMORY": "0" if streaming else ""}
    done = subprocess.run([ndbisect, "diff", a, b], env=environment, capture_output=True, timeout=600)
    return VERDICTS[done.returncode] if 0 <= done.returncode < len(VERDICTS) else "crashed"


def run(ndbisect: Path, trace: Path, partners: list[Path], seeds: range, copy: Path) -> int:
    """Returns the number of wrong answers."""
    files = {path.name: path.read_bytes() for path in sorted(trace.glob("*.ndt"))}
    meanings = {name: meaning(data) for name, data in files.items()}
    for name, data in files.items():
        (copy / name).write_bytes(data)
    for streaming in False, True:
        if [compare(ndbisect, copy, partner, streaming) for partner in partners] != ["identical", "diverged"]:
            sys.exit("corrupt.py: TRACE must be identical to EQUAL, and diverge from DIVERGING")
    tally: collections.Counter[tuple[str, str]] = collections.Counter()
    for seed in seeds:
        rng = random.Random(seed)
        kind, name = list(HARMS)[seed % len(HARMS)], rng.choice(list(files))
        while (harmed := HARMS[kind](rng, files[name])) == files[name]:
            name = rng.choice(list(files))
        (copy / name).unlink()
        if harmed is not None:
            (copy / name).write_bytes(harmed)
        harmless = harmed is not None and meaning(harmed) == meanings[name]
        for equal, partner in zip([True, False], partners, strict=True):
            pair = rng.sample([copy, partner], 2)
            verdict = compare(ndbisect, pair[0], pair[1], streaming=bool(seed % 2) == equal)
            if verdict == "crashed" or (verdict == "identical" and not (equal and harmless)):
                print(f"seed {seed}: {kind} in {name}, against {partner}: {verdict}", flush=True)
                tally[kind, "wrong"] += 1
            elif equal:
                tally[kind, verdict] += 1
        (copy / name).write_bytes(files[name])
    columns = [*VERDICTS, "wrong"]
    print(f"{'against EQUAL':22}", *(f"{column:>12}" for column in columns))
    for kind in HARMS:
        print(f"{kind:22}", *(f"{tally[kind, column]:12}" for column in columns))
    return sum(tally[kind, "wrong"] for kind in HARMS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "trace", "equal", "diverging":
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    with tempfile.TemporaryDirectory() as copy:
        wrong = run(
            options.build / "ndbisect", options.trace, [options.equal, options.diverging], seeds, Path(copy)
        )
    print(f"{options.count} corruptions: {wrong} false `identical` or crashes")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
