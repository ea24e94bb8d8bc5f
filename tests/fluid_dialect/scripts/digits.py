"""A convolutional classifier in the static style, tested through a clone of its program."""

import numpy as np
import paddle.fluid as fluid

random = np.random.RandomState(0)
SHAPES = random.randn(4, 144)


def examples(count):
    labels = random.randint(4, size=count)
    return list(zip(SHAPES[labels] + random.randn(count, 144), labels))


def main():
    image = fluid.layers.data(name="image", shape=[1, 12, 12], dtype="float32")
    label = fluid.layers.data(name="label", shape=[1], dtype="int64")
    hidden = fluid.nets.simple_img_conv_pool(image, 4, 3, pool_size=2, pool_stride=2, act="relu")
    hidden = fluid.layers.batch_norm(hidden)
    hidden = fluid.nets.simple_img_conv_pool(hidden, 6, 2, 2, 2, pool_type="avg", act="tanh")
    prediction = fluid.layers.fc(input=hidden, size=4, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(input=prediction, label=label))
    accuracy = fluid.layers.accuracy(input=prediction, label=label)
    test_program = fluid.default_main_program().clone(for_test=True)
    clip = fluid.clip.GradientClipByGlobalNorm(1.0)
    fluid.optimizer.Adam(0.01, epsilon=1e-4, grad_clip=clip).minimize(loss)

    place = fluid.CPUPlace()
    executor = fluid.Executor(place)
    executor.run(fluid.default_startup_program())
    for parameter in fluid.default_main_program().all_parameters():
        if parameter.trainable:
            first = 0.4 * random.randn(*parameter.shape).astype("float32")
            fluid.global_scope().find_var(parameter.name).get_tensor().set(first, place)

    feeder, results = fluid.DataFeeder(feed_list=[image, label], place=place), []
    for _ in range(12):
        results += executor.run(feed=feeder.feed(examples(16)), fetch_list=[loss, accuracy])
    results += executor.run(test_program, feeder.feed(examples(40)), [loss.name, accuracy.name])
    variance = np.array(fluid.global_scope().find_var("batch_norm_0.w_2").get_tensor())
    return np.concatenate([*results, variance])
