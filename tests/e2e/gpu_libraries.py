"""What the tests of cuBLAS and NCCL share: scripts for programs/gpu_libraries/calls.py, and their oracle."""

import itertools
import json
import sys
import textwrap

import gpu
from harness import PROGRAMS, digest

SIZES = {"int8": 1, "bits8": 1, "float8_e4m3fn": 1, "float8_e8m0fnu": 1, "float16": 2, "bfloat16": 2}
SIZES |= {"int32": 4, "float32": 4, "int64": 8, "float64": 8, "complex64": 8, "complex128": 16}
# The real CUPTI lies beside the real libraries, and does not work with the simulated driver.
NO_AUDIT = {"NDBISECT_AUDIT": "0"}


def command(script, python=sys.executable):
    return [python, PROGRAMS / "gpu_libraries" / "calls.py", textwrap.dedent(script)]


def trace(nd, script, env=None, python=sys.executable, **settings):
    return nd.trace(
        *command(script, python), env=gpu.simulated("cublas", "nccl", **settings) | NO_AUDIT | (env or {})
    )


def bundled(environment, name):
    """A library that came with PyPI's PyTorch."""
    found = sorted((gpu.ENVS / environment).glob(f"lib/*/site-packages/nvidia/*/lib/{name}.so.*"))
    return found[0] if found else gpu.missing(f"no {name} in {environment}: run tools/setup {environment}")


def snapshots(done):
    lines = map(json.loads, done.stdout.splitlines())
    return [{address: bytes.fromhex(data) for address, data in line.items()} for line in lines]


def byte_offsets(operand):
    """Of each element, in the order that they are hashed."""
    size = SIZES[operand["dtype"]]
    axes = [
        [i * stride * size for i in range(n)]
        for n, stride in zip(operand["shape"], operand["strides"], strict=True)
    ]
    return [operand["offset"] + sum(parts) for parts in itertools.product(*axes)]


def check_digests(op, before, after):
    for operands, memory in (op["inputs"], before), (op["outputs"], after):
        for operand in operands:
            if operand["storage"] and operand["digest"]:
                data, size = memory[operand["storage"]], SIZES[operand["dtype"]]
                assert operand["digest"] == digest(
                    b"".join(data[at : at + size] for at in byte_offsets(operand))
                )


def named(operands):
    return {operand["name"]: operand for operand in operands}


def settings(op):
    return op["children"][0]["settings"]


def first_origin(report):
    assert report["verdict"] == "diverged"
    return report["first"], report["cause"]["kind"], " ".join(report["cause"]["evidence"])


def attached_to_real_libraries(nd, probe, paths):
    """What the probe says of the last. Calls must fail as they do untraced, and no function be missing."""
    driver = gpu.built("driver/libcuda.so.1")
    argv = [sys.executable, PROGRAMS / "gpu_libraries" / "real.py", driver, *paths]
    env = {"CUDA_VISIBLE_DEVICES": ""} | NO_AUDIT
    traced = nd.trace(*argv, env=env)
    assert (traced.stdout, len(traced.stdout.splitlines())) == (nd.execute(*argv, env=env).stdout, len(paths))
    summary = nd.show(traced)
    assert (summary["problems"], [op["op"] for op in nd.ops(traced)]) == ([], ["cuMemAlloc"])
    return summary["processes"][0]["notes"][f"probe.{probe}"]
