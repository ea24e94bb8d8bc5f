"""Fluid's training steps for graph_step.py. It also runs under Python 3.7, on Paddle itself."""

import importlib

RATE = 1e-3


def load(real):
    return importlib.import_module("paddle.fluid" if real else "fgrad.compat.fluid")


def arrange(images, labels):
    return images, labels.reshape(-1, 1)


def _layers(fluid, weights):
    """Dygraph's layers, which also build a program outside that mode."""
    layers = []
    for number, (kernel, bias) in enumerate(weights, 1):
        first = [fluid.initializer.NumpyArrayInitializer(each) for each in (kernel, bias)]
        attrs = {"param_attr": first[0], "bias_attr": first[1]}
        if kernel.ndim == 4:
            filters, channels, size, _ = kernel.shape
            layers.append(fluid.Conv2D(channels, filters, size, 1, size // 2, act="relu", **attrs))
            layers.append(fluid.Pool2D(2, "max", 2))
        else:
            act = "relu" if number < len(weights) else None
            layers.append(fluid.Linear(*kernel.shape, act=act, **attrs))
    return layers


def _loss(fluid, layers, x, labels):
    for layer in layers:
        if isinstance(layer, fluid.Linear) and len(x.shape) > 2:
            x = fluid.layers.reshape(x, [-1, layer.weight.shape[0]])
        x = layer(x)
    return fluid.layers.mean(fluid.layers.softmax_with_cross_entropy(x, labels))


def build(fluid, network, weights):
    """A step of a static program."""
    fluid.disable_dygraph()
    made = []

    def step(images, labels):
        if not made:  # The first batch tells the shape of the input.
            main, startup = fluid.Program(), fluid.Program()
            with fluid.program_guard(main, startup):
                x = fluid.data("images", (-1,) + images.shape[1:])
                y = fluid.data("labels", [-1, 1], "int64")
                loss = _loss(fluid, _layers(fluid, weights), x, y)
                fluid.optimizer.Adam(RATE).minimize(loss)
            executor = fluid.Executor(fluid.CPUPlace())
            executor.run(startup)
            made.extend([executor, main, loss])
        executor, main, loss = made
        feed = {"images": images, "labels": labels}
        return executor.run(main, feed, [loss], use_program_cache=True)[0][0]

    return step


def build_dygraph(fluid, network, weights):
    """A step in dygraph mode."""
    if not fluid.in_dygraph_mode():
        fluid.enable_dygraph()
    layers = _layers(fluid, weights)
    parameters = [parameter for layer in layers for parameter in layer.parameters()]
    optimizer = fluid.optimizer.Adam(RATE, parameter_list=parameters)

    def step(images, labels):
        to_variable = fluid.dygraph.to_variable
        loss = _loss(fluid, layers, to_variable(images), to_variable(labels))
        loss.backward()
        optimizer.minimize(loss)
        optimizer.clear_gradients()
        return loss.numpy()[0]

    return step
