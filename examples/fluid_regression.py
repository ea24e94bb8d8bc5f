"""A regression in Fluid's static style, whose training and test programs share their variables.

python examples/fluid_regression.py [plot.png]

With `paddle.fluid` in the import, it runs on PaddlePaddle 1.8 and prints the same numbers.
"""

import sys
import tempfile

import numpy as np

import fgrad.compat.fluid as fluid

FEATURES = 13
random = np.random.RandomState(0)
TRUE_WEIGHTS = random.randn(FEATURES)


def houses(count):
    """A reader of made-up features and prices."""
    features = random.randn(count, FEATURES)
    prices = features @ TRUE_WEIGHTS + 2 * np.abs(features[:, 0]) + 0.1 * random.randn(count)
    return lambda: zip(features, prices)


def weights(name, *shape):
    first = fluid.initializer.NumpyArrayInitializer(0.3 * random.randn(*shape).astype("float32"))
    return fluid.ParamAttr(name=name, initializer=first)


def network():
    """Each call builds its own operators, on the parameters that have these names."""
    x = fluid.data(name="x", shape=[None, FEATURES], dtype="float32")
    y = fluid.data(name="y", shape=[None, 1], dtype="float32")
    hidden = fluid.layers.fc(
        x, 16, act="relu", param_attr=weights("hidden.w", FEATURES, 16), bias_attr="hidden.b"
    )
    price = fluid.layers.fc(hidden, 1, param_attr=weights("price.w", 16, 1), bias_attr="price.b")
    return price, fluid.layers.mean(fluid.layers.square_error_cost(price, y))


def plot(path, training_losses, test_losses):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), tight_layout=True)
    axes = figure.subplots()
    axes.plot(training_losses, "o-", label="last training batch")
    axes.plot(test_losses, "o-", label="test set")
    axes.set(xlabel="epoch", ylabel="mean squared error")
    axes.legend()
    figure.savefig(path, dpi=120)


def main(path=None):
    train_program, test_program, startup = fluid.Program(), fluid.Program(), fluid.Program()
    with fluid.program_guard(train_program, startup):
        _, train_loss = network()
        rate = fluid.layers.exponential_decay(0.02, decay_steps=50, decay_rate=0.5)
        decay = fluid.regularizer.L2Decay(1e-3)
        fluid.optimizer.Momentum(rate, 0.8, regularization=decay).minimize(train_loss)
    with fluid.program_guard(test_program, fluid.Program()):
        price, test_loss = network()

    place = fluid.CPUPlace()
    executor = fluid.Executor(place)
    executor.run(startup)
    feeder = fluid.DataFeeder(["x", "y"], place, train_program)
    train_batches, test_feed = fluid.io.batch(houses(400), 20), feeder.feed(houses(100)())
    results = []
    for epoch in range(8):
        for batch in train_batches():
            (last,) = executor.run(train_program, feeder.feed(batch), [train_loss])
        (tested,) = executor.run(test_program, test_feed, [test_loss])
        print(f"epoch {epoch}: training loss {last[0]:.4f}, test loss {tested[0]:.4f}")
        results += [last[0], tested[0]]

    features, actual = (np.array(test_feed[name])[:3] for name in ("x", "y"))
    with tempfile.TemporaryDirectory() as folder:
        fluid.io.save_inference_model(folder, ["x"], [price], executor, test_program)
        with fluid.scope_guard(fluid.Scope()):
            program, feeds, targets = fluid.io.load_inference_model(folder, executor)
            (prices,) = executor.run(program, {feeds[0]: features}, targets)
    print("predicted", prices.ravel().round(2), "for", actual.ravel().round(2))
    if path:
        plot(path, results[::2], results[1::2])
    return results + list(prices.ravel())


if __name__ == "__main__":
    main(*sys.argv[1:])
