"""A model and its training in one file."""

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(8, 16)
        self.norm = nn.LayerNorm(16)
        self.fc2 = nn.Linear(16, 16)
        self.fc3 = nn.Linear(16, 4)

    def forward(self, x):
        h = torch.relu(self.norm(self.fc1(x)))
        h = h + self.fc2(h) / 2
        return self.fc3(nn.functional.dropout(h, 0.25))


torch.set_num_threads(1)
torch.manual_seed(0)
model = Net()
for _ in range(3):
    loss = nn.functional.mse_loss(model(torch.rand(6, 8)), torch.rand(6, 4))
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad
    print(loss.item())
