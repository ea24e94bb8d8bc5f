"""A GAN with a gradient penalty, whose generator has a custom Function."""

import numpy as np
import torch
from torch import autograd, nn


class ClippedSwish(autograd.Function):
    """Its backward is not the true derivative, so the losses show whether it was used."""

    @staticmethod
    def forward(ctx, x, limit):
        ctx.save_for_backward(x)
        ctx.limit = limit
        return x * torch.sigmoid(x)

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        grad_input = grad_output.clone()
        grad_input[x.abs() > ctx.limit] = 0
        return grad_input, None


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(3, 8), nn.Linear(8, 2)

    def forward(self, z):
        return self.out(ClippedSwish.apply(self.hidden(z), 0.5))


def build():
    critic = nn.Sequential(nn.Linear(2, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1), nn.Softplus())
    return nn.ModuleList([Generator(), critic])


def train(model, compile):
    generator, critic = model
    generator_optimizer = torch.optim.Adam(generator.parameters(), lr=0.02, betas=(0.5, 0.999))
    critic_optimizer = torch.optim.Adagrad(critic.parameters(), lr=0.05)
    criterion = nn.BCEWithLogitsLoss()

    @compile
    def step(real, noise, mix):
        fake = generator(noise)
        between = (mix * real + (1 - mix) * fake.detach()).requires_grad_(True)
        scores = critic(between)
        slopes = autograd.grad(scores, between, torch.ones_like(scores), create_graph=True)[0]
        penalty = ((slopes.norm(2, dim=1) - 1) ** 2).mean()
        critic_loss = (
            criterion(critic(real), torch.ones(real.shape[0], 1))
            + criterion(critic(fake.detach()), torch.zeros(real.shape[0], 1))
            + 0.5 * penalty
        )
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        generator_loss = criterion(critic(fake), torch.full((real.shape[0], 1), 1.0))
        generator_optimizer.zero_grad()
        generator_loss.backward()
        generator_optimizer.step()
        return critic_loss, generator_loss

    rng = np.random.default_rng(0)
    history = []
    for _ in range(6):
        batch = rng.normal(2, 1, (10, 2)), rng.normal(size=(10, 3)), rng.random((10, 1))
        history += [loss.item() for loss in step(*map(torch.FloatTensor, batch))]
    return history
