"""A residual convolutional network with batch normalization, evaluated as it trains."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, kernel_size=3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(4)
        self.conv2 = nn.Conv2d(4, 4, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(4)
        self.pool = nn.AdaptiveAvgPool2d((2, 2))
        self.fc = nn.Linear(16, 5)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 2)
        out = self.bn2(self.conv2(x))
        out += x
        out = self.pool(F.relu(out))
        return F.log_softmax(self.fc(out.view(out.size(0), -1)), dim=1)


def build():
    return Net()


def train(model, compile):
    rng = np.random.default_rng(0)
    images = torch.tensor(rng.normal(size=(24, 1, 8, 8)), dtype=torch.float32)
    labels = torch.LongTensor(rng.integers(5, size=24))
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    network = compile(model)

    history = []
    for _ in range(3):
        network.train()
        for data, target in zip(images.split(12), labels.split(12)):
            optimizer.zero_grad()
            loss = F.nll_loss(network(data), target)
            loss.backward()
            optimizer.step()
            history.append(loss.item())
        network.eval()
        with torch.no_grad():
            history.append(F.nll_loss(network(images[:12]), labels[:12], reduction="sum").item())
    return history
