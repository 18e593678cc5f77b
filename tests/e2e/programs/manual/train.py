"""Stands in for every program that the manual imagines, at a small part of a framework's cost.

It repeats itself, unless FAULT is `unseeded` or `listing`. Another DRIFT changes its results by a rounding.
"""

import os
import sys
import time
import zlib


def update(weights):
    return [0.9 * weight + 0.1 for weight in weights]


def meet_other_ranks():
    if folder := os.environ.get("MEETING"):
        open(f"{folder}/{os.environ['LOCAL_RANK']}", "w").close()
        while not all(os.path.exists(f"{folder}/{n}") for n in range(int(os.environ["LOCAL_WORLD_SIZE"]))):
            time.sleep(0.01)


def train(weights, steps):
    import ndbisect

    for _ in range(steps):
        with ndbisect.scope("blocks.0.attn"):
            weights = update(weights)
            ndbisect.record("weights", weights)
        ndbisect.step()
        meet_other_ranks()


def start():
    scale = 1 + zlib.crc32(os.environ.get("DRIFT", "").encode()) * 1e-18
    if os.environ.get("FAULT") == "unseeded":
        import random

        scale = random.random()
    if os.environ.get("FAULT") == "listing":
        scale = int(os.listdir("data")[0])
    return [scale * number for number in range(2, 10)]


def option(name, otherwise):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else otherwise


def print_metric(seed):
    """Two commands are a little apart, one way at even seeds and the other way at odd ones."""
    side = zlib.crc32(f"{sys.argv[0]} {option('--lr', 0)}".encode()) / 2**32
    metric = 0.9 + 0.01 * seed + 0.01 * side * (-1) ** seed
    print(f"accuracy {metric:.4f} val_loss {1 - metric:.4f}")


def main():
    resumed = int(option("--resume", 0))
    weights = start()
    for _ in range(resumed):
        weights = update(weights)
    if seed := option("--seed", os.environ.get("SEED")):
        print_metric(int(seed))
    elif "NDBISECT_OUT" in os.environ:
        train(weights, 60 - resumed)
    if folder := option("--output-dir", None):
        os.makedirs(folder)


if __name__ == "__main__":
    main()
