"""Calls functions twice in named regions, and prints for each pair whether the results are equal."""

import json

import ndbisect
import torch
from torch import nn

torch.manual_seed(0)
equal = {}


def pair(name, first, second, pick=lambda result: result):
    with ndbisect.region(f"{name} 1"):
        a = first()
    with ndbisect.region(f"{name} 2"):
        b = second()
    equal[name] = torch.equal(a.flatten(), pick(b).flatten())


x = torch.randn(40, 512)
mlp = nn.Sequential(nn.LayerNorm(512), nn.Linear(512, 256), nn.GELU(), nn.Linear(256, 2))
encoder = nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True)
tokens = torch.randn(8, 5, 64)
dropout = nn.Dropout()

with torch.no_grad():
    pair("mlp", lambda: mlp(x[3:4]), lambda: mlp(x), lambda y: y[3])
    pair("unbatched", lambda: mlp(x[3]), lambda: mlp(x), lambda y: y[3])
    pair("exact", lambda: (x[3:5] * 2).relu(), lambda: (x * 2).relu(), lambda y: y[3:5])
    pair("mixing", lambda: x[:2].relu().softmax(0), lambda: x.relu().softmax(0), lambda y: y[:2])
    pair("encoder", lambda: encoder(tokens[2:3]), lambda: encoder(tokens), lambda y: y[2])
    pair("padded", lambda: (tokens[2, :3] * 2).relu(), lambda: (tokens * 2).relu(), lambda y: y[2, :3])
    pair("one by one", lambda: [mlp(row) for row in x.split(1)][0], lambda: mlp(x), lambda y: y[0])
    pair("again", lambda: mlp(x), lambda: mlp(x))
    pair("dropout", lambda: dropout(x), lambda: dropout(x))
    other = x + 1
    pair("input", lambda: mlp(x), lambda: mlp(other))

optimizer = torch.optim.SGD(mlp.parameters(), lr=0.1)


def train():
    for _ in range(2):
        optimizer.zero_grad()
        loss = mlp(x).square().mean()
        loss.backward()
        optimizer.step()
    return loss


start = {name: weight.clone() for name, weight in mlp.state_dict().items()}
for name in "first", "later", "restored":
    if name == "restored":
        mlp.load_state_dict(start)
    with ndbisect.region(name):
        train()
print(json.dumps(equal))
