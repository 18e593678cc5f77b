"""Two models, each with its own optimizer, that take turns. argv: the step that has another rate, or -1;
and `by-hand` to update without the optimizers, or `resume` to begin with the weights before step 4."""

import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
models = [torch.nn.Linear(4, 4) for _ in range(2)]
optimizers = [torch.optim.SGD(model.parameters(), lr=0.01) for model in models]
data = torch.randn(8, 4)
if "resume" in sys.argv:
    torch.nn.ModuleList(models).load_state_dict(torch.load("weights.pt", weights_only=True))
for step in range(4 if "resume" in sys.argv else 0, 10):
    if step == 4 and "resume" not in sys.argv:
        torch.save(torch.nn.ModuleList(models).state_dict(), "weights.pt")
    model, optimizer = models[step % 2], optimizers[step % 2]
    optimizer.param_groups[0]["lr"] = rate = 0.02 if step == int(sys.argv[1]) else 0.01
    optimizer.zero_grad()
    model(data).square().mean().backward()
    if "by-hand" in sys.argv:
        model.weight.data -= rate * model.weight.grad
    else:
        optimizer.step()
