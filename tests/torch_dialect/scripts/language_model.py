"""An LSTM language model, trained by truncated backpropagation with clipping."""

import torch
from torch import nn

TEXT = "the quick brown fox jumps over the lazy dog and runs back to the quiet brown den again"
ALPHABET = sorted(set(TEXT))


class LanguageModel(nn.Module):
    def __init__(self, tokens, width):
        super().__init__()
        self.width = width
        self.encoder = nn.Embedding(tokens, width)
        self.rnn = nn.LSTM(width, width, num_layers=2)
        self.decoder = nn.Linear(width, tokens)
        self.decoder.weight = self.encoder.weight

    def forward(self, input, hidden):
        output, hidden = self.rnn(self.encoder(input), hidden)
        return self.decoder(output).view(-1, len(ALPHABET)), hidden

    def init_hidden(self, batch):
        weight = next(self.parameters())
        return weight.new_zeros(2, batch, self.width), weight.new_zeros(2, batch, self.width)


def build():
    return LanguageModel(len(ALPHABET), 8)


def train(model, compile):
    data = torch.tensor([ALPHABET.index(letter) for letter in TEXT], dtype=torch.long)
    data = data.narrow(0, 0, 84).view(4, -1).t().contiguous()
    optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01)

    @compile
    def step(source, target, hidden):
        model.zero_grad()
        output, hidden = model(source, hidden)
        loss = nn.functional.cross_entropy(output, target)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        optimizer.step()
        return loss, tuple(h.detach() for h in hidden)

    history = []
    for _ in range(2):
        hidden = model.init_hidden(4)
        for i in range(0, data.size(0) - 1, 5):
            loss, hidden = step(data[i : i + 5], data[i + 1 : i + 6].view(-1), hidden)
            history.append(loss.item())
    return history
