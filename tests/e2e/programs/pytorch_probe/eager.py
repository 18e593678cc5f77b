"""One function for each thing that the probe must get right. Tests find its ops by their call sites."""

import hashlib
import io
import warnings

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

warnings.simplefilter("ignore")


def training():
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=True)
    for _ in range(2):
        out = model(torch.randn(4, 2, 4, 4))
        loss = F.cross_entropy(out, torch.tensor([0, 1, 2, 0]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval()(torch.ones(1, 2, 4, 4))


def closure():
    weight = nn.Parameter(torch.ones(3))
    optimizer = torch.optim.SGD([weight], lr=0.1)
    optimizer.step(lambda: weight.sin().sum().backward())
    return weight


def fused_optimizer():
    weight = nn.Parameter(torch.ones(3))
    weight.grad = torch.full((3,), 0.5)
    torch.optim.Adam([weight], fused=True).step()
    return weight


def views():
    x = torch.arange(12.0)
    x.view(3, 4).t().unsqueeze(0).detach().squeeze_(0).unbind()
    return x[4:8].neg()


def buffers():
    buffer = torch.empty(2, 3)
    buffer[0].copy_(torch.ones(3))
    torch.add(buffer[0], 2, out=buffer[1])
    buffer.mul_(3)
    return torch.zeros_like(buffer) + buffer


def in_place():
    x = torch.ones(3, requires_grad=True)
    F.silu(x * 2, inplace=True).sum().backward()
    return x.grad


def boundary():
    x = torch.from_numpy(np.arange(3.0))
    total = x.sum()
    total.item()
    x.numpy()
    file = io.BytesIO()
    torch.save(total, file)
    file.seek(0)
    return torch.load(file)


def arguments():
    x = torch.ones(2, 2)
    return x.sum(0) + x.sum(1) + x.sum(0)


def randomness():
    own = torch.Generator().manual_seed(5)
    first = torch.rand(3)
    second = torch.rand(3, generator=own)
    torch.rand(0)
    return first + second + F.dropout(first, 0.5)


def throwing():
    x = torch.ones(2, 3)
    for fail in (lambda x: F.linear(x, x.t()), lambda x: torch._foreach_add_([x], [x.t()])):
        try:
            fail(x)
        except RuntimeError:
            x = x.exp()
    return x


def modes():
    x = torch.ones(4, 4)
    with torch.autocast("cpu"):
        low = torch.mm(x, x)
    torch.use_deterministic_algorithms(True)
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("medium")
    torch.backends.mkldnn.enabled = False
    x.tanh()
    torch.backends.mkldnn.enabled = True
    torch.set_float32_matmul_precision("highest")
    torch.set_flush_denormal(False)
    torch.use_deterministic_algorithms(False)
    return low.float().cos()


def backends():
    x, weight = torch.ones(8, 8, 16, 16), torch.ones(8, 8, 3, 3)
    return F.conv2d(x, weight) + F.conv2d(x.double(), weight.double())


def recomputed(x):
    return x.sin().exp()


def checkpointed():
    x = torch.ones(3, requires_grad=True)
    checkpoint(recomputed, x, use_reentrant=True).sum().backward()
    return x.grad


def layouts():
    x = torch.eye(3)
    sparse = torch.sparse.mm(x.to_sparse(), x) + x.to_sparse_csr().to_dense()
    quantized = torch.quantize_per_tensor(x, 0.1, 2, torch.quint8).dequantize()
    channels = torch.quantize_per_channel(
        x, torch.ones(3), torch.zeros(3).long(), 0, torch.qint8
    ).dequantize()
    conjugate = torch.complex(x, x).conj()
    many_dimensions = x.view(1, 1, 1, 1, 3, 1, 3).transpose(4, 6).sqrt().view(3, 3)
    return sparse + quantized + channels + (conjugate * 2).real + conjugate.imag + many_dimensions


def unreadable():
    x = torch.ones(2, 2)
    x.to_mkldnn()
    torch.nested.nested_tensor([x, x[:1]]).relu()
    freed = torch.ones(1 << 20)
    freed.untyped_storage().resize_(0)
    torch.ops.tests.count(freed)
    return x


def on_a_gpu():
    """A CUDA tensor made by hand needs no GPU, and reading its address would crash."""
    if torch.version.cuda:
        device = torch.device("cuda:0")
        form = dict(size=(4, 4), stride=(4, 1), dtype=torch.float32, device=device, storage_offset=0)
        storage = torch._C._construct_storage_from_data_pointer(8, device, 64)
        torch.ops.tests.touch(torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(form, storage))
    return torch.ones(1)


def fake():
    x = torch.ones(3, device="meta")
    with torch._subclasses.FakeTensorMode():
        torch.ones(3).exp()
    return torch.zeros_like(x.exp(), device="cpu")


class Wrapper(torch.Tensor):
    """Passes ops on to the tensor inside, but answers `cos` without any."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        args = pytree.tree_map_only(cls, lambda wrapper: wrapper.inner, args)
        return cls(args[0] if op is torch.ops.aten.cos.default else op(*args, **(kwargs or {})))


def subclass():
    return Wrapper(torch.ones(3)).sin().cos().inner


def transforms():
    return torch.func.vmap(torch.func.grad(lambda x: (x.sin() * torch.ones(3)).sum()))(torch.ones(2, 3))


def lookup():
    table = torch.zeros(5 << 20)
    return table[torch.tensor([1])] + table[:8][torch.tensor([1])]


def boxed():
    """TorchScript's interpreter calls each op with its whole stack, and lets go of the arguments early."""
    x = torch.ones(3)
    torch.ops.aten._foreach_mul_([x.exp()], 2.0)
    script = torch._C.CompilationUnit("def update(x, kept): return kept + x.sin().add_(1)\n")
    with torch.jit.optimized_execution(False):
        return script.update(x, torch.zeros(3))


def slow_threads():
    """This convolution calls ops from OpenMP's threads."""
    torch.set_num_threads(2)
    out = F.conv3d(torch.ones(4, 2, 4, 4, 4).double(), torch.ones(2, 2, 2, 2, 2).double())
    out = torch.bmm(out.view(4, 2, 27).repeat(1, 16, 1).half(), torch.ones(4, 27, 32).half())
    torch.set_num_threads(1)
    return out.float()


def large():
    """These are hashed by the team that computed them."""
    torch.set_num_threads(2)
    images = torch.arange(1 << 18).float().view(1, 16, 128, 128).contiguous(memory_format=torch.channels_last)
    out = images.neg()
    torch.set_num_threads(1)
    return out.contiguous()


def profiled():
    """The result counts the calls that a profiler sees."""
    with torch.autograd.profiler.profile() as profile:
        torch.ones(2, 2).t().mul_(0.5)
    return torch.tensor(len(profile.function_events))


torch.set_num_threads(1)
torch.manual_seed(0)
library = torch.library.Library("tests", "DEF")
library.define("count(Tensor x) -> int")
library.impl("count", lambda x: x.numel(), "CPU")
library.define("touch(Tensor(a!) x) -> ()")
library.impl("touch", lambda x: None, "CompositeExplicitAutograd")
for section in (
    training, closure, fused_optimizer, views, buffers, boundary, arguments, randomness, throwing, modes,
    in_place, backends, checkpointed, layouts, unreadable, on_a_gpu, fake, subclass, transforms, lookup,
    boxed, slow_threads, large, profiled,
):  # fmt: skip
    print(section.__name__, hashlib.sha256(section().detach().numpy().tobytes()).hexdigest())
