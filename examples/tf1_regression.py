"""A TensorFlow 1 regression whose training and test graphs share their variables.

python examples/tf1_regression.py [plot.png]

With `import tensorflow as tf` in place of the import below, it prints the same on TensorFlow 1.15.
"""

import sys

import numpy as np

import fgrad.compat.tf1 as tf


def predict(x):
    """A cubic. Called again in a scope that reuses, it finds the same coefficients."""
    weights = tf.get_variable("weights", [3, 1], initializer=tf.zeros_initializer())
    bias = tf.get_variable("bias", [], initializer=tf.zeros_initializer())
    powers = tf.stack([x, x**2, x**3], axis=1)
    return tf.squeeze(tf.matmul(powers, weights), axis=1) + bias


def plot(path, xs, ys, coefficients):
    from matplotlib.figure import Figure

    figure, grid = Figure(figsize=(8, 4), tight_layout=True), np.linspace(-1.5, 1.5, 100)
    axes = figure.subplots()
    axes.plot(xs[:200], ys[:200], ".", label="training points")
    axes.plot(xs[200:], ys[200:], "x", label="test points")
    axes.plot(grid, np.polyval(coefficients[::-1], grid), "k", label="fitted cubic")
    axes.set(xlabel="x", ylabel="y")
    axes.legend()
    figure.savefig(path, dpi=120)


def main(path=None):
    rng = np.random.RandomState(0)
    xs = rng.uniform(-1.5, 1.5, 250)
    ys = 0.5 - 2 * xs + xs**3 + rng.normal(0, 0.1, 250)

    x, y = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
    with tf.variable_scope("cubic") as scope:
        train_loss = tf.reduce_mean(tf.square(predict(x) - y))
        scope.reuse_variables()
        test_loss = tf.losses.mean_squared_error(ys[200:], predict(tf.to_float(xs[200:])))

    step = tf.Variable(0, trainable=False, name="global_step")
    rate = tf.train.exponential_decay(0.05, step, 20, 0.8, staircase=True)
    train = tf.train.MomentumOptimizer(rate, 0.9).minimize(train_loss, global_step=step)

    history = []
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for epoch in range(10):
            for rows in np.split(rng.permutation(200), 10):
                sess.run(train, feed_dict={x: xs[rows], y: ys[rows]})
            history.append(test_loss.eval())
            print(f"epoch {epoch}: test loss {history[-1]:.4f}")
        weights, bias = sess.run(tf.trainable_variables())
    print("y = {:.2f} {:+.2f} x {:+.2f} x^2 {:+.2f} x^3".format(bias, *weights[:, 0]))
    if path:
        plot(path, xs, ys, [bias, *weights[:, 0]])
    return history


if __name__ == "__main__":
    main(*sys.argv[1:])
