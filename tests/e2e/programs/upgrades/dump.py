"""Runs a script under a dispatch mode, and prints each op with checksums of its tensors, as JSON."""

import json
import runpy
import sys
import zlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

ops = []


def checksums(values):
    tensors = [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]
    return [zlib.crc32(each.detach().contiguous().numpy().tobytes()) for each in tensors]


class Dump(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        name = op._schema.name
        if op.is_view or "empty" in name:
            return op(*arguments, **keywords or {})
        draws = torch.Tag.nondeterministic_seeded in op.tags
        inputs = checksums(torch.get_rng_state() if draws else arguments)
        result = op(*arguments, **keywords or {})
        ops.append([name, inputs, checksums(result)])
        return result


sys.argv = sys.argv[1:]
with Dump():
    model = runpy.run_path(sys.argv[0])["model"]
print(json.dumps({"ops": ops, "weights": checksums(list(model.state_dict().values()))}))
