"""A text classifier in dygraph mode, which is saved halfway and resumed as a new model."""

import tempfile

import numpy as np
import paddle.fluid as fluid
from paddle.fluid.dygraph.base import to_variable
from paddle.fluid.dygraph.nn import BatchNorm, Conv2D, Embedding, Linear, Pool2D

random = np.random.RandomState(0)


class TextNetwork(fluid.dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.words = Embedding(size=[30, 6], is_sparse=True, padding_idx=0)
        self.convolution = Conv2D(1, 5, [3, 6], padding=[1, 0], act="tanh")
        self.normalization = BatchNorm(5, act="relu")
        self.pool = Pool2D(pool_type="max", global_pooling=True)
        self.head = fluid.dygraph.Sequential(Linear(5, 8, act="tanh"), Linear(8, 2))

    def forward(self, text):
        hidden = fluid.layers.unsqueeze(self.words(text), [1])
        hidden = self.pool(self.normalization(self.convolution(hidden)))
        return self.head(fluid.layers.reshape(hidden, [-1, 5]))


def loss_on_a_batch(model):
    text = random.randint(1, 30, size=(16, 7)).astype("int64")
    label = (text.mean(1, keepdims=True) > 15).astype("int64")
    losses = fluid.layers.softmax_with_cross_entropy(model(to_variable(text)), to_variable(label))
    return fluid.layers.mean(losses)


def start():
    model = TextNetwork()
    rate = fluid.dygraph.PiecewiseDecay([3, 9], [0.03, 0.02, 0.01], 0)
    return model, fluid.optimizer.Adagrad(rate, 1e-4, parameter_list=model.parameters())


def train(model, optimizer):
    for _ in range(6):
        loss = loss_on_a_batch(model)
        loss.backward()
        optimizer.minimize(loss)
        model.clear_gradients()
        yield loss.numpy()[0]


def main():
    with tempfile.TemporaryDirectory() as folder:
        with fluid.dygraph.guard():
            model, optimizer = start()
            for parameter in model.parameters():
                if parameter.trainable:
                    parameter.set_value(0.4 * random.randn(*parameter.shape).astype("float32"))
            results = list(train(model, optimizer))
            fluid.save_dygraph(model.state_dict(), folder + "/text")
            fluid.save_dygraph(optimizer.state_dict(), folder + "/text")
        with fluid.dygraph.guard():
            model, optimizer = start()
            model_state, optimizer_state = fluid.load_dygraph(folder + "/text")
            model.set_dict(model_state)
            optimizer.set_dict(optimizer_state)
            results += train(model, optimizer)
            model.eval()
            return [*results, loss_on_a_batch(model).numpy()[0]]
