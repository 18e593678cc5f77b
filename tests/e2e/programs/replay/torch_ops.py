"""Calls a sample of PyTorch's ops, with every kind of argument."""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
x, ids = torch.randn(24, 40), torch.randint(0, 5, (24,))

torch.zeros(5, 40).index_put_((ids,), x, accumulate=True)
x[:, ids[:3]]
x[1:, 3::2].sum(0, keepdim=True, dtype=torch.float64)
torch.addmm(x[0, :24], x, x.T, beta=0.5, alpha=float("inf"))
torch.mul(x, 3, out=torch.empty(0))
x.bfloat16().softmax(1)
torch.empty(33).normal_(generator=torch.Generator().manual_seed(1))
torch.rand(7)
torch.view_as_complex(x.view(24, 20, 2)).conj().add(1j)
torch.div(x, 2, rounding_mode="floor")
x.to_sparse().coalesce().mul(2)

net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten(2), nn.LayerNorm(36), nn.Linear(36, 8))
heads = net(torch.randn(4, 3, 8, 8).contiguous(memory_format=torch.channels_last))[:, None]
attended = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
functional.cross_entropy(attended.flatten(1), ids[:4]).backward()
torch.optim.Adam(net.parameters(), foreach=True).step()
