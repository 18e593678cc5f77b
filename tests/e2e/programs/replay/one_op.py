"""One op whose result depends on luck, on the thread count, or on how the batch is divided."""

import sys

import torch


class Layer(torch.nn.Module):
    def forward(self, x):
        if sys.argv[1] == "race":
            # Both threads add to every element, so no two calls are likely to take turns alike.
            return torch.zeros(64).index_put_((torch.arange(len(x)) % 64,), x, accumulate=True)
        return x.sum()


torch.manual_seed(0)
torch.set_num_threads(int(sys.argv[2]))
model = torch.nn.ModuleDict({'"""\n\x1b[31m<b>\'; raise SystemExit(7) #\\': Layer()})
model.forward = lambda x: next(model.children())(x)
print(model(torch.randn(400_000)).tolist())
