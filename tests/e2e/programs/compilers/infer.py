"""Three matrix products, with a ReLU and a layer norm between them: infer.py eager|compile|watch."""

import importlib
import json
import sys
from pathlib import Path

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.head = (nn.Linear(32, 32, bias=False) for _ in range(3))
        self.norm = nn.LayerNorm(32)

    def forward(self, x):
        h = torch.relu(self.first(x))
        h = self.second(h)
        h = self.norm(h)
        return self.head(h)


def compiled():
    from torch._inductor import config

    # Vector headers and trial builds would take the C++ compiler most of a minute.
    config.cpp.simdlen = 1
    config.cpp.vec_isa_ok = False
    return torch.compile(model)


def watch():
    """Without ndbisect: the generated code's calls, and whether each product's tensors are the eager ones."""
    from torch._inductor.select_algorithm import extern_kernels

    seen, equal = [], []
    layers = model.first, model.second, model.head
    hooks = [layer.register_forward_hook(lambda _, i, o: seen.append((i[0], o))) for layer in layers]
    model(x)
    for hook in hooks:
        hook.remove()
    code = []

    def product(a, b, out):
        code[:] = Path(sys._getframe(1).f_code.co_filename).read_text().splitlines()
        torch.mm(a, b, out=out)
        equal.append([torch.equal(*pair) for pair in zip((a, out), seen[len(equal)], strict=True)])

    importlib.import_module("torch._inductor.lowering")  # which defines extern_kernels.mm
    extern_kernels.mm = product
    result = compiled()(x)
    calls = [line.split("(")[0].strip() for line in code if line.startswith(" ")]
    print(json.dumps([[name for name in calls if name.startswith(("cpp_", "extern_"))], equal]))
    return result


torch.set_num_threads(1)
torch.manual_seed(0)
torch.set_grad_enabled(False)
model = Net()
x = torch.randn(64, 32)
result = watch() if sys.argv[1] == "watch" else (model if sys.argv[1] == "eager" else compiled())(x)
print(result.numpy().tobytes().hex())
