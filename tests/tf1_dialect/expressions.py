"""Expressions that must do the same in the dialect as in TensorFlow. Valid on Python 3.7.

`outcome` reduces one to its static shapes, values and gradients, or to when and how it fails.
"""

import numpy as np

EXPRESSIONS = """
x + y, x - 1, 2 * x, x / y, x // y, x % y, -x, abs(x), p ** x, 2.0 ** x, x @ w
x < y, x >= 0, (x > 0) & (y > 0), (x > 0) | (y > 0), ~(x > 0), (x > 0) ^ (y > 0)
i / 2, i // 2, -i % 3, tf.div(-i, 2), tf.divide(i, 4), i * 2 + 1, tf.pow(i, 2)
np.ones(3) * x, np.float64(2) * x, x + [1, 2, 3], x * np.arange(3), x + w[:, 0]
tf.exp(x), tf.log(p), tf.log1p(p), tf.expm1(x), tf.sqrt(p), tf.rsqrt(p), tf.reciprocal(p)
tf.sin(x), tf.cos(x), tf.tan(x), tf.tanh(x), tf.sigmoid(x), tf.atan(x), tf.atan2(x, y)
tf.erf(x), tf.lgamma(p), tf.log_sigmoid(x), tf.sign(x), tf.squared_difference(x, y)
tf.floor(x * 3), tf.ceil(x), tf.round([0.5, 1.5, 2.5]), tf.is_nan(tf.log(x)), tf.is_finite(x)
tf.maximum(x, y), tf.minimum(x, 0), tf.maximum(x, x + 0 * y), tf.minimum(x - x + y, y)
tf.clip_by_value(x, -0.5, 0.5), tf.clip_by_norm(x, 1.0), tf.clip_by_norm(x, 0.7, [1])
tf.clip_by_global_norm([x, w], 1.0), tf.clip_by_global_norm([x, w], 100.0)
tf.div_no_nan(x, tf.floor(p)), tf.add_n([x, y, p]), tf.equal(i, 1), tf.not_equal(x, y)
tf.reduce_sum(x), tf.reduce_mean(x, 0), tf.reduce_max(x, 1, True), tf.reduce_prod(x, [0, 1])
tf.reduce_sum(x, reduction_indices=[1]), tf.reduce_min(x, -1, keep_dims=True)
tf.reduce_sum(x, []), tf.reduce_sum(i), tf.reduce_mean(i), tf.reduce_mean(-i)
tf.reduce_logsumexp(x, 1), tf.reduce_logsumexp(x), tf.math.reduce_std(x, 0)
tf.reduce_any(x > 0, 1), tf.reduce_all(x > 0), tf.count_nonzero(i), tf.count_nonzero(x > 0, 1)
tf.argmax(x), tf.argmax(x, 1), tf.argmin(x, dimension=1), tf.argmax(x, -1, output_type=tf.int32)
tf.cumsum(x, 1), tf.cumsum(x, 0, True, True), tf.cumprod(p, 1, True), tf.cumsum(i)
tf.norm(x), tf.norm(x, 1, 1), tf.norm(x, np.inf, 0, True), tf.norm(w, "fro", (0, 1))
tf.matmul(x, y, transpose_b=True), tf.matmul(x, y, True), tf.matmul(s, s, False, True)
tf.tensordot(s, w, 1), tf.tensordot(s, w, [[2], [0]]), tf.einsum("btd,dk->bk", s, w)
tf.matrix_inverse(w[:, :3] + 3 * tf.eye(3)), tf.matrix_determinant(w[:, :3]), tf.trace(w)
tf.matrix_solve(w[:, :3] + 3 * tf.eye(3), w), tf.diag(w[0]), tf.diag_part(w[:, :3])
tf.cholesky(w @ tf.transpose(w) + tf.eye(3)), tf.matrix_transpose(s)
tf.cast(x * 3, tf.int32), tf.cast(x > 0, "float"), tf.to_float(i), tf.cast(x, tf.float64)
tf.cast(i, tf.bool), tf.stop_gradient(x) * y, tf.identity(x), tf.zeros_like(x) + y
tf.shape(x), tf.size(s), tf.rank(s), tf.shape(w, out_type=tf.int64), tf.shape(x)[0]
tf.reshape(x, [-1]), tf.reshape(s, [-1, 15]), tf.reshape(x, [2, 6]), tf.reshape(w, [-1, 2])
tf.reshape(s, [tf.shape(s)[0], -1]), tf.reshape(s, [-1, s.shape[1] * s.shape[2]])
tf.reshape(tf.reshape(s, [-1, 3]) @ w, [tf.shape(s)[0], 5, 4]), tf.reshape(w, w.shape[::-1])
tf.zeros([n, 3]), tf.ones(tf.shape(x)), tf.fill([n], 2.0), tf.range(n), tf.eye(n), tf.zeros([])
tf.tile(x, [n, 2]), tf.tile(w, [2, 1]), tf.broadcast_to(w[0], [n, 4]), tf.zeros(3)
tf.expand_dims(x, 1), tf.expand_dims(x, -1), tf.squeeze(x[:, :1], [1]), tf.squeeze(w[:1])
tf.transpose(s, [1, 0, 2]), tf.transpose(x), tf.reverse(s, [0, 2]), tf.layers.flatten(s)
tf.concat([x, y], 1), tf.concat([x, tf.transpose(w)], 0), tf.stack([x, y], 1), tf.stack([n, 3])
tf.unstack(s, axis=1), tf.unstack(x, 4), tf.split(w, 2, 1), tf.split(s, [1, -1, 2], 1)
tf.split(x, 2), tf.pad(x, [[1, 0], [0, 2]]), tf.pad(w, [[1, 1], [2, 0]], "REFLECT")
tf.pad(w, [[1, 1], [2, 0]], "symmetric"), tf.pad(x, [[0, 1], [1, 0]], constant_values=7)
tf.zeros([tf.minimum(n, 5)]), tf.zeros([n % 3]), tf.ones([tf.cast(n > 3, tf.int32)]), x[::-3]
tf.zeros(tf.minimum(tf.shape(x), 5)), tf.zeros(tf.shape(s) * [2, 1, 1]), tf.zeros([tf.size(i) - n])
tf.nn.nce_loss(tf.transpose(v), v[0], i[:, None], x, 2, 4, 1, ([1, 3], p[:, :1], [0.3, 0.2]))
tf.nn.nce_loss(v, v[:, 0], tf.eye(2, dtype=tf.int32), w[:2], 1, 3, 2, ([1], p[:2, :2], [0.4]), True)
tf.nn.sampled_softmax_loss(tf.transpose(v), v[0], i[:, None], x, 1, 4, 1, ([1], p[:, :1], [0.3]))
tf.contrib.layers.fully_connected(tf.contrib.layers.fully_connected(s, 2), 3, None)
tf.contrib.layers.fully_connected(x, 2, biases_initializer=None, scope="top")
tf.contrib.seq2seq.sequence_loss(s, tf.argmin(s, 2), tf.abs(s[..., 0]))
tf.contrib.seq2seq.sequence_loss(s, tf.argmin(s, 2), tf.ones([4, 5]), False)
x[0], x[:, 1], s[:, -1, :], s[..., ::2], x[None, :, ::-1], s[1:, 2], x[n], x[:n], s[n, :, n]
s[..., n], s[0, n], s[None, n, ..., 0], x[x > 0], w[-1, -1]
tf.slice(s, [0, 1, 0], [-1, 2, 3]), tf.slice(x, [n, 0], [2, -1]), tf.slice(w, [1, 1], [2, 2])
tf.gather(w, i), tf.gather(x, [2, 0], axis=1), tf.gather_nd(x, [[0, 1], [3, 2]]), tf.gather(x, n)
tf.gather_nd(s, tf.stack([tf.range(4), i], 1)), tf.nn.embedding_lookup(w, [[0, 2], [2, 2]])
tf.nn.embedding_lookup(w, i, max_norm=1.0), tf.unsorted_segment_sum(x, i - 1, 3)
tf.boolean_mask(x, i > 0), tf.boolean_mask(s, s[:, :, 0] > 0), tf.where(x > 0), tf.where(i > 9)
tf.where(x > 0, x, y), tf.where(i > 0, x, y), tf.where_v2(x > 0, x, 0.0)
tf.one_hot(i, 4), tf.one_hot(i - 1, 2, 5, -1, 0), tf.one_hot(i, n, dtype=tf.int64)
tf.sequence_mask(i, 3), tf.sequence_mask(i, dtype=tf.float32), tf.reverse_sequence(s, i + 2, 1)
tf.nn.top_k(x, 2), tf.nn.top_k([1, 3, 3, 1], 3), tf.nn.in_top_k(x, i, 2)
tf.constant([1, 2], shape=[2, 2]), tf.constant(2**40), tf.constant(np.ones(2)), tf.constant(True)
tf.constant([]), tf.constant(1, tf.float32), tf.convert_to_tensor([[n, 1], [2, 3]])
tf.range(1, 2, 0.3), tf.range(5, 0, -2), tf.range(0), tf.linspace(0.0, 1.0, n)
tf.placeholder_with_default(x, [None, None]) * 2, u + x, tf.reduce_mean(u), tf.reshape(u, [-1, 6])
tf.nn.relu(x), tf.nn.relu6(x * 9), tf.nn.elu(x), tf.nn.selu(x), tf.nn.leaky_relu(x), tf.nn.relu(i)
tf.nn.softplus(x), tf.nn.softsign(x), tf.nn.softmax(x), tf.nn.log_softmax(s, 1), tf.nn.l2_loss(x)
tf.nn.bias_add(s, w[:, 0]), tf.nn.xw_plus_b(x, w, w[0]), tf.nn.l2_normalize(x, 1)
tf.nn.moments(m, [0, 1, 2]), tf.nn.moments(x, [1], keep_dims=True), tf.nn.dropout(x, 1.0)
tf.nn.batch_normalization(x, y, p, None, y, 1e-3), tf.nn.lrn(m, 1, 2.0, 0.5, 0.75)
tf.nn.softmax_cross_entropy_with_logits(labels=tf.nn.softmax(y), logits=x)
tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(y), x)
tf.nn.sparse_softmax_cross_entropy_with_logits(labels=i, logits=x)
tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.argmax(s, 2), logits=s * s)
tf.nn.sigmoid_cross_entropy_with_logits(labels=p / 3, logits=x * 30)
tf.nn.weighted_cross_entropy_with_logits(p / 3, x, 2.0)
tf.nn.conv2d(m, k, [1, 1, 1, 1], "SAME"), tf.nn.conv2d(m, k, [1, 2, 2, 1], "SAME")
tf.nn.conv2d(tf.placeholder_with_default(m, None), k, 1, "SAME")
tf.nn.conv2d(m, k, 2, "VALID"), tf.nn.conv2d(m, k, 1, [[0, 0], [1, 2], [0, 1], [0, 0]])
tf.nn.atrous_conv2d(m, k, 2, "SAME"), tf.nn.depthwise_conv2d(m, k, [1, 1, 1, 1], "SAME")
tf.nn.conv1d(s, tf.stack([w, -w]), 2, "SAME"), tf.nn.conv3d(m[None], k[None], [1] * 5, "SAME")
tf.nn.conv2d_transpose(m, tf.transpose(k, [0, 1, 3, 2]), [4, 10, 11, 3], [1, 2, 2, 1], "SAME")
tf.nn.max_pool(m, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"), tf.nn.max_pool(m, 3, 2, "VALID")
tf.nn.avg_pool(m, [1, 3, 3, 1], [1, 2, 2, 1], "SAME"), tf.nn.avg_pool(m, 2, 1, "VALID")
tf.nn.max_pool(tf.nn.relu(m), 2, 2, "VALID"), tf.layers.average_pooling1d(s, 2, 2, "same")
tf.layers.max_pooling2d(m, 2, 2), tf.layers.dropout(x), tf.layers.dropout(x, training=n > 5)
tf.layers.dense(x, 2, tf.nn.relu), tf.layers.dense(s, 2, "tanh", False, name="top")
tf.layers.conv2d(m, 2, 3, 2, "same", activation=tf.tanh), tf.layers.conv2d(m, 1, (1, 2))
tf.layers.conv1d(s, 2, 2), tf.layers.conv2d(m, 2, 2, dilation_rate=2)
tf.layers.conv2d_transpose(m, 3, 3, 2), tf.layers.conv2d_transpose(m, 1, 3, 2, "same")
tf.layers.batch_normalization(x, training=True), tf.get_collection("update_ops")
tf.layers.batch_normalization(m, training=n > 0), tf.get_collection("update_ops")
tf.layers.batch_normalization(m, scale=False, training=n < 0), tf.get_collection("update_ops")
tf.layers.batch_normalization(s, 1), tf.get_collection("update_ops")
tf.layers.dense(x, 2, name="a"), tf.layers.dense(y, 2, name="a", reuse=True)
tf.layers.dense(x, 2), tf.layers.dense(y, 2, reuse=True), tf.layers.dense(y, 1)
tf.layers.dense(x, 2, kernel_regularizer=tf.contrib.layers.l2_regularizer(0.1)), total_loss(x)
tf.layers.dense(x, 2, activity_regularizer=tf.contrib.layers.l1_regularizer(0.1)), total_loss(x)
tf.losses.mean_squared_error(x, y), tf.losses.absolute_difference(x, y, tf.floor(p))
tf.losses.huber_loss(x, y, delta=0.5), tf.losses.log_loss(p / 3, tf.sigmoid(x))
tf.losses.hinge_loss(tf.to_float(y > 0), x, reduction="weighted_sum"), total_loss(x)
tf.losses.softmax_cross_entropy(tf.one_hot(i, 3), x, label_smoothing=0.1)
tf.losses.sparse_softmax_cross_entropy(i[:, None], x, tf.to_float(i), reduction="weighted_mean")
tf.losses.sigmoid_cross_entropy(y > 0, x, 2.0, 0.2, reduction="none")
tf.metrics.accuracy(i, tf.argmax(x, 1))[1], tf.metrics.mean(tf.stop_gradient(x))[1]
tf.cond(n > 0, lambda: x * y, lambda: x - y), tf.cond(n < 0, lambda: (x, 1), lambda: (y * p, 2))
tf.cond(n > 0, lambda: x[:1], lambda: y), tf.cond(n > 0, lambda: [x], lambda: [tf.gather(x, [9])])
tf.cond(n > 0, lambda: tf.assign_add(c, 1), lambda: tf.assign(c, 50)) * 1
tf.while_loop(lambda t, h: t < n, lambda t, h: (t + 1, tf.tanh(h * y)), (0, x))
tf.while_loop(lambda h: h < 9, lambda h: h * 2, [n]), tf.foldl(tf.multiply, x), tf.foldr(tf.subtract, x)
tf.while_loop(lambda h: True, lambda h: h * y, [x], maximum_iterations=3)
tf.while_loop(lambda t, h: t < 3, lambda t, h: (t + 1, h + s[:, t]), [0, x])
tf.while_loop(lambda h: tf.size(h) < 9, lambda h: tf.concat([h, h], 0), [w[0]], [tf.TensorShape([None])])
tf.scan(lambda h, row: tf.tanh(h + row), x), tf.scan(tf.add, w, w[0], reverse=True)
tf.map_fn(tf.cumsum, x), tf.map_fn(lambda r: r[0] * r[1], (x, y), tf.float32)
tf.nn.dynamic_rnn(cells.BasicRNNCell(2), s, dtype=tf.float32)
tf.nn.dynamic_rnn(cells.BasicLSTMCell(2), s, i + 1, dtype=tf.float32)
tf.nn.dynamic_rnn(cells.GRUCell(3), s, initial_state=x)
tf.nn.dynamic_rnn(cells.LSTMCell(4, True, 0.3, num_proj=2), s, dtype=tf.float32, time_major=True)
tf.nn.dynamic_rnn(cells.MultiRNNCell([cells.LSTMCell(2), cells.GRUCell(2)]), s, dtype=tf.float32)
tf.nn.dynamic_rnn(cells.DropoutWrapper(cells.GRUCell(2), tf.to_float(n > 0)), s, dtype=tf.float32)
tf.nn.static_rnn(cells.BasicLSTMCell(2, state_is_tuple=False), [x, y, p], dtype=tf.float32)
tf.nn.static_rnn(cells.ResidualWrapper(cells.GRUCell(3)), [x, y], p, sequence_length=i)
tf.nn.bidirectional_dynamic_rnn(cells.GRUCell(2), cells.GRUCell(1), s, i + 2, dtype=tf.float32)
tf.nn.static_bidirectional_rnn(cells.GRUCell(2), cells.LSTMCell(1), [x, y], dtype=tf.float32)
cells.GRUCell(3)(x, y), cells.BasicLSTMCell(2).zero_state(n, tf.float32)
tf.gradients(tf.sin(x) * y, [x, y]), tf.gradients([x * x, y * x], x, [p, None])
tf.gradients(tf.gradients(tf.tanh(x @ w), x)[0] ** 2, w)
[g is None for g in tf.gradients([tf.stop_gradient(x), tf.to_float(tf.to_int32(y))], [x, y, p])]
tf.gradients(x, y, unconnected_gradients="zero")
tf.global_norm(tf.gradients(tf.nn.embedding_lookup(v, i) ** 2, v))
tf.train.exponential_decay(0.1, n, 3, 0.5), tf.train.exponential_decay(0.1, c + 7, 3, 0.5, True)
tf.train.natural_exp_decay(0.1, n, 3, 0.5), tf.train.inverse_time_decay(0.1, n, 3, 0.5)
tf.train.polynomial_decay(0.1, n, 5, power=2.0), tf.train.polynomial_decay(0.1, n * 4, 5, cycle=True)
tf.train.cosine_decay(0.1, n, 5, 0.1), tf.train.piecewise_constant(n, [1, 2], [3.0, 2.0, 1.0])
tf.train.GradientDescentOptimizer(0.1).minimize(fit, c)
tf.train.MomentumOptimizer(0.1, 0.9).minimize(fit)
tf.train.MomentumOptimizer(p[0, 0] / 9, 0.9, use_nesterov=True).minimize(fit)
tf.train.AdamOptimizer(tf.train.exponential_decay(0.1, c, 1, 0.5), epsilon=0.1).minimize(fit, c)
tf.train.AdagradOptimizer(0.1).minimize(fit)
tf.train.AdadeltaOptimizer(1.0, epsilon=0.1).minimize(fit)
tf.train.RMSPropOptimizer(0.1).minimize(fit)
tf.train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.1, centered=True).minimize(fit)
tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.gather(v, [c, c, 0]) ** 2, c)
tf.train.RMSPropOptimizer(0.1, momentum=0.5).minimize(tf.gather(v, [c, c]) ** 2, c)
tf.train.AdamOptimizer(0.1).minimize(tf.gather(v, [c, c]) * tf.gather(v, [1, 0]), c)
tf.group(v.assign(v * 0.5), c.assign_add(2)), tf.scatter_add(tf.Variable([1, 2]), [1, 1], [3, 4])
tf.scatter_update(v, [2], w[:1]).op
after([v.assign_add(w)], lambda: tf.train.ExponentialMovingAverage(0.9, c).apply([v]))
after([c.assign_add(1)], lambda: c * 2), tf.is_variable_initialized(c)
tf.Variable(v * 2, name="twice") + 0, tf.Variable(v.initialized_value())
x + i
x + tf.cast(y, tf.float64)
i * 0.5
tf.sqrt(i)
tf.constant(1.5, tf.int32)
tf.constant([1, 2, 3], shape=[2])
tf.constant(None)
x + w[0]
x @ y[:2]
tf.matmul(w[0], w)
x + y[:3]
tf.reshape(w, [5])
tf.reshape(x, [-1, 5])
tf.concat([x, w], 0)
tf.reduce_sum(x, 2)
tf.squeeze(x, [1])
tf.split(w, 3, 1)
tf.unstack(x)
w[3]
x[4]
x[[0, 1], 0]
tf.gather(x, i + 2)
tf.gather(x, i - 1)
tf.slice(x, [n, 0], [3, 1])
tf.where(x > 0, x, 0.0)
tf.range(3, 0)
n // i
tf.zeros([-1])
tf.nn.sparse_softmax_cross_entropy_with_logits(labels=i + 1, logits=x)
tf.nn.sparse_softmax_cross_entropy_with_logits(labels=i - 1, logits=x)
tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.one_hot(i, 3, 1, 0), logits=x)
tf.nn.softmax_cross_entropy_with_logits(x, y)
tf.nn.sigmoid_cross_entropy_with_logits(labels=y[:, 0], logits=x[:, :1])
tf.nn.conv2d(m, tf.ones([2, 2, 3, 1]), 1, "SAME")
tf.nn.conv2d(m, k, 1, "same")
tf.nn.max_pool(m, 9, 1, "VALID")
tf.nn.dropout(x, 0.0)
tf.nn.dynamic_rnn(cells.GRUCell(2), s)
[tf.nn.dynamic_rnn(cells.GRUCell(2), s, dtype=tf.float32) for _ in range(2)]
tf.layers.dense(x, 2, name="a"), tf.layers.dense(y, 2, name="a")
tf.layers.dense(x, 2, name="a", reuse=True)
tf.layers.dense(tf.transpose(x), 2)
tf.losses.mean_squared_error(x[:, 0], y[:, :1])
tf.matrix_inverse(tf.zeros_like(x[:3]))
tf.cond(True, lambda: x, lambda: y)
tf.cond(n > 0, lambda: x, lambda: i)
tf.while_loop(lambda h: tf.size(h) < 9, lambda h: tf.concat([h, h], 0), [w[0]])
tf.assign(v, x)
tf.assign_add(v, w[0])
tf.Variable(x)
tf.get_variable("a")
tf.get_variable("a", [2], initializer=[1.0, 2.0])
tf.Variable(1, name="a b")
tf.train.AdamOptimizer().minimize(tf.reduce_sum(x))
tf.train.AdamOptimizer().minimize(tf.reduce_sum(i))
tf.placeholder(tf.float32) + x
x if x > 0 else y
list(x)
""".strip().splitlines()  # noqa: E501

