"""A multilayer perceptron with a DataLoader, parameter groups and a scheduler."""

import numpy as np
import torch
import torch.nn as nn
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build():
    return nn.Sequential(
        nn.Linear(8, 16), nn.ReLU(inplace=True), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 3)
    ).to(device)


def train(model, compile):
    points = np.random.default_rng(0).normal(size=(48, 8))
    dataset = TensorDataset(torch.from_numpy(points).float(), torch.tensor(points[:, :3].argmax(1)))
    loader = DataLoader(dataset, batch_size=16)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.SGD(
        [{"params": model[:4].parameters()}, {"params": model[4].parameters(), "lr": 0.05}],
        lr=0.2,
        momentum=0.9,
        weight_decay=1e-3,
    )
    scheduler = StepLR(optimizer, step_size=1, gamma=0.5)

    @compile
    def step(inputs, targets):
        optimizer.zero_grad()
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss

    history = []
    for _ in range(3):
        model.train()
        for inputs, targets in loader:
            history.append(step(inputs.to(device), targets.to(device)).item())
        scheduler.step()
        model.eval()
        correct = 0
        with torch.no_grad():
            for inputs, targets in loader:
                inputs, targets = inputs.to(device), targets.to(device)
                _, predicted = torch.max(model(inputs).data, 1)
                correct += (predicted == targets).sum().item()
        history.append(correct / len(loader.dataset))
    return history
