"""Whole programs in the style of textbooks. Each gives the numbers that it would print.

They are valid on Python 3.7, and their first weights come from NumPy.
"""

import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np


def regression(tf):
    example = Path(__file__).resolve().parents[2] / "examples" / "tf1_regression.py"
    spellings = {"fgrad.compat.tf1": tf}
    if tf.__name__ == "tensorflow":
        spellings["fgrad.compat"] = compat = mock.Mock(tf1=tf)
        spellings["fgrad"] = mock.Mock(compat=compat)
    with mock.patch.dict(sys.modules, spellings):
        main = runpy.run_path(str(example))["main"]
    return main()


def start(tf, sess, rng):
    sess.run(tf.global_variables_initializer())
    for variable in tf.trainable_variables():
        if len(variable.shape) > 1:
            variable.load(rng.normal(0, 0.2, variable.shape.as_list()), sess)


def convolutional(tf):
    """Tells upright bars from flat ones and blanks, and resumes from a checkpoint half way."""
    rng = np.random.RandomState(0)
    labels = rng.randint(3, size=96)
    images = rng.normal(0, 0.4, (96, 8, 8))
    images[labels == 1, 3] += 1
    images[labels == 2, :, 4] += 1
    images = images.reshape(96, 64)

    x, y = tf.placeholder(tf.float32, [None, 64]), tf.placeholder(tf.int64, [None])
    training = tf.placeholder_with_default(False, [])
    keep_prob = tf.placeholder(tf.float32)
    kernel = tf.Variable(tf.truncated_normal([3, 3, 1, 4], stddev=0.1))
    bias = tf.Variable(tf.constant(0.1, shape=[4]))
    h = tf.nn.conv2d(tf.reshape(x, [-1, 8, 8, 1]), kernel, [1, 1, 1, 1], "SAME")
    h = tf.nn.max_pool(tf.nn.relu(h + bias), [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    h = tf.layers.conv2d(h, 6, 3, strides=2, padding="same", use_bias=False)
    h = tf.nn.relu(tf.layers.batch_normalization(h, momentum=0.8, training=training))
    logits = tf.layers.dense(tf.nn.dropout(tf.layers.flatten(h), keep_prob), 3)
    loss = tf.losses.softmax_cross_entropy(tf.one_hot(y, 3), logits)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), y), tf.float32))
    step = tf.train.get_or_create_global_step()
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = tf.train.AdamOptimizer(0.02).minimize(loss, step)
    saver, numbers = tf.train.Saver(), []

    with tempfile.TemporaryDirectory() as folder:
        for half in range(2):
            with tf.Session() as sess:
                if half:
                    saver.restore(sess, tf.train.latest_checkpoint(folder))
                else:
                    start(tf, sess, rng)
                for rows in np.split(np.tile(np.arange(64), 2), 8):
                    feeds = {x: images[rows], y: labels[rows], training: True, keep_prob: 1}
                    numbers.append(sess.run([train, loss], feeds)[1])
                numbers += sess.run(
                    [loss, accuracy, step], {x: images[64:], y: labels[64:], keep_prob: 1}
                )
                saver.save(sess, folder + "/bars", step)
    return numbers


def recurrent(tf):
    """A character model of two LSTM layers, whose state is carried from batch to batch."""
    text = np.frombuffer(b"the quick brown fox jumps over the lazy dog " * 6, np.uint8) % 32
    rows, numbers = text.reshape(4, -1), []
    inputs, targets = (tf.placeholder(tf.int32, [4, None]) for _ in range(2))
    with tf.variable_scope("model"):
        embedded = tf.nn.embedding_lookup(tf.get_variable("embedding", [32, 8]), inputs)
        cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicLSTMCell(12) for _ in range(2)])
        first = cell.zero_state(4, tf.float32)
        outputs, last = tf.nn.dynamic_rnn(cell, embedded, initial_state=first)
        weights, bias = tf.get_variable("w", [12, 32]), tf.Variable(tf.zeros([32]))
        logits = tf.matmul(tf.reshape(outputs, [-1, 12]), weights) + bias
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
        labels=tf.reshape(targets, [-1]), logits=logits
    )
    loss, variables = tf.reduce_mean(losses), tf.trainable_variables()
    gradients, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.25)
    rate = tf.Variable(0.0, trainable=False)
    train = tf.train.RMSPropOptimizer(rate, momentum=0.5).apply_gradients(zip(gradients, variables))

    with tf.Session() as sess:
        start(tf, sess, np.random.RandomState(1))
        for epoch in range(4):
            sess.run(tf.assign(rate, 0.5 * 0.5**epoch))
            state = sess.run(first)
            for at in range(0, 65, 13):
                feeds = {
                    inputs: rows[:, at : at + 13],
                    targets: rows[:, at + 1 : at + 14],
                    first: state,
                }
                *printed, state, _ = sess.run([loss, norm, last, train], feeds)
                numbers += printed
    return numbers


PROGRAMS = {each.__name__: each for each in (regression, convolutional, recurrent)}


def numbers(tf, name):
    with tf.Graph().as_default():
        return [float(f"{x:.7g}") for x in PROGRAMS[name](tf)]