SHAPES = {
    "x": (4, 3), "y": (4, 3), "p": (4, 3), "u": (4, 3), "s": (4, 5, 3), "m": (4, 5, 6, 2),
    "w": (3, 4), "k": (3, 2, 2, 3),
}  # fmt: skip


def pattern(shape, phase=0):
    """Numbers in (-1, 1) without ties."""
    count = np.arange(int(np.prod(shape)))
    return np.sin(count * count * 0.37 + count + phase + 0.5).reshape(shape)


def digest(value):
    """The shape and dtype of an array, and two sums that almost any change to it would change."""
    value = np.asarray(value)
    sums = [float(np.sum(value * pattern(value.shape, phase))) for phase in (0, 2)]
    return [f"{value.dtype}{list(value.shape)}", *(float(f"{x:.6g}") for x in sums)]


def leaves(nested):
    if isinstance(nested, (list, tuple)):
        return [leaf for each in nested for leaf in leaves(each)]
    return [nested]


def _names(tf):
    """What the expressions can name, and the values to feed."""
    names, feeds = {"tf": tf, "np": np, "cells": tf.nn.rnn_cell}, {}
    for phase, (name, shape) in enumerate(sorted(SHAPES.items())):
        known = None if name == "u" else shape if name in "wk" else (None, *shape[1:])
        names[name] = tf.placeholder(tf.float32, known, name)
        feeds[names[name]] = pattern(shape, phase) + 1.5 * (name == "p")
    names.update(i=tf.placeholder(tf.int32, [None]), n=tf.placeholder(tf.int32, []))
    feeds.update({names["i"]: [2, 0, 1, 2], names["n"]: 2})
    names["v"] = tf.Variable(pattern((3, 4)), name="v", dtype=tf.float32)
    names["c"] = tf.Variable(0, False, name="c")
    names["fit"] = tf.reduce_sum(tf.sin(names["x"] @ names["v"]))

    def after(operations, make):
        with tf.control_dependencies(operations):
            return make()

    def total_loss(x):
        tf.losses.add_loss(tf.reduce_sum(x))
        return tf.losses.get_total_loss()

    return {**names, "after": after, "total_loss": total_loss}, feeds


