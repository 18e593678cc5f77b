#!/usr/bin/env python3
"""Prints the table of docs/performance.md, which also gives the method.

Exits with 1 if a target is missed, and with 2 if it cannot measure or tracing changes a result.
"""

import argparse
import functools
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_diff import diff_rows
from bench_narrow import narrow_rows
from bench_runs import FRAMEWORKS, framework_rows, memory_rows, race_rows
from bench_torch import TURN_STEPS, torch_rows
from measuring import ROOT, Row, Trouble, python_of

# By the start of bench_digest's key: the measure, and its least ratio.
DIGEST_TARGETS = {
    "memory_over_xxh3": ("digest from memory, speed over XXH3's", 1.0),
    "cache_over_xxh3": ("digest in cache, speed over XXH3's", 0.35),
    "transposed_": ("digest, transposed {}, speed over contiguous", 0.5),
    "channels_last_": ("digest, channels-last {}, speed over contiguous", 0.5),
}


@functools.cache
def digest_figures(ndbisect: Path) -> Any:
    return json.loads(subprocess.check_output([ndbisect.parent / "tools" / "bench_digest", "--json"]))


def digest_rows(ndbisect: Path) -> list[Row]:
    figures = digest_figures(ndbisect)
    if "memory_over_xxh3" not in figures:
        raise Trouble("libxxhash is not installed")
    return [
        Row(
            measure.format(key.removeprefix(start)),
            found["median"],
            found["low"],
            found["high"],
            f"at least {least:g}x",
            found["median"] >= least,
        )
        for start, (measure, least) in DIGEST_TARGETS.items()
        for key, found in figures.items()
        if key.startswith(start)
    ]


def read_speed(ndbisect: Path) -> float:
    return float(digest_figures(ndbisect)["memchr_gb_per_s"]["median"]) * 1e9


def list_parts(ndbisect: Path, scale: float, rounds: int) -> dict[str, Callable[[str], list[Row]]]:
    return {
        **dict.fromkeys(
            TURN_STEPS, lambda name: torch_rows(ndbisect, name, scale, rounds, read_speed(ndbisect))
        ),
        "digest": lambda _: digest_rows(ndbisect),
        "memory": lambda _: memory_rows(ndbisect, scale),
        "races": lambda _: race_rows(ndbisect, scale, rounds),
        "diff": lambda _: diff_rows(ndbisect, scale, rounds),
        "narrow": lambda _: narrow_rows(ndbisect, python_of("torch"), scale, rounds),
        **dict.fromkeys(FRAMEWORKS, lambda name: framework_rows(ndbisect, name, scale, rounds)),
    }


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "This CPU")


def parse_options() -> argparse.Namespace:
    parts = list(list_parts(ROOT, 1, 1))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="how often each run is started (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the steps of each run")
    parser.add_argument("--ndbisect", type=Path, default=ROOT / "build" / "ndbisect", help="the command")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in parts]:
        parser.error(f"no part is called {unknown[0]!r}; there are {', '.join(parts)}")
    if options.rounds < 1 or not 0 < options.scale < float("inf"):
        parser.error("--rounds and --scale must be positive")
    if not options.ndbisect.is_file():
        parser.error(f"{options.ndbisect} does not exist: build it first")
    options.parts = options.parts or parts
    return options


def main() -> int:
    options = parse_options()
    ndbisect = options.ndbisect.resolve()
    parts = list_parts(ndbisect, options.scale, options.rounds)
    met = True
    try:
        figures = digest_figures(ndbisect)
        print(
            f"{processor()}, with the {figures['implementation']} digest. One core reads "
            f"{read_speed(ndbisect) / 1e9:.1f} GB/s from memory in one stream, and "
            f"{figures['read_gb_per_s']['median']:.1f} in several.\n\n"
            "| measure | median (spread) | target | beside it |\n|---|---|---|---|"
        )
        for name in options.parts:
            for row in parts[name](name):
                target = row.target and f"{row.target}: {'met' if row.met else '**missed**'}"
                print(f"| {row.measure} | {row.figure()} | {target} | {row.beside} |", flush=True)
                met &= row.met
    except (Trouble, OSError, subprocess.CalledProcessError) as trouble:
        print(f"tools/bench.py: {trouble}", file=sys.stderr)
        return 2
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
