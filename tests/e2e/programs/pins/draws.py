"""Prints draws that the entropy pin should fix, and names and keys that it should not."""

import json
import multiprocessing
import os
import random
import secrets
import tempfile
import threading
import uuid

import numpy as np


def draws(who):
    return {
        f"{who}.random": random.random(),
        f"{who}.Random": random.Random().random(),
        f"{who}.default_rng": np.random.default_rng().random(),
        f"{who}.again": np.random.default_rng().random(),
        f"{who}.RandomState": np.random.RandomState().rand(),
        f"{who}.urandom": os.urandom(8).hex(),
    }


if __name__ == "__main__":
    seeds = draws("main") | {"global": np.random.rand()}
    threads = [threading.Thread(target=lambda i=i: seeds.update(draws(f"thread{i}"))) for i in range(2)]
    for thread in threads:
        thread.start()
        thread.join()
    for method in "fork", "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            seeds |= pool.apply(draws, [f"{method}{len(seeds)}"])
    with tempfile.TemporaryDirectory() as name:
        keys = [name, uuid.uuid4().hex, secrets.token_hex(8), os.urandom(32).hex(), hash("text")]
    keys.append(multiprocessing.current_process().authkey.hex())
    seeded = [random.Random(3).random(), np.random.default_rng(3).random()]
    print(json.dumps({"seeds": seeds, "keys": keys, "seeded": seeded}))