def outcome(tf, expression):
    with tf.Graph().as_default(), tf.Session() as session:
        names, feeds = _names(tf)
        try:
            results = leaves(eval(expression, names))
        except (TypeError, ValueError) as error:
            return {"building": "TypeError" if isinstance(error, TypeError) else "ValueError"}
        if isinstance(results[0], bool):
            return {"values": results}
        has_effect = any(isinstance(x, tf.Operation) for x in results)
        tensors = [x for x in results if not isinstance(x, tf.Operation)]
        # Adam keeps its count of steps in another form.
        variables = [x for x in tf.global_variables() if not x.op.name.endswith(("power", "steps"))]
        layers = [x for x in tf.trainable_variables()[1:] if "/" in x.name]
        total = sum(
            tf.reduce_sum(tf.sin(tf.cast(x, tf.float32) + number))
            for number, x in enumerate(tensors)
            if x.dtype.is_floating
        )
        sources = [names[name] for name in sorted(SHAPES) if name != "u"] + layers
        slopes = [] if isinstance(total, int) else tf.gradients(total, sources)
        slopes = [tf.convert_to_tensor(x) for x in slopes if x is not None]
        try:
            session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
            for number, variable in enumerate(layers):
                variable.load(pattern(variable.shape.as_list(), number), session)
            for _ in range(3 if has_effect else 1):
                values, gradients = session.run([results, slopes], feeds)
        except tf.errors.OpError as error:
            return {"running": type(error).__name__}
        return {
            "shapes": [str(x.shape) for x in tensors],
            "values": [digest(x) for x in values if x is not None],
            "gradients": [digest(x) for x in gradients],
            "variables": [x.name for x in variables[2:]],
            "state": [digest(x) for x in session.run(variables)] if has_effect else [],
        }
