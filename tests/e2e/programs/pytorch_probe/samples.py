"""Runs PyTorch's own operator samples, and prints a hash of all that each gives.

Usage: samples.py                  lists the operators
       samples.py GARBAGE PLAN     fills the heap with that byte; PLAN is a file from operator_samples.py
"""

import ctypes
import itertools
import json
import os
import random
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np
import torch
from torch.testing._internal import common_methods_invocations as samples
from torch.utils._pytree import tree_leaves, tree_map_only

M_PERTURB = -6
FOREACH = [
    getattr(samples, f"foreach_{kind}_op_db") for kind in ("unary", "binary", "pointwise", "reduce", "other")
]
OPERATORS = {
    f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in itertools.chain(samples.op_db, *FOREACH)
}


def seed(number):
    torch.default_generator.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def bits(value):
    if not isinstance(value, torch.Tensor):
        return repr(value).encode()
    plain = torch.empty(value.shape, dtype=value.dtype).copy_(value.detach().to_dense())
    data = plain.view(-1).view(torch.uint8).numpy().tobytes()
    return f"{value.dtype}{value.shape}".encode() + data


def forward(op, sample):
    """Some kernels write less if no input needs a gradient."""
    first, args, kwargs = tree_map_only(
        torch.Tensor, torch.detach, (sample.input, sample.args, sample.kwargs)
    )
    return op(first, *args, **kwargs)


def gradients(result, sample, **options):
    inputs = [each for each in tensors(sample.input, sample.args, sample.kwargs) if each.requires_grad]
    outputs = [each for each in tensors(result) if each.requires_grad]
    if not inputs or not outputs:
        return None
    seeds = [torch.randn(each.shape, dtype=each.dtype) for each in outputs]
    return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True, retain_graph=True, **options)


def backward(op, sample, **options):
    result = op(sample.input, *sample.args, **sample.kwargs)
    found = gradients(sample.output_process_fn_grad(result), sample, **options)
    return found and (result, found)


def twice(op, sample):
    first = backward(op, sample, create_graph=True)
    return first and gradients(first[1], sample)


@torch.inference_mode()
def inference(op, sample):
    return forward(op, sample)


@torch.autocast("cpu")
def autocast(op, sample):
    return forward(op, sample)


@torch.no_grad()
def sparse(op, sample):
    if not isinstance(sample.input, torch.Tensor) or sample.input.ndim != 2:
        return None
    layouts = [each for each in (torch.sparse_coo, torch.sparse_csr) if op.supports_sparse_layout(each)]
    return [
        op(sample.input.to_sparse(layout=each), *sample.args, **sample.kwargs) for each in layouts
    ] or None


def strided(op, sample):
    sample = sample.noncontiguous()
    return backward(op, sample) or forward(op, sample)


@torch.no_grad()
def out(op, sample):
    # One of torch.ops refuses `out` with a message that shows the unwritten tensors.
    if not op.supports_out or isinstance(op.op, torch._ops.OpOverloadPacket):
        return None
    result = tree_map_only(torch.Tensor, torch.empty_like, forward(op, sample))
    op(sample.input, *sample.args, **sample.kwargs, out=result)
    return result


@torch.no_grad()
def inplace(op, sample):
    if not op.inplace_variant or sample.broadcasts_input:
        return None
    target = tree_map_only(torch.Tensor, torch.clone, sample.input)
    op.inplace_variant(target, *sample.args, **sample.kwargs)
    return target


WAYS = {
    way.__name__: way
    for way in (forward, backward, strided, out, inplace, sparse, twice, inference, autocast)
}


def outcome(way, op, sample):
    """None if the operator cannot be called in this way."""
    seed(1)
    try:
        result = way(op, sample)
    except Exception as error:
        return f"raises {type(error).__name__}"
    if result is None:
        return None
    checksum = zlib.crc32(str(torch.randint(1 << 30, ()).item()).encode())
    for leaf in tree_leaves(result):
        checksum = zlib.crc32(bits(leaf), checksum)
    return f"{checksum:08x}"


def run(name, dtype_name, most, ways, skipped):
    op, dtype = OPERATORS[name], getattr(torch, dtype_name)
    if not op.supports_dtype(dtype, "cpu"):
        return
    seed(0)
    with_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    made = op.sample_inputs("cpu", dtype, requires_grad=with_gradients, set_seed=False)
    for index, sample in enumerate(itertools.islice(made, most)):
        for way in ways:
            case = f"{name} {dtype_name} {index} {way}"
            if case not in skipped and (result := outcome(WAYS[way], op, sample)):
                print(f"case {case}: {result}")
        seed(index + 2)


def main(garbage, path):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    assert ctypes.CDLL(None).mallopt(M_PERTURB, int(garbage))
    plan = json.loads(Path(path).read_text())
    for name in plan["operators"]:
        for dtype, most, ways in plan["passes"]:
            run(name, dtype, most, ways, set(plan["skipped"]))


if sys.argv[1:]:
    main(*sys.argv[1:])
else:
    print(*OPERATORS, sep="\n")
# The interpreter would take longer to end than most samples to run.
sys.stdout.flush()
os._exit(0)
