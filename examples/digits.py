"""Train a small network on scikit-learn's handwritten digits, written in plain NumPy.

python examples/digits.py [plot.png]
"""

import sys
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fgrad
from fgrad.compiler import backend

SIZES = (64, 128, 10)
EPOCHS, BATCH, RATE, MOMENTUM = 30, 64, 0.1, 0.9


def initial_layers(rng):
    return [
        {
            "weight": rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32),
            "bias": np.zeros(outputs, np.float32),
        }
        for inputs, outputs in pairwise(SIZES)
    ]


def predict(layers, images):
    """The log-probability of each digit."""
    hidden, last = layers
    scores = np.maximum(images @ hidden["weight"] + hidden["bias"], 0) @ last["weight"]
    scores = scores + last["bias"]
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def loss(layers, images, labels):
    return -predict(layers, images)[np.arange(len(labels)), labels].mean()


@fgrad.jit
def step(layers, velocity, images, labels, rate):
    """The forward pass, the backward pass and the update become one native function."""
    value, gradient = fgrad.value_and_grad(loss)(layers, images, labels)
    velocity = fgrad.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradient)
    return fgrad.tree.map(lambda w, v: w - rate * v, layers, velocity), velocity, value


@fgrad.jit
def accuracy(layers, images, labels):
    return np.mean(predict(layers, images).argmax(axis=1) == labels)


def plot(path, history, images, labels, guesses):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subfigures(1, 2)
    left.suptitle("Training")
    curve = left.subplots()
    curve.semilogy(range(1, EPOCHS + 1), history)
    curve.set(xlabel="epoch", ylabel="loss")
    right.suptitle("Held-out digits that it gets wrong")
    for place, row in enumerate(np.flatnonzero(guesses != labels)[:12], 1):
        cell = right.add_subplot(3, 4, place, xticks=[], yticks=[])
        cell.imshow(images[row].reshape(8, 8), cmap="gray_r")
        cell.set_xlabel(f"{labels[row]} read as {guesses[row]}")
    figure.savefig(path, dpi=120)


def main(path=None):
    pixels, digits = load_digits(return_X_y=True)
    images, held_images, labels, held_labels = train_test_split(
        (pixels / 16).astype(np.float32), digits, test_size=0.25, random_state=0, stratify=digits
    )
    print(f"Training on {len(labels)} digits with the {backend()} backend")
    rng = np.random.default_rng(0)
    layers = initial_layers(rng)
    velocity = fgrad.tree.map(np.zeros_like, layers)
    history = []
    for epoch in range(1, EPOCHS + 1):
        rate = RATE * (1 - (epoch - 1) / EPOCHS)  # A new rate does not recompile the step.
        losses = []
        for rows in rng.permutation(len(labels))[: len(labels) // BATCH * BATCH].reshape(-1, BATCH):
            layers, velocity, value = step(layers, velocity, images[rows], labels[rows], rate)
            losses.append(float(value))
        history.append(np.mean(losses))
        if epoch == 1 or epoch % 5 == 0:
            print(f"epoch {epoch:2}  loss {history[-1]:.4f}")
    score = float(accuracy(layers, held_images, held_labels))
    print(f"Accuracy on {len(held_labels)} held-out digits: {score:.1%}")
    if path:
        guesses = np.asarray(predict(layers, held_images)).argmax(axis=1)
        plot(path, history, held_images, held_labels, guesses)


if __name__ == "__main__":
    main(*sys.argv[1:])
