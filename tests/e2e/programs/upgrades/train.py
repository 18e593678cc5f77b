"""Trains the model named on the command line."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 16)
        self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)
        self.head = nn.Linear(16, 4)

    def forward(self, tokens):
        return self.head(self.block(self.embed(tokens)).mean(1))


def mlp():
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))
    return model, torch.optim.Adam(model.parameters()), torch.rand(24, 8)


def cnn():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(72, 4))
    return model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), torch.rand(24, 3, 8, 8)


def transformer():
    model = Encoder()
    return model, torch.optim.AdamW(model.parameters()), torch.randint(20, (24, 6))


torch.set_num_threads(1)
torch.manual_seed(0)
model, optimizer, samples = globals()[sys.argv[1]]()
loader = DataLoader(TensorDataset(samples, torch.randint(4, (24,))), batch_size=8, shuffle=True)
for x, y in loader:
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(loss.item().hex())
