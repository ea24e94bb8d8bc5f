"""The TensorFlow 1 step that graph_step.py times. Valid on Python 3.7."""

import importlib

import numpy as np


def load(real):
    return importlib.import_module("tensorflow" if real else "fgrad.compat.tf1")


def arrange(images, labels):
    """Channels last, which is the only layout that TensorFlow has on a CPU."""
    return np.ascontiguousarray(np.moveaxis(images, 1, -1)), labels


def build(tf, network, weights):
    first = weights[0][0]
    example = [None, None, first.shape[1]] if network == "conv" else [len(first)]
    h = images = tf.placeholder(tf.float32, [None, *example])
    labels = tf.placeholder(tf.int64, [None])
    for number, (kernel, bias) in enumerate(weights, 1):
        if kernel.ndim == 4:
            h = tf.nn.conv2d(h, tf.Variable(kernel.transpose(2, 3, 1, 0)), 1, "SAME")
            h = tf.nn.max_pool(tf.nn.relu(tf.nn.bias_add(h, tf.Variable(bias))), 2, 2, "VALID")
        else:
            rows = h if len(h.shape) == 2 else tf.reshape(h, [-1, len(kernel)])
            h = tf.nn.xw_plus_b(rows, tf.Variable(kernel), tf.Variable(bias))
            h = tf.nn.relu(h) if number < len(weights) else h
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=h))
    train = tf.train.AdamOptimizer(1e-3).minimize(loss)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return lambda x, y: session.run([train, loss], {images: x, labels: y})[1]
